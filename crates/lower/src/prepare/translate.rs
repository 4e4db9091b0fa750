//! Translates the plan's definitions one by one, producers first.

use kallitype_arith::{Simplifier, offset};
use kallitype_ir::{Combiner, Expr, Feature, Interval, Op, Result, Rewriter, Symbol, Traits, Type, error, interrupt};
use kallitype_lang::plan::{self, FuncId, Plan};
use kallitype_lang::recurrence::{Case, Recurrence};
use rustc_hash::{FxHashMap, FxHashSet};

use super::access::SourceId;
use super::algorithm::{Algorithm, Definition, Domain, IterVar, Iteration, Source};
use super::arguments::Arguments;
use super::coordinates::Coordinates;
use super::inline::Inliner;
use super::{external, footprint, overflow, predicates, rounding, undef};
use crate::context::Context;
use crate::exprs::{depends_only_on_arguments, index_var, interval_from};

/// A longer `mux` by a parameter is taken to need all its choices.
const MAX_CHOICES_AS_CASES: usize = 8;

pub fn translate(cx: &mut Context, plan: &Plan, mut arguments: Arguments) -> Result<Algorithm> {
    let iterations = declare_iterations(cx, plan, &mut arguments);
    let greatest_rank = plan.funcs.iter().map(|func| func.args.len()).max().unwrap_or(0);
    let definitions = plan.funcs.iter().flat_map(|func| &func.definitions);
    let most_iterators = definitions.map(|definition| definition.iterators.len()).max().unwrap_or(0);
    let pure_vars: Vec<_> = (0..greatest_rank).map(|dim| cx.symbols.fresh(&format!("pure{dim}"))).collect();
    let reduction_vars = (0..most_iterators).map(|at| cx.symbols.fresh(&format!("reduction{at}"))).collect();
    let atomic_stages = plan.stages.iter().filter(|stage| stage.atomic);
    let mut translator = Translator {
        algorithm: Algorithm { iterations, ..declare_sources(cx, plan, arguments) },
        coordinates: Coordinates::new(cx.arith.last_argument, plan.parameters),
        inliner: Inliner::new(&pure_vars),
        inlined_at_data: FxHashMap::default(),
        atomic: atomic_stages.map(|stage| DefinitionId { func: stage.func.0, index: stage.definition }).collect(),
        cx,
        plan,
        pure_vars,
        reduction_vars,
    };
    for func in 0..plan.funcs.len() {
        translator.translate_func(func)?;
    }
    Ok(translator.algorithm)
}

/// Gives each iteration an index, which `arguments` then know.
fn declare_iterations(cx: &mut Context, plan: &Plan, arguments: &mut Arguments) -> Vec<Iteration> {
    let mut declared: Vec<(&plan::Iteration, Iteration)> = Vec::new();
    for planned in plan.iterations.iter().rev() {
        let around = declared.iter().rfind(|(outer, _)| outer.funcs.contains(&planned.states[0].0));
        let mut scope = around.map_or(Vec::new(), |(_, outer)| outer.scope.clone());
        let index = cx.symbols.fresh("step");
        let count = arguments.index(cx, &planned.count);
        let count = cx.arith.max(&count, &Expr::index(0));
        let most = cx.arith.bounds(&count, &scope).max;
        let last = cx.arith.max(&offset(&most, -1), &Expr::index(0));
        scope.push((index.clone(), Interval { min: Expr::index(0), max: last }));
        arguments.values.insert(planned.index.clone(), index_var(&index).cast(Type::I32));
        declared.push((planned, Iteration { index, count, scope }));
    }
    declared.into_iter().rev().map(|(_, iteration)| iteration).collect()
}

