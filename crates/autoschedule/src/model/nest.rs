//! The loops of one stage. From the outside: tiles, turns of a reduction, rows, the other roots, and then one block
//! of lanes and unrolled copies, with any inner reduction loops just around it.

use std::rc::Rc;

use kallitype_ir::Traits;
use smallvec::SmallVec;

use super::{Choice, Level, MAX_STEPS, Model, Scope, Sites};
use crate::analysis::{Access, Copies, Form, Region, Roots, Rule, Span, Stage, Work};

pub const WARP: i64 = 32;

/// The most elements of a Func that are unrolled into the registers of one GPU thread, or into vectors.
const MAX_THREAD_ELEMENTS: i64 = 128;
const MAX_BLOCK_VECTORS: i64 = 32;

pub struct Nest {
    pub node: usize,
    pub stage: usize,
    /// One for each root.
    pub axes: SmallVec<[Axis; 6]>,
    /// The roots that can run in any order, innermost first.
    pub free: SmallVec<[usize; 6]>,
    /// The others, likewise.
    pub ordered: SmallVec<[usize; 4]>,
    /// The root that lanes or neighbouring threads run along.
    pub vector: Option<usize>,
    /// On a GPU, the roots that have threads, from the x axis on.
    pub threaded: SmallVec<[usize; 3]>,
    /// On a processor, a reduction root whose two steps each lane finds side by side, and sums in one instruction.
    pub pairs: Option<usize>,
    pub has_turns: bool,
    pub is_atomic: bool,
    pub is_flat: bool,
    pub point: Rc<Work>,
    pub block: Rc<Work>,
}

#[derive(Clone, Debug)]
pub struct Axis {
    /// What one run of the stage covers.
    pub whole: Span,
    /// What one tile covers, or for a reduction root one turn.
    pub part: Span,
    /// The length that it is split by to make parts, if it is.
    pub cut: Option<i64>,
    pub block: i64,
    /// Whether blocks start at known multiples of their size, which a shifted tail would undo.
    pub is_aligned: bool,
}

impl Axis {
    pub fn parts(&self) -> i64 {
        self.cut.map_or(1, |cut| (self.whole.extent + cut - 1) / cut)
    }

    /// The blocks in one part.
    pub fn steps(&self) -> i64 {
        (self.part.extent + self.block - 1) / self.block
    }

    pub fn is_one_block(&self) -> bool {
        self.whole.is_fixed && self.block >= self.whole.extent
    }

    fn cut_by(&mut self, length: i64, salt: u64) {
        if length < self.whole.extent || !self.whole.is_fixed {
            (self.cut, self.part) = (Some(length), self.whole.piece(length, salt));
        }
    }
}

impl Nest {
    /// `None` if its block would be too large.
    pub fn new(
        model: &Model<'_>,
        sites: &Sites,
        choice: &Choice,
        node: usize,
        index: usize,
        region: &[Span],
    ) -> Option<Self> {
        let stage = &model.graph.nodes[node].stages[index];
        let axis = |whole: &Span| Axis { whole: *whole, part: *whole, cut: None, block: 1, is_aligned: false };
        let axes: SmallVec<[Axis; 6]> = stage.roots_for(region).iter().map(axis).collect();
        let point = model.work(sites, node, index, &SmallVec::<[Copies; 6]>::from_elem(Copies::ONE, axes.len()))?;
        let on_gpu = model.machine.gpu.is_some() && !sites.on_host[node];
        let is_atomic = on_gpu && choice.is_atomic && stage.can_be_atomic() && !sites.is_private(node);
        let (mut free, ordered): (SmallVec<[usize; 6]>, SmallVec<[usize; 6]>) =
            (0..axes.len()).partition(|root| is_atomic || stage.dims[*root].is_some());
        free.sort_by_key(|root| stage.dims[*root]);
        let mut nest = Self {
            node,
            stage: index,
            axes,
            free,
            ordered: ordered.into_iter().collect(),
            vector: None,
            pairs: None,
            threaded: SmallVec::new(),
            has_turns: choice.turns(stage, &sites.paths[node]),
            is_atomic,
            is_flat: false,
            block: point.clone(),
            point,
        };
        if model.graph.nodes[node].rule == Rule::Serial || sites.on_host[node] {
            nest.has_turns = false;
            return Some(nest);
        }
        let site = sites.site(node);
        let is_innermost = site.is_some_and(|site| site.level == Level::Block) || on_gpu && sites.is_private(node);
        nest.choose_vector(stage, choice, is_innermost, on_gpu);
        nest.choose_blocks(model, stage, choice, is_innermost);
        nest.choose_reduction_loops(model, choice);
        nest.pairs = nest.find_pairs(stage).filter(|_| !on_gpu);
        match (site, on_gpu) {
            (None, false) => nest.cut_tasks(stage, choice),
            (None, true) => nest.cut_grid(model, stage, choice),
            (Some(_), true) if !sites.is_private(node) => nest.share_threads(choice),
            _ => {}
        }
        let copies: SmallVec<[Copies; 6]> = (0..nest.axes.len()).map(|root| nest.copies(root, on_gpu)).collect();
        let count = copies.iter().fold(1usize, |count, each| count.saturating_mul(each.count() as usize));
        if count > 1 && count.saturating_mul(nest.point.steps) > 2 * MAX_STEPS {
            return None;
        }
        nest.block = model.work(sites, node, index, &copies)?;
        Some(nest)
    }

