//! Replaces each nest of block and thread loops by a launch of the kernel inside it.
//!
//! ```text
//! gpu_block b in 0..n { gpu_thread t in 0..32 { out[32 * b + t] = gain } }
//! ```
//!
//! becomes a kernel with the body `out[32 * b + t] = gain`, and on the host
//!
//! ```text
//! request launch(blocks: n, threads: 32, buffers: out, scalars: gain)
//! ```

use kallitype_ir::{
    Allocation, DeviceApi, Expr, Kernel, Loop, LoopKind, Op, Result, Service, Stmt, Symbol, Type, deep, error,
};
use rustc_hash::FxHashMap;

use super::buffers::{CountedLoop, main_buffer};
use super::grid::Level;
use super::host::Host;
use super::shared::SharedMemory;
use super::{coherence, copies, forms, parameters, shared, tensor_maps};
use crate::context::Context;
use crate::walk::{any_stmt, is_gpu_loop};

pub fn extract_kernels(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let has_device_stages = cx.module.services.iter().any(|service| service.device().is_some());
    if has_device_stages || any_stmt(body, is_gpu_loop) {
        extract(cx, &mut Host::default(), body)?;
        coherence::keep_coherent(cx, body);
    }
    Ok(())
}

fn extract(cx: &mut Context, host: &mut Host, body: &mut Vec<Stmt>) -> Result<()> {
    for mut stmt in std::mem::take(body) {
        match &mut stmt {
            Stmt::For(Loop { kind: LoopKind::GpuBlock(api, _), .. }) => {
                launch(cx, host, *api, stmt, body)?;
                continue;
            }
            Stmt::Let(symbol, value) => {
                host.values.insert(symbol.clone(), value.clone());
            }
            Stmt::Allocate(allocation) => {
                host.extents.insert(allocation.buffer.clone(), allocation.extents.clone());
            }
            other => {
                for inner in other.bodies_mut() {
                    deep(|| extract(cx, host, inner))?;
                }
            }
        }
        body.push(stmt);
    }
    Ok(())
}

/// A nest taken apart.
#[derive(Default)]
struct Parts {
    /// The three block loops and the three thread loops, outermost first.
    loops: Vec<CountedLoop>,
    shared: Vec<Allocation>,
    body: Vec<Stmt>,
}

impl Parts {
    fn add(&mut self, body: Vec<Stmt>) {
        for stmt in body {
            let is_grid_loop = is_gpu_loop(&stmt);
            match stmt {
                Stmt::For(nest) if is_grid_loop => {
                    self.loops.push(CountedLoop::of(&nest));
                    self.add(nest.body);
                }
                Stmt::Allocate(allocation) if allocation.memory.is_shared() => self.shared.push(allocation),
                Stmt::Free(buffer) if self.shared.iter().any(|shared| shared.buffer == buffer) => {}
                other => self.body.push(other),
            }
        }
    }

    /// Something of the loops of a level, from x to z.
    fn along<T>(&self, level: Level, pick: impl Fn(&CountedLoop) -> T) -> [T; 3] {
        [0, 1, 2].map(|axis| pick(&self.loops[if level == Level::Block { 2 } else { 5 } - axis]))
    }
}

fn launch(cx: &mut Context, host: &Host, api: DeviceApi, nest: Stmt, out: &mut Vec<Stmt>) -> Result<()> {
    let mut parts = Parts::default();
    parts.add(vec![nest]);
    let Some(subject) = main_buffer(&parts.body) else { return Ok(()) };
    if parts.loops.len() != 6 {
        return Err(error!(Internal, "the kernel of {subject} has lost its loops"));
    }
    let SharedMemory { buffers: shared, bytes: shared_bytes } =
        shared::lay_out(cx, api, &parts.shared, &parts.body, out);
    let counts = [Level::Block, Level::Thread].map(|level| parts.along(level, |each| each.extent.clone()));
    let mut kernel = Kernel {
        label: subject.name().to_owned(),
        api,
        block_ids: parts.along(Level::Block, |each| each.var.clone()),
        thread_ids: parts.along(Level::Thread, |each| each.var.clone()),
        threads: parts.along(Level::Thread, |each| each.extent.as_int()?.try_into().ok()),
        buffers: Vec::new(),
        scalars: Vec::new(),
        shared,
        tensor_maps: Vec::new(),
        body: parts.body,
    };
    let table = parameters::fit(host, &mut cx.symbols, &mut kernel)?;
    let types: FxHashMap<Symbol, Type> = kernel.scalars.iter().cloned().collect();
    let mut args = Vec::new();
    let mut kernels = Vec::new();
    let mapped = tensor_maps::separate(cx, host, &mut kernel);
    let mut map_args = Vec::new();
    if let Some(mapped) = mapped {
        // The second form keeps the boxes for a result whose rows are not aligned.
        for form in forms::of(cx, host, mapped.kernel).into_iter().take(2) {
            args.push(Expr::binary(Op::And, &form.condition, &mapped.condition));
            kernels.push(form.kernel);
        }
        map_args = mapped.args;
    }
    for form in forms::of(cx, host, kernel) {
        args.push(form.condition);
        kernels.push(form.kernel);
    }
    copies::check_copies(cx, &kernels[0])?;
    if let Some(table) = &table {
        for form in kernels.iter_mut() {
            table.read_in(form);
        }
        out.extend(table.fill());
    }
    args.extend(counts.into_iter().flatten().chain([shared_bytes]));
    args.extend(kernels[0].buffers.iter().map(|buffer| Expr::var(Type::HANDLE, &buffer.symbol)));
    args.extend(kernels[0].scalars.iter().map(|(symbol, ty)| Expr::var(types[symbol], symbol).cast(*ty)));
    args.extend(map_args);
    let forms = (cx.module.kernels.len()..).take(kernels.len()).collect();
    cx.module.kernels.extend(kernels);
    out.push(cx.request(Service::Launch { forms }, args));
    out.extend(table.map(|table| table.free()));
    Ok(())
}
