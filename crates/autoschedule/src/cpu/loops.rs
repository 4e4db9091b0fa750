//! The loops around a block on a processor: tiles that run in parallel, and the order inside them.

use kallitype_ir::Result;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopVar};

use crate::emit::Loops;
use crate::model::{Level, Member, Nest};
use crate::writer::StageWriter;

pub fn write_loops(member: &Member, nest: &Nest, writer: &mut StageWriter<'_>, loops: &mut Loops) -> Result<()> {
    let (mut inside, mut tiles, mut row) = (Vec::new(), Vec::new(), None);
    for (root, var) in nest.free.iter().zip(&loops.free) {
        let axis = &nest.axes[*root];
        let within = match axis.cut.map(|length| length / axis.block) {
            None => Some(var.clone()),
            Some(1) => None,
            Some(blocks) => {
                // Tiles of one size give what is inside constant bounds, which is worth some repeated points.
                let shifts = nest.stage == 0 && axis.parts() >= 8 && nest.row() != Some(*root);
                Some(writer.split(var, "i", blocks, (!shifts).then_some(Tail::GuardWithIf))?)
            }
        };
        tiles.extend(axis.cut.map(|_| var.clone()));
        row.clone_from(&within);
        inside.extend(within);
    }
    writer.reorder([&loops.block, &loops.steps, &inside, &loops.turns, &tiles].into_iter().flatten())?;
    let task = writer.fuse(&tiles, "task")?;
    if member.site.is_none() && !tiles.is_empty() {
        writer.give(Directive::Parallel { var: task.clone(), factor: None, tail: None })?;
    }
    let innermost = [&loops.steps, &inside, &loops.turns].into_iter().flatten().next().unwrap_or(&task);
    let turn = loops.turns.first().cloned().unwrap_or_else(LoopVar::outermost);
    let row = row.unwrap_or_else(|| task.clone());
    loops.levels = vec![(Level::Block, innermost.clone()), (Level::Turn, turn), (Level::Row, row), (Level::Tile, task)];
    Ok(())
}
