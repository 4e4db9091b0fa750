//! Pipelines: snapshots of everything that some outputs need.

use std::sync::Arc;

use kallitype_ir::{Error, Expr, ExprSet, Field, Location, Result, Symbol, Target, deep, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::func::Func;
use super::input::Input;
use super::iteration::{Iteration, Step, Vertex, find_steps, indices_in, is_step_index};
use super::param::Param;
use super::uniform::check_uniform;
use crate::ops::{self, Shown};
use crate::plan::{self, FuncId, Output, Requirement};

/// An algorithm that can no longer change. Each list is in an order that depends only on its structure.
#[derive(Clone, Debug)]
pub struct Pipeline {
    funcs: Vec<Node>,
    positions: FxHashMap<u64, FuncId>,
    outputs: Vec<Output>,
    arguments: Arguments,
    requirements: Vec<Requirement>,
    steps: Vec<Step>,
}

/// A Func of a pipeline.
#[derive(Clone, Debug)]
pub struct Node {
    pub func: Func,
    pub body: Arc<Body>,
    /// The Funcs and inputs that it reads, other than itself, in the order of first use.
    pub callees: Vec<Symbol>,
}

/// The parameters and inputs that some expressions need, in the order of first use.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub params: Vec<(Param, plan::Param)>,
    pub inputs: Vec<InputEntry>,
    /// The ids of the above, and of the fields of the shapes of inputs and outputs.
    known: FxHashSet<u64>,
    has_step_index: bool,
}

#[derive(Clone, Debug)]
pub struct InputEntry {
    pub input: Input,
    pub buffer: plan::Buffer,
}

impl Arguments {
    /// Adds what `exprs` mention, and what the constraints on that mention.
    pub fn add<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        let mut seen = ExprSet::default();
        for expr in exprs {
            expr.visit_unseen(&mut seen, |node| {
                if let Some(symbol) = node.op().symbol() {
                    self.add_symbol(symbol);
                }
                true
            });
        }
    }

    /// Adds the parameter or input that owns `symbol`, if one does.
    pub fn add_symbol(&mut self, symbol: &Symbol) {
        if self.known.contains(&symbol.id()) {
            return;
        }
        if is_step_index(symbol) {
            self.known.insert(symbol.id());
            self.has_step_index = true;
        } else if let Some(param) = Param::of(symbol) {
            self.known.insert(symbol.id());
            self.params.push((param.clone(), param.snapshot()));
        } else if let Some(input) = Input::of(symbol) {
            let buffer = input.shape().snapshot();
            self.inputs.push(InputEntry { input, buffer: buffer.clone() });
            deep(|| self.add_buffer(&buffer));
        }
    }

    fn add_buffer(&mut self, buffer: &plan::Buffer) {
        let fields = buffer.dims.iter().flat_map(|dim| [&dim.min, &dim.extent, &dim.stride]);
        self.known.extend(fields.chain([&buffer.symbol]).map(Symbol::id));
        self.add(buffer.constraints.iter().map(|constraint| &constraint.value));
    }

    fn add_requirement(&mut self, requirement: &Requirement) -> Result<()> {
        let at = |error: Error| error.at(&requirement.location);
        let ty = requirement.condition.ty();
        if !ty.is_bool() {
            return Err(at(error!(Algorithm, "a requirement must be a bool, not {ty}")));
        }
        let exprs = requirement.shown.iter().chain([&requirement.condition]);
        for expr in exprs.clone() {
            check_uniform(expr, || "a requirement".into()).map_err(at)?;
        }
        self.add(exprs.clone());
        self.check_known(exprs, &[]).map_err(at)
    }

    /// Checks that every variable of `exprs` is known or among `iterators`. Only the shape of a buffer that is not part
    /// of the pipeline can be missing.
    pub fn check_known<'a>(
        &self,
        exprs: impl IntoIterator<Item = &'a Expr>,
        iterators: &[plan::IterVar],
    ) -> Result<()> {
        let mut seen = ExprSet::default();
        let mut missing = None;
        let is_missing = |symbol: &&Symbol| {
            !self.known.contains(&symbol.id())
                && ops::TargetQuery::of(symbol).is_none()
                && iterators.iter().all(|iterator| iterator.symbol != **symbol)
        };
        for expr in exprs {
            expr.visit_unseen(&mut seen, |node| {
                if missing.is_none() {
                    missing = node.as_var().filter(is_missing).cloned();
                }
                missing.is_none()
            });
        }
        let Some(symbol) = missing else { return Ok(()) };
        Err(error!(
            Algorithm,
            "{symbol} is part of the shape of a buffer that is neither an input nor an output of this pipeline"
        ))
    }
}

