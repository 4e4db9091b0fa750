//! Loops that take one slice of a Func after another, and all the points of a slice at once.
//!
//! ```text
//! for each problem of the batch        in parallel, or a GPU's thread blocks
//!   for each slice                     a row, a time step or a diagonal
//!     for each point of it             in lanes; in parallel too, if the slice is large and the batch is not
//! ```

use kallitype_ir::Result;
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar};

use crate::analysis::{Graph, Node, NodeId, Stage, VarId};
use crate::machine::{Machine, WARP};
use crate::user_schedule::UserSchedule;
use crate::writer::{StageWriter, Writer, int, loop_of};

const GUARD: Option<Tail> = Some(Tail::GuardWithIf);

/// A shorter side of a slice is not worth lanes, and a shorter diagonal spends most of its time on its ends.
pub const MIN_SIDE: i64 = 8;
const MIN_DIAGONAL: i64 = 48;
/// The steps of this many rows are taken in turn, so that none waits for its last. More would share sets of the cache.
const INTERLEAVED_CHAINS: i64 = 8;
const MIN_CHAIN: i64 = 64;
const MAX_SKEW: i64 = 8;
/// A table is kept in diagonals if its consumers need no more of them.
const MAX_NEEDED_DIAGONALS: i64 = 8;
/// The operations that pay for starting a task, and how many tasks keep a core busy.
pub const MIN_TASK_OPERATIONS: f64 = 2e5;
const TASKS_PER_CORE: f64 = 4.0;
/// A thread block takes a slice of this many points in less time than a kernel takes to start.
const MAX_SLICE_FOR_A_BLOCK: f64 = 4096.0;
const MAX_THREADS: i64 = 256;

pub struct Slices<'a> {
    node: &'a Node,
    machine: &'a Machine,
    /// One for each stage.
    nests: Vec<Loops>,
}

/// The variables of a stage by their roles. Each list is innermost first.
struct Loops {
    within_slice: Vec<VarId>,
    over_slices: Vec<VarId>,
    batch: Vec<VarId>,
    /// The slices are diagonals of the first of `within_slice` and the first of `over_slices`, with this factor.
    skew: Option<i64>,
    /// Whether those are taken for one strip of a few rows after another.
    is_in_strips: bool,
}

impl<'a> Slices<'a> {
    pub fn of(graph: &'a Graph, machine: &'a Machine, id: NodeId) -> Option<Self> {
        let node = &graph.nodes[id];
        let mut nests: Vec<Loops> = node.stages.iter().map(|stage| Loops::of(node, stage)).collect();
        if let [only] = &mut nests[..] {
            only.skew_if_useful(node, machine);
        }
        let has_slices = |(loops, stage): (&Loops, &Stage)| {
            loops.within_slice.iter().any(|var| stage.dims[*var].is_none() && stage.ranges[*var].extent >= MIN_SIDE)
        };
        let runs_there = |stage: &Stage| {
            let gpu = machine.gpu.as_ref();
            gpu.is_none_or(|gpu| {
                stage.buffer_count < gpu.buffers_per_kernel && (gpu.has_64_bit_types || !stage.work.has_64_bit_types)
            })
        };
        let stages = || nests.iter().zip(&node.stages);
        let has_chains = !machine.has_gpu()
            && stages().any(|(loops, stage)| loops.is_chain(stage) && stage.freedom.scan.is_none())
            && stages().all(|(loops, stage)| loops.is_chain(stage) || loops.over_slices.is_empty());
        // Only for a recurrence do GPU threads wait for one another between slices.
        let has_slices = stages().any(has_slices) && (node.recurrence.is_some() || !machine.has_gpu());
        let fits = (has_chains || has_slices) && node.stages.iter().all(runs_there);
        fits.then_some(Self { node, machine, nests })
    }

