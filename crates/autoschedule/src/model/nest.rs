//! The loops of one stage. From the outside: tiles, chunks of a reduction, rows, the other variables, and then one
//! block of lanes and unrolled copies, with any inner reduction loops just around it.

use std::rc::Rc;

use kallitype_ir::Traits;
use smallvec::{SmallVec, smallvec};

use super::choice::Choice;
use super::placement::{Level, Placement, Scope};
use super::state::{MAX_BLOCK_NODES, Model};
use crate::analysis::{Access, NodeId, Region, Rule, Span, Stage, StageId, Unroll, VarId, VarSet, Work, ceil_div};
use crate::machine::{MAX_THREADS_ALONG_Z, WARP};

/// The most elements of a Func that are unrolled into the registers of one GPU thread, or into vectors.
const MAX_THREAD_ELEMENTS: i64 = 128;
const MAX_BLOCK_VECTORS: i64 = 32;
/// The compiler runs a vectorised loop inside another serially, past this many lanes in all.
const MAX_NESTED_LANES: i64 = 256;
/// The most steps of a reduction loop that are unrolled, where not all are.
const MAX_PARTIAL_UNROLL_ON_CPU: i64 = 4;
const MAX_PARTIAL_UNROLL_ON_GPU: i64 = 32;
/// For an atomic update on a GPU: the threads of a thread block, and the most steps that each takes.
const ATOMIC_THREADS: i64 = 256;
const MAX_ATOMIC_STEPS: i64 = 4;
/// The first and last blocks of a scan may take their steps one by one.
const MIN_BLOCKS_IN_A_SCAN: i64 = 4;
const MAX_SCAN_VECTORS: i64 = 2;
const WORD_BYTES: i64 = 4;
/// Under a predicate, lanes do not run along a variable that moves a read by more elements than this.
const MAX_PREDICATED_STRIDE: f64 = 16.0;

pub struct Nest {
    pub stage: StageId,
    /// One for each variable.
    pub axes: SmallVec<[Axis; 6]>,
    /// The variables whose iterations can run in any order, innermost first.
    pub independent: SmallVec<[VarId; 6]>,
    /// The others, likewise.
    pub sequential: SmallVec<[VarId; 4]>,
    /// The variable that lanes or neighbouring threads run along.
    pub vector: Option<VarId>,
    /// A short variable that has lanes too, inside those of `vector`. Its copies are counted as if they were unrolled.
    pub packed: Option<VarId>,
    /// On a GPU, the variables that have threads, from the x axis on.
    pub threaded: SmallVec<[VarId; 3]>,
    /// On a processor, a reduction variable whose two or four steps each lane finds in a word, and sums in one instruction.
    pub paired: Option<VarId>,
    pub has_chunks: bool,
    is_in_place: bool,
    pub is_atomic: bool,
    pub is_flat: bool,
    /// The work of one point, and of one block.
    pub point: Rc<Work>,
    pub block: Rc<Work>,
}

/// How one variable is split.
#[derive(Clone, Debug)]
pub struct Axis {
    /// What one run of the stage covers.
    pub whole: Span,
    /// What one tile covers, or for a reduction variable one chunk.
    pub tile: Span,
    /// The factor that it is split by to make tiles, if it is.
    pub tile_factor: Option<i64>,
    pub block: i64,
    /// Whether blocks start at known multiples of their size, which a shifted tail would undo.
    pub is_aligned: bool,
}

/// A loop inside a tile.
#[derive(Clone, Copy)]
pub struct Loop {
    pub var: VarId,
    pub trips: f64,
}

/// The iterations at one level of a nest.
pub struct Piece {
    /// The ranges of the variables in a typical one.
    pub ranges: Region,
    /// How many one run of the stage has.
    pub count: f64,
}