    fn choose_vector(&mut self, stage: &Stage, choice: &Choice, is_innermost: bool, on_gpu: bool) {
        let follows_host = is_innermost && !on_gpu;
        let leaps = |root: usize| {
            let mut forms = self.point.reads.iter().flat_map(|read| &read.at);
            !on_gpu && stage.definition.predicate.is_some() && forms.any(|form| form.coefficient(root).abs() > 16.0)
        };
        let long = self.free.iter().copied().filter(|root| self.axes[*root].whole.extent > 1 && !leaps(*root));
        // Lanes that a predicate on data tells apart run one after another.
        let diverges = !on_gpu && stage.definition.predicate.as_ref().is_some_and(|each| each.has(Traits::READ));
        self.vector = match () {
            () if diverges || !follows_host && choice.block.get(choice.vector) == Some(&0) => None,
            () if follows_host => long.rev().max_by_key(|root| self.axes[*root].whole.extent),
            () if self.is_atomic => stage.reductions().next(),
            () => long.clone().find(|root| stage.dims[*root] == Some(choice.vector)),
        };
        if let Some(place) = self.free.iter().position(|root| Some(*root) == self.vector) {
            self.free[..=place].rotate_right(1);
        }
    }

    fn choose_blocks(&mut self, model: &Model<'_>, stage: &Stage, choice: &Choice, is_innermost: bool) {
        let on_gpu = model.machine.gpu.is_some();
        let lanes =
            self.vector.filter(|_| !on_gpu).map_or(1, |root| model.machine.vector_bytes / self.point.narrowest(root));
        let size = self.free.iter().fold(1i64, |size, root| size.saturating_mul(self.axes[*root].whole.extent));
        let fits = size <= if on_gpu { MAX_THREAD_ELEMENTS } else { MAX_BLOCK_VECTORS * lanes };
        let is_whole = is_innermost && fits && self.free.iter().all(|root| self.axes[*root].whole.is_fixed);
        for root in self.free.iter().copied() {
            let (axis, is_vector) = (&mut self.axes[root], self.vector == Some(root));
            let (wanted, extent) = (stage.dims[root].map_or(1, |dim| choice.block[dim].max(1)), axis.whole.extent);
            axis.block = match () {
                () if is_whole && (!is_vector || extent < lanes || extent % lanes == 0) => extent,
                () if is_vector && !on_gpu => (wanted * lanes).min(1 << extent.ilog2()),
                () if self.is_atomic => {
                    if is_vector {
                        choice.taps.min(4).min(1 << extent.ilog2())
                    } else {
                        1
                    }
                }
                () => wanted.min(extent),
            };
            let divides = self.point.loads.iter().any(|load| load.coarse >> root & 1 == 1);
            axis.is_aligned = divides && axis.whole.is_anchored() && axis.whole.min % axis.block == 0;
        }
    }

    fn choose_reduction_loops(&mut self, model: &Model<'_>, choice: &Choice) {
        if let Some(turn) = choice.turn.filter(|_| self.has_turns) {
            for (place, root) in self.ordered.iter().enumerate().skip(turn.first) {
                let axis = &mut self.axes[*root];
                let steps = if place == turn.first && turn.steps < axis.whole.extent { turn.steps } else { 1 };
                (axis.cut, axis.part) = (Some(steps), axis.whole.piece(steps, salt(self.node, *root)));
            }
        }
        let mut taps = choice.taps;
        for root in &self.ordered {
            let axis = &mut self.axes[*root];
            if !axis.part.is_fixed || axis.part.extent > taps {
                let most = if model.machine.gpu.is_some() { 32 } else { 4 };
                axis.block = 1 << taps.min(most).min(axis.part.extent).ilog2();
                break;
            }
            axis.block = axis.part.extent;
            taps /= axis.block;
        }
    }

    fn cut_tasks(&mut self, stage: &Stage, choice: &Choice) {
        for root in self.free.iter().copied() {
            let axis = &mut self.axes[root];
            let length = stage.dims[root].map_or(1, |dim| choice.tile[dim]).saturating_mul(axis.block);
            if length < axis.whole.extent {
                axis.cut_by(length, salt(self.node, root));
            }
        }
        if let Some(place) = self.free.iter().position(|root| stage.dims[*root] == Some(choice.row)) {
            self.free[place..].rotate_left(1);
        }
    }

