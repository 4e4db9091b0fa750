//! A root Func with all that is computed inside its loops, and what each iteration of those loops touches.
//!
//! This is bounds inference on numbers. Consumers come first, so by the time that a Func is added, the [`Iteration`] of
//! the loop that it is computed in holds the region that they need of it.

use smallvec::{SmallVec, smallvec};

use super::choice::Choice;
use super::nest::Nest;
use super::placement::{Level, Placement, Scope};
use super::state::{Model, effort};
use crate::analysis::{Access, Affine, Node, NodeId, Region, Span, Stage, StageId, VarId, points};
use crate::class::MAX_CHANNELS;

/// Two places that have nothing to do with each other are on average the whole extent over this apart.
const MEAN_DISTANCE_DIVISOR: i64 = 3;
/// The most by which the shape of a piece multiplies what a gather in two dimensions fetches.
const MAX_GATHER_OVERFETCH: f64 = 8.0;
/// Sliding pays if successive windows overlap by about one row or more.
const MIN_SLIDING_OVERLAP: f64 = 0.9;

pub struct Group<'a> {
    pub model: &'a Model<'a>,
    pub placement: &'a Placement,
    pub choices: &'a [Choice],
    /// The root Func first, and consumers before their producers.
    pub members: Vec<Member>,
    pub iterations: Vec<Iteration>,
}

/// A stored Func of a group.
pub struct Member {
    pub node: NodeId,
    /// Where it is computed; `None` for the root Func.
    pub site: Option<Scope>,
    /// What is stored of it at once.
    pub region: Region,
    /// How often it is computed.
    pub runs: f64,
    pub sliding: Option<Sliding>,
    pub nests: Vec<Nest>,
}

/// A sliding window: each run computes only the rows that the last did not.
#[derive(Clone, Copy)]
pub struct Sliding {
    pub dim: usize,
    /// The rows that each run adds.
    step: i64,
    /// The factor by which filling the first window of each tile adds to the work.
    warm_up: f64,
}

/// A typical iteration of one loop.
pub struct Iteration {
    pub scope: Scope,
    /// How many there are in all.
    pub count: f64,
    pub footprints: Vec<Footprint>,
    /// The bytes that it keeps live: of what is stored there or further out.
    pub working_set_bytes: f64,
}

/// What an iteration touches of one node.
pub struct Footprint {
    pub node: NodeId,
    pub region: Region,
    /// How many loads there are, which for a gather can be far fewer than the region has points.
    loads: f64,
    /// Whether the region can span much of the image, as it does between a row and its mirror image. In the typical
    /// iteration it may look small all the same.
    is_scattered: bool,
}

impl<'a> Group<'a> {
    /// `nodes` has the stored Funcs of the group, from last to first. Gives `None` if a block is too large, or
    /// if a Func's work would grow faster than the image.
    pub fn new(
        model: &'a Model<'a>,
        placement: &'a Placement,
        choices: &'a [Choice],
        nodes: &[NodeId],
    ) -> Option<Self> {
        let mut group = Self { model, placement, choices, members: Vec::new(), iterations: Vec::new() };
        for &node in nodes {
            let member = group.member(node)?;
            group.add_to_outer_iterations(&member)?;
            group.open_iterations(&member, nodes);
            group.members.push(member);
        }
        for iteration in &mut group.iterations {
            let is_stored_deeper =
                |node: NodeId| placement.paths[node].iter().rev().skip(1).any(|each| *each == iteration.scope);
            let live = iteration.footprints.iter().filter(|footprint| !is_stored_deeper(footprint.node));
            iteration.working_set_bytes = live.map(|footprint| footprint.bytes(model)).sum();
        }
        Some(group)
    }

    fn member(&self, id: NodeId) -> Option<Member> {
        let node = self.node(id);
        let site = self.placement.site(id);
        let region = site.map_or_else(|| node.region.clone(), |site| self.region_in(site, id));
        let runs = site.map_or(1.0, |site| self.iteration(site).count);
        let footprint = site.and_then(|site| self.iteration(site).footprint(id));
        // A Func with updates cannot be inlined, and the innermost loop is where no schedule would put it.
        let is_as_if_inlined = node.has_updates() && self.placement.level(id) == Some(Level::Block);
        if footprint.is_some_and(|footprint| footprint.is_scattered) && runs > 1.0 && !is_as_if_inlined {
            return None;
        }

        let mut member = Member { node: id, site, region, runs, sliding: None, nests: Vec::new() };
        member.sliding = self.find_sliding(&member);
        let mut computed = member.region.clone();
        if let Some(Sliding { dim, step, .. }) = member.sliding {
            computed[dim] = Span { extent: step, is_fixed: false, ..computed[dim] };
        }
        for (index, stage) in node.stages.iter().enumerate() {
            if !stage.stores_nothing() {
                let stage = StageId { node: id, index };
                member.nests.push(Nest::new(self.model, self.placement, &self.choices[id], stage, &computed)?);
            }
        }
        Some(member)
    }