impl Nest {
    /// The loops that compute `region`; `None` if the block would be too large.
    pub fn new(
        model: &Model<'_>,
        placement: &Placement,
        choice: &Choice,
        id: StageId,
        region: &[Span],
    ) -> Option<Self> {
        let node = id.node;
        let stage = model.graph.stage(id);
        let mut unrolls: SmallVec<[Unroll; 6]> = smallvec![Unroll::NONE; stage.ranges.len()];
        let point = model.work(&placement.inlining, id, &unrolls)?;
        let on_gpu = model.machine.has_gpu() && !placement.on_host[node];
        let is_private = placement.is_private(node);
        let is_atomic = on_gpu && choice.is_atomic && stage.can_be_atomic() && !is_private;
        let mut nest = Self::plain(id, stage, region, point, is_atomic);
        if model.graph.nodes[node].rule == Rule::Serial || placement.on_host[node] {
            return Some(nest);
        }

        nest.has_chunks = placement.has_chunks(node, choice, stage);
        let is_innermost = placement.level(node) == Some(Level::Block) || on_gpu && is_private;
        nest.choose_vector(model, stage, choice, is_innermost);
        nest.choose_blocks(model, stage, choice, is_innermost);
        nest.chunk_reduction(choice);
        if !on_gpu {
            nest.choose_scan(model, stage, choice);
        }
        if !nest.is_scan() && !stage.is_uneven() {
            nest.unroll_reduction(choice, on_gpu);
        }
        if !on_gpu {
            if !nest.is_scan() {
                nest.paired = nest.find_paired(model, stage);
                nest.pack(stage, choice);
            }
            if placement.is_at_root(node) {
                nest.tile_into_tasks(stage, choice);
            }
        } else if placement.is_at_root(node) {
            nest.tile_into_grid(model, stage, choice);
        } else if !is_private {
            nest.use_threads_of_kernel(choice);
        }

        let mut copies = 1usize;
        for (var, unroll) in unrolls.iter_mut().enumerate() {
            *unroll = nest.unroll(var, on_gpu);
            copies = copies.saturating_mul(unroll.copies() as usize);
        }
        if copies > 1 && copies.saturating_mul(nest.point.visited_nodes) > 2 * MAX_BLOCK_NODES {
            return None;
        }
        nest.block = model.work(&placement.inlining, id, &unrolls)?;
        Some(nest)
    }

    /// One serial loop for each variable.
    fn plain(id: StageId, stage: &Stage, region: &[Span], point: Rc<Work>, is_atomic: bool) -> Self {
        let axis = |whole: Span| Axis { whole, tile: whole, tile_factor: None, block: 1, is_aligned: false };
        let is_independent = |var: &VarId| is_atomic || stage.dims[*var].is_some();
        let mut independent: SmallVec<[VarId; 6]> = stage.order.iter().copied().filter(is_independent).collect();
        independent.sort_by_key(|var| stage.dims[*var].is_some());
        Self {
            stage: id,
            axes: stage.ranges_for(region).into_iter().map(axis).collect(),
            independent,
            sequential: stage.reductions().filter(|var| !is_independent(var)).collect(),
            vector: None,
            packed: None,
            threaded: SmallVec::new(),
            paired: None,
            has_chunks: false,
            is_in_place: stage.is_in_place,
            is_atomic,
            is_flat: false,
            block: point.clone(),
            point,
        }
    }

    fn choose_vector(&mut self, model: &Model<'_>, stage: &Stage, choice: &Choice, is_innermost: bool) {
        let on_gpu = model.machine.has_gpu();
        let cpu_predicate = stage.definition.predicate.as_ref().filter(|_| !on_gpu);
        let leaps = |var: VarId| {
            let mut coordinates = self.point.reads.iter().flat_map(|read| &read.coordinates);
            cpu_predicate.is_some() && coordinates.any(|each| each.coefficient(var).abs() > MAX_PREDICATED_STRIDE)
        };
        // Lanes that each update a place of their own do so one after another.
        let scatters = |var: VarId| !on_gpu && self.point.stores.iter().any(|store| store.irregular.contains(var));
        // Lanes would all wait for the longest of their loops.
        let is_ragged = |var: VarId| !on_gpu && stage.ragged.contains(var);
        let is_fit = |&var: &VarId| self.axes[var].whole.extent > 1 && !leaps(var) && !scatters(var) && !is_ragged(var);
        let mut candidates = self.independent.iter().copied().filter(is_fit);
        let has_masks = self.point.accesses().all(|access| model.machine.masks(access.element_bytes));
        self.vector = if cpu_predicate.is_some_and(|predicate| predicate.has(Traits::READ)) && !has_masks {
            // So do lanes that a predicate on data tells apart.
            None
        } else if is_innermost && !on_gpu {
            // The consumer's lanes make the longest dimension.
            candidates.rev().max_by_key(|var| self.axes[*var].whole.extent)
        } else if choice.block.get(choice.vector_dim) == Some(&0) {
            None
        } else if self.is_atomic {
            stage.reductions().next()
        } else {
            candidates.find(|var| stage.dims[*var] == Some(choice.vector_dim))
        };
        if let Some(position) = self.independent.iter().position(|var| Some(*var) == self.vector) {
            self.independent[..=position].rotate_right(1);
        }
    }