    fn cut_grid(&mut self, model: &Model<'_>, stage: &Stage, choice: &Choice) {
        let mut room = model.machine.gpu.as_ref().map_or(1, |gpu| gpu.threads);
        let mut counts: SmallVec<[i64; 6]> = SmallVec::new();
        for root in self.free.iter().copied() {
            let needed = self.axes[root].steps();
            let wanted = stage.dims[root].filter(|_| !self.is_atomic).map_or(256, |dim| choice.tile[dim]);
            let most = match self.threaded.len() {
                0 | 1 => room,
                2 => room.min(64),
                _ => 1,
            };
            let count = wanted.min(most).min(if self.axes[root].whole.is_fixed {
                needed
            } else {
                (needed as u64).next_power_of_two() as i64
            });
            self.threaded.extend((count > 1).then_some(root));
            room = if self.is_atomic { room.min(256) } else { room } / count;
            counts.push(count);
        }
        if self.threaded.is_empty() {
            self.threaded.extend(self.free.first().copied());
        }
        // Fewer threads than a warp would take a whole one anyway.
        let total: i64 = counts.iter().product();
        for (root, count) in self.free.iter().copied().zip(counts) {
            let is_padded = self.threaded.last() == Some(&root) && total < WARP;
            let axis = &mut self.axes[root];
            let length = axis.block * if is_padded { count * ((WARP + total - 1) / total) } else { count };
            (axis.cut, axis.part) = (Some(length), axis.whole.piece(length, salt(self.node, root)));
            // A tile holds this much at larger sizes, and shared memory has to fit then too.
            axis.part.extent = if axis.whole.is_fixed { axis.part.extent } else { length };
        }
    }

    fn share_threads(&mut self, choice: &Choice) {
        self.threaded = self.free.iter().copied().filter(|root| self.axes[*root].steps() > 1).collect();
        let is_unbounded = self.threaded.iter().any(|root| !self.axes[*root].whole.is_fixed);
        self.is_flat = !self.threaded.is_empty() && (choice.is_flat || self.threaded.len() > 3 || is_unbounded);
    }

    fn copies(&self, root: usize, on_gpu: bool) -> Copies {
        let axis = &self.axes[root];
        match () {
            () if self.vector == Some(root) && !on_gpu || self.pairs == Some(root) => Copies::ONE,
            () if axis.is_one_block() && axis.whole.is_anchored() => Copies::Whole(axis.whole.min, axis.whole.extent),
            () => Copies::From(axis.block, if axis.is_aligned { axis.block } else { 1 }),
        }
    }

    fn find_pairs(&self, stage: &Stage) -> Option<usize> {
        let (root, lanes) = (*self.ordered.first()?, self.vector?);
        let is_paired = |form: &Form| form.coefficient(root) == 1.0 && form.coefficient(lanes) == 2.0;
        let is_narrow_pair = |load: &Access| load.bytes <= 2 && load.at.first().is_some_and(is_paired);
        let is_whole = self.axes[root].is_one_block() && self.axes[root].block == 2 && self.axes[root].cut.is_none();
        let stays = self.point.stores.iter().all(|store| store.varies >> root & 1 == 0);
        (is_whole && stays && stage.can_be_atomic() && self.point.loads.iter().any(is_narrow_pair)).then_some(root)
    }

    pub fn scope(&self, level: Level) -> Scope {
        Scope { node: self.node, stage: self.stage, level }
    }

    pub fn tiles(&self) -> f64 {
        self.free.iter().map(|root| self.axes[*root].parts() as f64).product()
    }

    /// The root of a tile's outermost loop.
    pub fn row(&self) -> Option<usize> {
        self.free.last().copied()
    }

    /// The ranges of the roots in one iteration at `level`, and how many of those one run of the stage has.
    pub fn iteration(&self, level: Level) -> (Region, f64) {
        let mut count = 1.0;
        let mut range = |(root, axis): (usize, &Axis)| {
            if !self.free.contains(&root) && matches!(level, Level::Tile | Level::Row) {
                return axis.whole;
            }
            count *= axis.parts() as f64;
            if level != Level::Block && (level != Level::Row || self.row() != Some(root)) {
                return axis.part;
            }
            count *= axis.steps() as f64;
            axis.part.piece(axis.block, !salt(self.node, root))
        };
        (self.axes.iter().enumerate().map(&mut range).collect(), count)
    }

    /// The loops of one tile that run more than once, innermost first: each one's root and length.
    pub fn loops(&self) -> SmallVec<[(usize, f64); 8]> {
        let inner = self.ordered.iter().chain(&self.free).map(|root| (*root, self.axes[*root].steps() as f64));
        let turns = self.ordered.iter().map(|root| (*root, self.axes[*root].parts() as f64));
        inner.chain(turns).filter(|(_, length)| *length > 1.0).collect()
    }
}

/// How often `loops` evaluate something that depends on these roots.
pub fn evaluations(loops: &[(usize, f64)], varies: Roots) -> f64 {
    loops.iter().skip_while(|(root, _)| varies >> root & 1 == 0).map(|(_, length)| length).product()
}

fn salt(node: usize, root: usize) -> u64 {
    (node * 64 + root + 1000) as u64
}
