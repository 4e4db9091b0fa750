//! Replaces each nest of block and thread loops by a launch of the kernel inside it.

use kallitype_ir::{
    Allocation, DeviceApi, Expr, Kernel, Loop, LoopKind, Memory, Result, Service, Stmt, Symbol, Type, deep, error,
};
use rustc_hash::FxHashMap;

use super::buffers::subject;
use super::grid::{Level, place};
use super::host::Host;
use super::{coherence, forms, parameters, shared};
use crate::context::Context;
use crate::walk::{any_stmt, is_gpu_loop};

pub fn extract_kernels(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let lends = cx.module.services.iter().any(|service| service.device().is_some());
    if lends || any_stmt(body, is_gpu_loop) {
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
                drop(host.extents.insert(allocation.buffer.clone(), allocation.extents.clone()))
            }
            other => other.bodies_mut().try_for_each(|inner| deep(|| extract(cx, host, inner)))?,
        }
        body.push(stmt);
    }
    Ok(())
}

/// A nest taken apart.
#[derive(Default)]
struct Parts {
    /// The variable and extent of each loop, outermost first.
    loops: Vec<(Symbol, Expr)>,
    shared: Vec<Allocation>,
    body: Vec<Stmt>,
}

impl Parts {
    fn add(&mut self, body: Vec<Stmt>) {
        for stmt in body {
            match (place(&stmt), stmt) {
                (Some(_), Stmt::For(nest)) => {
                    self.loops.push((nest.var, nest.end));
                    self.add(nest.body);
                }
                (_, Stmt::Allocate(allocation)) if allocation.memory == Memory::GpuShared => {
                    self.shared.push(allocation)
                }
                (_, Stmt::Free(buffer)) if self.shared.iter().any(|shared| shared.buffer == buffer) => {}
                (_, other) => self.body.push(other),
            }
        }
    }

    fn along<T>(&self, level: Level, pick: impl Fn(&(Symbol, Expr)) -> T) -> [T; 3] {
        [0, 1, 2].map(|axis| pick(&self.loops[if level == Level::Block { 2 } else { 5 } - axis]))
    }
}

fn launch(cx: &mut Context, host: &Host, api: DeviceApi, nest: Stmt, out: &mut Vec<Stmt>) -> Result<()> {
    let mut parts = Parts::default();
    parts.add(vec![nest]);
    let Some(subject) = subject(&parts.body) else { return Ok(()) };
    if parts.loops.len() != 6 {
        return Err(error!(Internal, "the kernel of {subject} has lost its loops"));
    }
    let (shared, shared_bytes) = shared::lay_out(cx, api, &parts.shared, &parts.body, out);
    let counts = [Level::Block, Level::Thread].map(|level| parts.along(level, |(_, end)| end.clone()));
    let mut kernel = Kernel {
        label: subject.name().to_owned(),
        api,
        block_ids: parts.along(Level::Block, |(var, _)| var.clone()),
        thread_ids: parts.along(Level::Thread, |(var, _)| var.clone()),
        threads: parts.along(Level::Thread, |(_, end)| end.as_int()?.try_into().ok()),
        buffers: Vec::new(),
        scalars: Vec::new(),
        shared,
        body: parts.body,
    };
    let table = parameters::fit(host, &mut cx.symbols, &mut kernel)?;
    let types: FxHashMap<Symbol, Type> = kernel.scalars.iter().cloned().collect();
    let (mut args, mut kernels): (Vec<_>, Vec<_>) = forms::of(cx, host, kernel).into_iter().unzip();
    if let Some(table) = &table {
        for form in kernels.iter_mut() {
            table.read_in(form);
        }
        out.extend(table.fill());
    }
    args.extend(counts.into_iter().flatten().chain([shared_bytes]));
    args.extend(kernels[0].buffers.iter().map(|buffer| Expr::var(Type::HANDLE, &buffer.symbol)));
    args.extend(kernels[0].scalars.iter().map(|(symbol, ty)| Expr::var(types[symbol], symbol).cast(*ty)));
    let forms = (cx.module.kernels.len()..).take(kernels.len()).collect();
    cx.module.kernels.extend(kernels);
    out.push(cx.request(Service::Launch { forms }, args));
    out.extend(table.map(|table| table.free()));
    Ok(())
}