    /// Gives the lanes to the innermost reduction, if that is a scan along the dimension that they are to run along.
    fn choose_scan(&mut self, model: &Model<'_>, stage: &Stage, choice: &Choice) {
        let Some(var) = stage.freedom.scan.filter(|var| self.vector.is_none() && self.sequential.first() == Some(var))
        else {
            return;
        };
        let Some(store) = self.point.stores.first().filter(|store| store.dim_along(var) == Some(choice.vector_dim))
        else {
            return;
        };
        let lanes =
            choice.block[choice.vector_dim].min(MAX_SCAN_VECTORS) * model.machine.vector_bytes / store.element_bytes;
        let axis = &mut self.axes[var];
        if (2..=axis.tile.extent / MIN_BLOCKS_IN_A_SCAN).contains(&lanes) {
            axis.block = lanes;
            self.vector = Some(var);
        }
    }

    fn choose_blocks(&mut self, model: &Model<'_>, stage: &Stage, choice: &Choice, is_innermost: bool) {
        let on_gpu = model.machine.has_gpu();
        let lanes = match self.vector {
            Some(var) if !on_gpu => model.machine.vector_bytes / self.point.narrowest_element_bytes(var),
            _ => 1,
        };
        let size = self.independent_axes().fold(1i64, |size, axis| size.saturating_mul(axis.whole.extent));
        let fits_in_registers = size <= if on_gpu { MAX_THREAD_ELEMENTS } else { MAX_BLOCK_VECTORS * lanes };
        let unrolls_all = is_innermost && fits_in_registers && self.independent_axes().all(|axis| axis.whole.is_fixed);
        for &var in &self.independent {
            let axis = &mut self.axes[var];
            let is_vector = self.vector == Some(var);
            let wanted = stage.own_dim(var).map_or(1, |dim| choice.block[dim].max(1));
            let extent = axis.whole.extent;
            axis.block = if stage.ragged.contains(var) {
                1
            } else if unrolls_all && (!is_vector || extent < lanes || extent % lanes == 0) {
                extent
            } else if is_vector && !on_gpu {
                (wanted * lanes / choice.vector_parts).max(1).min(previous_power_of_two(extent))
            } else if is_vector && self.is_atomic {
                choice.reduction_unroll.min(MAX_ATOMIC_STEPS).min(previous_power_of_two(extent))
            } else if self.is_atomic {
                1
            } else {
                wanted.min(extent)
            };
            axis.is_aligned =
                self.point.divides(var) && axis.whole.has_constant_min() && axis.whole.min % axis.block == 0;
        }
    }

    fn chunk_reduction(&mut self, choice: &Choice) {
        let Some(chunking) = choice.chunking.filter(|_| self.has_chunks) else { return };
        for position in chunking.first..self.sequential.len() {
            let var = self.sequential[position];
            let is_split = position == chunking.first && chunking.steps < self.axes[var].whole.extent;
            self.tile_by(var, if is_split { chunking.steps } else { 1 });
        }
    }

    /// Unrolls the innermost reduction loops wholly while the choice allows, and the next one in part.
    fn unroll_reduction(&mut self, choice: &Choice, on_gpu: bool) {
        let mut allowed = choice.reduction_unroll;
        for &var in &self.sequential {
            let axis = &mut self.axes[var];
            if !axis.tile.is_fixed || axis.tile.extent > allowed {
                let most = if on_gpu { MAX_PARTIAL_UNROLL_ON_GPU } else { MAX_PARTIAL_UNROLL_ON_CPU };
                axis.block = previous_power_of_two(allowed.min(most).min(axis.tile.extent));
                break;
            }
            axis.block = axis.tile.extent;
            allowed /= axis.block;
        }
    }

