//! The loops around a block on a processor: tiles that run in parallel, and the order inside them.

use kallitype_ir::Result;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::Directive;

use crate::model::{Member, Nest};
use crate::stage_loops::{BlockLoops, LevelLoops, innermost_of};
use crate::writer::StageWriter;

/// With this many tiles along a dimension, shifting the last one inwards repeats little.
const MIN_TILES_TO_SHIFT: i64 = 8;

pub fn write_loops(
    member: &Member,
    nest: &Nest,
    writer: &mut StageWriter<'_>,
    loops: &BlockLoops,
) -> Result<LevelLoops> {
    let mut within_tile = Vec::new();
    let mut over_tiles = Vec::new();
    // The last variable's loop within a tile, if it has one.
    let mut row = None;
    for (var, blocks) in nest.independent.iter().zip(&loops.over_blocks) {
        let axis = &nest.axes[*var];
        row = match axis.tile_factor.map(|length| length / axis.block) {
            None => Some(blocks.clone()),
            Some(1) => None,
            Some(blocks_per_tile) => {
                // Tiles of one size give what is inside constant bounds, which is worth some repeated points.
                let shifts = !nest.is_update() && axis.tile_count() >= MIN_TILES_TO_SHIFT && nest.row() != Some(*var);
                let tail = if shifts { None } else { Some(Tail::GuardWithIf) };
                Some(writer.split(blocks, "i", blocks_per_tile, tail)?)
            }
        };
        within_tile.extend(row.clone());
        if axis.tile_factor.is_some() {
            over_tiles.push(blocks.clone());
        }
    }
    writer.reorder(&[&loops.within_block, &loops.within_chunk, &within_tile, &loops.over_chunks, &over_tiles])?;
    let task = writer.fuse(&over_tiles, "task")?;
    if member.site.is_none() && !over_tiles.is_empty() {
        writer.apply(Directive::Parallel { var: task.clone(), factor: None, tail: None })?;
    }
    Ok(LevelLoops {
        block: innermost_of(&[&loops.within_chunk, &within_tile, &loops.over_chunks, std::slice::from_ref(&task)]),
        chunk: innermost_of(&[&loops.over_chunks]),
        row: row.unwrap_or_else(|| task.clone()),
        tile: task,
    })
}