    fn find_sliding(&self, member: &Member) -> Option<Sliding> {
        let site = member.site.filter(|site| site.level == Level::Row)?;
        let tile = Scope { level: Level::Tile, ..site };
        let per_tile = self.region_in(tile, member.node);
        let mut moving_dims = (0..per_tile.len()).filter(|dim| per_tile[*dim].extent != member.region[*dim].extent);
        let dim = moving_dims.next()?;
        if moving_dims.next().is_some() || dim == self.choices[member.node].vector_dim {
            return None;
        }
        let window = member.region[dim];
        let rows = member.runs / self.iteration(tile).count;
        let mean_step = (per_tile[dim].extent - window.extent) as f64 / (rows - 1.0).max(1.0);
        let is_pure_along = |stage: &Stage| stage.vars().any(|var| stage.is_pure(var) && stage.dims[var] == Some(dim));
        let overlaps = window.is_fixed && window.extent as f64 >= mean_step + MIN_SLIDING_OVERLAP;
        if !overlaps || !self.node(member.node).stages.iter().all(is_pure_along) {
            return None;
        }
        let step = (mean_step.round() as i64).max(1);
        Some(Sliding { dim, step, warm_up: per_tile[dim].extent as f64 / (step as f64 * rows) })
    }

    /// Adds what a member touches to each loop that is around it.
    fn add_to_outer_iterations(&mut self, member: &Member) -> Option<()> {
        let model = self.model;
        for scope in &self.placement.paths[member.node] {
            let region = self.region_in(*scope, member.node);
            let iteration = self.iterations.iter_mut().find(|iteration| iteration.scope == *scope)?;
            for nest in &member.nests {
                iteration.add(model, nest, &model.graph.stage(nest.stage).ranges_for(&region));
            }
        }
        Some(())
    }

    /// Starts an iteration for each loop of a member that is priced, or that one of `nodes` is inside.
    fn open_iterations(&mut self, member: &Member, nodes: &[NodeId]) {
        for nest in &member.nests {
            for level in [Level::Tile, Level::Row, Level::Chunk, Level::Block] {
                let scope = nest.scope(level);
                let is_wanted = match level {
                    Level::Tile => member.site.is_none(),
                    Level::Row => member.site.is_none() && !nest.has_chunks && !self.model.machine.has_gpu(),
                    Level::Chunk => nest.has_chunks,
                    Level::Block => nodes.iter().any(|other| self.placement.paths[*other].contains(&scope)),
                };
                if is_wanted {
                    let piece = nest.piece(level);
                    let count = piece.count * member.repetitions();
                    let mut iteration = Iteration { scope, count, footprints: Vec::new(), working_set_bytes: 0.0 };
                    iteration.add(self.model, nest, &piece.ranges);
                    self.iterations.push(iteration);
                }
            }
        }
    }

    /// What one iteration of `scope` computes of a node.
    fn region_in(&self, scope: Scope, id: NodeId) -> Region {
        let node = self.node(id);
        let mut region = match self.iteration(scope).footprint(id) {
            Some(footprint) => footprint.region.clone(),
            // A call that folds away needs nothing.
            None => smallvec![Span::POINT; node.rank()],
        };
        node.widen(id, &mut region);
        region
    }

    pub fn node(&self, id: NodeId) -> &'a Node {
        &self.model.graph.nodes[id]
    }

    /// The root Func.
    pub fn head(&self) -> &Member {
        &self.members[0]
    }

    /// The members that are computed inside the tiles of one stage of the root Func.
    pub fn members_inside(&self, outer: &Nest) -> impl Iterator<Item = &Member> {
        let tile = outer.scope(Level::Tile);
        self.members[1..].iter().filter(move |member| self.placement.paths[member.node][0] == tile)
    }

    pub fn find_member(&self, node: NodeId) -> Option<&Member> {
        self.members.iter().find(|member| member.node == node)
    }

    pub fn nests(&self) -> impl Iterator<Item = &Nest> {
        self.members.iter().flat_map(|member| &member.nests)
    }

    pub fn nest(&self, scope: Scope) -> &Nest {
        self.nests().find(|nest| nest.stage == scope.stage).expect("a scope belongs to a nest of its group")
    }

    pub fn find_iteration(&self, scope: Scope) -> Option<&Iteration> {
        self.iterations.iter().find(|iteration| iteration.scope == scope)
    }

    pub fn iteration(&self, scope: Scope) -> &Iteration {
        self.find_iteration(scope).expect("a scope is opened before anything is put in it")
    }

    /// The dimensions of a stored node as they lie in memory, innermost first.
    pub fn storage_order(&self, id: NodeId) -> SmallVec<[usize; 6]> {
        let node = self.node(id);
        let mut order = SmallVec::from_slice(&node.order);
        if node.layout.is_none() {
            let choice = &self.choices[id];
            let nest = self.find_member(id).and_then(|member| member.nests.first()).filter(|nest| !nest.is_atomic);
            let dim_of = |nest: &Nest, var: Option<VarId>| self.model.graph.stage(nest.stage).dims[var?];
            let vector_dim = nest.and_then(|nest| dim_of(nest, nest.vector)).unwrap_or(choice.vector_dim);
            let packed_dim = nest.map_or(choice.packed_dim, |nest| dim_of(nest, nest.packed));
            order.sort_by_key(|&dim| (Some(dim) != packed_dim, dim != vector_dim));
        }
        order
    }

    pub fn innermost_dim(&self, id: NodeId) -> Option<usize> {
        self.storage_order(id).first().copied()
    }

    /// How many elements an address moves when each coordinate moves by `step`; `None` if that is far or unknown.
    pub fn stride(&self, access: &Access, step: impl Fn(&Affine) -> f64) -> Option<f64> {
        let node = self.node(access.source);
        let order = self.storage_order(access.source);
        let channels =
            order.first().map(|dim| node.region[*dim]).filter(|span| span.is_fixed && span.extent <= MAX_CHANNELS);
        let mut total = 0.0;
        for (depth, dim) in order.into_iter().enumerate() {
            let step = step(&access.coordinates[dim]);
            if step != 0.0 {
                let stride = match (&node.layout, depth) {
                    (Some(layout), _) => layout[dim]?,
                    (None, 0) => 1,
                    (None, 1) => channels?.extent,
                    (None, _) => return None,
                };
                total += stride as f64 * step;
            }
        }
        Some(f64::abs(total))
    }
}

