//! A root Func with all that is computed inside its loops, and what each iteration of those loops touches.

use smallvec::SmallVec;

use super::{Choice, Level, Model, Nest, Scope, Sites};
use crate::analysis::{Access, Form, Region, Span, points};

pub struct Group<'a> {
    pub model: &'a Model<'a>,
    pub sites: &'a Sites,
    pub choices: &'a [Choice],
    /// The root Func first, and consumers before their producers.
    pub members: Vec<Member>,
    pub views: Vec<View>,
}

pub struct Member {
    pub node: usize,
    pub site: Option<Scope>,
    /// What is stored of it at once.
    pub region: Region,
    /// How often it is computed.
    pub runs: f64,
    /// The dimension that it slides along, and by what factor filling the first window adds to its work.
    pub slide: Option<(usize, f64)>,
    pub nests: Vec<Nest>,
}

/// One iteration of a loop.
pub struct View {
    pub scope: Scope,
    pub count: f64,
    pub needs: Vec<Need>,
    /// The bytes that it keeps live: of what is stored there or further out.
    pub working_set: f64,
}

pub struct Need {
    pub node: usize,
    pub region: Region,
    /// How many loads there are, which for a gather can be far fewer than the region has points.
    loads: f64,
    /// Whether the region can span much of the image, as it does between a row and its mirror image. In the typical
    /// iteration it may look small all the same.
    is_scattered: bool,
}

impl View {
    pub fn need(&self, node: usize) -> Option<&Need> {
        self.needs.iter().find(|need| need.node == node)
    }

    /// Adds what a stage reads and writes while its roots run over `roots`.
    fn add(&mut self, model: &Model<'_>, nest: &Nest, roots: &[Span]) {
        model.spend(4 * nest.point.reads.len() + 4);
        let loads = points(roots) * nest.point.loads.len().max(1) as f64;
        for access in nest.point.reads.iter().filter(|read| read.source != nest.node).chain(nest.point.stores.first()) {
            let region = access.region(roots, model.graph.nodes[access.source].is_input());
            let loads = loads * scattering(access, roots);
            let is_scattered = access.at.iter().any(Form::is_far_reaching);
            match self.needs.iter_mut().find(|need| need.node == access.source) {
                Some(_) if access.source == nest.node => {}
                Some(need) => {
                    need.is_scattered |= is_scattered;
                    let wholes = &model.graph.nodes[access.source].region;
                    for ((all, part), whole) in need.region.iter_mut().zip(&region).zip(wholes) {
                        let drifts_apart = !all.keeps_up_with(part);
                        *all = all.union(part);
                        // The mean distance between two places that have nothing to do with each other.
                        if drifts_apart && !model.graph.nodes[access.source].is_input() {
                            need.is_scattered = true;
                            all.extent = all.extent.max(whole.extent / 3);
                        }
                    }
                    need.loads += loads;
                }
                None => self.needs.push(Need { node: access.source, region, loads, is_scattered }),
            }
        }
    }
}

/// How much more than its elements a warp in an unknown direction fetches. A thin piece uses little of each line.
fn scattering(access: &Access, roots: &[Span]) -> f64 {
    let is_unknown = |form: &&Form| form.terms.is_empty() && !form.is_exact();
    let mut sides =
        (0..roots.len()).filter(|root| access.irregular >> root & 1 == 1).map(|root| roots[root].extent as f64);
    match (sides.next(), sides.next()) {
        (Some(a), Some(b)) if access.at.iter().filter(is_unknown).count() >= 2 => {
            ((a + b) / (2.0 * (a * b).sqrt())).min(8.0)
        }
        _ => 1.0,
    }
}

impl Need {
    pub fn bytes(&self, model: &Model<'_>) -> f64 {
        let node = &model.graph.nodes[self.node];
        let within = |(part, whole): (&Span, &Span)| part.extent.min(whole.extent) as f64;
        self.region.iter().zip(&node.region).map(within).product::<f64>().min(self.loads) * node.point_bytes()
    }
}

impl<'a> Group<'a> {
    /// `nodes` has the stored Funcs of the group, from last to first. Gives `None` if a block is too large, or
    /// if a Func's work would grow faster than the image.
    pub fn new(model: &'a Model<'a>, sites: &'a Sites, choices: &'a [Choice], nodes: &[usize]) -> Option<Self> {
        let mut group = Self { model, sites, choices, members: Vec::new(), views: Vec::new() };
        for &at in nodes {
            let (node, site) = (&model.graph.nodes[at], sites.site(at));
            let region = site.map_or_else(|| node.region.clone(), |site| group.computed(site, at));
            let runs = site.map_or(1.0, |site| group.view(site).count);
            let is_scattered = site.and_then(|site| group.view(site).need(at)).is_some_and(|need| need.is_scattered);
            // A Func with updates cannot be inlined, and the innermost loop is where no schedule would put it.
            let is_as_if_inlined = node.stages.len() > 1 && site.is_some_and(|site| site.level == Level::Block);
            if is_scattered && runs > 1.0 && !is_as_if_inlined {
                return None;
            }
            let mut member = Member { node: at, site, region, runs, slide: None, nests: Vec::new() };
            let fresh = group.slide(&mut member);
            for stage in (0..node.stages.len()).filter(|stage| !node.stages[*stage].is_idle()) {
                member.nests.push(Nest::new(model, sites, &choices[at], at, stage, &fresh)?);
            }
            for scope in &sites.paths[at] {
                let region = group.computed(*scope, at);
                let view = group.views.iter_mut().find(|view| view.scope == *scope)?;
                member.nests.iter().for_each(|nest| view.add(model, nest, &node.stages[nest.stage].roots_for(&region)));
            }
            for nest in &member.nests {
                for level in [Level::Tile, Level::Row, Level::Turn, Level::Block] {
                    let scope = nest.scope(level);
                    let is_wanted = match level {
                        Level::Tile => site.is_none(),
                        Level::Row => site.is_none() && !nest.has_turns && model.machine.gpu.is_none(),
                        Level::Turn => nest.has_turns,
                        Level::Block => nodes.iter().any(|other| sites.paths[*other].contains(&scope)),
                    };
                    if is_wanted {
                        let (roots, count) = nest.iteration(level);
                        let mut view =
                            View { scope, count: count * member.weight(), needs: Vec::new(), working_set: 0.0 };
                        view.add(model, nest, &roots);
                        group.views.push(view);
                    }
                }
            }
            group.members.push(member);
        }
        for view in &mut group.views {
            let is_deeper = |node: usize| sites.paths[node].iter().rev().skip(1).any(|scope| *scope == view.scope);
            view.working_set =
                view.needs.iter().filter(|need| !is_deeper(need.node)).map(|need| need.bytes(model)).sum();
        }
        Some(group)
    }

