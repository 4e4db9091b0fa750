//! The inputs and Funcs of a pipeline, with their whole regions and what may be done with each.

use kallitype_ir::{Expr, ExprSet, Location, Op, Result, Symbol, Target, Traits, Type};
use kallitype_lang::algorithm::{Func, Pipeline, Var};
use kallitype_lang::check::resolve_funcs;
use kallitype_lang::plan::{self, Buffer, Definition, Domain, ExternalArg};
use kallitype_lang::schedule::{Freedom, Producer, Schedule};
use rustc_hash::FxHashMap;

use super::{Form, Region, Sizes, Span, Work, points};
use crate::kept::Kept;

pub struct Graph {
    /// Producers before their consumers.
    pub nodes: Vec<Node>,
    pub sizes: Sizes,
    pub(super) positions: FxHashMap<Symbol, usize>,
}

pub struct Node {
    pub origin: Origin,
    pub args: Vec<Symbol>,
    pub types: Vec<Type>,
    /// Empty for an input or an extern Func.
    pub stages: Vec<Stage>,
    pub rule: Rule,
    /// All that is computed or read of it.
    pub region: Region,
    /// The range of each of its values.
    pub values: Vec<Form>,
    /// The stages that call it directly.
    pub consumers: Vec<(usize, usize)>,
    /// The strides, where they are constants, of a buffer whose layout is not ours to choose.
    pub layout: Option<Vec<Option<i64>>>,
    pub is_output: bool,
    /// Whether most of its region is never read, as when its consumers follow a diagonal.
    pub is_sparse: bool,
    /// The dimensions that `bound` gives their whole region, wherever the Func is computed.
    pub(super) bounded: Vec<usize>,
}

pub enum Origin {
    Given(Producer),
    /// A wrapper of that node, which is made only if the schedule stores it.
    Copy(usize),
}

/// Where a Func may be computed. Of two that apply, the later counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Anywhere,
    /// Anywhere but inlined.
    Stored,
    Inline,
    Root,
    /// At the root, on the host, with each point computed once and in order.
    Serial,
    /// It is an input, or the user has scheduled it.
    Kept,
}

pub struct Stage {
    pub definition: Definition,
    /// The whole range of each root.
    pub roots: Region,
    /// For each root whose iterations touch different elements, the dimension that it runs along.
    pub dims: Vec<Option<usize>>,
    pub freedom: Freedom,
    /// The other nodes that it calls directly.
    pub callees: Vec<usize>,
    /// One point of it, with only what must be inlined.
    pub work: Work,
    /// How many buffers that point reads and writes.
    pub buffers: usize,
}

impl Stage {
    /// The ranges of the roots that compute `region` of the Func.
    pub fn roots_for(&self, region: &[Span]) -> Region {
        let range = |(root, whole): (&plan::Root, &Span)| match root.domain {
            Domain::Pure(dim) => region[dim],
            Domain::Reduction { .. } => *whole,
        };
        self.definition.roots.iter().zip(&self.roots).map(range).collect()
    }

    /// The roots whose iterations must stay in order, innermost first.
    pub fn reductions(&self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..self.dims.len()).filter(|root| self.dims[*root].is_none())
    }

    /// Whether GPU threads can share its reduction. Every API has atomic updates of 32-bit elements.
    pub fn can_be_atomic(&self) -> bool {
        let is_word = self.definition.values.iter().all(|value| value.ty().bits == 32);
        self.freedom.has_atomics && is_word && self.reductions().next().is_some()
    }

    pub fn is_pure(&self, root: usize) -> bool {
        matches!(self.definition.roots[root].domain, Domain::Pure(_))
    }

    /// Whether it stores nothing, as a definition that is `undef`.
    pub fn is_idle(&self) -> bool {
        self.work.stores.is_empty()
    }
}

impl Node {
    pub fn copies(&self) -> Option<usize> {
        if let Origin::Copy(original) = self.origin { Some(original) } else { None }
    }

    pub fn func(&self) -> Option<&Func> {
        if let Origin::Given(Producer::Func(func)) = &self.origin { Some(func) } else { None }
    }

    pub fn is_input(&self) -> bool {
        matches!(self.origin, Origin::Given(Producer::Input(_)))
    }

    pub fn point_bytes(&self) -> f64 {
        self.types.iter().map(|ty| ty.bytes() as f64).sum()
    }

    /// About how many operations computing all of it once takes.
    pub fn operations(&self) -> f64 {
        self.stages.iter().map(|stage| points(&stage.roots) * stage.work.size as f64).sum()
    }

    pub fn bytes(&self) -> f64 {
        points(&self.region) * self.point_bytes()
    }

