//! Turns the choices that the search ended with into directives, with a reason for each Func.

use kallitype_ir::Result;
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar, Producer, Schedules};
use rustc_hash::FxHashMap;

use crate::analysis::{Origin, Rule, VarId};
use crate::model::{Choice, Group, Level, Member, Model, Nest, Placement, Scope};
use crate::stage_loops::{BlockLoops, LevelLoops};
use crate::user_schedule::{UserSchedule, is_only_a_default};
use crate::writer::{StageWriter, Writer, int, loop_of};
use crate::{cpu, gpu, reasons, tails};

/// With this many thread blocks along a dimension, shifting the last one inwards repeats little.
const MIN_GPU_TILES_TO_SHIFT: i64 = 4;
/// The most elements that the rows in shared memory are aligned to, for their vectors.
const MAX_ROW_ALIGNMENT: i64 = 4;

/// The loop that each scope has become.
type Levels = FxHashMap<Scope, LoopLevel>;

/// Gives the Func of each node that has one.
pub fn write(
    model: &Model<'_>,
    choices: &[Choice],
    user: &UserSchedule,
    writer: &mut Writer,
) -> Result<Vec<Option<Func>>> {
    let graph = model.graph;
    let placement = Placement::new(model, choices);
    let mut funcs: Vec<Option<Func>> = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        funcs.push(match node.wrapped().map(|original| &graph.nodes[original].origin) {
            Some(Origin::Given(original)) if !placement.is_inlined(id) => {
                Some(writer.schedule.wrap(Producer::clone(original), &[], writer.location.clone())?)
            }
            _ => node.func().cloned(),
        });
    }

    let mut levels = Levels::default();
    for nodes in placement.groups(graph) {
        let Some(group) = Group::new(model, &placement, choices, &nodes) else { continue };
        for member in &group.members {
            let Some(func) = &funcs[member.node] else { continue };
            if !user.is_placed(func.symbol()) && !graph.nodes[member.node].is_output {
                write_place(&group, member, &levels, &mut writer.stage(func, 0))?;
            }
            if graph.nodes[member.node].layout.is_none()
                || graph.nodes[member.node].is_state && !user.has_layout(func.symbol())
            {
                write_layout(&group, member, &mut writer.stage(func, 0))?;
            }
            for nest in &member.nests {
                let Some(loops) = write_stage(&group, member, nest, &mut writer.stage(func, nest.stage.index))? else {
                    continue;
                };
                for level in [Level::Tile, Level::Row, Level::Chunk, Level::Block] {
                    levels.insert(nest.scope(level), LoopLevel::at(func.symbol(), loops.at(level).clone()));
                }
            }
            writer.set_reason(func, reasons::stored(&group, member));
        }
    }

    for (id, func) in funcs.iter().enumerate() {
        let Some(func) = func else { continue };
        if placement.is_inlined(id) && writer.schedule.get(func.symbol()).is_some_and(is_only_a_default) {
            writer.stage(func, 0).apply(Directive::ComputeAt(LoopLevel::Inlined))?;
        }
        if placement.is_inlined(id) || graph.nodes[id].rule == Rule::Kept && !writer.by_rule.contains(func.symbol()) {
            writer.set_reason(func, reasons::unscheduled(&graph.nodes[id]));
        }
    }
    Ok(funcs)
}

fn write_place(group: &Group<'_>, member: &Member, levels: &Levels, writer: &mut StageWriter<'_>) -> Result<()> {
    let Some(site) = member.site else { return writer.apply(Directive::ComputeAt(LoopLevel::Root)) };
    let tile = &levels[&group.placement.paths[member.node][0]];
    let site = &levels[&site];
    if member.sliding.is_some() && tile != site {
        writer.apply(Directive::StoreAt(tile.clone()))?;
    }
    writer.apply(Directive::ComputeAt(site.clone()))?;
    // Memory whose size is not constant comes from the heap, so it is taken once for each tile.
    let has_constant_size = member.region.iter().all(|span| span.is_fixed);
    if member.sliding.is_none() && !has_constant_size && tile != site && !group.model.machine.has_gpu() {
        writer.apply(Directive::HoistStorage(tile.clone()))?;
    }
    Ok(())
}

fn write_layout(group: &Group<'_>, member: &Member, writer: &mut StageWriter<'_>) -> Result<()> {
    let node = group.node(member.node);
    let order = group.storage_order(member.node);
    let Some(&innermost) = order.first() else { return Ok(()) };
    let var = |dim: usize| LoopVar { symbol: node.args[dim].clone(), reduction: false };
    if !order.is_sorted() {
        writer.apply(Directive::ReorderStorage(order.iter().copied().map(var).collect()))?;
    }
    if let Some(length) = gpu::padded_row(group, member) {
        let alignment = if length % 2 == 1 { length } else { MAX_ROW_ALIGNMENT.min(1 << length.trailing_zeros()) };
        writer.apply(Directive::AlignStorage { var: var(innermost), alignment: int(alignment) })?;
    }
    Ok(())
}