/// The algorithm with its buffers, and no definitions yet.
fn declare_sources(cx: &mut Context, plan: &Plan, arguments: Arguments) -> Algorithm {
    let mut sources = Vec::new();
    for func in &plan.funcs {
        let is_tuple = func.types.len() != 1;
        let label = |value| if is_tuple { format!("{}.{value}", func.symbol) } else { func.symbol.to_string() };
        sources.push(Source {
            name: func.symbol.clone(),
            rank: func.args.len(),
            types: func.types.clone(),
            buffers: (0..func.types.len()).map(|value| cx.symbols.fresh(&label(value))).collect(),
            argument: None,
            definitions: Vec::new(),
            first_writes: Vec::new(),
        });
    }
    for (position, input) in plan.inputs.iter().enumerate() {
        sources.push(Source {
            name: input.symbol.clone(),
            rank: input.dims.len(),
            types: vec![input.ty],
            buffers: vec![cx.module.buffers[position].symbol.clone()],
            argument: Some(position),
            definitions: Vec::new(),
            first_writes: Vec::new(),
        });
    }
    // An output is computed straight into the caller's buffers.
    let mut position = plan.inputs.len();
    for output in &plan.outputs {
        let passed = &cx.module.buffers[position..][..output.buffers.len()];
        sources[output.func.0].buffers = passed.iter().map(|buffer| buffer.symbol.clone()).collect();
        sources[output.func.0].argument = Some(position);
        position += passed.len();
    }

    let mut owners = FxHashMap::default();
    let mut callees = FxHashMap::default();
    for (id, source) in sources.iter().enumerate() {
        callees.insert(source.name.clone(), id);
        for buffer in &source.buffers {
            owners.insert(buffer.clone(), id);
        }
    }
    Algorithm { arguments, sources, owners, callees, iterations: Vec::new() }
}