impl Pipeline {
    /// Freezes `outputs` and takes the constraints and ranges as they are now.
    pub fn new(outputs: &[Func], location: &Location) -> Result<Self> {
        Self::build(outputs).map_err(|error| error.at(location))
    }

    fn build(outputs: &[Func]) -> Result<Self> {
        if outputs.is_empty() {
            return Err(error!(Algorithm, "a pipeline needs at least one output"));
        }
        let mut pipeline = Self {
            funcs: Vec::new(),
            positions: FxHashMap::default(),
            outputs: Vec::new(),
            arguments: Arguments::default(),
            requirements: Vec::new(),
            steps: Vec::new(),
        };
        for output in outputs {
            let func = pipeline.add_func(output, &mut FxHashSet::default())?;
            if pipeline.outputs.iter().any(|output| output.func == func) {
                return Err(error!(Algorithm, "{} is listed twice among the outputs", output.name()));
            }
            let buffers = output.output_shapes()?.iter().map(|shape| shape.snapshot()).collect();
            pipeline.outputs.push(Output { func, buffers });
        }
        for buffer in pipeline.outputs.iter().flat_map(|output| &output.buffers) {
            pipeline.arguments.add_buffer(buffer);
        }
        pipeline.check_shapes_are_known()?;
        pipeline.steps = pipeline.find_steps()?;
        Ok(pipeline)
    }

    /// Refuses a use of part of a step from outside it.
    fn find_steps(&self) -> Result<Vec<Step>> {
        let mut graph = Vec::new();
        for Node { func, body, callees } in &self.funcs {
            let callees = callees.iter().filter_map(|callee| self.position(callee)).map(|id| id.0).collect();
            let iteration = body.iteration.as_ref();
            graph.push(Vertex { symbol: func.symbol(), iteration, exprs: body.exprs().collect(), callees });
        }
        let steps = find_steps(&graph);
        let misuse = |what: &dyn std::fmt::Display, user: &Func| {
            let user_name = user.name();
            error!(
                Algorithm,
                "{what} exists only within a step of an iteration, so {user_name} cannot use it; carry it as a state"
            )
            .at(user.location())
        };
        for (position, Node { func, .. }) in self.funcs.iter().enumerate() {
            let is_inside = |step: &&Step| step.funcs.contains(&position);
            let is_counted = |index: &Symbol| steps.iter().filter(is_inside).any(|step| step.iteration.index == *index);
            if self.arguments.has_step_index && !indices_in(&graph[position].exprs).iter().all(is_counted) {
                return Err(misuse(&"the number of a step", func));
            }
            for step in &steps {
                let is_part = |other: &&usize| step.funcs.contains(other) || step.befores.contains(other);
                if is_part(&&position) && self.outputs.iter().any(|output| output.func.0 == position) {
                    return Err(error!(
                        Algorithm,
                        "{} is part of a step of an iteration, so it is no output",
                        func.name()
                    ));
                }
                let is_outside = !is_inside(&step) && !step.results.contains(&position);
                if let Some(part) = graph[position].callees.iter().find(is_part).filter(|_| is_outside) {
                    return Err(misuse(graph[*part].symbol, func));
                }
            }
        }
        Ok(steps)
    }

    /// Refuses a use of the shape of a buffer that is no part of the pipeline.
    fn check_shapes_are_known(&self) -> Result<()> {
        let Self { funcs, outputs, arguments, .. } = self;
        let output_buffers = outputs.iter().flat_map(|output| &output.buffers);
        for buffer in arguments.inputs.iter().map(|entry| &entry.buffer).chain(output_buffers) {
            let values = buffer.constraints.iter().map(|constraint| &constraint.value);
            arguments.check_known(values, &[]).map_err(|error| error.at(&buffer.location))?;
        }
        for Node { body, .. } in funcs {
            for definition in &body.definitions {
                arguments
                    .check_known(definition.all_exprs(), &definition.iterators)
                    .map_err(|error| error.at(&definition.location))?;
            }
            if body.external.is_some() {
                arguments.check_known(body.exprs(), &[])?;
            }
            arguments.check_known(body.iteration.iter().flat_map(Iteration::exprs), &[])?;
        }
        Ok(())
    }

