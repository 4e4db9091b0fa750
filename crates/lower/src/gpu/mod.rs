//! Lowering for GPUs, in two passes.
//!
//! [`map_threads`] gives each outermost block loop a form that other passes can treat as ordinary loops: three block
//! loops, the allocations in shared memory, three thread loops, and the code that every thread runs.
//! [`extract_kernels`] runs last, and replaces each such nest by a launch.

mod ahead;
mod alignment;
mod barriers;
mod coherence;
mod extract;
mod failures;
mod forms;
mod grid;
mod guards;
mod lanes;
mod memory;
mod ownership;
mod parameters;
mod shared;
mod tails;
mod waves;

use kallitype_arith::Simplifier;
use kallitype_ir::{
    Allocation, DeviceApi, Error, Expr, ExprSet, Location, Loop, LoopKind, Memory, Module, Op, Result, Stmt, Symbol,
    Traits, Type, deep, error,
};
use kallitype_lang::plan::Plan;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::extract::extract_kernels;
use self::failures::{Notes, refuse_host_work};
use self::grid::{Grid, Level, place};
use crate::context::Context;
use crate::prepare::Algorithm;

/// What these passes need to know of the Funcs behind buffers.
#[derive(Default)]
pub struct Origins {
    pub locations: FxHashMap<Symbol, Location>,
    /// The buffers whose pure definition writes every element.
    pub overwritten: Vec<Symbol>,
    /// The strides of arguments that are used as values, and not only to find elements.
    pub strides_read: Vec<Symbol>,
}

impl Origins {
    pub fn of(plan: &Plan, algorithm: &Algorithm) -> Self {
        let mut origins = Self::default();
        for (func, source) in plan.funcs.iter().zip(&algorithm.sources) {
            origins.locations.extend(source.buffers.iter().map(|buffer| (buffer.clone(), func.location.clone())));
            if source.definitions.first().is_some_and(|pure| !pure.values.iter().any(|value| value.has(Traits::UNDEF)))
            {
                origins.overwritten.extend(source.buffers.iter().cloned());
            }
        }
        origins
    }

    /// Finds [`Origins::strides_read`] in a loop nest, whose coordinates are not yet offsets.
    pub fn note_strides_read(&mut self, module: &Module, nest: &[Stmt]) {
        if module.target.default_gpu_api().is_none() {
            return;
        }
        let dims = module.buffers.iter().flat_map(|buffer| &buffer.dims);
        let mut unread: FxHashSet<_> = dims.map(|dim| &dim.stride).collect();
        let mut seen = ExprSet::default();
        Stmt::visit_all(nest, &mut |stmt| {
            for expr in stmt.exprs() {
                expr.visit_unseen(&mut seen, |expr| {
                    self.strides_read.extend(expr.as_var().and_then(|symbol| unread.take(symbol)).cloned());
                    true
                });
            }
        });
    }

    pub fn blame(&self, buffer: &Symbol, error: Error) -> Error {
        Error { location: error.location.or_else(|| self.locations.get(buffer).cloned()), ..error }
    }
}

pub fn is_gpu_loop(stmt: &Stmt) -> bool {
    place(stmt).is_some()
}

/// Whether every thread of a block must run a statement, and at the same point: a barrier, or one with a shuffle.
pub fn is_collective(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Store(store) if store.value.has(Traits::WARP)) || *stmt == Stmt::Barrier
}

pub fn map_threads(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    if !Stmt::any(body, &mut |stmt| is_gpu_loop(stmt)) {
        return Ok(());
    }
    let mark = cx.arith.mark();
    for mut stmt in std::mem::take(body) {
        match &mut stmt {
            Stmt::For(Loop { kind: LoopKind::GpuBlock(api, _), body: inside, .. }) => {
                if let Some(subject) = subject(inside) {
                    let mapped = map_kernel(cx, *api, &subject, stmt);
                    body.extend(mapped.map_err(|error| cx.origins.blame(&subject, error))?);
                }
                continue;
            }
            Stmt::For(Loop { kind: LoopKind::GpuThread(_) | LoopKind::GpuLane, var, .. }) => {
                return Err(error!(
                    Schedule,
                    "the GPU thread loop {var} is in no block loop; add gpu_blocks outside it"
                ));
            }
            Stmt::For(nest) => {
                let outside = cx.arith.mark();
                cx.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
                deep(|| map_threads(cx, &mut nest.body))?;
                cx.arith.rewind(outside);
            }
            other => {
                cx.arith.assume_binding(other);
                other.bodies_mut().try_for_each(|inner| deep(|| map_threads(cx, inner)))?;
            }
        }
        body.push(stmt);
    }
    cx.arith.rewind(mark);
    Ok(())
}