struct Translator<'a> {
    cx: &'a mut Context,
    plan: &'a Plan,
    algorithm: Algorithm,
    /// All definitions share their variables, so that inlining at the caller's own coordinates costs nothing.
    pure_vars: Vec<Symbol>,
    reduction_vars: Vec<Symbol>,
    coordinates: Coordinates,
    inliner: Inliner,
    /// The values of inlined Funcs at coordinates that hold data.
    inlined_at_data: FxHashMap<Call, Vec<Expr>>,
    /// The definitions that are applied with atomic instructions.
    atomic: FxHashSet<DefinitionId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct DefinitionId {
    func: SourceId,
    index: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Call {
    func: SourceId,
    coordinates: Vec<Expr>,
}

/// What the user's Vars and RVars stand for.
type Variables = FxHashMap<Symbol, Expr>;

impl Translator<'_> {
    fn translate_func(&mut self, id: SourceId) -> Result<()> {
        let func = &self.plan.funcs[id];
        for (index, definition) in func.definitions.iter().enumerate() {
            interrupt::check()?;
            let which = DefinitionId { func: id, index };
            let translated = match &func.recurrence {
                Some(recurrence) => self.translate_recurrence(which, definition, recurrence),
                None => self.translate_definition(which, definition),
            };
            let mut translated = translated.map_err(|error| error.at(&definition.location))?;
            translated.steps = self.steps_around(id);
            self.algorithm.sources[id].definitions.push(translated);
        }
        let source = &mut self.algorithm.sources[id];
        let is_state = self.plan.other_side_of(FuncId(id)).is_some();
        // Only `tile_steps` starts a state as `undef`, and it uses none of those values.
        if source.argument.is_none()
            && !(is_state && func.definitions[0].values.iter().all(|value| *value.op() == Op::Undef))
        {
            undef::start_as_zeros(&mut self.cx.arith, source);
        }
        match source.definitions.as_slice() {
            [only] if func.inlined => self.inliner.define(&func.symbol, &source.buffers, &only.values),
            [only] if !is_state => self.coordinates.values.define(&source.buffers, &only.values, &self.pure_vars),
            _ => {}
        }
        if let Some(external) = &func.external {
            let stand_in = external::stand_in(&mut self.cx.symbols, &self.algorithm, id, external);
            self.algorithm.sources[id].definitions.push(stand_in);
        }
        Ok(())
    }

    fn steps_around(&self, func: SourceId) -> Vec<(Symbol, Interval)> {
        let innermost = self.plan.iterations.iter().position(|each| each.funcs.binary_search(&FuncId(func)).is_ok());
        innermost.map_or(Vec::new(), |at| self.algorithm.iterations[at].scope.clone())
    }

    fn translate_recurrence(
        &mut self,
        id: DefinitionId,
        whole: &plan::Definition,
        recurrence: &Recurrence,
    ) -> Result<Definition> {
        let mut definition = Definition::new(id.func, self.declare_iterators(whole, &mut Variables::default()));
        for Case { guard, values } in recurrence.cases.iter().cloned() {
            let mut case =
                self.translate_definition(id, &plan::Definition { values, predicate: Some(guard), ..whole.clone() })?;
            // No limit is left in such a guard to bound its calls.
            if case.predicate.as_bool() == Some(false) {
                continue;
            }
            definition.site.clone_from(&case.site);
            definition.sums_with_parameters.append(&mut case.sums_with_parameters);
            for mut access in case.reads.drain(..) {
                access.is_needed = self.cx.arith.and(&access.is_needed, &case.predicate);
                definition.reads.push(access);
            }
            definition.cases.push(case);
        }
        definition.writes.include(&definition.site);
        Ok(definition)
    }

    fn translate_definition(&mut self, id: DefinitionId, original: &plan::Definition) -> Result<Definition> {
        let func = &self.plan.funcs[id.func];
        let mut variables = Variables::default();
        let iterators = self.declare_iterators(original, &mut variables);
        let (sites, values): (Vec<_>, Vec<_>) = original.stores().into_iter().unzip();
        let mut definition = Definition {
            store_count: sites.len(),
            site: sites.concat(),
            values: values.concat(),
            predicate: original.predicate.clone().unwrap_or(Expr::bool(true)),
            ..Definition::new(id.func, iterators)
        };
        if self.atomic.contains(&id) {
            split_off_combiners(&func.symbol, &mut definition)?;
        }

        self.translate_exprs(definition.exprs_mut(), &variables);
        let arith = &mut self.cx.arith;
        for coordinate in &mut definition.site {
            let expanded = self.inliner.expand(arith, coordinate);
            *coordinate = self.coordinates.convert(arith, &expanded);
        }
        if !func.inlined {
            for expr in definition.values.iter_mut().chain([&mut definition.predicate]) {
                *expr = self.inliner.expand(arith, expr);
            }
        }
        self.inliner.finish_definition(&func.symbol)?;
        if func.recurrence.is_some() {
            definition.predicate = self.coordinates.convert_guard(arith, &definition.predicate);
        }

        if !func.inlined {
            if self.cx.module.target.has(Feature::FuzzFloatStores) {
                definition.values = definition.values.iter().map(without_last_bit).collect();
            }
            rounding::round_as_bounds_do(&mut definition);
            definition.sums_with_parameters = overflow::sums_with_parameters(arith, definition.exprs());
            predicates::sharpen_exclusions(arith, &mut definition);
            let buffers = &self.algorithm.sources[id.func].buffers;
            definition.has_effect = predicates::has_effect(arith, &definition, buffers);
            footprint::summarize(arith, &self.algorithm.owners, &mut definition);
            definition.predicate = predicates::on_indices(arith, &mut self.coordinates, &definition.predicate);
        }
        Ok(definition)
    }

    fn declare_iterators(&mut self, definition: &plan::Definition, variables: &mut Variables) -> Vec<IterVar> {
        let mut iterators = Vec::new();
        for (position, original) in definition.iterators.iter().enumerate() {
            let iterator = match &original.domain {
                plan::Domain::Pure(dim) => IterVar { symbol: self.pure_vars[*dim].clone(), domain: Domain::Pure(*dim) },
                plan::Domain::Reduction { min, extent } => {
                    let min = self.algorithm.arguments.index(self.cx, min);
                    let extent = self.algorithm.arguments.index(self.cx, extent);
                    let domain = Domain::Reduction(interval_from(&min, &extent));
                    IterVar { symbol: self.reduction_vars[position].clone(), domain }
                }
            };
            variables.insert(original.symbol.clone(), index_var(&iterator.symbol).cast(Type::I32));
            iterators.push(iterator);
        }
        iterators
    }

    fn translate_exprs<'e>(&mut self, exprs: impl Iterator<Item = &'e mut Expr>, variables: &Variables) {
        let mut rewriter = Rewriter::new(|_| true, |node| self.translate_node(node, variables));
        for expr in exprs {
            *expr = rewriter.apply(expr);
        }
    }

    fn translate_node(&mut self, node: Expr, variables: &Variables) -> Expr {
        match node.parts() {
            (Op::Var(symbol), _) => {
                let value = variables.get(symbol).or_else(|| self.algorithm.arguments.values.get(symbol));
                value.map_or(node, |value| self.cx.arith.simplify(value))
            }
            (Op::Call { callee, value }, args) => {
                // Bounds have to see through the inlined Funcs in a coordinate.
                let coordinates = args.iter().map(|arg| self.inliner.expand(&mut self.cx.arith, arg)).collect();
                let call = Call { func: self.algorithm.callees[callee], coordinates };
                self.translate_call(call, *value as usize, node.ty())
            }
            (Op::Mux, [selector, choices @ ..])
                if node.has(Traits::READ)
                    && choices.len() <= MAX_CHOICES_AS_CASES
                    && depends_only_on_arguments(selector, self.cx.arith.last_argument) =>
            {
                as_selects(&mut self.cx.arith, selector, choices)
            }
            _ => self.cx.arith.node(node),
        }
    }

    fn translate_call(&mut self, call: Call, value: usize, ty: Type) -> Expr {
        let is_inlined = self.plan.funcs.get(call.func).is_some_and(|func| func.inlined);
        if is_inlined
            && call.coordinates.iter().any(|coordinate| self.coordinates.overflow.holds_data(coordinate))
            && self.inliner.has_room()
        {
            if !self.inlined_at_data.contains_key(&call) {
                let values = self.inline_at_data(&call);
                self.inlined_at_data.insert(call.clone(), values);
            }
            return self.inlined_at_data[&call][value].clone();
        }
        let buffer = self.algorithm.sources[call.func].buffers[value].clone();
        let indices = call.coordinates.iter().map(|at| self.coordinates.convert(&mut self.cx.arith, at));
        Expr::new(ty, Op::Element(buffer), indices)
    }

    /// The prepared definition takes its coordinates for indices, which data are not, so this starts from the user's.
    fn inline_at_data(&mut self, call: &Call) -> Vec<Expr> {
        self.inliner.count_copy_of(&self.algorithm.sources[call.func].buffers[0]);
        let func = &self.plan.funcs[call.func];
        let mut variables = Variables::default();
        for (arg, coordinate) in func.args.iter().zip(&call.coordinates) {
            let coordinate = if self.coordinates.overflow.holds_data(coordinate) {
                coordinate.clone()
            } else {
                self.coordinates.convert(&mut self.cx.arith, coordinate).cast(Type::I32)
            };
            variables.insert(arg.clone(), coordinate);
        }
        let mut values = func.definitions[0].values.clone();
        self.translate_exprs(values.iter_mut(), &variables);
        values.iter().map(|value| undef::or_zero(&mut self.cx.arith, value)).collect()
    }
}