    /// Widens what consumers need to what the updates also touch.
    pub fn widen(&self, own: usize, region: &mut Region) {
        self.bounded.iter().filter(|_| !self.region.is_empty()).for_each(|dim| region[*dim] = self.region[*dim]);
        for stage in self.stages.iter().skip(1).rev() {
            let roots = stage.roots_for(region);
            for access in stage.work.reads.iter().filter(|read| read.source == own).chain(&stage.work.stores) {
                region.iter_mut().zip(&access.region(&roots, false)).for_each(|(all, part)| *all = all.union(part));
            }
        }
    }
}

impl Graph {
    pub fn new(pipeline: &Pipeline, schedule: &Schedule, kept: &Kept, sizes: Sizes, target: &Target) -> Result<Self> {
        let mut graph = Self { nodes: Vec::new(), sizes, positions: FxHashMap::default() };
        let funcs = resolve_funcs(pipeline, schedule, target)?;
        let is_wrapped = |symbol: &Symbol| {
            schedule
                .get(symbol)
                .is_some_and(|own| own.in_force().iter().any(|each| each.directive.consumers().is_some()))
        };
        let mut needs = Vec::new();
        for entry in &pipeline.arguments().inputs {
            let args = Var::implicits(entry.input.rank()).iter().map(|var| var.symbol()).collect();
            let mut node = Node::new(Origin::Given((&entry.input).into()), args, vec![entry.input.ty()], Rule::Kept);
            node.region = graph.shape(&entry.buffer);
            node.layout = Some(layout(&entry.buffer));
            graph.add(entry.input.symbol(), node, !is_wrapped(entry.input.symbol()));
        }
        for (handle, func) in &funcs {
            let mut node =
                Node::new(Origin::Given(handle.into()), func.args.clone(), func.types.clone(), kept.rule(func));
            let output = pipeline.outputs().iter().find(|output| pipeline.funcs()[output.func.0].func == *handle);
            node.is_output = output.is_some();
            node.bounded = (0..func.args.len()).filter(|dim| func.bounds[*dim].extent.is_some()).collect();
            if node.rule == Rule::Kept || kept.has_layout(&func.symbol) {
                let stride = |dim| (func.storage[0].dim == dim).then_some(1);
                node.layout = Some((0..func.args.len()).map(stride).collect());
            }
            if let Some(buffer) = output.map(|output| &output.buffers[0]) {
                node.layout = Some(layout(buffer));
                node.rule = node.rule.max(Rule::Root);
                needs.push((graph.nodes.len(), graph.shape(buffer)));
            }
            if func.definitions.len() > 1 {
                node.rule = node.rule.max(Rule::Stored);
            }
            node.stages = func.definitions.iter().map(|definition| graph.stage(func, definition)).collect();
            let has_wrapper = node.rule <= Rule::Stored && node.stages.len() > 1 && !is_wrapped(&func.symbol);
            graph.add(&func.symbol, node, has_wrapper);
        }
        for (_, func) in &funcs {
            graph.feed_extern(func, &mut needs);
        }
        graph.inline_coordinates();
        graph.inline_partly_read();
        graph.find_values();
        graph.find_regions(needs, &funcs);
        graph.find_sparse(target.default_gpu_api().is_some());
        Ok(graph)
    }

    /// The node that a call in `caller` reads: the callee's wrapper, if it has one.
    pub fn called_by(&self, caller: usize, callee: &Symbol) -> usize {
        let node = self.positions[callee];
        let is_wrapped = self.nodes.get(node + 1).is_some_and(|next| next.copies() == Some(node));
        node + usize::from(is_wrapped && caller != node && caller != node + 1)
    }

    /// The user's name for a node.
    pub fn name(&self, node: usize) -> String {
        match &self.nodes[node].origin {
            Origin::Given(producer) => producer.symbol().name().into(),
            Origin::Copy(original) => format!("the copy of {}", self.name(*original)),
        }
    }

    fn add(&mut self, symbol: &Symbol, node: Node, has_wrapper: bool) {
        let at = self.nodes.len();
        for (index, stage) in node.stages.iter().enumerate() {
            stage.callees.iter().for_each(|callee| self.nodes[*callee].consumers.push((at, index)));
        }
        let (args, types) = (node.args.clone(), node.types.clone());
        self.positions.insert(symbol.clone(), at);
        self.nodes.push(node);
        if has_wrapper && !args.is_empty() {
            let mut wrapper = Node::new(Origin::Copy(at), args, types, Rule::Anywhere);
            let blank = wrapper.types.iter().map(|ty| Expr::number(*ty, 0)).collect();
            let mut copy = Definition::pure(&wrapper.args, blank, &Location::caller());
            copy.values = copy.old_values(symbol);
            wrapper.stages.push(Stage::new(copy, Freedom::default(), vec![at]));
            self.nodes[at].consumers.push((at + 1, 0));
            self.nodes.push(wrapper);
        }
    }