    /// Puts the packed dimension into the lanes, if it is one block and they have room.
    fn pack(&mut self, stage: &Stage, choice: &Choice) {
        let (Some(vector), Some(var)) = (self.vector, choice.packed_dim.and_then(|dim| stage.var_along(dim))) else {
            return;
        };
        let channels = &self.axes[var];
        let fits = channels.block > 1
            && channels.is_one_block()
            && channels.block * self.axes[vector].block <= MAX_NESTED_LANES;
        if var != vector && fits && self.paired.is_none() {
            self.packed = Some(var);
            self.independent.sort_by_key(|each| *each != var);
        }
    }

    fn find_paired(&self, model: &Model<'_>, stage: &Stage) -> Option<VarId> {
        let var = *self.sequential.first()?;
        let lanes = self.vector?;
        let axis = &self.axes[var];
        let is_narrow_group = |load: &Access| {
            let step = |var: VarId| model.graph.nodes[load.source].step(load, var);
            load.element_bytes * axis.block <= WORD_BYTES
                && step(var) == Some(1.0)
                && step(lanes) == Some(axis.block as f64)
        };
        let is_one_group = axis.is_one_block() && matches!(axis.block, 2 | 4) && axis.tile_factor.is_none();
        let accumulates = !self.point.stores_along(var) && stage.can_be_atomic();
        let has_room = axis.block * self.axes[lanes].block <= MAX_NESTED_LANES;
        (is_one_group && has_room && accumulates && self.point.loads.iter().any(is_narrow_group)).then_some(var)
    }

    fn tile_into_tasks(&mut self, stage: &Stage, choice: &Choice) {
        for var in self.independent.clone() {
            let length = stage.own_dim(var).map_or(1, |dim| choice.tile[dim]).saturating_mul(self.axes[var].block);
            if length < self.axes[var].whole.extent {
                self.tile_by(var, length);
            }
        }
        if let Some(position) = self.independent.iter().position(|var| stage.dims[*var] == Some(choice.row_dim)) {
            self.independent[position..].rotate_left(1);
        }
    }

    fn tile_into_grid(&mut self, model: &Model<'_>, stage: &Stage, choice: &Choice) {
        let mut threads_left = model.machine.gpu.as_ref().map_or(1, |gpu| gpu.threads_per_block);
        if self.is_atomic {
            threads_left = threads_left.min(ATOMIC_THREADS);
        }
        let mut thread_counts: SmallVec<[i64; 6]> = SmallVec::new();
        for &var in &self.independent {
            let axis = &self.axes[var];
            let wanted =
                if self.is_atomic { ATOMIC_THREADS } else { stage.own_dim(var).map_or(1, |dim| choice.tile[dim]) };
            let allowed = match self.threaded.len() {
                0 | 1 => threads_left,
                2 => threads_left.min(MAX_THREADS_ALONG_Z),
                _ => 1,
            };
            let blocks = axis.blocks_per_tile();
            let useful = if axis.whole.is_fixed { blocks } else { (blocks as u64).next_power_of_two() as i64 };
            let count = wanted.min(allowed).min(useful);
            if count > 1 {
                self.threaded.push(var);
            }
            threads_left /= count;
            thread_counts.push(count);
        }
        if self.threaded.is_empty() {
            self.threaded.extend(self.independent.first().copied());
        }

        let total: i64 = thread_counts.iter().product();
        for (var, mut count) in self.independent.clone().into_iter().zip(thread_counts) {
            // Fewer threads than a warp would take a whole one anyway.
            if self.threaded.last() == Some(&var) && total < WARP {
                count *= ceil_div(WARP, total);
            }
            let length = self.axes[var].block * count;
            self.tile_by(var, length);
            // A tile holds this much at larger sizes, and shared memory has to fit then too.
            if !self.axes[var].whole.is_fixed {
                self.axes[var].tile.extent = length;
            }
        }
    }

    fn use_threads_of_kernel(&mut self, choice: &Choice) {
        self.threaded = self.independent.iter().copied().filter(|var| self.axes[*var].blocks_per_tile() > 1).collect();
        let is_unbounded = self.threaded_axes().any(|axis| !axis.whole.is_fixed);
        self.is_flat = !self.threaded.is_empty() && (choice.is_flat || self.threaded.len() > 3 || is_unbounded);
    }

