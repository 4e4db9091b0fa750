//! Prints directives as the Python calls that make them, for messages and for pasting.

use std::fmt::{self, Display};

use kallitype_ir::{DeviceApi, Expr, Memory, Partition, Symbol};

use super::{Cut, Directive, LoopLevel, LoopVar};
use crate::plan::{LoopAlign, Tail};

/// `items` with commas between them.
pub(crate) fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// How the user writes a Func's definition number `index`: `f` or `f.update(0)`.
pub fn stage_name(func: &Symbol, index: usize) -> String {
    if index == 0 { func.to_string() } else { format!("{func}.update({})", index - 1) }
}

/// The name of a method, and its arguments so far.
struct Call(String, Vec<String>);

fn call(name: &str) -> Call {
    Call(name.into(), Vec::new())
}

impl Call {
    fn arg(self, arg: impl Display) -> Self {
        self.args([arg])
    }

    fn args<T: Display>(mut self, args: impl IntoIterator<Item = T>) -> Self {
        self.1.extend(args.into_iter().map(|arg| arg.to_string()));
        self
    }

    fn list<T: Display>(self, items: impl IntoIterator<Item = T>) -> Self {
        self.arg(format!("[{}]", listed(items)))
    }

    fn tail(self, tail: &Option<Tail>) -> Self {
        self.args(tail.map(|tail| format!("hl.TailStrategy.{tail:?}")))
    }

    fn api(self, api: &Option<DeviceApi>) -> Self {
        let name = |api| match api {
            DeviceApi::Cuda => "CUDA",
            DeviceApi::OpenCl => "OpenCL",
            DeviceApi::Vulkan => "Vulkan",
            DeviceApi::Metal => "Metal",
            DeviceApi::D3d12 => "D3D12Compute",
            DeviceApi::WebGpu => "WebGPU",
            DeviceApi::OpenGl => "OpenGLCompute",
        };
        self.args(api.map(|api| format!("device_api=hl.DeviceAPI.{}", name(api))))
    }

    fn cuts(self, cuts: &[Cut], as_lists: bool) -> Self {
        let parts: [fn(&Cut) -> String; 4] =
            [|c| c.old.to_string(), |c| c.outer.to_string(), |c| c.inner.to_string(), |c| c.factor.to_string()];
        let short = cuts.iter().all(|cut| cut.outer == cut.old) && self.0 != "split";
        let parts = parts.into_iter().enumerate().filter(|(index, _)| !(short && *index == 1));
        parts.fold(
            self,
            |call, (_, part)| {
                if as_lists { call.list(cuts.iter().map(part)) } else { call.args(cuts.iter().map(part)) }
            },
        )
    }

    fn marked(self, var: &LoopVar, factor: &Option<Expr>, tail: &Option<Tail>) -> Self {
        self.arg(var).args(factor).tail(tail)
    }
}

fn placed(level: &LoopLevel, at: &str, root: &str) -> Call {
    match level.settled() {
        Ok(LoopLevel::Root) => call(root),
        Ok(LoopLevel::At { func, var, definition: None }) => call(at).arg(func).arg(var),
        _ => call(at).arg(level),
    }
}

