//! Factors the reductions that have too few independent elements to fill the machine, before the search starts.
//!
//! ```text
//! total() += a(r.x, r.y)
//! ```
//!
//! becomes, with 16 lanes and strips of 8 rows,
//!
//! ```text
//! partial(lane, strip) += a(16 * r.x + lane, 8 * strip + r.y)
//! total() += partial(r.x, r.y)
//! ```

use std::collections::BTreeSet;
use std::iter::successors;

use kallitype_ir::{Result, Type};
use kallitype_lang::algorithm::{Func, MAX_RANK};
use kallitype_lang::plan::Tail;

use crate::analysis::{Access, Affine, Graph, Node, NodeId, Rule, Stage, StageId, VarId, points};
use crate::class::MAX_CHANNELS;
use crate::machine::{KIB, Machine, WARP};
use crate::writer::{Writer, loop_of};

/// An independent variable this long can have the lanes, so that the reduction need not.
const MIN_LANES_EXTENT: i64 = 8;
/// From this extent on, staging an operand that a variable reuses pays for transposing it.
const MIN_REUSE_EXTENT: i64 = 32;
/// The fewest steps for each lane.
const MIN_STEPS_PER_LANE: i64 = 4;
/// The least work of the reduction for each partial result, which has to be cleared and merged.
const MIN_STEPS_PER_PARTIAL_RESULT: f64 = 8.0;
/// An output with this many steps accumulates in a Func of its own, which can be in registers.
const MIN_ACCUMULATED_STEPS: f64 = 8.0;
/// The shortest row that is summed in pairs.
const MIN_PAIRED_EXTENT: i64 = 128;

const CPU_ACCUMULATOR_VECTORS: i64 = 2;
/// A reduction with fewer operations is not worth tasks.
const CPU_MIN_PARALLEL_OPERATIONS: f64 = 1e6;
const CPU_TASKS_PER_CORE: f64 = 4.0;
/// The independent elements of one task, where its lanes run along them.
const CPU_ELEMENTS_PER_TASK: f64 = 512.0;
const CPU_MIN_STEPS_PER_STRIP: f64 = 64.0;
const CPU_MIN_STRIPS: f64 = 2.0;

/// The threads that fill a multiprocessor. Strips are added up to half of that.
const GPU_THREADS_PER_MULTIPROCESSOR: f64 = 1024.0;
/// A row this long gets so many warps, where one for each element would leave the GPU that many times too empty.
const GPU_LONG_ROW: i64 = 1024;
const GPU_WARPS_PER_LONG_ROW: i64 = 8;
const GPU_MIN_STEPS_PER_STRIP: f64 = 16.0;
const GPU_MIN_STRIPS: f64 = 4.0;
/// So few partial results are merged with atomic updates.
const GPU_MAX_ATOMIC_MERGE_STEPS: f64 = 256.0;
/// A histogram this small fits in shared memory, and gets a copy for each thread block.
const GPU_MAX_HISTOGRAM_BYTES: f64 = 16.0 * KIB;
const GPU_HISTOGRAMS_PER_MULTIPROCESSOR: f64 = 4.0;
const GPU_MIN_STEPS_PER_HISTOGRAM: f64 = 4096.0;

/// What one pass over the reductions may do.
#[derive(Clone, Copy)]
pub struct Round {
    /// An output is given accumulators only in the first.
    pub is_first: bool,
    /// Short rows get lanes by rule, so not where the search's prices are fitted.
    pub takes_short_rows: bool,
}

/// Returns whether it changed the schedule.
pub fn factor_reductions(graph: &Graph, machine: &Machine, round: Round, writer: &mut Writer) -> Result<bool> {
    let mut changed = false;
    for (id, node) in graph.nodes.iter().enumerate() {
        let Some(func) = node.func().filter(|_| node.rule <= Rule::Root) else { continue };
        for index in 0..node.stages.len() {
            if let Some(reduction) = Reduction::of(graph, StageId { node: id, index })
                && let Some(factoring) = reduction.choose(machine, round)
            {
                reduction.write(&factoring, func, writer)?;
                changed = true;
            }
        }
    }
    Ok(changed)
}

