//! Launches a kernel whose blocks need memory on the heap in waves, which use the same memory in turn.
//!
//! A slice for every block of a large grid would not fit on the device, and only a few blocks run at once anyway.
//!
//! ```text
//! allocate f[n, blocks]
//! gpu_block b in 0..blocks { use f[.., b] for block b }
//! ```
//!
//! becomes
//!
//! ```text
//! allocate f[n, size]
//! for wave in 0..ceil(blocks / size) {
//!     gpu_block b in 0..min(size, blocks - wave * size) { use f[.., b] for block wave * size + b }
//! }
//! ```

use kallitype_arith::{add, offset, sub};
use kallitype_ir::{Allocation, Expr, Rewriter, Stmt};

use super::buffers::{add_copies, with_allocations};
use super::grid::{Grid, Level};
use crate::context::Context;
use crate::exprs::index_var;

/// What a wave may take, unless one block needs more. WebGPU promises no larger buffer than the second.
const WAVE_BYTES: i64 = 1 << 30;
const WGSL_WAVE_BYTES: i64 = 128 << 20;

/// `body` is what one block runs, and `heap` what it needs.
pub fn launch_in_waves(cx: &mut Context, grid: &Grid, mut heap: Vec<Allocation>, mut body: Vec<Stmt>) -> Vec<Stmt> {
    let arith = &mut cx.arith;
    let one = Expr::index(1);

    // Dividing by each extent in turn cannot overflow, as their product could.
    let budget = if grid.api.uses_wgsl() { WGSL_WAVE_BYTES } else { WAVE_BYTES };
    let mut room = Expr::index(budget);
    for allocation in &heap {
        let mut blocks = Expr::index(budget / heap.len() as i64 / allocation.ty.bytes() as i64);
        for extent in &allocation.extents {
            let extent = arith.max(extent, &one);
            blocks = arith.div(&blocks, &extent);
        }
        room = arith.min(&room, &blocks);
    }

    let mut sizes = grid.blocks.extents.clone();
    let mut launched = grid.blocks.extents.clone();
    let mut wave_counts = Vec::new();
    let mut positions = Vec::new();
    for axis in 0..grid.blocks.used {
        let extent = &grid.blocks.extents[axis];
        let fitting = arith.min(extent, &room);
        let size = arith.max(&fitting, &one);
        let first = arith.mul(&index_var(&grid.waves[axis]), &size);
        let id = index_var(&grid.blocks.ids[axis]);
        positions.push((id.clone(), add(&id, &first)));
        launched[axis] = arith.min(&size, &sub(extent, &first));
        wave_counts.push(offset(&arith.div(&offset(extent, -1), &size), 1));
        room = arith.div(&room, &size);
        sizes[axis] = size;
    }

    let move_block = |expr: Expr| positions.iter().find(|(id, _)| *id == expr).map_or(expr, |(_, at)| at.clone());
    let mut rewriter = Rewriter::new(|_| true, move_block);
    Stmt::map_exprs(&mut body, |expr| rewriter.apply(expr));
    for allocation in &mut heap {
        add_copies(allocation, &mut body, grid.blocks.ids.iter().zip(&sizes).take(grid.blocks.used));
    }
    body = grid.nest(Level::Block, &launched, body);
    for (wave, count) in grid.waves.iter().zip(&wave_counts) {
        body = vec![Stmt::serial(wave, &Expr::index(0), count, body)];
    }
    with_allocations(heap, body)
}
