//! The loops around a block on a GPU: the grid, and the threads of each stage.

use kallitype_ir::Result;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopVar};

use super::kernel::Kernel;
use crate::emit::Loops;
use crate::model::{Group, Level, Member, Nest, WARP};
use crate::writer::StageWriter;

const GUARD: Option<Tail> = Some(Tail::GuardWithIf);

/// The most rounds of a block's threads over a stage that are unrolled.
const MAX_UNROLLED_ROUNDS: f64 = 8.0;

/// Each list is innermost first.
#[derive(Default)]
struct Mapping {
    serial: Vec<LoopVar>,
    threads: Vec<LoopVar>,
    grid: Vec<LoopVar>,
}

pub fn write_loops(
    group: &Group<'_>,
    member: &Member,
    nest: &Nest,
    writer: &mut StageWriter<'_>,
    loops: &mut Loops,
) -> Result<()> {
    let Mapping { serial, threads, mut grid } = match member.site {
        None => over_grid(nest, writer, loops)?,
        Some(_) if group.sites.is_private(nest.node) => Mapping { serial: loops.free.clone(), ..Mapping::default() },
        Some(_) if nest.is_flat => in_turn(&Kernel::around(group, nest), nest, writer, &loops.free)?,
        Some(_) => one_each(group, nest, writer, &loops.free)?,
    };
    writer.reorder([&loops.block, &loops.steps, &serial, &threads, &loops.turns, &grid].into_iter().flatten())?;
    if grid.len() > 3 {
        let rest = writer.fuse(&grid.split_off(2), "blocks")?;
        grid.push(rest);
    }
    for (blocks, threads) in [(Vec::new(), threads.clone()), (grid.clone(), Vec::new())] {
        if !blocks.is_empty() || !threads.is_empty() {
            writer.give(Directive::Gpu { blocks, threads, api: None })?;
        }
    }
    let first =
        |lists: &[&Vec<LoopVar>]| lists.iter().copied().flatten().next().cloned().unwrap_or_else(LoopVar::outermost);
    loops.levels = vec![
        (Level::Block, first(&[&loops.steps, &serial, &threads])),
        (Level::Turn, first(&[&loops.turns])),
        (Level::Tile, first(&[&grid])),
    ];
    Ok(())
}

fn over_grid(nest: &Nest, writer: &mut StageWriter<'_>, loops: &Loops) -> Result<Mapping> {
    let mut mapping = Mapping::default();
    for (root, var) in nest.free.iter().zip(&loops.free) {
        match loops.tiles.iter().find(|(tiled, _)| tiled == root) {
            Some((_, tiles)) => {
                mapping.threads.push(var.clone());
                mapping.grid.push(tiles.clone());
            }
            None if nest.axes[*root].is_one_block() => mapping.serial.push(var.clone()),
            None => mapping.grid.push(var.clone()),
        }
    }
    if mapping.threads.is_empty() {
        mapping.threads.push(writer.split(&LoopVar::outermost(), "t", WARP, GUARD)?);
        mapping.grid.push(LoopVar::outermost());
    }
    Ok(mapping)
}

/// A thread for each block of the stage.
fn one_each(group: &Group<'_>, nest: &Nest, writer: &mut StageWriter<'_>, free: &[LoopVar]) -> Result<Mapping> {
    // Behind a division, the compiler may find a region a little longer, and the block must not grow with it.
    let divides = |nest: &Nest| nest.point.loads.iter().any(|load| load.coarse != 0);
    let may_grow = group.members.iter().flat_map(|member| &member.nests).any(divides);
    let mut mapping = Mapping::default();
    for (root, var) in nest.free.iter().zip(free) {
        let is_threaded = nest.threaded.contains(root);
        if is_threaded && may_grow {
            mapping.threads.push(writer.split(var, "t", nest.axes[*root].steps(), GUARD)?);
        }
        if is_threaded && !may_grow { &mut mapping.threads } else { &mut mapping.serial }.push(var.clone());
    }
    if mapping.threads.is_empty() {
        mapping.threads.push(LoopVar::outermost());
    }
    Ok(mapping)
}

/// All the kernel's threads take the blocks of the stage in turn.
fn in_turn(kernel: &Kernel<'_>, nest: &Nest, writer: &mut StageWriter<'_>, free: &[LoopVar]) -> Result<Mapping> {
    let (mut mapping, mut parts) = (Mapping::default(), Vec::new());
    for (root, var) in nest.free.iter().zip(free) {
        let (axis, is_threaded) = (&nest.axes[*root], nest.threaded.contains(root));
        if is_threaded && !axis.whole.is_fixed {
            parts.push(var.clone());
            continue;
        }
        // With a constant extent, the divisions that undo the fusion are cheap.
        if is_threaded {
            parts.push(writer.split(var, "t", axis.steps(), GUARD)?);
        }
        mapping.serial.push(var.clone());
    }
    let all = writer.fuse(&parts, "turn")?;
    let axes = kernel.threads.iter().rposition(|count| *count > 1).unwrap_or(0) + 1;
    for (count, suffix) in kernel.threads.iter().zip(["x", "y", "z"]).take(axes) {
        mapping.threads.push(writer.split(&all, suffix, *count, GUARD)?);
    }
    let is_fixed = nest.threaded.iter().all(|root| nest.axes[*root].whole.is_fixed);
    if is_fixed && kernel.warps(nest).1 <= MAX_UNROLLED_ROUNDS && nest.ordered.is_empty() {
        writer.unroll(&all)?;
    }
    mapping.serial.insert(0, all);
    Ok(mapping)
}
