//! Gives each kernel one set of blocks and threads, which all its stages share.
//!
//! A schedule gives each stage thread loops of its own, but a GPU starts its threads once.
//!
//! ```text
//! gpu_block b { allocate f[18];  gpu_thread i in 0..18 { f[i] = ... }  gpu_thread j in 0..16 { g = f[j + 2] } }
//! ```
//!
//! becomes
//!
//! ```text
//! gpu_block b { allocate f[18] shared;  gpu_thread t in 0..18 { f[t] = ...;  barrier;  if t < 16 { g = f[t + 2] } } }
//! ```

use kallitype_ir::{DeviceApi, Expr, Loop, LoopKind, Partition, Result, Stmt, Symbol, deep, error};

use super::buffers::{main_buffer, with_allocations};
use super::failures::{Notes, refuse_host_work};
use super::grid::{Grid, Level};
use super::memory::Lifted;
use super::survey::Survey;
use super::unify::unify_loops;
use super::{ahead, barriers, copies, failures, fragments, guards, memory, reductions, rings, tails, waves};
use crate::context::Context;
use crate::walk::{any_stmt, is_gpu_loop};

pub fn map_threads(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    if !any_stmt(body, is_gpu_loop) {
        return Ok(());
    }
    let mark = cx.arith.mark();
    for mut stmt in std::mem::take(body) {
        match &mut stmt {
            Stmt::For(Loop { kind: LoopKind::GpuBlock(api, _), body: inside, .. }) => {
                if let Some(subject) = main_buffer(inside) {
                    let mapped = map_kernel(cx, *api, &subject, stmt);
                    body.extend(mapped.map_err(|error| cx.funcs.blame(&subject, error))?);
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
                for inner in other.bodies_mut() {
                    deep(|| map_threads(cx, inner))?;
                }
            }
        }
        body.push(stmt);
    }
    cx.arith.rewind(mark);
    Ok(())
}

fn map_kernel(cx: &mut Context, api: DeviceApi, subject: &Symbol, nest: Stmt) -> Result<Vec<Stmt>> {
    let mut body = vec![nest];
    refuse_host_work(cx, subject.name(), &body)?;
    failures::separate_allocations(cx, &mut body);
    let mut survey = Survey::new(cx, &body);
    let mut grid = unify_loops(cx, subject.name().to_owned(), api, &mut survey, &mut body)?;
    if fragments::has_fragments(&body) {
        return Ok([survey.body, with_fragments(cx, &mut grid, body)?].concat());
    }
    let Arranged { mut body, mut lifted } = arrange_with_shuffles_if_possible(cx, &grid, body)?;
    let rings = rings::fill_ahead(cx, &grid, &mut lifted.shared, &mut body);
    let unringed: Vec<_> = lifted.shared.iter().filter(|shared| !rings.contains(&shared.buffer)).cloned().collect();
    copies::await_copies(&unringed, &mut body);
    if !ahead::fetch_ahead(cx, &grid, &unringed, &mut body) && rings.is_empty() && !lifted.shared.is_empty() {
        tails::separate_whole_tiles(&mut cx.arith, &grid, None, &mut body);
    }
    let notes = Notes::take(cx, &mut body);
    let body = with_allocations(lifted.shared, grid.nest(Level::Thread, &grid.threads.extents, body));
    let body = if lifted.heap.is_empty() {
        grid.nest(Level::Block, &grid.blocks.extents, body)
    } else {
        waves::launch_in_waves(cx, &grid, lifted.heap, body)
    };
    let body = [survey.body, notes.around(cx, body)].concat();
    Ok(cx.arith.simplify_body(body))
}

fn with_fragments(cx: &mut Context, grid: &mut Grid, body: Vec<Stmt>) -> Result<Vec<Stmt>> {
    if any_stmt(&body, |stmt| matches!(stmt, Stmt::Request(_))) {
        let label = &grid.label;
        return Err(error!(Schedule, "the kernel of {label} has fragments, so it can hold no require or other check"));
    }
    let body = guards::loops_to_guards(&mut cx.arith, grid, body)?;
    let mark = cx.arith.mark();
    for (id, extent) in grid.blocks.ids.iter().zip(&grid.blocks.extents).rev() {
        cx.arith.assume_loop(id, &Expr::index(0), extent);
    }
    let fragments::Spread { body, shared } = fragments::spread(cx, grid, body)?;
    cx.arith.rewind(mark);
    grid.partition = Partition::Never;
    let body = with_allocations(shared, grid.nest(Level::Thread, &grid.threads.extents, body));
    Ok(cx.arith.simplify_body(grid.nest(Level::Block, &grid.blocks.extents, body)))
}

/// What every thread runs, and the buffers that have been lifted out of it.
struct Arranged {
    body: Vec<Stmt>,
    lifted: Lifted,
}

/// Where data decides which threads run, they cannot all meet at a shuffle, but they can use shared memory.
fn arrange_with_shuffles_if_possible(cx: &mut Context, grid: &Grid, body: Vec<Stmt>) -> Result<Arranged> {
    let mut reduced = body.clone();
    if grid.api == DeviceApi::Cuda && (reductions::reduce_across_threads(cx, grid, &mut reduced) || grid.has_lanes) {
        let mark = cx.arith.mark();
        let with_shuffles = arrange(cx, grid, reduced, grid.has_lanes);
        cx.arith.rewind(mark);
        if with_shuffles.is_ok() {
            return with_shuffles;
        }
    }
    arrange(cx, grid, body, false)
}

fn arrange(cx: &mut Context, grid: &Grid, mut body: Vec<Stmt>, shuffles: bool) -> Result<Arranged> {
    let lifted = memory::place_buffers(cx, grid, &mut body, shuffles)?;
    tails::drop_guards(&mut cx.arith, grid, &lifted.shared, &mut body);
    barriers::insert_barriers(&mut cx.arith, grid, &mut body);
    Ok(Arranged { body: guards::loops_to_guards(&mut cx.arith, grid, body)?, lifted })
}