    pub fn find_view(&self, scope: Scope) -> Option<&View> {
        self.views.iter().find(|view| view.scope == scope)
    }

    pub fn view(&self, scope: Scope) -> &View {
        self.find_view(scope).expect("a scope is opened before anything is put in it")
    }

    pub fn nest(&self, scope: Scope) -> &Nest {
        let mut nests = self.members.iter().flat_map(|member| &member.nests);
        nests.find(|nest| nest.scope(scope.level) == scope).expect("a scope belongs to a nest of its group")
    }

    /// What one iteration of `scope` computes of a node.
    fn computed(&self, scope: Scope, at: usize) -> Region {
        let node = &self.model.graph.nodes[at];
        // A call that folds away needs nothing.
        let needed = self.view(scope).need(at).map(|need| need.region.clone());
        let mut region = needed.unwrap_or_else(|| SmallVec::from_elem(Span::POINT, node.args.len()));
        node.widen(at, &mut region);
        region
    }

    /// The part of a member's region that each run computes.
    fn slide(&self, member: &mut Member) -> Region {
        let mut fresh = member.region.clone();
        let Some(site) = member.site.filter(|site| site.level == Level::Row) else { return fresh };
        let tile = Scope { level: Level::Tile, ..site };
        let (all, rows) = (self.computed(tile, member.node), member.runs / self.view(tile).count);
        let mut moving = (0..all.len()).filter(|dim| all[*dim].extent != fresh[*dim].extent);
        let (Some(dim), None) = (moving.next(), moving.next()) else { return fresh };
        let step = (all[dim].extent - fresh[dim].extent) as f64 / (rows - 1.0).max(1.0);
        let is_pure = |stage: &crate::analysis::Stage| {
            (0..stage.dims.len()).any(|root| stage.is_pure(root) && stage.dims[root] == Some(dim))
        };
        let can_slide = self.model.graph.nodes[member.node].stages.iter().all(is_pure) && fresh[dim].is_fixed;
        if can_slide && dim != self.choices[member.node].vector && fresh[dim].extent as f64 >= step + 0.9 {
            fresh[dim] = Span { extent: (step.round() as i64).max(1), is_fixed: false, ..fresh[dim] };
            member.slide = Some((dim, all[dim].extent as f64 / (fresh[dim].extent as f64 * rows)));
        }
        fresh
    }

    /// The dimension of a stored node that is innermost in memory, if any is known to be.
    pub fn innermost(&self, node: usize) -> Option<usize> {
        let own = &self.model.graph.nodes[node];
        if let Some(layout) = &own.layout {
            return layout.iter().position(|stride| *stride == Some(1));
        }
        let member = self.members.iter().find(|member| member.node == node);
        let vector = member.and_then(|member| member.vector_dim(self.model));
        vector.or((!own.args.is_empty()).then_some(self.choices[node].vector))
    }

    /// How many elements an address moves when each dimension moves by `step`; `None` if that is far or unknown.
    pub fn stride(&self, access: &Access, step: impl Fn(usize) -> f64) -> Option<f64> {
        let (layout, innermost) = (&self.model.graph.nodes[access.source].layout, self.innermost(access.source));
        let stride = |dim: usize| layout.as_ref().map_or((innermost == Some(dim)).then_some(1), |layout| layout[dim]);
        let moving = (0..access.at.len()).map(|dim| (dim, step(dim))).filter(|(_, step)| *step != 0.0);
        moving.map(|(dim, step)| Some(stride(dim)? as f64 * step)).sum()
    }
}

impl Member {
    /// How many times the work of its nests is done.
    pub fn weight(&self) -> f64 {
        self.runs * self.slide.map_or(1.0, |(_, factor)| factor)
    }

    /// Whether all of it is one unrolled block, which the compiler keeps in registers.
    pub fn is_in_registers(&self) -> bool {
        let is_one_block = |nest: &Nest| {
            let is_direct = nest.point.stores.iter().all(|store| store.irregular == 0);
            is_direct
                && nest.free.iter().all(|root| nest.axes[*root].is_one_block())
                && nest.ordered.iter().all(|root| nest.point.stores[0].varies >> root & 1 == 0)
        };
        self.site.is_some_and(|site| site.level == Level::Block) && self.nests.iter().all(is_one_block)
    }

    fn vector_dim(&self, model: &Model<'_>) -> Option<usize> {
        let nest = self.nests.first().filter(|nest| !nest.is_atomic)?;
        model.graph.nodes[self.node].stages[nest.stage].dims[nest.vector?]
    }
}