impl Directive {
    fn as_call(&self) -> Call {
        use Directive as D;
        match self {
            D::Split { cut, tail } => call("split").cuts(std::slice::from_ref(cut), false).tail(tail),
            D::Tile { cuts, tail } => call("tile").cuts(cuts, cuts.len() != 2).tail(tail),
            D::Fuse { inner, outer, fused } => call("fuse").args([inner, outer, fused]),
            D::Reorder(vars) => call("reorder").args(vars),
            D::Rename { old, new } => call("rename").args([old, new]),
            D::Serial(var) => call("serial").arg(var),
            D::Parallel { var, factor, tail } => call("parallel").marked(var, factor, tail),
            D::Vectorize { var, factor, tail } => call("vectorize").marked(var, factor, tail),
            D::Unroll { var, factor, tail } => call("unroll").marked(var, factor, tail),
            D::Gpu { blocks, threads, api } => {
                let name = match (blocks.len(), threads.len()) {
                    (0, _) => "gpu_threads",
                    (_, 0) => "gpu_blocks",
                    _ => "gpu",
                };
                call(name).args(blocks).args(threads).api(api)
            }
            D::GpuLanes { var, api } => call("gpu_lanes").arg(var).api(api),
            D::GpuTile { cuts, tail, api } => call("gpu_tile").cuts(cuts, false).tail(tail).api(api),
            D::GpuSingleThread { api } => call("gpu_single_thread").api(api),
            D::Partition { var, policy } => call("partition").arg(var).arg(format!("hl.Partition.{policy:?}")),
            D::PartitionAll(Partition::Never) => call("never_partition_all"),
            D::PartitionAll(Partition::Always) => call("always_partition_all"),
            D::PartitionAll(Partition::Auto) => call("partition_all").arg("hl.Partition.Auto"),
            D::Atomic { trusted } => call("atomic").args(trusted.then_some("True")),
            D::AllowRaceConditions => call("allow_race_conditions"),
            D::Prefetch { source, at, from, offset } => call("prefetch").arg(source).args([at, from]).arg(offset),
            D::ComputeWith { level, align } => {
                let start = call("compute_with").arg(level);
                let strategy = |align: &LoopAlign| format!("hl.LoopAlignStrategy.{align:?}");
                match &align[..] {
                    [] => start,
                    [(None, align)] => start.arg(strategy(align)),
                    _ => start.list(align.iter().map(|(var, align)| format!("({}, {})", listed(var), strategy(align)))),
                }
            }
            D::Specialize(condition) => call("specialize").arg(condition),
            D::SpecializeFail(message) => call("specialize_fail").arg(format!("{message:?}")),
            D::Rfactor { preserved, .. } => match &preserved[..] {
                [(rvar, var)] => call("rfactor").args([rvar, var]),
                _ => call("rfactor").list(preserved.iter().map(|(rvar, var)| format!("({rvar}, {var})"))),
            },
            D::Unscheduled => call("unscheduled"),
            D::ComputeAt(LoopLevel::Inlined) => call("compute_inline"),
            D::ComputeAt(level) => placed(level, "compute_at", "compute_root"),
            D::StoreAt(level) => placed(level, "store_at", "store_root"),
            D::HoistStorage(level) => placed(level, "hoist_storage", "hoist_storage_root"),
            D::Bound { var, min: None, extent } => call("bound_extent").arg(var).args(extent),
            D::Bound { var, min, extent: None } => call("bound").arg(var).args(min).arg("hl.Expr()"),
            D::Bound { var, min, extent } => call("bound").arg(var).args(min).args(extent),
            D::AlignBounds { var, modulus, remainder: None } => call("align_extent").arg(var).arg(modulus),
            D::AlignBounds { var, modulus, remainder } => call("align_bounds").arg(var).arg(modulus).args(remainder),
            D::Estimate { var, min, extent } => call("set_estimate").arg(var).args([min, extent]),
            D::ReorderStorage(vars) => call("reorder_storage").args(vars),
            D::AlignStorage { var, alignment } => call("align_storage").arg(var).arg(alignment),
            D::BoundStorage { var, bound } => call("bound_storage").arg(var).arg(bound),
            D::FoldStorage { var, extent, forward } => {
                call("fold_storage").arg(var).arg(extent).args((!forward).then_some("False"))
            }
            D::StoreIn(Memory::GpuShared) => call("store_in").arg("hl.MemoryType.GPUShared"),
            D::StoreIn(memory) => call("store_in").arg(format!("hl.MemoryType.{memory:?}")),
            D::Async => call("async_"),
            D::RingBuffer(extent) => call("ring_buffer").arg(extent),
            D::Memoize { eviction_key } => {
                call("memoize").args(eviction_key.as_ref().map(|key| format!("hl.EvictionKey({key})")))
            }
            D::TraceLoads => call("trace_loads"),
            D::TraceStores => call("trace_stores"),
            D::TraceRealizations => call("trace_realizations"),
            D::TraceTag(tag) => call("add_trace_tag").arg(format!("{tag:?}")),
            D::DebugToFile(path) => call("debug_to_file").arg(format!("{path:?}")),
            D::In { consumers, .. } if consumers.len() < 2 => call("in_").args(consumers),
            D::In { consumers, .. } => call("in_").list(consumers),
            D::CloneIn { consumers, .. } if consumers.len() < 2 => call("clone_in").args(consumers),
            D::CloneIn { consumers, .. } => call("clone_in").list(consumers),
        }
    }
}

impl Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Call(name, args) = self.as_call();
        write!(f, "{name}({})", listed(args))
    }
}

impl Display for LoopVar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::outermost() {
            return f.write_str("hl.Var.outermost()");
        }
        f.write_str(&self.symbol.name().replace('$', "."))
    }
}

impl Display for LoopLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.settled() {
            Ok(Self::Inlined) => f.write_str("hl.LoopLevel.inlined()"),
            Ok(Self::Root) => f.write_str("hl.LoopLevel.root()"),
            Ok(Self::At { func, var, definition: None }) => write!(f, "hl.LoopLevel({func}, {var})"),
            Ok(Self::At { func, var, definition: Some(index) }) => write!(f, "hl.LoopLevel({func}, {var}, {index})"),
            Ok(Self::Late(_)) | Err(_) => f.write_str("hl.LoopLevel()"),
        }
    }
}