    fn shape(&self, buffer: &Buffer) -> Region {
        let field = |symbol: &Symbol| Expr::var(Type::I32, symbol);
        buffer.dims.iter().map(|dim| self.sizes.span(&field(&dim.min), &field(&dim.extent))).collect()
    }

    pub fn forbid_float_atomics(&mut self) {
        for stage in self.nodes.iter_mut().flat_map(|node| &mut node.stages) {
            stage.freedom.has_atomics &= !stage.definition.values.iter().any(|value| value.ty().is_float());
        }
    }

    fn stage(&self, func: &plan::Func, definition: &Definition) -> Stage {
        let (mut seen, mut callees) = (ExprSet::default(), Vec::new());
        for expr in definition.exprs() {
            expr.visit_unseen(&mut seen, |part| {
                if let Op::Call { callee, .. } = part.op()
                    && *callee != func.symbol
                {
                    callees.push(self.called_by(usize::MAX, callee));
                }
                part.has(Traits::READ)
            });
        }
        callees.sort_unstable();
        callees.dedup();
        let reduces = definition.roots.iter().any(|root| matches!(root.domain, Domain::Reduction { .. }));
        let freedom = if reduces { Freedom::of(&func.symbol, definition) } else { Freedom::default() };
        let mut stage = Stage::new(definition.clone(), freedom, callees);
        for (root, span) in definition.roots.iter().zip(&mut stage.roots) {
            if let Domain::Reduction { min, extent } = &root.domain {
                *span = self.sizes.span(min, extent);
            }
        }
        stage
    }

    /// What an extern Func reads is stored whole. Only that Func knows how much of it, so an image is assumed.
    fn feed_extern(&mut self, func: &plan::Func, needs: &mut Vec<(usize, Region)>) {
        for arg in func.external.iter().flat_map(|external| &external.args) {
            let ExternalArg::Buffer(symbol) = arg else { continue };
            let at = self.positions[symbol];
            if let Some(wrapper) = self.nodes.get_mut(at + 1).filter(|next| next.copies() == Some(at)) {
                wrapper.rule = Rule::Inline;
            }
            let node = &mut self.nodes[at];
            if !node.is_input() {
                node.rule = node.rule.max(Rule::Root);
                node.layout = Some((0..node.args.len()).map(|dim| (dim == 0).then_some(1)).collect());
                let span = |dim| Span {
                    min: 0,
                    extent: if dim < 2 { 512 } else { 3 },
                    is_fixed: false,
                    drift: 0.618,
                    pace: 0.0,
                };
                needs.push((at, (0..node.args.len()).map(span).collect()));
            }
        }
    }
}

impl Node {
    fn new(origin: Origin, args: Vec<Symbol>, types: Vec<Type>, rule: Rule) -> Self {
        let (stages, region, values, consumers) = Default::default();
        Self {
            origin,
            args,
            types,
            stages,
            rule,
            region,
            values,
            consumers,
            layout: None,
            is_output: false,
            is_sparse: false,
            bounded: Vec::new(),
        }
    }
}

impl Stage {
    fn new(definition: Definition, freedom: Freedom, callees: Vec<usize>) -> Self {
        let dim = |(at, root): (usize, &plan::Root)| match root.domain {
            Domain::Pure(dim) => Some(dim),
            Domain::Reduction { .. } if freedom.ordered[at] => None,
            Domain::Reduction { .. } => {
                let has_others =
                    |site: &Expr| definition.roots.iter().any(|other| other != root && site.mentions(&other.symbol));
                definition.site.iter().position(|site| site.mentions(&root.symbol) && !has_others(site))
            }
        };
        let dims = definition.roots.iter().enumerate().map(dim).collect();
        let anywhere = Span { min: -1 << 30, extent: 1 << 31, is_fixed: false, drift: 1.0, pace: 0.0 };
        let roots = definition.roots.iter().map(|_| anywhere).collect();
        Self { definition, roots, dims, freedom, callees, work: Work::default(), buffers: 0 }
    }
}

fn layout(buffer: &Buffer) -> Vec<Option<i64>> {
    let stride = |dim| {
        let mut constraints = buffer.constraints.iter();
        constraints.find(|each| each.dim == dim && each.field == kallitype_ir::Field::Stride)?.value.as_i64()
    };
    (0..buffer.dims.len()).map(stride).collect()
}
