//! Factors the reductions that have too few independent elements to fill the machine, before the search starts.

use kallitype_ir::{Result, Type};
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::LoopVar;

use crate::analysis::{Access, Form, Graph, Node, Rule, Stage, points};
use crate::machine::Machine;
use crate::model::WARP;
use crate::writer::{Writer, loop_of};

/// How a reduction is to be split into partial results. With neither part, it only gets a Func of its own.
#[derive(Default)]
struct Factoring {
    /// This many results take the steps of the innermost root in turn.
    lanes: Option<i64>,
    /// Whether each lane takes two neighbouring steps at a time.
    takes_pairs: bool,
    /// Each result takes this many consecutive steps of the outermost root.
    strip: Option<i64>,
}

/// Returns whether it changed the schedule. An output is given accumulators only in the `first` round.
pub fn factor_reductions(graph: &Graph, machine: &Machine, first: bool, writer: &mut Writer) -> Result<bool> {
    let mut changed = false;
    for (at, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.rule <= Rule::Root) {
        for (index, stage) in node.stages.iter().enumerate().filter(|(_, stage)| stage.freedom.is_associative) {
            let Some((func, plan)) = node.func().zip(choose(machine, at, node, stage, first)) else { continue };
            let var = |root: Option<usize>| root.map(|root| loop_of(&stage.definition.roots[root]));
            let Some((inner, outer)) = var(stage.reductions().next()).zip(var(stage.reductions().next_back())) else {
                continue;
            };
            let rank = node.args.len();
            let [lane, strip] = ["lane", "strip"].map(|label| writer.label(&format!("{label}{rank}"), false));
            let mut update = writer.stage(func, index);
            let mut preserved: Vec<(LoopVar, LoopVar)> = Vec::new();
            if let Some(lanes) = plan.lanes {
                let steps = if plan.takes_pairs { 2 * lanes } else { lanes };
                let lanes = update.split(&inner, &format!("l{rank}"), steps, Some(Tail::GuardWithIf))?;
                if plan.takes_pairs {
                    update.split(&lanes, "p", 2, None)?;
                }
                preserved.push((lanes, lane));
            }
            if let Some(steps) = plan.strip {
                if steps > 1 {
                    update.split(&outer, &format!("s{rank}"), steps, Some(Tail::GuardWithIf))?;
                }
                preserved.push((outer, strip));
            }
            update.rfactor(&preserved)?;
            changed = true;
        }
    }
    Ok(changed)
}

fn choose(machine: &Machine, at: usize, node: &Node, stage: &Stage, first: bool) -> Option<Factoring> {
    let (inner, outer) = (stage.reductions().next()?, stage.reductions().next_back()?);
    let extent = |root: usize| stage.roots[root].extent;
    let steps: f64 = stage.reductions().map(|root| extent(root) as f64).product();
    let elements = points(&stage.roots) / steps;
    let is_free_rvar = |root: usize| stage.dims[root].is_some() && !stage.is_pure(root);
    if stage.is_idle()
        || node.args.len() + 2 > kallitype_lang::algorithm::MAX_RANK
        || (0..stage.dims.len()).any(is_free_rvar)
    {
        return None;
    }
    let scatters = stage.reductions().any(|root| stage.work.stores[0].varies >> root & 1 == 1);
    let reads = || stage.work.reads.iter().filter(|read| read.source != at);
    let is_across = |root: usize| {
        let crosses = |row: &Form| row.coefficient(inner) != 0.0 && row.coefficient(root) == 0.0;
        reads().any(|read| read.varies >> root & 1 == 1 && read.at.first().is_some_and(crosses))
    };
    let is_long = |root: &usize| extent(*root) >= 8 && stage.dims[*root].is_some();
    // Lanes along an independent root are slow if each walks its own row of an operand.
    let has_lanes = (0..stage.dims.len()).filter(is_long).any(|root| !is_across(root));
    // A product of matrices does better to turn an operand as it stages it.
    let is_reused = |root: &usize| {
        extent(*root) >= 32 && reads().any(|read| read.varies >> inner & 1 == 1 && read.varies >> *root & 1 == 0)
    };
    let has_lanes = has_lanes || (0..stage.dims.len()).filter(is_long).filter(is_reused).count() >= 2;
    let can_have_lanes = stage.freedom.is_commutative && !scatters;

    if !first && steps <= 8.0 * WARP as f64 && stage.can_be_atomic() {
        return None;
    }
    let mut plan = Factoring::default();
    let (wanted, least_steps) = if machine.gpu.is_some() {
        let wanted = machine.cores * 1024.0;
        if can_have_lanes && extent(inner) >= 4 * WARP && (!has_lanes || elements < WARP as f64) {
            plan.lanes =
                Some(if elements * (WARP as f64) < wanted / 8.0 && extent(inner) >= 1024 { 8 * WARP } else { WARP });
        }
        let is_small = node.bytes() / elements <= 16384.0;
        match () {
            () if scatters && stage.can_be_atomic() && !is_small => return None,
            () if scatters && stage.can_be_atomic() => (machine.cores * 4.0, 4096.0),
            () => (wanted / 2.0, 16.0),
        }
    } else {
        let lanes = 2 * machine.vector_bytes / stage.work.narrowest(inner).max(2);
        plan.lanes = (can_have_lanes && !has_lanes && extent(inner) >= 4 * lanes).then_some(lanes);
        if can_have_lanes && is_narrow_dot_product(at, node, stage, inner) {
            (plan.lanes, plan.takes_pairs) = (Some(machine.vector_bytes / 4), true);
        }
        let is_heavy = points(&stage.roots) * stage.work.size as f64 >= 1e6 && machine.cores > 1.0;
        let per_task = if has_lanes && !scatters { 512.0 } else { 1.0 };
        (if is_heavy { 4.0 * machine.cores * per_task } else { 0.0 }, 64.0)
    };
    let lanes = plan.lanes.unwrap_or(1) as f64;
    let have = if machine.gpu.is_some() { elements * lanes } else { elements };
    // Partial results are cleared and merged, which must stay well below the work of the reduction.
    let affordable = (steps / lanes / least_steps).min(points(&stage.roots) / lanes / points(&node.region) / 8.0);
    let length = (extent(outer) as f64 / if inner == outer { lanes } else { 1.0 }).ceil();
    let strips = (wanted / have).min(affordable).min(length);
    plan.strip = (strips >= if machine.gpu.is_some() { 4.0 } else { 2.0 }).then(|| (length / strips).ceil() as i64);
    let needs_accumulators = first && node.is_output && !scatters && steps >= 8.0;
    (plan.lanes.is_some() || plan.strip.is_some() || needs_accumulators).then_some(plan)
}

/// Whether it sums long rows of two 8- or 16-bit operands into 32 bits, which one instruction does in pairs.
fn is_narrow_dot_product(at: usize, node: &Node, stage: &Stage, inner: usize) -> bool {
    let operands = || stage.work.loads.iter().filter(|load| load.source != at && load.varies >> inner & 1 == 1);
    let is_narrow_row =
        |load: &Access| load.bytes <= 2 && load.at.first().is_some_and(|form| form.coefficient(inner) == 1.0);
    matches!(node.types[..], [Type::I32 | Type::U32])
        && stage.can_be_atomic()
        && stage.roots[inner].extent >= 128
        && operands().count() == 2
        && operands().all(is_narrow_row)
}