    fn tile_by(&mut self, var: VarId, factor: i64) {
        let salt = self.salt(var);
        let axis = &mut self.axes[var];
        axis.tile_factor = Some(factor);
        axis.tile = axis.whole.piece(factor, salt);
    }

    /// A number for the loop over the tiles of `var`, which no other loop and no argument has.
    fn salt(&self, var: VarId) -> u64 {
        (self.node() * 64 + var + 1000) as u64
    }

    fn unroll(&self, var: VarId, on_gpu: bool) -> Unroll {
        let axis = &self.axes[var];
        let has_lanes = self.vector == Some(var) && !on_gpu || self.paired == Some(var);
        if has_lanes {
            Unroll::NONE
        } else if axis.is_one_block() && axis.whole.has_constant_min() {
            Unroll::Fully { min: axis.whole.min, copies: axis.whole.extent }
        } else {
            Unroll::Partly { copies: axis.block, alignment: if axis.is_aligned { axis.block } else { 1 } }
        }
    }

    pub fn node(&self) -> NodeId {
        self.stage.node
    }

    /// A recurrence counts as one.
    pub fn is_update(&self) -> bool {
        self.is_in_place
    }

    /// Whether its lanes take consecutive steps of a scan.
    pub fn is_scan(&self) -> bool {
        self.vector.is_some_and(|var| self.sequential.contains(&var))
    }

    pub fn scope(&self, level: Level) -> Scope {
        Scope { stage: self.stage, level }
    }

    pub fn independent_axes(&self) -> impl Iterator<Item = &Axis> {
        self.independent.iter().map(|var| &self.axes[*var])
    }

    pub fn threaded_axes(&self) -> impl Iterator<Item = &Axis> {
        self.threaded.iter().map(|var| &self.axes[*var])
    }

    pub fn tile_count(&self) -> f64 {
        self.independent_axes().map(|axis| axis.tile_count() as f64).product()
    }

    /// The variable of a tile's outermost loop.
    pub fn row(&self) -> Option<VarId> {
        self.independent.last().copied()
    }

    /// One access for each region that it reads of others, and one for what it stores.
    pub fn footprint_accesses(&self) -> impl Iterator<Item = &Access> {
        self.point.reads_of_others(self.node()).chain(self.point.stores.first())
    }

    pub fn piece(&self, level: Level) -> Piece {
        let mut piece = Piece { ranges: Region::new(), count: 1.0 };
        for (var, axis) in self.axes.iter().enumerate() {
            if matches!(level, Level::Tile | Level::Row) && !self.independent.contains(&var) {
                piece.ranges.push(axis.whole);
                continue;
            }
            piece.count *= axis.tile_count() as f64;
            if level == Level::Block || level == Level::Row && self.row() == Some(var) {
                piece.count *= axis.blocks_per_tile() as f64;
                piece.ranges.push(axis.tile.piece(axis.block, !self.salt(var)));
            } else {
                piece.ranges.push(axis.tile);
            }
        }
        piece
    }

    /// The loops of one tile that run more than once, innermost first.
    pub fn loops(&self) -> SmallVec<[Loop; 8]> {
        let mut loops: SmallVec<[Loop; 8]> = SmallVec::new();
        for &var in self.sequential.iter().chain(&self.independent) {
            loops.push(Loop { var, trips: self.axes[var].blocks_per_tile() as f64 });
        }
        for &var in &self.sequential {
            loops.push(Loop { var, trips: self.axes[var].tile_count() as f64 });
        }
        loops.retain(|each| each.trips > 1.0);
        loops
    }
}

impl Axis {
    pub fn tile_count(&self) -> i64 {
        self.tile_factor.map_or(1, |factor| ceil_div(self.whole.extent, factor))
    }

    pub fn blocks_per_tile(&self) -> i64 {
        ceil_div(self.tile.extent, self.block)
    }

    pub fn is_one_block(&self) -> bool {
        self.whole.is_fixed && self.block >= self.whole.extent
    }
}

/// How often `loops` evaluate something that depends on these variables, once it is hoisted as far as it can be.
pub fn evaluations(loops: &[Loop], varies: VarSet) -> f64 {
    loops.iter().skip_while(|each| !varies.contains(each.var)).map(|each| each.trips).product()
}

fn previous_power_of_two(value: i64) -> i64 {
    1 << value.ilog2()
}
