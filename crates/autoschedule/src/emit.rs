//! Turns the choices that the search ended with into directives, with a reason for each Func.

use kallitype_ir::Result;
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar, Producer, Schedules};
use rustc_hash::FxHashMap;

use crate::analysis::{Origin, Rule, Stage};
use crate::kept::{Kept, is_only_a_default};
use crate::model::{Choice, Group, Level, Member, Model, Nest, Scope, Sites};
use crate::search::groups;
use crate::writer::{StageWriter, Writer, int, loop_of};
use crate::{cpu, gpu, reasons, tails};

/// The loops of a stage while they are being written. Each list is innermost first.
#[derive(Default)]
pub struct Loops {
    /// Lanes and unrolled copies.
    pub block: Vec<LoopVar>,
    /// The steps of a reduction within one turn.
    pub steps: Vec<LoopVar>,
    pub turns: Vec<LoopVar>,
    /// For each free root, the loop over its blocks.
    pub free: Vec<LoopVar>,
    /// On a GPU, the loop over the tiles of each root that has threads.
    pub tiles: Vec<(usize, LoopVar)>,
    /// The loop that stands for each level.
    pub levels: Vec<(Level, LoopVar)>,
}

/// Gives the Func of each node that has one.
pub fn write(model: &Model<'_>, choices: &[Choice], kept: &Kept, writer: &mut Writer) -> Result<Vec<Option<Func>>> {
    let (graph, sites) = (model.graph, Sites::new(model, choices));
    let mut funcs: Vec<Option<Func>> = Vec::new();
    for (node, is_inlined) in graph.nodes.iter().zip(&sites.is_inlined) {
        funcs.push(match node.copies().map(|original| &graph.nodes[original].origin) {
            Some(Origin::Given(producer)) if !is_inlined => {
                Some(writer.schedule.wrap(Producer::clone(producer), &[], writer.location.clone())?)
            }
            _ => node.func().cloned(),
        });
    }
    let mut levels = FxHashMap::<Scope, LoopLevel>::default();
    for nodes in groups(model, &sites) {
        let Some(group) = Group::new(model, &sites, choices, &nodes) else { continue };
        for member in &group.members {
            let Some(func) = &funcs[member.node] else { continue };
            let mut whole = writer.stage(func, 0);
            if !kept.is_placed(func.symbol()) && !graph.nodes[member.node].is_output {
                place(&group, member, &levels, &mut whole)?;
            }
            lay_out(&group, member, &mut whole)?;
            for nest in &member.nests {
                let mut stage = writer.stage(func, nest.stage);
                let loops = write_stage(&group, member, nest, &mut stage)?;
                levels.extend(
                    loops.levels.into_iter().map(|(level, var)| (nest.scope(level), LoopLevel::at(func.symbol(), var))),
                );
            }
            writer.schedule.edit(&func.into(), |own| own.set_reason(reasons::stored(&group, member)));
        }
    }
    for (at, func) in funcs.iter().enumerate().filter_map(|(at, func)| Some((at, func.as_ref()?))) {
        let has_default = writer.schedule.get(func.symbol()).is_some_and(is_only_a_default);
        if sites.is_inlined[at] && has_default {
            writer.stage(func, 0).give(Directive::ComputeAt(LoopLevel::Inlined))?;
        }
        if sites.is_inlined[at] || graph.nodes[at].rule == Rule::Kept {
            writer.schedule.edit(&func.into(), |own| own.set_reason(reasons::unscheduled(graph, at)));
        }
    }
    Ok(funcs)
}

fn place(
    group: &Group<'_>,
    member: &Member,
    levels: &FxHashMap<Scope, LoopLevel>,
    func: &mut StageWriter<'_>,
) -> Result<()> {
    let Some(site) = member.site else { return func.give(Directive::ComputeAt(LoopLevel::Root)) };
    let tile = levels[&group.sites.paths[member.node][0]].clone();
    if member.slide.is_some() && tile != levels[&site] {
        func.give(Directive::StoreAt(tile.clone()))?;
    }
    func.give(Directive::ComputeAt(levels[&site].clone()))?;
    let is_small = member.region.iter().all(|span| span.is_fixed);
    if member.slide.is_none() && !is_small && tile != levels[&site] && group.model.machine.gpu.is_none() {
        func.give(Directive::HoistStorage(tile))?;
    }
    Ok(())
}

