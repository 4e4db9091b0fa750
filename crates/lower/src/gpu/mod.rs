//! Lowering for GPUs, in two passes.
//!
//! [`map_threads`] gives each outermost block loop a form that other passes can treat as ordinary loops: three block
//! loops, the allocations in shared memory, three thread loops, and the code that every thread runs.
//! [`extract_kernels`] runs last, and replaces each such nest by a launch.

mod alignment;
mod barriers;
mod coherence;
mod extract;
mod failures;
mod forms;
mod grid;
mod guards;
mod memory;
mod ownership;
mod shared;

use kallitype_ir::{DeviceApi, Error, Location, Loop, LoopKind, Result, Stmt, Symbol, Traits, deep, error};
use kallitype_lang::plan::Plan;
use rustc_hash::FxHashMap;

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

    fn blame(&self, buffer: &Symbol, error: Error) -> Error {
        Error { location: error.location.or_else(|| self.locations.get(buffer).cloned()), ..error }
    }
}

pub fn is_gpu_loop(stmt: &Stmt) -> bool {
    place(stmt).is_some()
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
    let grid = Grid::of(cx, subject.name().to_owned(), api, &mut body)?;
    let lifted = memory::place_buffers(cx, &grid, &mut body)?;
    barriers::insert_barriers(&mut cx.arith, &grid, &mut body);
    let mut body = guards::loops_to_guards(&mut cx.arith, &grid, body)?;
    let notes = Notes::take(cx, &mut body);
    for (level, allocations) in [(Level::Thread, lifted.shared), (Level::Block, lifted.heap)] {
        let extents = grid.axes(level).extents.iter().enumerate();
        body = extents.fold(body, |body, (axis, end)| vec![grid.repeat(level, axis, end.clone(), body)]);
        let frees: Vec<_> = allocations.iter().map(|allocation| Stmt::Free(allocation.buffer.clone())).collect();
        body = allocations.into_iter().map(Stmt::Allocate).chain(body).chain(frees).collect();
    }
    let body = notes.around(cx, body);
    Ok(cx.arith.simplify_body(body))
}