/// Clears the lowest bit of a float, which shows up tests that compare floats exactly.
fn without_last_bit(value: &Expr) -> Expr {
    if !value.ty().is_float() || value.has(Traits::UNDEF) {
        return value.clone();
    }
    let word = Type::uint(value.ty().bits);
    let bits = Expr::new(word, Op::Reinterpret, [value.clone()]);
    let cleared = Expr::binary(Op::And, &bits, &Expr::unary(Op::Not, &Expr::int(word, 1)));
    Expr::new(value.ty(), Op::Reinterpret, [cleared])
}

/// A `mux` in the form that tells under which condition each choice is needed.
fn as_selects(arith: &mut Simplifier, selector: &Expr, choices: &[Expr]) -> Expr {
    let selector = if selector.ty().is_bool() { arith.cast(selector, Type::I32) } else { selector.clone() };
    let mut chosen = choices[choices.len() - 1].clone();
    for (position, choice) in choices.iter().enumerate().rev().skip(1) {
        let is_chosen = arith.binary(Op::Eq, &selector, &Expr::number(selector.ty(), position as i64));
        chosen = arith.select(&is_chosen, choice, &chosen);
    }
    chosen
}

/// Takes each value `func[..] + term` of an atomic update apart, into the combiner `+` and the value `term`.
fn split_off_combiners(func: &Symbol, definition: &mut Definition) -> Result<()> {
    let is_old_value = |arg: &Expr| matches!(arg.op(), Op::Call { callee, .. } if callee == func);
    for value in &mut definition.values {
        let combiner = Combiner::of(value.op(), value.ty());
        let term = value.args().iter().find(|arg| !is_old_value(arg));
        let (combiner, term) = combiner.zip(term).ok_or_else(|| error!(Internal, "{func} is not a reduction"))?;
        definition.combiners.push(combiner);
        *value = term.clone();
    }
    Ok(())
}
