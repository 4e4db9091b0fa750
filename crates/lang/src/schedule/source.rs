//! Prints directives as the Python calls that make them, for messages and for pasting.
//!
//! A directive prints as the first of its methods in [the table](super::table) that fits, without the arguments at
//! the end that have their defaults: `vectorize(x, 8)`, `compute_root()`.

use std::fmt::{self, Display};

use kallitype_ir::{DeviceApi, Expr, Memory, Partition, Symbol, Type};

use super::directive::{Cut, Directive, Packing};
use super::level::{LoopLevel, LoopVar};
use crate::plan::{LoopAlign, Tail};

impl Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let call = as_call(self.settled().as_ref().unwrap_or(self));
        write!(f, "{}({})", call.method, listed(call.arguments))
    }
}

macro_rules! define_as_call {
    ($(
        $(#[doc = $doc:literal])+ $reach:ident $scope:ident
        fn $name:ident($($parameter:ident: $kind:ident $(= $default:tt)?),*; $($option:ident: $option_kind:ident),*)
        = [$($pattern:tt)+]
    )+) => {
        fn as_call(directive: &Directive) -> Call {
            match directive {
                // Overloads that read better than the table's one method.
                Directive::Tile { cuts, tail } if cuts.len() != 2 => {
                    Call::new("tile").with_lists(columns_of(cuts)).with(tail)
                }
                Directive::Gpu { blocks, threads, api } if blocks.is_empty() => {
                    Call::new("gpu_threads").with(threads).with(api)
                }
                Directive::Gpu { blocks, threads, api } if threads.is_empty() => {
                    Call::new("gpu_blocks").with(blocks).with(api)
                }
                Directive::ComputeWith { level: level @ LoopLevel::At { .. }, align } => {
                    Call::new("compute_with").with_text(level).with(align)
                }
                Directive::Memoize { eviction_key: Some(key) } => {
                    Call::new("memoize").with_text(format!("hl.EvictionKey({key})"))
                }

                // Those that return something, and so have no method in the table.
                Directive::Specialize(condition) => Call::new("specialize").with(condition),
                Directive::Rfactor { preserved, .. } => Call::new("rfactor").with(preserved),
                Directive::TileSteps { var, count, .. } => Call::new("tile_steps").with(var).with(count),
                Directive::SplitScan { cut: Cut { old, outer, inner, factor }, .. } => {
                    Call::new("split_scan").with(old).with(outer).with(inner).with(factor)
                }
                Directive::FuseReductions { size, .. } => Call::new("fuse_reductions").with(size),
                Directive::PackFactors { packing: Packing { column, depth, within, group, left, right, multiple }, .. } => {
                    let call = Call::new("pack_factors").with(column).with(depth).with(within).with(group);
                    call.with(left).with(right).with(multiple).without_last("1")
                }
                Directive::RecordSteps { .. } => Call::new("record_steps"),
                Directive::In { consumers, .. } => Call::new("in_").with(consumers),
                Directive::CloneIn { consumers, .. } => Call::new("clone_in").with(consumers),

                $(Directive::$($pattern)+ => Call::new(stringify!($name))
                    $(.with($parameter))*
                    $(.with($option))*
                    $($(.without_last(stringify!($default)))?)*,)+
            }
        }
    };
}

crate::directive_methods!(define_as_call);

struct Call {
    method: &'static str,
    arguments: Vec<String>,
}

impl Call {
    fn new(method: &'static str) -> Self {
        Self { method, arguments: Vec::new() }
    }

    fn with(mut self, field: &impl Printed) -> Self {
        self.arguments.extend(field.arguments());
        self
    }

    fn with_text(mut self, argument: impl Display) -> Self {
        self.arguments.push(argument.to_string());
        self
    }

    fn with_lists(mut self, lists: Vec<Vec<String>>) -> Self {
        self.arguments.extend(lists.into_iter().map(python_list));
        self
    }

    /// Leaves out the last argument if it is `default`, which is spelled as in Rust.
    fn without_last(mut self, default: &str) -> Self {
        self.arguments.pop_if(|last| last.eq_ignore_ascii_case(default));
        self
    }
}

/// A field of a directive, as the arguments that stand for it.
trait Printed {
    fn arguments(&self) -> Vec<String>;
}

impl Printed for bool {
    fn arguments(&self) -> Vec<String> {
        vec![if *self { "True" } else { "False" }.into()]
    }
}

impl Printed for String {
    fn arguments(&self) -> Vec<String> {
        vec![format!("{self:?}")]
    }
}

impl Printed for Expr {
    fn arguments(&self) -> Vec<String> {
        vec![self.to_string()]
    }
}

impl Printed for Option<Expr> {
    fn arguments(&self) -> Vec<String> {
        vec![self.as_ref().map_or("None".into(), Expr::to_string)]
    }
}

impl Printed for Type {
    fn arguments(&self) -> Vec<String> {
        vec![format!("hl.{:?}({})", self.code, self.bits)]
    }
}

impl Printed for Symbol {
    fn arguments(&self) -> Vec<String> {
        vec![self.to_string()]
    }
}

impl Printed for Vec<Symbol> {
    fn arguments(&self) -> Vec<String> {
        if self.len() < 2 { self.iter().map(Symbol::to_string).collect() } else { vec![python_list(self)] }
    }
}

impl Printed for LoopVar {
    fn arguments(&self) -> Vec<String> {
        vec![self.to_string()]
    }
}

impl Printed for Vec<LoopVar> {
    fn arguments(&self) -> Vec<String> {
        self.iter().map(LoopVar::to_string).collect()
    }
}

impl Printed for Vec<Cut> {
    fn arguments(&self) -> Vec<String> {
        columns_of(self).concat()
    }
}

impl Printed for LoopLevel {
    fn arguments(&self) -> Vec<String> {
        match self {
            Self::At { func, var, definition: None } => vec![func.to_string(), var.to_string()],
            _ => vec![self.to_string()],
        }
    }
}

impl Printed for Option<Tail> {
    fn arguments(&self) -> Vec<String> {
        self.iter().map(|tail| format!("hl.TailStrategy.{tail:?}")).collect()
    }
}

impl Printed for Option<DeviceApi> {
    fn arguments(&self) -> Vec<String> {
        let name = match self {
            None => return Vec::new(),
            Some(DeviceApi::Cuda) => "CUDA",
            Some(DeviceApi::OpenCl) => "OpenCL",
            Some(DeviceApi::Vulkan) => "Vulkan",
            Some(DeviceApi::Metal) => "Metal",
            Some(DeviceApi::D3d12) => "D3D12Compute",
            Some(DeviceApi::WebGpu) => "WebGPU",
            Some(DeviceApi::OpenGl) => "OpenGLCompute",
        };
        vec![format!("device_api=hl.DeviceAPI.{name}")]
    }
}

impl Printed for Partition {
    fn arguments(&self) -> Vec<String> {
        vec![format!("hl.Partition.{self:?}")]
    }
}

impl Printed for Memory {
    fn arguments(&self) -> Vec<String> {
        match self {
            Self::GpuShared => vec!["hl.MemoryType.GPUShared".into()],
            Self::GpuSharedAsync => vec!["hl.MemoryType.GPUSharedAsync".into()],
            Self::AmxTile => vec!["hl.MemoryType.AMXTile".into()],
            Self::GpuFragment => vec!["hl.MemoryType.GPUFragment".into()],
            _ => vec![format!("hl.MemoryType.{self:?}")],
        }
    }
}

impl Printed for Vec<(Option<LoopVar>, LoopAlign)> {
    fn arguments(&self) -> Vec<String> {
        let strategy = |align: &LoopAlign| format!("hl.LoopAlignStrategy.{align:?}");
        match &self[..] {
            [] => Vec::new(),
            [(None, align)] => vec![strategy(align)],
            pairs => {
                vec![python_list(pairs.iter().map(|(var, align)| format!("({}, {})", listed(var), strategy(align))))]
            }
        }
    }
}

impl Printed for Vec<(LoopVar, LoopVar)> {
    fn arguments(&self) -> Vec<String> {
        match &self[..] {
            [(rvar, var)] => vec![rvar.to_string(), var.to_string()],
            pairs => vec![python_list(pairs.iter().map(|(rvar, var)| format!("({rvar}, {var})")))],
        }
    }
}

/// The old loops of a tile, the outer ones unless they keep the old names, the inner ones, and the factors.
fn columns_of(cuts: &[Cut]) -> Vec<Vec<String>> {
    let column = |part: fn(&Cut) -> String| cuts.iter().map(part).collect();
    let mut columns = vec![column(|cut| cut.old.to_string())];
    if cuts.iter().any(|cut| cut.outer != cut.old) {
        columns.push(column(|cut| cut.outer.to_string()));
    }
    columns.push(column(|cut| cut.inner.to_string()));
    columns.push(column(|cut| cut.factor.to_string()));
    columns
}

fn python_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", listed(items))
}

/// `items` with commas between them.
pub(crate) fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// How the user writes a Func's definition number `index`: `f` or `f.update(0)`.
pub fn stage_name(func: &Symbol, index: usize) -> String {
    if index == 0 { func.to_string() } else { format!("{func}.update({})", index - 1) }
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