    pub fn write(&self, func: &Func, user: &UserSchedule, writer: &mut Writer) -> Result<()> {
        let mut first = writer.stage(func, 0);
        if !self.node.is_output && !user.is_placed(func.symbol()) {
            first.apply(Directive::ComputeAt(LoopLevel::Root))?;
        }
        if !self.node.is_output && !user.has_layout(func.symbol()) {
            store_in_order(self.node, &self.storage_order(), &mut first)?;
        }
        for (index, (loops, stage)) in self.nests.iter().zip(&self.node.stages).enumerate() {
            let mut writer = writer.stage(func, index);
            if let Some(factor) = loops.skew {
                let [inner, outer] = [loops.within_slice[0], loops.over_slices[0]].map(|var| loop_of(stage, var));
                writer.apply(Directive::Skew { inner, outer, factor: int(factor) })?;
            }
            if self.machine.has_gpu() {
                loops.write_for_gpu(stage, self.machine, &mut writer)?;
            } else {
                loops.write_for_cpu(self.node, stage, self.machine, &mut writer)?;
            }
            if index > 0 {
                // It is refused only if the stage has a directive, and then there is no warning to silence.
                let _ = writer.apply(Directive::Unscheduled);
            }
        }
        let reason = match &self.nests[self.nests.len() - 1] {
            Loops { skew: Some(_), .. } => "one diagonal after another, with all the points of each at once",
            loops if loops.within_slice.is_empty() => "a scan along several rows at once",
            _ => "one slice after another, with all the points of each at once",
        };
        writer.set_reason(func, reason.into());
        writer.by_rule.push(func.symbol().clone());
        Ok(())
    }

    /// That of the loops, if the Func is a recurrence.
    fn storage_order(&self) -> Vec<usize> {
        let ([loops @ Loops { is_in_strips: false, .. }], [stage]) = (&self.nests[..], &self.node.stages[..]) else {
            return self.node.order.clone();
        };
        let vars = [&loops.within_slice[..], &loops.over_slices, &loops.batch].concat();
        vars.into_iter().filter_map(|var| dim_of(stage, var)).collect()
    }
}

/// `order` has the dimensions of `node`, innermost first.
pub fn store_in_order(node: &Node, order: &[usize], writer: &mut StageWriter<'_>) -> Result<()> {
    if order.is_sorted() {
        return Ok(());
    }
    writer.apply(Directive::ReorderStorage(order.iter().map(|dim| node.var(*dim)).collect()))
}

fn dim_of(stage: &Stage, var: VarId) -> Option<usize> {
    stage.definition.site.iter().position(|coordinate| coordinate.mentions(&stage.definition.iterators[var].symbol))
}

fn count(stage: &Stage, vars: &[VarId]) -> f64 {
    vars.iter().map(|var| stage.ranges[*var].extent as f64).product()
}

impl Loops {
    fn of(node: &Node, stage: &Stage) -> Self {
        let mut over_slices: Vec<VarId> = stage.vars().filter(|var| stage.dims[*var].is_none()).collect();
        let is_free = |var: &VarId| stage.freedom.is_free_inside[*var];
        let mut within_slice: Vec<VarId> = over_slices.iter().copied().take_while(is_free).collect();
        if let Some(recurrence) = &node.recurrence {
            within_slice = over_slices.iter().copied().filter(is_free).collect();
            over_slices
                .sort_by_key(|var| recurrence.order.iter().rev().position(|dim| dim_of(stage, *var) == Some(*dim)));
        }
        over_slices.retain(|var| !within_slice.contains(var));

        // What is further in than they are in memory belongs to the slice too.
        let depth = |var: &VarId| dim_of(stage, *var).map_or(usize::MAX, |dim| node.depth(dim));
        let slices_depth = over_slices.iter().map(depth).min().unwrap_or(usize::MAX);
        let reach = within_slice.iter().map(depth).min().unwrap_or(slices_depth);
        let independent = stage.order.iter().copied().filter(|var| stage.dims[*var].is_some());
        let (inner, batch): (Vec<_>, Vec<_>) =
            independent.partition(|var| depth(var) < reach && stage.ranges[*var].extent >= MIN_SIDE);
        if node.recurrence.is_some() {
            within_slice.sort_by_key(depth);
        }
        Self { within_slice: [inner, within_slice].concat(), over_slices, batch, skew: None, is_in_strips: false }
    }