impl Member {
    /// How many times the work of its nests is done.
    pub fn repetitions(&self) -> f64 {
        self.runs * self.sliding.map_or(1.0, |sliding| sliding.warm_up)
    }

    pub fn level(&self) -> Option<Level> {
        self.site.map(|site| site.level)
    }

    /// Whether all of it is one unrolled block, which the compiler keeps in registers.
    pub fn is_in_registers(&self) -> bool {
        let is_one_block = |nest: &Nest| {
            nest.point.stores.iter().all(|store| store.irregular.is_empty())
                && nest.independent_axes().all(|axis| axis.is_one_block())
                && nest.sequential.iter().all(|var| !nest.point.stores[0].varies.contains(*var))
        };
        self.level() == Some(Level::Block) && self.nests.iter().all(is_one_block)
    }
}

impl Iteration {
    pub fn footprint(&self, node: NodeId) -> Option<&Footprint> {
        self.footprints.iter().find(|footprint| footprint.node == node)
    }

    /// Adds what a nest reads and writes while its variables run over `ranges`.
    fn add(&mut self, model: &Model<'_>, nest: &Nest, ranges: &[Span]) {
        model.spend(effort::FINDING_A_FOOTPRINT * (nest.point.reads.len() + 1));
        let loads = points(ranges) * nest.point.loads.len().max(1) as f64;
        for access in nest.footprint_accesses() {
            let source = &model.graph.nodes[access.source];
            let part = Footprint {
                node: access.source,
                region: if source.is_input() { access.touched(ranges) } else { access.required(ranges) },
                loads: loads * gather_overfetch(access, ranges),
                is_scattered: access.coordinates.iter().any(Affine::is_far_reaching),
            };
            match self.footprints.iter_mut().find(|footprint| footprint.node == access.source) {
                Some(_) if access.source == nest.node() => {}
                Some(footprint) => footprint.include(&part, source),
                None => self.footprints.push(part),
            }
        }
    }
}

impl Footprint {
    pub fn bytes(&self, model: &Model<'_>) -> f64 {
        let node = &model.graph.nodes[self.node];
        let extents = self.region.iter().zip(&node.region).map(|(part, whole)| part.extent.min(whole.extent) as f64);
        extents.product::<f64>().min(self.loads) * node.point_bytes()
    }

    fn include(&mut self, other: &Self, source: &Node) {
        self.is_scattered |= other.is_scattered;
        self.loads += other.loads;
        for ((all, part), whole) in self.region.iter_mut().zip(&other.region).zip(&source.region) {
            let stays_near = all.stays_near(part);
            *all = all.union(part);
            if !stays_near && !source.is_input() {
                self.is_scattered = true;
                all.extent = all.extent.max(whole.extent / MEAN_DISTANCE_DIVISOR);
            }
        }
    }
}

/// How much more than its elements a gather in an unknown direction fetches. A thin piece uses little of each line.
fn gather_overfetch(access: &Access, ranges: &[Span]) -> f64 {
    let is_unknown = |coordinate: &&Affine| coordinate.terms.is_empty() && !coordinate.is_exact();
    let mut sides =
        (0..ranges.len()).filter(|var| access.irregular.contains(*var)).map(|var| ranges[var].extent as f64);
    match (sides.next(), sides.next()) {
        (Some(a), Some(b)) if access.coordinates.iter().filter(is_unknown).count() >= 2 => {
            ((a + b) / (2.0 * (a * b).sqrt())).min(MAX_GATHER_OVERFETCH)
        }
        _ => 1.0,
    }
}