/// Gives the loops that producers can be computed at, unless the stage keeps its plain serial ones.
fn write_stage(
    group: &Group<'_>,
    member: &Member,
    nest: &Nest,
    writer: &mut StageWriter<'_>,
) -> Result<Option<LevelLoops>> {
    let mut levels = None;
    if group.node(member.node).rule != Rule::Serial && !group.placement.on_host[member.node] {
        if nest.is_atomic {
            writer.apply(Directive::Atomic { trusted: false })?;
        }
        if nest.is_scan() {
            // Only the innermost loop can take the lanes.
            let stage = group.model.graph.stage(nest.stage);
            let order: Vec<_> =
                nest.sequential.iter().chain(&nest.independent).map(|var| loop_of(stage, *var)).collect();
            writer.reorder(&[&order])?;
        }
        let mut loops = BlockLoops::default();
        for &var in &nest.independent {
            split_independent(group, nest, var, writer, &mut loops)?;
        }
        for &var in &nest.sequential {
            split_sequential(group, nest, var, writer, &mut loops)?;
        }
        levels = Some(if group.model.machine.has_gpu() {
            gpu::write_loops(group, member, nest, writer, &loops)?
        } else {
            cpu::write_loops(member, nest, writer, &loops)?
        });
    }
    if nest.stage.index > 0 {
        // It is refused only if the stage has a directive, and then there is no warning to silence.
        let _ = writer.apply(Directive::Unscheduled);
    }
    Ok(levels)
}

/// Splits off a variable's lanes or unrolled copies.
fn split_independent(
    group: &Group<'_>,
    nest: &Nest,
    var: VarId,
    writer: &mut StageWriter<'_>,
    loops: &mut BlockLoops,
) -> Result<()> {
    let on_gpu = group.model.machine.has_gpu();
    let axis = &nest.axes[var];
    let mut rest = loop_of(group.model.graph.stage(nest.stage), var);
    let mut tail = tails::of_block(group, nest, var);
    // On a GPU the tile comes first, so that all within it has constant bounds.
    if let Some(length) = axis.tile_factor.filter(|_| on_gpu && nest.threaded.contains(&var)) {
        let shifts = !nest.is_update() && tail.is_none() && axis.tile_count() >= MIN_GPU_TILES_TO_SHIFT;
        loops.over_tiles.insert(var, rest.clone());
        rest = writer.split(&rest, "t", length, if shifts { None } else { Some(Tail::GuardWithIf) })?;
        tail = None;
    }
    if axis.block > 1 {
        let has_lanes = nest.vector == Some(var) && (!on_gpu || gpu::has_vectors(nest)) || nest.packed == Some(var);
        let inner = writer.split(&rest, if has_lanes { "v" } else { "u" }, axis.block, tail)?;
        if has_lanes {
            writer.vectorize(&inner)?;
        } else {
            writer.unroll(&inner)?;
        }
        loops.within_block.push(inner);
    }
    loops.over_blocks.push(rest);
    Ok(())
}

/// Splits off a reduction variable's chunks and unrolled steps.
fn split_sequential(
    group: &Group<'_>,
    nest: &Nest,
    var: VarId,
    writer: &mut StageWriter<'_>,
    loops: &mut BlockLoops,
) -> Result<()> {
    let axis = &nest.axes[var];
    let mut rest = loop_of(group.model.graph.stage(nest.stage), var);
    if let Some(steps) = axis.tile_factor {
        loops.over_chunks.push(rest.clone());
        if steps == 1 {
            return Ok(());
        }
        rest = writer.split(&rest, "i", steps, None)?;
    }
    if nest.vector == Some(var) {
        let lanes = writer.split(&rest, "v", axis.block, None)?;
        writer.vectorize(&lanes)?;
        loops.within_block.insert(0, lanes);
        loops.within_chunk.push(rest);
    } else if nest.paired == Some(var) {
        writer.apply(Directive::Atomic { trusted: false })?;
        writer.vectorize(&rest)?;
        loops.within_block.insert(0, rest);
    } else if axis.tile.is_fixed && axis.block == axis.tile.extent && loops.within_chunk.is_empty() {
        writer.unroll(&rest)?;
        loops.within_block.push(rest);
    } else {
        if axis.block > 1 {
            let inner = writer.split(&rest, "u", axis.block, None)?;
            writer.unroll(&inner)?;
            loops.within_block.push(inner);
        }
        loops.within_chunk.push(rest);
    }
    Ok(())
}