/// How a reduction is to be split into partial results. With neither part, it only gets a Func of its own.
#[derive(Default)]
struct Factoring {
    /// This many results take the steps of the innermost variable in turn.
    lanes: Option<i64>,
    /// Whether each lane takes two neighbouring steps at a time.
    takes_pairs: bool,
    /// Each result takes this many consecutive steps of the outermost variable.
    strip_steps: Option<i64>,
}

/// What strips would be good for a machine.
struct StripGoal {
    wanted: f64,
    /// Fewer strips than this are not worth making.
    least: f64,
    least_steps: f64,
}

/// An update that can be factored.
struct Reduction<'a> {
    graph: &'a Graph,
    id: StageId,
    node: &'a Node,
    stage: &'a Stage,
    /// The innermost and outermost reduction variables.
    inner: VarId,
    outer: VarId,
    /// The iterations of the reduction variables, and of the others.
    steps: f64,
    elements: f64,
    /// Whether the steps store to different places, as in a histogram.
    scatters: bool,
}

impl<'a> Reduction<'a> {
    fn of(graph: &'a Graph, id: StageId) -> Option<Self> {
        let node = &graph.nodes[id.node];
        let stage = graph.stage(id);
        let has_independent_rvar = stage.vars().any(|var| stage.dims[var].is_some() && !stage.is_pure(var));
        let has_room_for_two_dims = node.rank() + 2 <= MAX_RANK;
        if !stage.freedom.is_associative
            || stage.is_uneven()
            || stage.stores_nothing()
            || has_independent_rvar
            || !has_room_for_two_dims
        {
            return None;
        }
        let steps: f64 = stage.reductions().map(|var| stage.ranges[var].extent as f64).product();
        Some(Self {
            graph,
            id,
            node,
            stage,
            // Lanes along a few channels would be mostly idle.
            inner: stage
                .reductions()
                .find(|var| stage.ranges[*var].extent > MAX_CHANNELS)
                .or(stage.reductions().next())?,
            outer: stage.reductions().next_back()?,
            steps,
            elements: points(&stage.ranges) / steps,
            scatters: stage.reductions().any(|var| stage.work.stores[0].varies.contains(var)),
        })
    }

    fn choose(&self, machine: &Machine, round: Round) -> Option<Factoring> {
        if !round.is_first && self.steps <= GPU_MAX_ATOMIC_MERGE_STEPS && self.stage.can_be_atomic() {
            return None;
        }
        let factoring =
            if machine.has_gpu() { self.choose_for_gpu(machine)? } else { self.choose_for_cpu(machine, round) };
        let needs_accumulators =
            round.is_first && self.node.is_output && !self.scatters && self.steps >= MIN_ACCUMULATED_STEPS;
        (factoring.lanes.is_some() || factoring.strip_steps.is_some() || needs_accumulators).then_some(factoring)
    }

    fn choose_for_cpu(&self, machine: &Machine, round: Round) -> Factoring {
        let has_other_lanes = self.has_other_lanes();
        let mut factoring = Factoring::default();
        if self.can_have_lanes() {
            if self.is_narrow_dot_product() {
                factoring.lanes = Some(machine.vector_bytes / Type::I32.bytes() as i64);
                factoring.takes_pairs = true;
            } else if !has_other_lanes {
                factoring.lanes = self.lanes_on_cpu(machine, round);
            }
        }
        if self.stage.operations() >= CPU_MIN_PARALLEL_OPERATIONS && machine.cores > 1.0 {
            let elements_per_task = if has_other_lanes && !self.scatters { CPU_ELEMENTS_PER_TASK } else { 1.0 };
            let wanted = CPU_TASKS_PER_CORE * machine.cores * elements_per_task / self.elements;
            let goal = StripGoal { wanted, least: CPU_MIN_STRIPS, least_steps: CPU_MIN_STEPS_PER_STRIP };
            factoring.strip_steps = self.strip_steps(factoring.lanes, &goal);
        }
        factoring
    }

