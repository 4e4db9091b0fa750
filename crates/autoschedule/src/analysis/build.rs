//! Makes the [`Graph`] of a pipeline.
//!
//! Each input, and each Func with updates, gets a wrapper. It starts inlined, and the search can store it to stage an
//! operand, or to keep accumulators apart from the buffer that they end up in.

use kallitype_ir::{Expr, ExprSet, Location, Op, Result, Symbol, Target, Traits, Type};
use kallitype_lang::algorithm::{Func, Pipeline, Var};
use kallitype_lang::check::{ResolvedFuncs, resolve_funcs};
use kallitype_lang::plan::{self, Buffer, Definition, Domain, External, FuncId, IterVar};
use kallitype_lang::schedule::{Freedom, Schedule};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::graph::{Graph, Node, NodeId, Origin, Rule, Stage, StageId};
use super::regions::Request;
use super::sizes::Sizes;
use super::span::{Region, Span};
use super::var_set::{VarId, VarSet};
use super::work::Work;
use crate::user_schedule::UserSchedule;

/// The range of a pure variable until its Func's region is known.
const ANYWHERE: Span = Span { min: -1 << 30, extent: 1 << 31, is_fixed: false, tag: 1.0, loop_tag: 0.0 };

/// What an extern Func is taken to read of its producers: an image, with channels in the further dimensions.
const EXTERN_SIDE: Span = Span { min: 0, extent: 512, is_fixed: false, tag: 0.618, loop_tag: 0.0 };
const EXTERN_CHANNELS: Span = Span { extent: 3, ..EXTERN_SIDE };

impl Graph {
    pub fn new(
        pipeline: &Pipeline,
        schedule: &Schedule,
        user: &UserSchedule,
        sizes: Sizes,
        target: &Target,
    ) -> Result<Self> {
        let resolved = resolve_funcs(pipeline, schedule, target)?;
        let funcs = &resolved.funcs;
        let mut graph =
            Self { nodes: Vec::new(), sizes, resolved: ResolvedFuncs::default(), ids: FxHashMap::default() };
        let has_user_wrapper = |symbol: &Symbol| {
            let own = schedule.get(symbol);
            own.is_some_and(|own| own.in_force().iter().any(|each| each.directive.consumers().is_some()))
        };
        for entry in &pipeline.arguments().inputs {
            let input = &entry.input;
            let args = Var::implicits(input.rank()).iter().map(|var| var.symbol()).collect();
            let mut node = Node::new(Origin::Given(input.into()), args, vec![input.ty()], Rule::Kept);
            node.region = graph.shape(&entry.buffer);
            graph.lay_out(&mut node, &entry.buffer);
            graph.add(input.symbol(), node, !has_user_wrapper(input.symbol()));
        }
        let mut requests = Vec::new();
        for (position, (handle, func)) in funcs.iter().enumerate() {
            let mut node = graph.func_node(handle, func, user);
            requests.extend(graph.place_in_iterations(&mut node, func, FuncId(position), &resolved.iterations));
            if let Some(output) = pipeline.outputs().iter().find(|each| pipeline.funcs()[each.func.0].func == *handle) {
                node.is_output = true;
                graph.lay_out(&mut node, &output.buffers[0]);
                node.rule = node.rule.max(Rule::Root);
                requests.push(Request { node: graph.nodes.len(), region: graph.shape(&output.buffers[0]) });
            }
            let is_indivisible = func.recurrence.iter().any(|own| (0..node.rank()).all(|dim| !own.is_independent(dim)));
            let wants_wrapper =
                node.rule <= Rule::Stored && node.has_updates() && !is_indivisible && !has_user_wrapper(&func.symbol);
            graph.add(&func.symbol, node, wants_wrapper);
        }
        for (_, func) in funcs {
            for symbol in func.external.iter().flat_map(External::buffers) {
                requests.extend(graph.store_for_extern(symbol));
            }
        }
        graph.inline_coordinates();
        graph.inline_unbounded();
        graph.inline_partly_read();
        graph.find_values();
        graph.find_regions(requests, funcs);
        graph.find_orders();
        graph.find_sparse(target.default_gpu_api().is_some());
        Ok(Self { resolved, ..graph })
    }

    fn func_node(&self, handle: &Func, func: &plan::Func, user: &UserSchedule) -> Node {
        let mut node = Node::new(Origin::Given(handle.into()), func.args.clone(), func.types.clone(), user.rule(func));
        let dims = 0..node.rank();
        node.bounded_dims = dims.clone().filter(|dim| func.bounds[*dim].extent.is_some()).collect();
        if node.rule == Rule::Kept || user.has_layout(&func.symbol) {
            node.layout = Some(dims.map(|dim| (func.storage[0].dim == dim).then_some(1)).collect());
            node.order = func.storage.iter().map(|storage| storage.dim).collect();
        }
        node.stages = func.definitions.iter().map(|definition| self.func_stage(func, definition)).collect();
        for (index, stage) in node.stages.iter_mut().enumerate() {
            stage.is_in_place = index > 0 || func.recurrence.is_some();
        }
        self.note_recurrence(&mut node, func);
        if node.has_updates() {
            node.rule = node.rule.max(Rule::Stored);
        }
        node
    }

