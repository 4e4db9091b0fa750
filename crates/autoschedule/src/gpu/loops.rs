//! The loops around a block on a GPU: the grid, and the threads of each stage.

use kallitype_ir::Result;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopVar};

use super::kernel::{Kernel, MAX_UNROLLED_ROUNDS};
use crate::machine::WARP;
use crate::model::{Group, Member, Nest};
use crate::stage_loops::{BlockLoops, LevelLoops, innermost_of};
use crate::writer::StageWriter;

const GUARD: Option<Tail> = Some(Tail::GuardWithIf);

/// What runs each loop over a stage's blocks. Each list is innermost first.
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
    loops: &BlockLoops,
) -> Result<LevelLoops> {
    let Mapping { serial, threads, mut grid } = if member.site.is_none() {
        map_to_grid(nest, writer, loops)?
    } else if group.placement.is_private(member.node) {
        Mapping { serial: loops.over_blocks.clone(), ..Mapping::default() }
    } else if nest.is_flat {
        map_flat(&Kernel::around(group, nest), nest, writer, &loops.over_blocks)?
    } else {
        map_to_threads(group, nest, writer, &loops.over_blocks)?
    };
    writer.reorder(&[&loops.within_block, &loops.within_chunk, &serial, &threads, &loops.over_chunks, &grid])?;
    // A grid has only three axes.
    if grid.len() > 3 {
        let rest = writer.fuse(&grid.split_off(2), "blocks")?;
        grid.push(rest);
    }
    if !threads.is_empty() {
        writer.apply(Directive::Gpu { blocks: Vec::new(), threads: threads.clone(), api: None })?;
    }
    if !grid.is_empty() {
        writer.apply(Directive::Gpu { blocks: grid.clone(), threads: Vec::new(), api: None })?;
    }
    Ok(LevelLoops {
        tile: innermost_of(&[&grid]),
        row: innermost_of(&[&grid]),
        chunk: innermost_of(&[&loops.over_chunks]),
        block: innermost_of(&[&loops.within_chunk, &serial, &threads]),
    })
}

/// For a root Func: a thread block for each tile, and a thread for each block.
fn map_to_grid(nest: &Nest, writer: &mut StageWriter<'_>, loops: &BlockLoops) -> Result<Mapping> {
    let mut mapping = Mapping::default();
    for (var, blocks) in nest.independent.iter().zip(&loops.over_blocks) {
        match loops.over_tiles.get(var) {
            Some(tiles) => {
                mapping.threads.push(blocks.clone());
                mapping.grid.push(tiles.clone());
            }
            None if nest.axes[*var].is_one_block() => mapping.serial.push(blocks.clone()),
            None => mapping.grid.push(blocks.clone()),
        }
    }
    if mapping.threads.is_empty() {
        mapping.threads.push(writer.split(&LoopVar::outermost(), "t", WARP, GUARD)?);
        mapping.grid.push(LoopVar::outermost());
    }
    Ok(mapping)
}

/// Inside a kernel: a thread for each block of the stage.
fn map_to_threads(
    group: &Group<'_>,
    nest: &Nest,
    writer: &mut StageWriter<'_>,
    over_blocks: &[LoopVar],
) -> Result<Mapping> {
    // A region may be longer behind a division, or in the general form, and the thread block must not grow with it.
    let may_grow = group.model.graph.sizes.has_expected_sizes
        || group.nests().any(|nest| nest.point.loads.iter().any(|load| !load.divided.is_empty()));
    let mut mapping = Mapping::default();
    for (var, blocks) in nest.independent.iter().zip(over_blocks) {
        if !nest.threaded.contains(var) {
            mapping.serial.push(blocks.clone());
        } else if may_grow {
            mapping.threads.push(writer.split(blocks, "t", nest.axes[*var].blocks_per_tile(), GUARD)?);
            mapping.serial.push(blocks.clone());
        } else {
            mapping.threads.push(blocks.clone());
        }
    }
    if mapping.threads.is_empty() {
        mapping.threads.push(LoopVar::outermost());
    }
    Ok(mapping)
}

/// Inside a kernel: the blocks of the stage in one fused loop, which all the threads stride over.
fn map_flat(
    kernel: &Kernel<'_>,
    nest: &Nest,
    writer: &mut StageWriter<'_>,
    over_blocks: &[LoopVar],
) -> Result<Mapping> {
    let mut mapping = Mapping::default();
    let mut to_fuse = Vec::new();
    for (var, blocks) in nest.independent.iter().zip(over_blocks) {
        let axis = &nest.axes[*var];
        if !nest.threaded.contains(var) {
            mapping.serial.push(blocks.clone());
        } else if axis.whole.is_fixed {
            // With a constant extent, the divisions that undo the fusion are cheap.
            to_fuse.push(writer.split(blocks, "t", axis.blocks_per_tile(), GUARD)?);
            mapping.serial.push(blocks.clone());
        } else {
            to_fuse.push(blocks.clone());
        }
    }
    let rounds = writer.fuse(&to_fuse, "turn")?;
    let axis_count = kernel.threads.iter().rposition(|count| *count > 1).unwrap_or(0) + 1;
    for (count, suffix) in kernel.threads.iter().zip(["x", "y", "z"]).take(axis_count) {
        mapping.threads.push(writer.split(&rounds, suffix, *count, GUARD)?);
    }
    let is_fixed = nest.threaded_axes().all(|axis| axis.whole.is_fixed);
    if is_fixed && kernel.sharing(nest).rounds <= MAX_UNROLLED_ROUNDS && nest.sequential.is_empty() {
        writer.unroll(&rounds)?;
    }
    mapping.serial.insert(0, rounds);
    Ok(mapping)
}