    /// The most that each have a few steps, and that the innermost variable fills; with masks, over half will do.
    fn lanes_on_cpu(&self, machine: &Machine, round: Round) -> Option<i64> {
        let element_bytes = self.stage.work.narrowest_element_bytes(self.inner);
        let most = CPU_ACCUMULATOR_VECTORS * machine.vector_bytes / element_bytes.max(2);
        let row = self.extent(self.inner);
        if row >= MIN_STEPS_PER_LANE * most {
            return Some(most);
        }
        // Other Funcs can be stored with their short rows across the lanes.
        let mut operands = self.stage.work.reads_of_others(self.id.node);
        let reads_rows_of_inputs =
            operands.any(|read| read.varies.contains(self.inner) && is_formula_of_inputs(self.graph, read.source));
        if !round.takes_short_rows || !reads_rows_of_inputs {
            return None;
        }
        let widest = if machine.masks(element_bytes) { 2 * row - 1 } else { row };
        let fits = |lanes: &i64| *lanes <= widest && (MIN_STEPS_PER_LANE * lanes) as f64 <= self.steps;
        successors(Some(most), |lanes| Some(lanes / 2).filter(|fewer| *fewer >= MIN_LANES_EXTENT)).find(fits)
    }

    /// `None` if atomic updates of the whole result are better.
    fn choose_for_gpu(&self, machine: &Machine) -> Option<Factoring> {
        let all_threads = machine.cores * GPU_THREADS_PER_MULTIPROCESSOR;
        let mut lanes = None;
        let needs_lanes = !self.has_other_lanes() || self.elements < WARP as f64;
        if self.can_have_lanes() && needs_lanes && self.extent(self.inner) >= MIN_STEPS_PER_LANE * WARP {
            let has_room = self.elements * (WARP as f64) < all_threads / GPU_WARPS_PER_LONG_ROW as f64;
            let warps = if has_room && self.extent(self.inner) >= GPU_LONG_ROW { GPU_WARPS_PER_LONG_ROW } else { 1 };
            lanes = Some(warps * WARP);
        }
        let threads = self.elements * lanes.unwrap_or(1) as f64;
        let mut goal = StripGoal {
            wanted: all_threads / 2.0 / threads,
            least: GPU_MIN_STRIPS,
            least_steps: GPU_MIN_STEPS_PER_STRIP,
        };
        if self.scatters && self.stage.can_be_atomic() {
            if self.node.bytes() / self.elements > GPU_MAX_HISTOGRAM_BYTES {
                return None;
            }
            goal.wanted = machine.cores * GPU_HISTOGRAMS_PER_MULTIPROCESSOR / threads;
            goal.least_steps = GPU_MIN_STEPS_PER_HISTOGRAM;
        }
        Some(Factoring { lanes, takes_pairs: false, strip_steps: self.strip_steps(lanes, &goal) })
    }

    /// The steps of the outermost variable in each strip, if there are to be strips.
    fn strip_steps(&self, lanes: Option<i64>, goal: &StripGoal) -> Option<i64> {
        let lanes = lanes.unwrap_or(1) as f64;
        let steps_per_result = points(&self.stage.ranges) / lanes / points(&self.node.region);
        let affordable = (self.steps / lanes / goal.least_steps).min(steps_per_result / MIN_STEPS_PER_PARTIAL_RESULT);
        let outer_steps = (self.extent(self.outer) as f64 / if self.inner == self.outer { lanes } else { 1.0 }).ceil();
        let strips = goal.wanted.min(affordable).min(outer_steps);
        (strips >= goal.least).then(|| (outer_steps / strips).ceil() as i64)
    }

    fn extent(&self, var: VarId) -> i64 {
        self.stage.ranges[var].extent
    }

