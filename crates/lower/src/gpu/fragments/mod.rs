//! Spreads a kernel that has fragments over a block's threads, and gives its products to matrix instructions.
//!
//! Such a kernel has block loops but no thread loops. It is a list of *nests*, each of which does one thing to a whole
//! tile, with serial loops around some:
//!
//! ```text
//! gpu_block b {
//!     for m, n { sum[n, m] = 0 }
//!     for ko { for m, n, k { sum[n, m] += left[k, m] * right[n, k] } }
//!     for m, n { out[n, m] = relu(sum[n, m]) }
//! }
//! ```
//!
//! becomes, for each thread,
//!
//! ```text
//! its part of sum = 0;  start copying the factors of the first steps to shared memory
//! for ko { barrier;  multiply this step's factors into sum;  start copying those of a later step }
//! put relu(its part of sum) in shared memory;  barrier;  copy its part of that to out
//! ```
//!
//! Every Func in the kernel is a matrix in registers, and all have the same rows. Each warp has some of the rows, whole.
//! So work on single elements needs nothing from other threads, a reduction along a row needs only shuffles, and the
//! result of one product can be the left factor of the next.
//!
//! Threads compute the whole tile, even past an edge. What is there is junk, so it is never read from memory or stored
//! to it, and is left out of each reduction.

mod axes;
mod block;
mod boxes;
mod elementwise;
mod factors;
mod in_order;
mod multiply;
mod nest;
mod output;
mod pipeline;
mod product;
mod registers;
mod skipping;
mod span;
mod tile;
mod transfer;
mod whole;

use kallitype_arith::{offset, sub};
use kallitype_ir::{Allocation, Expr, Memory, Result, Stmt, error};

use self::axes::Axes;
use self::block::Block;
use self::nest::Item;
use self::registers::Layout;
use super::buffers::with_allocations;
use super::grid::Grid;
use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::{any_stmt, substitute};

/// What every thread runs, and the tiles in shared memory that it uses.
pub struct Spread {
    pub body: Vec<Stmt>,
    pub shared: Vec<Allocation>,
}

pub fn has_fragments(kernel: &[Stmt]) -> bool {
    any_stmt(kernel, |stmt| matches!(stmt, Stmt::Allocate(allocation) if allocation.memory == Memory::GpuFragment))
}

/// `body` is what one block runs. `grid` gets its threads.
pub fn spread(cx: &mut Context, grid: &mut Grid, body: Vec<Stmt>) -> Result<Spread> {
    if grid.threads.used > 0 {
        let label = &grid.label;
        return Err(error!(
            Schedule,
            "the kernel of {label} has fragments, which decide its threads; remove gpu_threads"
        ));
    }
    let mut locals = Vec::new();
    let items = Item::parse(cx, body, &mut locals)?;
    let axes = Axes::of(cx, &grid.label, &items, &locals)?;
    let layout = Layout::choose(cx, grid, &axes, &items)?;
    grid.threads.extents[0] = Expr::index(layout.threads());

    let mark = cx.arith.mark();
    cx.arith.assume_loop(&grid.threads.ids[0], &Expr::index(0), &grid.threads.extents[0]);
    let mut block = Block::new(cx, grid, axes, layout, &items)?;
    let mut body = block.steps(&items)?;
    let (registers, shared) = block.into_allocations();
    // Blocks start in order, and the card is busy to the end only if the longest come first.
    for (id, extent) in grid.blocks.ids.iter().zip(&grid.blocks.extents) {
        if items.iter().any(|item| item.lengthens_along(id)) {
            substitute(&mut cx.arith, &mut body, id, sub(&offset(extent, -1), &index_var(id)));
        }
    }
    cx.arith.rewind(mark);
    Ok(Spread { body: with_allocations(registers, body), shared })
}
