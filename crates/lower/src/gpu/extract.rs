//! Replaces each nest of block and thread loops by a launch of the kernel inside it.

use kallitype_ir::{
    Allocation, DeviceApi, Expr, ExprSet, Kernel, KernelBuffer, Loop, LoopKind, Memory, Op, Result, Rewriter, Service,
    Stmt, Symbol, Type, deep, error,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::grid::{Level, place};
use super::{coherence, forms, shared};
use crate::context::Context;

/// What the host has bound at a launch.
#[derive(Default)]
pub struct Host {
    pub values: FxHashMap<Symbol, Expr>,
    /// The extents of each allocation.
    pub extents: FxHashMap<Symbol, Vec<Expr>>,
}

pub fn extract_kernels(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let lends = cx.module.services.iter().any(|service| service.device().is_some());
    if lends || Stmt::any(body, &mut |stmt| super::is_gpu_loop(stmt)) {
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
            Stmt::Let(symbol, value) => drop(host.values.insert(symbol.clone(), value.clone())),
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
    let Some(subject) = super::subject(&parts.body) else { return Ok(()) };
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
    find_parameters(&mut kernel);
    fit_parameters(host, &mut kernel)?;
    let values = kernel.scalars.iter().map(|(symbol, ty)| Expr::var(*ty, symbol)).collect::<Vec<_>>();
    let (mut args, kernels): (Vec<_>, Vec<_>) = forms::of(cx, host, kernel).into_iter().unzip();
    args.extend(counts.into_iter().flatten().chain([shared_bytes]));
    args.extend(kernels[0].buffers.iter().map(|buffer| Expr::var(Type::HANDLE, &buffer.symbol)));
    args.extend(values.iter().zip(&kernels[0].scalars).map(|(value, (_, ty))| value.cast(*ty)));
    let forms = (cx.module.kernels.len()..).take(kernels.len()).collect();
    cx.module.kernels.extend(kernels);
    out.push(cx.request(Service::Launch { forms }, args));
    Ok(())
}

/// Has the kernel work out for itself what the host would, until the rest fits the space that its API promises.
fn fit_parameters(host: &Host, kernel: &mut Kernel) -> Result<()> {
    // A scalar takes at most a slot of eight bytes, and a buffer two. The launch itself needs four.
    let most = match kernel.api {
        DeviceApi::Cuda => 4096,
        DeviceApi::OpenCl => 1024,
        _ => 16384,
    } / 8
        - 4;
    while 2 * kernel.buffers.len() + kernel.scalars.len() > most {
        let value = |symbol: &Symbol| host.values.get(symbol).filter(|value| !value.any(needs_host));
        let bindings = kernel.scalars.iter().filter_map(|(symbol, _)| Some((symbol.clone(), value(symbol)?.clone())));
        let bindings: FxHashMap<_, _> = bindings.collect();
        if bindings.is_empty() {
            let (label, buffers, scalars) = (&kernel.label, kernel.buffers.len(), kernel.scalars.len());
            return Err(error!(
                Limit,
                "the kernel of {label} needs {buffers} buffers and {scalars} scalars, which is more than a launch can \
                 pass; compute it in several stages, or put parameters in a buffer"
            ));
        }
        let bind = |expr: Expr| expr.as_var().and_then(|symbol| bindings.get(symbol)).cloned().unwrap_or(expr);
        let mut rewriter = Rewriter::new(|_| true, bind);
        Stmt::map_exprs(&mut kernel.body, |expr| rewriter.apply(expr));
        find_parameters(kernel);
    }
    Ok(())
}

fn needs_host(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Load { .. } | Op::Extern(_))
}

/// Makes a parameter of each buffer and variable that the kernel uses and does not bind.
fn find_parameters(kernel: &mut Kernel) {
    (kernel.buffers, kernel.scalars) = Default::default();
    let ids = kernel.block_ids.iter().chain(&kernel.thread_ids);
    let mut known: FxHashSet<_> = ids.chain(kernel.shared.iter().map(|shared| &shared.symbol)).cloned().collect();
    let mut exprs: Vec<_> = kernel.shared.iter().flat_map(|shared| [&shared.offset, &shared.len]).collect();
    Stmt::visit_all(&kernel.body, &mut |stmt| {
        exprs.extend(stmt.exprs());
        match stmt {
            Stmt::Let(symbol, _)
            | Stmt::For(Loop { var: symbol, .. })
            | Stmt::Allocate(Allocation { buffer: symbol, .. }) => {
                known.insert(symbol.clone());
            }
            Stmt::Store(store) if known.insert(store.buffer.clone()) => {
                let ty = store.value.ty().element();
                kernel.buffers.push(KernelBuffer { symbol: store.buffer.clone(), ty, written: true, align: 0 });
            }
            _ => {}
        }
    });
    let mut seen = ExprSet::default();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |expr| {
            match expr.op() {
                Op::Var(symbol) if known.insert(symbol.clone()) => kernel.scalars.push((symbol.clone(), expr.ty())),
                Op::Load { buffer, .. } if known.insert(buffer.clone()) => {
                    kernel.buffers.push(KernelBuffer {
                        symbol: buffer.clone(),
                        ty: expr.ty().element(),
                        written: false,
                        align: 0,
                    });
                }
                _ => {}
            }
            true
        });
    }
}