    fn func_stage(&self, func: &plan::Func, definition: &Definition) -> Stage {
        let mut seen = ExprSet::default();
        let mut callees = Vec::new();
        for expr in definition.exprs() {
            expr.visit_unseen(&mut seen, |part| {
                if let Op::Call { callee, .. } = part.op()
                    && *callee != func.symbol
                {
                    let callee = self.ids[callee];
                    callees.push(self.wrapper_of(callee).unwrap_or(callee));
                }
                part.has(Traits::READ)
            });
        }
        callees.sort_unstable();
        callees.dedup();
        let reduces = definition.iterators.iter().any(|variable| matches!(variable.domain, Domain::Reduction { .. }));
        let freedom = match &func.recurrence {
            Some(recurrence) => Freedom::of_recurrence(&func.symbol, definition, recurrence),
            None if reduces => Freedom::of(&func.symbol, definition),
            None => Freedom::default(),
        };
        let mut stage = Stage::new(definition.clone(), freedom, callees);
        for (variable, range) in definition.iterators.iter().zip(&mut stage.ranges) {
            if let Domain::Reduction { min, extent } = &variable.domain {
                *range = self.sizes.span(min, extent);
            }
        }
        stage.note_uneven_loops(&func.symbol);
        stage
    }

    fn add(&mut self, symbol: &Symbol, node: Node, wants_wrapper: bool) {
        let id = self.nodes.len();
        self.ids.insert(symbol.clone(), id);
        let wrapper = (wants_wrapper && node.rank() > 0).then(|| node.wrapper(id, symbol));
        self.push(node);
        if let Some(wrapper) = wrapper {
            self.push(wrapper);
        }
    }

    fn push(&mut self, node: Node) {
        let id = self.nodes.len();
        for (index, stage) in node.stages.iter().enumerate() {
            for callee in &stage.callees {
                self.nodes[*callee].consumers.push(StageId { node: id, index });
            }
        }
        self.nodes.push(node);
    }

    fn shape(&self, buffer: &Buffer) -> Region {
        let field = |symbol: &Symbol| Expr::var(Type::I32, symbol);
        buffer.dims.iter().map(|dim| self.sizes.span(&field(&dim.min), &field(&dim.extent))).collect()
    }

    /// Gives the node of an argument the strides that are constants, and the order that the typical ones have.
    fn lay_out(&self, node: &mut Node, buffer: &Buffer) {
        let strides: Vec<_> = buffer.dims.iter().map(|dim| self.sizes.get(&dim.stride)).collect();
        node.layout = Some(strides.iter().map(|stride| (stride.tag == 0.0).then_some(stride.value as i64)).collect());
        // No step is taken along a dimension of one, and a step of zero reads nothing new.
        let is_idle = |dim: usize| strides[dim].value == 0.0 || self.sizes.get(&buffer.dims[dim].extent).value <= 1.0;
        node.order.sort_by_key(|&dim| (is_idle(dim), strides[dim].value.abs() as i64));
    }

    /// What an extern Func reads is stored whole. Only that Func knows how much of it, so an image is assumed.
    fn store_for_extern(&mut self, symbol: &Symbol) -> Option<Request> {
        let id = self.ids[symbol];
        if let Some(wrapper) = self.wrapper_of(id) {
            self.nodes[wrapper].rule = Rule::Inline;
        }
        let node = &mut self.nodes[id];
        if node.is_input() {
            return None;
        }
        node.rule = node.rule.max(Rule::Root);
        node.layout = Some((0..node.rank()).map(|dim| (dim == 0).then_some(1)).collect());
        let region = (0..node.rank()).map(|dim| if dim < 2 { EXTERN_SIDE } else { EXTERN_CHANNELS }).collect();
        Some(Request { node: id, region })
    }
}

impl Node {
    fn new(origin: Origin, args: Vec<Symbol>, types: Vec<Type>, rule: Rule) -> Self {
        Self {
            origin,
            order: (0..args.len()).collect(),
            args,
            types,
            stages: Vec::new(),
            rule,
            region: Region::new(),
            needed: Region::new(),
            recurrence: None,
            limits: Vec::new(),
            is_state: false,
            repeats: 1.0,
            values: Vec::new(),
            consumers: Vec::new(),
            layout: None,
            is_output: false,
            read_count: 0.0,
            is_sparse: false,
            bounded_dims: Vec::new(),
        }
    }

    /// A node that copies this one, which has that id and symbol.
    fn wrapper(&self, id: NodeId, symbol: &Symbol) -> Self {
        let zeros = self.types.iter().map(|ty| Expr::number(*ty, 0)).collect();
        let mut copy = Definition::pure(&self.args, zeros, &Location::caller());
        copy.values = copy.old_values(symbol);
        let mut wrapper = Self::new(Origin::WrapperOf(id), self.args.clone(), self.types.clone(), Rule::Anywhere);
        wrapper.repeats = self.repeats;
        wrapper.stages.push(Stage::new(copy, Freedom::default(), vec![id]));
        wrapper
    }
}

impl Stage {
    fn new(definition: Definition, freedom: Freedom, callees: Vec<NodeId>) -> Self {
        let var_count = definition.iterators.len();
        let dims = (0..var_count).map(|var| independent_dim(&definition, &freedom, var)).collect();
        let ranges = smallvec![ANYWHERE; var_count];
        Self {
            definition,
            ranges,
            order: (0..var_count).collect(),
            dims,
            freedom,
            is_in_place: false,
            ragged: VarSet::EMPTY,
            ends_early: false,
            is_endless: false,
            callees,
            work: Work::default(),
            buffer_count: 0,
        }
    }
}

/// The dimension that a variable runs along, if its iterations touch different elements.
fn independent_dim(definition: &Definition, freedom: &Freedom, var: VarId) -> Option<usize> {
    let own = &definition.iterators[var];
    match own.domain {
        _ if freedom.ordered.get(var) == Some(&true) => None,
        Domain::Pure(dim) => Some(dim),
        Domain::Reduction { .. } => definition.site.iter().position(|coordinate| {
            let is_in_order = |(other, ordered): (&IterVar, &bool)| *ordered && coordinate.mentions(&other.symbol);
            coordinate.mentions(&own.symbol) && !definition.iterators.iter().zip(&freedom.ordered).any(is_in_order)
        }),
    }
}