/// The buffer that a kernel is for, which is the last that it writes.
fn subject(body: &[Stmt]) -> Option<Symbol> {
    let mut last = None;
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Store(store) = stmt {
            last = Some(store.buffer.clone());
        }
    });
    last
}

fn map_kernel(cx: &mut Context, api: DeviceApi, subject: &Symbol, nest: Stmt) -> Result<Vec<Stmt>> {
    let mut body = vec![nest];
    refuse_host_work(cx, subject.name(), &body)?;
    failures::separate_allocations(cx, &mut body);
    let grid = Grid::of(cx, subject.name().to_owned(), api, &mut body)?;
    let arrange = |cx: &mut Context, mut body: Vec<Stmt>, shuffles: bool| {
        let lifted = memory::place_buffers(cx, &grid, &mut body, shuffles)?;
        tails::drop_guards(&mut cx.arith, &grid, &lifted.shared, &mut body);
        barriers::insert_barriers(&mut cx.arith, &grid, &mut body);
        Ok((guards::loops_to_guards(&mut cx.arith, &grid, body)?, lifted))
    };
    // Where data decides which threads run, they cannot all meet at a shuffle, but they can use shared memory.
    let mark = cx.arith.mark();
    let shuffled: Option<Result<_>> =
        (grid.has_lanes && api == DeviceApi::Cuda).then(|| arrange(cx, body.clone(), true));
    cx.arith.rewind(mark);
    let (mut body, lifted) = shuffled.filter(Result::is_ok).unwrap_or_else(|| arrange(cx, body, false))?;
    if !ahead::fetch_ahead(cx, &grid, &lifted.shared, &mut body) && !lifted.shared.is_empty() {
        tails::separate_whole_tiles(&mut cx.arith, &grid, None, &mut body);
    }
    let notes = Notes::take(cx, &mut body);
    let body = with_allocations(lifted.shared, grid.nest(Level::Thread, &grid.threads.extents, body));
    let body = match lifted.heap.is_empty() {
        true => grid.nest(Level::Block, &grid.blocks.extents, body),
        false => waves::launch_in_waves(cx, &grid, lifted.heap, body),
    };
    let body = notes.around(cx, body);
    Ok(cx.arith.simplify_body(body))
}

fn with_allocations(allocations: Vec<Allocation>, body: Vec<Stmt>) -> Vec<Stmt> {
    let frees: Vec<_> = allocations.iter().map(|allocation| Stmt::Free(allocation.buffer.clone())).collect();
    allocations.into_iter().map(Stmt::Allocate).chain(body).chain(frees).collect()
}

/// Shows `see` each statement, parents first, with what is known where it stands assumed.
fn each_in_context(arith: &mut Simplifier, body: &mut [Stmt], see: &mut impl FnMut(&mut Simplifier, &mut Stmt)) {
    for stmt in body {
        see(arith, stmt);
        let Ok(()) = arith.within(stmt, |arith, inner| {
            each_in_context(arith, inner, see);
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

/// The elements of buffers that a statement's own expressions read.
fn elements_read(stmt: &Stmt) -> Vec<Expr> {
    let (mut seen, mut found) = (ExprSet::default(), Vec::new());
    for expr in stmt.exprs() {
        expr.visit_unseen(&mut seen, |part| {
            found.extend(matches!(part.op(), Op::Element(_)).then(|| part.clone()));
            part.has(Traits::READ)
        });
    }
    found
}

/// A thread's own array with an element for each turn of some loops, outermost first, and that element's coordinates.
fn private_array(cx: &mut Context, name: &str, ty: Type, loops: &[(Symbol, Expr)]) -> (Allocation, Vec<Expr>) {
    let dims = loops.iter().rev().map(|(var, extent)| (Expr::var(Type::INDEX, var), extent.clone()));
    let (index, extents) = dims.unzip();
    (Allocation { buffer: cx.symbols.fresh(name), ty, extents, memory: Memory::Stack }, index)
}