    fn innermost_coordinate<'b>(&self, access: &'b Access) -> Option<&'b Affine> {
        Some(&access.coordinates[*self.graph.nodes[access.source].order.first()?])
    }

    /// Lanes take the steps out of order.
    fn can_have_lanes(&self) -> bool {
        self.stage.freedom.is_commutative && !self.scatters
    }

    /// Whether an independent variable is a good place for the lanes.
    fn has_other_lanes(&self) -> bool {
        let operands = || self.stage.work.reads_of_others(self.id.node);
        let long_vars =
            || self.stage.vars().filter(|var| self.stage.dims[*var].is_some() && self.extent(*var) >= MIN_LANES_EXTENT);
        // Lanes are slow if each walks its own row of an operand.
        let crosses_rows = |var: VarId| {
            let is_row = |first: &Affine| first.moves_with(self.inner) && !first.moves_with(var);
            operands().any(|read| read.varies.contains(var) && self.innermost_coordinate(read).is_some_and(is_row))
        };
        // Even so, a product of matrices does better to transpose an operand as it stages it.
        let reuses_an_operand = |&var: &VarId| {
            self.extent(var) >= MIN_REUSE_EXTENT
                && operands().any(|read| read.varies.contains(self.inner) && !read.varies.contains(var))
        };
        long_vars().any(|var| !crosses_rows(var)) || long_vars().filter(reuses_an_operand).count() >= 2
    }

    /// Whether it sums long rows of two 8- or 16-bit operands into 32 bits, which one instruction does in pairs.
    fn is_narrow_dot_product(&self) -> bool {
        let is_operand = |load: &&Access| load.source != self.id.node && load.varies.contains(self.inner);
        let operands = || self.stage.work.loads.iter().filter(is_operand);
        let is_narrow_row = |load: &Access| {
            load.element_bytes <= 2
                && self.innermost_coordinate(load).is_some_and(|first| first.coefficient(self.inner) == 1.0)
        };
        matches!(self.node.types[..], [Type::I32 | Type::U32])
            && self.stage.can_be_atomic()
            && self.extent(self.inner) >= MIN_PAIRED_EXTENT
            && operands().count() == 2
            && operands().all(is_narrow_row)
    }

    fn write(&self, factoring: &Factoring, func: &Func, writer: &mut Writer) -> Result<()> {
        let inner = loop_of(self.stage, self.inner);
        let outer = loop_of(self.stage, self.outer);
        // Partial results can be factored again, and their rank tells the rounds apart.
        let rank = self.node.rank();
        let lane_var = writer.labelled_loop(&format!("lane{rank}"), false);
        let strip_var = writer.labelled_loop(&format!("strip{rank}"), false);
        let mut update = writer.stage(func, self.id.index);
        let mut preserved = Vec::new();
        if let Some(lanes) = factoring.lanes {
            let steps = if factoring.takes_pairs { 2 * lanes } else { lanes };
            let lanes = update.split(&inner, &format!("l{rank}"), steps, Some(Tail::GuardWithIf))?;
            if factoring.takes_pairs {
                update.split(&lanes, "p", 2, None)?;
            }
            preserved.push((lanes, lane_var));
        }
        if let Some(steps) = factoring.strip_steps {
            if steps > 1 {
                update.split(&outer, &format!("s{rank}"), steps, Some(Tail::GuardWithIf))?;
            }
            preserved.push((outer, strip_var));
        }
        update.rfactor(&preserved).map(drop)
    }
}

/// Whether no reduction comes between the inputs and a node.
fn is_formula_of_inputs(graph: &Graph, id: NodeId) -> bool {
    let mut pending = BTreeSet::from([id]);
    // Producers come first, so each is looked at once.
    while let Some(id) = pending.pop_last() {
        if graph.nodes[id].has_updates() {
            return false;
        }
        pending.extend(graph.nodes[id].callees().filter(|callee| *callee < id));
    }
    true
}