    /// Whether each of many rows is a scan, so that a slice is one point.
    fn is_chain(&self, stage: &Stage) -> bool {
        let is_long = |var: &VarId| stage.ranges[*var].extent >= MIN_CHAIN && dim_of(stage, *var).is_some();
        let has_rows = self.batch.first().is_some_and(|var| stage.ranges[*var].extent >= INTERLEAVED_CHAINS);
        let is_regular = stage.work.stores.iter().all(|store| store.irregular.is_empty()) && !stage.is_uneven();
        self.within_slice.is_empty()
            && matches!(&self.over_slices[..], [only] if is_long(only))
            && has_rows
            && is_regular
    }

    fn skew_if_useful(&mut self, node: &Node, machine: &Machine) {
        let (Some(recurrence), [stage], [], &[a, b]) =
            (&node.recurrence, &node.stages[..], &self.within_slice[..], &self.over_slices[..])
        else {
            return;
        };
        let unneeded_end = |dim: usize| {
            let [region, needed] = [node.region[dim], node.needed[dim]];
            if recurrence.is_descending[dim] { needed.max() - region.min } else { region.max() - needed.min }
        };
        let is_folded = recurrence.order.iter().map(|dim| unneeded_end(*dim)).sum::<i64>() < MAX_NEEDED_DIAGONALS
            && node.layout.is_none();
        let is_long = [a, b].iter().all(|var| stage.ranges[*var].extent >= MIN_DIAGONAL);
        // A diagonal of a whole table is far apart in memory, so a processor takes one of only a few rows.
        let is_in_strips = !is_folded && !machine.has_gpu();
        if !is_long || is_in_strips && stage.freedom.scan.is_some() {
            return;
        }
        let depth = |var: VarId| dim_of(stage, var).map(|dim| node.depth(dim));
        let skews = (1..=MAX_SKEW).flat_map(|factor| [(a, b, factor), (b, a, factor)]);
        let mut skews = skews.filter(|(inner, outer, _)| !is_in_strips || depth(*inner) > depth(*outer));
        let is_legal = |&(inner, outer, factor): &(VarId, VarId, i64)| {
            let along = |var: VarId, distance: &[Option<i64>]| distance[dim_of(stage, var)?];
            recurrence.distances.iter().all(|each| {
                along(inner, each)
                    .zip(along(outer, each))
                    .is_some_and(|(a, b)| b + factor * a > 0 && (a >= 0 || !is_in_strips))
            })
        };
        if let Some((inner, outer, factor)) = skews.find(is_legal) {
            self.within_slice = vec![inner];
            self.over_slices = vec![outer];
            self.skew = Some(factor);
            self.is_in_strips = is_in_strips;
        }
    }

    fn names(&self, stage: &Stage) -> [Vec<LoopVar>; 3] {
        [&self.within_slice, &self.over_slices, &self.batch]
            .map(|vars| vars.iter().map(|var| loop_of(stage, *var)).collect())
    }