    /// Adds `func` after all that it calls. `open` holds the Funcs that are waiting for it.
    fn add_func(&mut self, func: &Func, open: &mut FxHashSet<u64>) -> Result<FuncId> {
        if let Some(position) = self.positions.get(&func.id()) {
            return Ok(*position);
        }
        if !open.insert(func.id()) {
            return Err(error!(Algorithm, "{} depends on itself through another Func", func.name()));
        }
        func.body()?;
        func.freeze();
        let body = func.body()?;
        let mut callees = body.callees();
        callees.retain(|callee| callee != func.symbol());
        for callee in &mut callees {
            *callee = func.family.adopt(callee).unwrap_or_else(|| callee.clone());
            if let Some(producer) = Func::of(callee) {
                deep(|| self.add_func(&producer, open))?;
            } else {
                self.arguments.add_symbol(callee);
            }
        }
        self.arguments.add(body.exprs());
        let position = FuncId(self.funcs.len());
        self.positions.insert(func.id(), position);
        self.funcs.push(Node { func: func.clone(), body, callees });
        Ok(position)
    }

    /// The same pipeline, which fails with `message` before anything runs unless `condition` holds.
    pub fn require(self, condition: &Expr, message: &[Shown], location: Location) -> Result<Self> {
        let (message, shown) = ops::message(message);
        self.with_requirement(Requirement { condition: condition.clone(), message, shown, location })
    }

    /// As [`Pipeline::require`], for a requirement of an earlier snapshot.
    pub fn with_requirement(mut self, requirement: Requirement) -> Result<Self> {
        self.arguments.add_requirement(&requirement)?;
        self.requirements.push(requirement);
        Ok(self)
    }

    /// Whether a pipeline of `outputs` would take `requirement`. It looks at no definition.
    pub fn check_requirement(outputs: &[Func], requirement: &Requirement) -> Result<()> {
        let mut arguments = Arguments::default();
        for output in outputs {
            for shape in output.output_shapes()? {
                arguments.add_buffer(&shape.snapshot());
            }
        }
        arguments.add_requirement(requirement)
    }

    /// The same pipeline as it is on `target`: its questions about the target are answered, and with the feature
    /// `strict_float` all its float operations are strict.
    pub fn for_target(&self, target: &Target) -> Self {
        let mut pipeline = self.clone();
        let resolve = |expr: &Expr| ops::resolve_target(expr, target);
        for node in &mut pipeline.funcs {
            node.body = Arc::new(node.body.map(resolve));
        }
        for step in &mut pipeline.steps {
            step.iteration = step.iteration.map(resolve);
        }
        pipeline.arguments.params.retain(|(param, _)| !ops::is_absent_context(param.symbol(), param.ty(), target));
        let inputs = pipeline.arguments.inputs.iter_mut().map(|entry| &mut entry.buffer);
        for buffer in inputs.chain(pipeline.outputs.iter_mut().flat_map(|output| &mut output.buffers)) {
            for constraint in &mut buffer.constraints {
                constraint.value = resolve(&constraint.value);
            }
        }
        for requirement in &mut pipeline.requirements {
            requirement.shown = requirement.shown.iter().map(resolve).collect();
            requirement.condition = resolve(&requirement.condition);
        }
        pipeline
    }

    /// Producers before their consumers.
    pub fn funcs(&self) -> &[Node] {
        &self.funcs
    }

    /// Where the Func with this symbol is in [`Pipeline::funcs`].
    pub fn position(&self, symbol: &Symbol) -> Option<FuncId> {
        self.positions.get(&symbol.id()).copied()
    }

    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// Those of the algorithm. A schedule may need more, which [`Arguments::add`] finds.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }

    /// Lets the inputs lie in memory in any way. Their handles keep their constraints.
    pub fn allow_any_input_strides(&mut self) {
        for entry in &mut self.arguments.inputs {
            entry.buffer.constraints.retain(|constraint| constraint.field != Field::Stride);
        }
    }

    /// Each iteration, with positions in [`Pipeline::funcs`]. One that is inside another comes first.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.requirements
    }
}