fn lay_out(group: &Group<'_>, member: &Member, func: &mut StageWriter<'_>) -> Result<()> {
    let node = &group.model.graph.nodes[member.node];
    let Some(innermost) = group.innermost(member.node).filter(|_| node.layout.is_none()) else { return Ok(()) };
    let var = |dim: usize| LoopVar { symbol: node.args[dim].clone(), reduction: false };
    if innermost > 0 {
        func.give(Directive::ReorderStorage([innermost].into_iter().chain(0..innermost).map(var).collect()))?;
    }
    match gpu::padded_row(group, member) {
        Some(length) if length % 2 == 1 => {
            func.give(Directive::AlignStorage { var: var(innermost), alignment: int(length) })
        }
        Some(length) => func
            .give(Directive::AlignStorage { var: var(innermost), alignment: int(1 << length.trailing_zeros().min(2)) }),
        None => Ok(()),
    }
}

fn write_stage(group: &Group<'_>, member: &Member, nest: &Nest, writer: &mut StageWriter<'_>) -> Result<Loops> {
    let node = &group.model.graph.nodes[nest.node];
    let mut loops = Loops::default();
    if node.rule != Rule::Serial && !group.sites.on_host[nest.node] {
        let stage = &node.stages[nest.stage];
        if nest.is_atomic {
            writer.give(Directive::Atomic { trusted: false })?;
        }
        write_block(group, nest, stage, writer, &mut loops)?;
        match group.model.machine.gpu {
            Some(_) => gpu::write_loops(group, member, nest, writer, &mut loops)?,
            None => cpu::write_loops(member, nest, writer, &mut loops)?,
        }
    }
    if nest.stage > 0 {
        // It is refused only if the stage has a directive, and then there is no warning to silence.
        let _ = writer.give(Directive::Unscheduled);
    }
    Ok(loops)
}

/// Splits off the lanes and unrolled copies, and the turns of a reduction.
fn write_block(
    group: &Group<'_>,
    nest: &Nest,
    stage: &Stage,
    writer: &mut StageWriter<'_>,
    loops: &mut Loops,
) -> Result<()> {
    let on_gpu = group.model.machine.gpu.is_some();
    for root in nest.free.iter().copied() {
        let (axis, mut var) = (&nest.axes[root], loop_of(&stage.definition.roots[root]));
        let mut tail = tails::of_block(group, nest, root);
        // On a GPU the tile comes first, so that all within it has constant bounds.
        if let Some(length) = axis.cut.filter(|_| on_gpu && nest.threaded.contains(&root)) {
            let shifts = nest.stage == 0 && tail.is_none() && axis.parts() >= 4;
            loops.tiles.push((root, var.clone()));
            var = writer.split(&var, "t", length, (!shifts).then_some(Tail::GuardWithIf))?;
            tail = None;
        }
        if axis.block > 1 {
            let is_lanes = nest.vector == Some(root) && (!on_gpu || gpu::has_vectors(nest));
            let inner = writer.split(&var, if is_lanes { "v" } else { "u" }, axis.block, tail)?;
            if is_lanes { writer.vectorize(&inner) } else { writer.unroll(&inner) }?;
            loops.block.push(inner);
        }
        loops.free.push(var);
    }
    for root in nest.ordered.iter().copied() {
        let (axis, mut var) = (&nest.axes[root], loop_of(&stage.definition.roots[root]));
        if let Some(steps) = axis.cut {
            loops.turns.push(var.clone());
            if steps == 1 {
                continue;
            }
            var = writer.split(&var, "i", steps, None)?;
        }
        if nest.pairs == Some(root) {
            writer.give(Directive::Atomic { trusted: false })?;
            writer.vectorize(&var)?;
            loops.block.insert(0, var);
            continue;
        }
        if axis.part.is_fixed && axis.block == axis.part.extent && loops.steps.is_empty() {
            writer.unroll(&var)?;
            loops.block.push(var);
            continue;
        }
        if axis.block > 1 {
            let inner = writer.split(&var, "u", axis.block, None)?;
            writer.unroll(&inner)?;
            loops.block.push(inner);
        }
        loops.steps.push(var);
    }
    Ok(())
}