    fn write_for_cpu(&self, node: &Node, stage: &Stage, machine: &Machine, writer: &mut StageWriter<'_>) -> Result<()> {
        let [mut within_slice, mut over_slices, batch] = self.names(stage);
        let lanes = lanes_for(node, machine);
        let mut vector = Vec::new();
        let mut is_vector = false;
        let mut problems = count(stage, &self.batch);
        if self.is_in_strips {
            vector.push(writer.split(&within_slice[0], "u", INTERLEAVED_CHAINS, GUARD)?);
            writer.unroll(&vector[0])?;
            over_slices.append(&mut within_slice);
        } else if let Some(first) =
            within_slice.first().or(over_slices.first().filter(|_| stage.freedom.scan.is_some()))
        {
            vector.push(writer.split(first, "v", lanes, GUARD)?);
            is_vector = true;
        } else if self.is_chain(stage) {
            vector.push(writer.split(&batch[0], "u", INTERLEAVED_CHAINS, GUARD)?);
            writer.unroll(&vector[0])?;
            problems /= INTERLEAVED_CHAINS as f64;
        }
        writer.reorder(&[&vector, &within_slice, &over_slices, &batch])?;
        if is_vector {
            writer.vectorize(&vector[0])?;
        }
        let vectors = if self.is_chain(stage) { 1.0 } else { count(stage, &self.within_slice) / lanes as f64 };
        let slice_operations = vectors * stage.work.distinct_values as f64 * LANE_SLACK;
        let is_slice_shared = problems < machine.cores && slice_operations >= 2.0 * MIN_TASK_OPERATIONS;
        let (shared, iterations, operations) = match (within_slice.pop(), self.within_slice.last()) {
            (Some(outermost), Some(var)) if is_slice_shared => {
                let per_iteration = if within_slice.is_empty() { lanes } else { 1 };
                (outermost, (stage.ranges[*var].extent / per_iteration) as f64, slice_operations)
            }
            _ => (
                writer.fuse(&batch, "problem")?,
                problems,
                problems * count(stage, &self.over_slices) * slice_operations,
            ),
        };
        let tasks = (operations / MIN_TASK_OPERATIONS).min(TASKS_PER_CORE * machine.cores).min(iterations);
        if tasks >= 2.0 && machine.cores > 1.0 {
            let each = (iterations / tasks).ceil() as i64;
            if each > 1 {
                writer.split(&shared, "i", each, GUARD)?;
            }
            writer.apply(Directive::Parallel { var: shared, factor: None, tail: None })?;
        }
        Ok(())
    }

    fn write_for_gpu(&self, stage: &Stage, machine: &Machine, writer: &mut StageWriter<'_>) -> Result<()> {
        let [mut within_slice, over_slices, mut batch] = self.names(stage);
        let first = match (self.within_slice.first(), self.batch.first()) {
            (Some(var), _) => *var,
            (None, Some(var)) => *var,
            (None, None) => return Ok(()),
        };
        let count_of_threads = (stage.ranges[first].extent as u64).next_power_of_two() as i64;
        let threads =
            vec![writer.split(&loop_of(stage, first), "t", count_of_threads.clamp(WARP, MAX_THREADS), GUARD)?];
        let slice = count(stage, &self.within_slice);
        let fills_the_card = count(stage, &self.batch) >= machine.cores;
        let blocks = if within_slice.is_empty() {
            writer.reorder(&[&over_slices, &threads, &batch])?;
            batch
        } else if !over_slices.is_empty() && (slice <= MAX_SLICE_FOR_A_BLOCK || fills_the_card) {
            writer.reorder(&[&threads, &within_slice, &over_slices, &batch])?;
            vec![writer.fuse(&batch, "problem")?]
        } else {
            writer.reorder(&[&threads, &within_slice, &batch, &over_slices])?;
            within_slice.append(&mut batch);
            within_slice
        };
        let mut blocks = blocks;
        if blocks.len() > 3 {
            let rest = writer.fuse(&blocks.split_off(2), "blocks")?;
            blocks.push(rest);
        }
        writer.apply(Directive::Gpu { blocks: Vec::new(), threads, api: None })?;
        writer.apply(Directive::Gpu { blocks, threads: Vec::new(), api: None })
    }
}

/// A vector's operations take this many times as long as the count of values says.
const LANE_SLACK: f64 = 4.0;

/// As many as fill a register with the Func's widest values.
pub fn lanes_for(node: &Node, machine: &Machine) -> i64 {
    machine.vector_bytes / node.types.iter().map(|ty| ty.bytes() as i64).max().unwrap_or(1)
}
