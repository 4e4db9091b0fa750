//! Forward-mode differentiation: how fast each value changes as the inputs move in one direction.
//!
//! Each Func that depends on a moving input gets a twin with the same loops, whose values are the tangents of its own.
//!
//! ```text
//! f(x) = a(x) * a(x + 1)
//! ```
//!
//! gives
//!
//! ```text
//! f_tangent(x) = a_tangent(x) * a(x + 1) + a_tangent(x + 1) * a(x)
//! ```
//!
//! An update such as `f(x) *= a(r)` has a tangent that reads `f` as it was at that step. Its twin then holds the values
//! too, after the tangents, and computes both together. Nothing is inverted, so no bounds are needed.

use kallitype_ir::{Error, Expr, ExprMap, Location, Op, Result, Rewriter, Symbol, Traits, Type, deep, error};
use kallitype_lang::algorithm::{Body, Func, Input, Node, Param, Pipeline, RDom};
use kallitype_lang::ops::Steps;
use kallitype_lang::plan::Definition;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::{is_read_of, value_index};
use crate::chain::{Activity, Change};
use crate::index::wide;
use crate::steps::{Repeated, site_of, store_like};
use crate::undef::without_undef;

/// How fast one argument of a pipeline moves.
#[derive(Clone, Debug)]
pub enum Motion {
    /// The Func has the input's dimensions, and is read wherever the input is.
    Input(Input, Func),
    Param(Param, Expr),
}

/// For each of `outputs`, a Func of the same dimensions and types that holds its tangent. That of an integer is zero.
pub fn tangents(outputs: &[Func], motions: &[Motion], location: &Location) -> Result<Vec<Func>> {
    differentiate(outputs, motions, location).map_err(|error| error.at(location))
}

fn differentiate(outputs: &[Func], motions: &[Motion], location: &Location) -> Result<Vec<Func>> {
    let mut walk = Walk { moving: FxHashSet::default(), sources: FxHashMap::default(), location: location.clone() };
    for motion in motions {
        walk.start(motion)?;
    }
    let pipeline = Pipeline::new(outputs, location)?;
    walk.visit_all(&pipeline, 0..pipeline.funcs().len());
    outputs.iter().map(|output| walk.publish(output)).collect()
}

/// Where the tangent of a Func, input or parameter is found.
enum Source {
    /// In a Func, at the position that the list has for each value that is a float.
    Func {
        twin: Func,
        positions: Vec<Option<u32>>,
    },
    Scalar(Expr),
    /// It cannot be worked out, which matters only if an output needs it.
    Refused(Error),
}

/// Goes from producers to consumers.
struct Walk {
    /// All that depends on a motion in any way, even through integers.
    moving: FxHashSet<Symbol>,
    /// What is not here has the tangent zero.
    sources: FxHashMap<Symbol, Source>,
    location: Location,
}

/// A definition, with the tangent of each value that is a float.
struct Step {
    definition: Definition,
    domain: Option<RDom>,
    tangents: Vec<Expr>,
}

impl Walk {
    fn start(&mut self, motion: &Motion) -> Result<()> {
        match motion {
            Motion::Input(input, tangent) => {
                let name = input.name();
                let rank = input.rank();
                if tangent.rank()? != rank || tangent.types()?.len() != 1 {
                    return Err(error!(Algorithm, "the tangent of {name} must have {rank} dimensions and one value"));
                }
                let source = Source::Func { twin: tangent.clone(), positions: vec![Some(0)] };
                self.add_source(input.symbol(), input.ty(), source)
            }
            Motion::Param(param, tangent) => {
                self.add_source(param.symbol(), param.ty(), Source::Scalar(tangent.clone()))
            }
        }
    }

    fn add_source(&mut self, symbol: &Symbol, ty: Type, source: Source) -> Result<()> {
        if !ty.is_float() {
            return Err(error!(Algorithm, "{symbol} holds no floats, so it has no tangent"));
        }
        if !self.moving.insert(symbol.clone()) {
            return Err(error!(Algorithm, "{symbol} is given two tangents"));
        }
        self.sources.insert(symbol.clone(), source);
        Ok(())
    }

    fn visit_all(&mut self, pipeline: &Pipeline, positions: impl Iterator<Item = usize>) {
        let location = self.location.clone();
        for position in positions {
            let node = &pipeline.funcs()[position];
            if let Some(repeated) = Repeated::ending_at(pipeline, position, &location)
                && node.callees.iter().any(|callee| self.moving.contains(callee))
                && let Err(refusal) = deep(|| self.repeat(repeated))
            {
                for after in repeated.afters() {
                    self.sources.insert(after.symbol().clone(), Source::Refused(refusal.clone()));
                }
            }
            self.visit(node);
        }
    }

    /// Makes an iteration that has the same states, and their tangents too. Its results stand for the tangents of the
    /// states after the last step.
    fn repeat(&mut self, repeated: Repeated<'_>) -> Result<()> {
        let mut steps = Steps::new(&repeated.step.iteration.count, self.location.clone())?;
        let states = repeated.carry(&mut steps, &repeated.starts()?)?;
        let mut afters = repeated.afters();
        self.moving.extend(afters.iter().map(|after| after.symbol().clone()));
        let mut with_floats = Vec::new();
        for (state, before) in repeated.befores().iter().enumerate() {
            self.moving.insert(before.symbol().clone());
            if before.types()?.iter().any(|ty| ty.is_float()) {
                // The start's own tangent is in terms of what it reads, since `before` is part of the iteration.
                let (start, _) = before.definition(0)?;
                let floats: Vec<Expr> = start.values.iter().filter(|value| value.ty().is_float()).cloned().collect();
                let name = format!("{}_tangent", before.name());
                let start = repeated.define(&name, &start.site, &self.tangents_of(before, &floats)?)?;
                let twin = steps.carry(&start, &repeated.bounds(state)?)?;
                self.sources
                    .insert(before.symbol().clone(), Source::Func { twin, positions: positions_of(&before.types()?) });
                with_floats.push(afters[state].clone());
            }
        }
        self.visit_all(repeated.pipeline, repeated.step.funcs.iter().copied());
        for after in &with_floats {
            let site = site_of(after)?;
            let floats: Vec<Expr> = after.call(&site)?.into_iter().filter(|value| value.ty().is_float()).collect();
            afters.push(repeated.define(
                &format!("{}_tangent", after.name()),
                &site,
                &self.tangents_of(after, &floats)?,
            )?);
        }
        let afters = repeated.at(&afters, &states, &steps.index())?;
        for (after, twin) in with_floats.iter().zip(steps.finish(&afters, None)?.split_off(states.len())) {
            self.sources
                .insert(after.symbol().clone(), Source::Func { twin, positions: positions_of(&after.types()?) });
        }
        Ok(())
    }

    fn visit(&mut self, Node { func, body, callees }: &Node) {
        if !callees.iter().any(|callee| self.moving.contains(callee)) && !body.exprs().any(|expr| self.moves(expr)) {
            return;
        }
        self.moving.insert(func.symbol().clone());
        if body.types.iter().any(|ty| ty.is_float()) {
            let source = self.twin(func, body).unwrap_or_else(Source::Refused);
            self.sources.insert(func.symbol().clone(), source);
        }
    }

    fn moves(&self, expr: &Expr) -> bool {
        expr.any(|node| node.op().symbol().is_some_and(|symbol| self.moving.contains(symbol)))
    }

    fn twin(&mut self, func: &Func, body: &Body) -> Result<Source> {
        let name = func.name();
        if body.external.is_some() {
            let refusal = error!(Algorithm, "the tangent would have to pass through {name}, which is extern");
            return Err(refusal.at(func.location()));
        }
        let twin = Func::new(&format!("{name}_tangent"), self.location.clone());
        let positions = positions_of(&body.types);
        let tangent_count = positions.iter().flatten().count() as u32;
        self.sources.insert(func.symbol().clone(), Source::Func { twin: twin.clone(), positions: positions.clone() });

        let steps = (0..body.definitions.len()).map(|index| self.step(func, index)).collect::<Result<Vec<_>>>()?;
        let holds_values = steps.iter().any(|step| step.reads(func));
        for step in &steps {
            step.define(func, &twin, holds_values.then_some(tangent_count), &self.location)?;
        }
        store_like(func, &twin, &self.location)?;
        Ok(Source::Func { twin, positions })
    }

    fn step(&self, func: &Func, index: usize) -> Result<Step> {
        let (definition, variables) = func.definition(index)?;
        let mut definition = definition.map(without_effects);
        let earlier = match index {
            0 => definition.values.iter().map(|value| Expr::number(value.ty(), 0)).collect(),
            _ => func.call(&definition.site)?,
        };
        for (value, earlier) in definition.values.iter_mut().zip(&earlier) {
            *value = without_undef(value, earlier);
        }
        let floats: Vec<Expr> = definition.values.iter().filter(|value| value.ty().is_float()).cloned().collect();
        let tangents = self.tangents_of(func, &floats).map_err(|error| error.at(&definition.location))?;
        Ok(Step { definition, domain: variables.first().and_then(|variable| variable.domain()), tangents })
    }

    /// The chain rule within one definition of `func`. The results have the [`wide`] types.
    fn tangents_of(&self, func: &Func, values: &[Expr]) -> Result<Vec<Expr>> {
        let activity = Activity::of(values);
        let mut changes = ExprMap::<Change>::default();
        let tangent = |changes: &ExprMap<Change>, node: &Expr| match changes.get(node) {
            Some(change) => change.value.clone(),
            None => Expr::number(wide(node.ty()), 0),
        };
        for node in activity.differentiable(values) {
            let ty = wide(node.ty());
            let change = match node.parts() {
                (Op::Call { .. } | Op::Var(_), _) => self.tangent_of_leaf(&node)?.map(Change::new),
                (Op::Reinterpret | Op::Extern(_), _) if self.moves(&node) => {
                    let what = if let Op::Extern(function) = node.op() { &function.name } else { "reinterpret" };
                    let name = func.name();
                    return Err(error!(
                        Algorithm,
                        "the tangent would have to pass through {what} in {name}, which has none"
                    ));
                }
                (Op::Reinterpret | Op::Extern(_), _) => None,
                (Op::Bundle, parts) => {
                    Some(Change::new(Expr::new(ty, Op::Bundle, parts.iter().map(|part| tangent(&changes, part)))))
                }
                (_, operands) => {
                    let mut sum: Option<Change> = None;
                    for (at, operand) in operands.iter().enumerate() {
                        let Some(change) = changes.get(operand) else { continue };
                        let part = activity.pass(&change.cast(ty), &node, at);
                        sum = Some(match sum {
                            Some(sum) => sum.plus(&part),
                            None => part,
                        });
                    }
                    sum
                }
            };
            if let Some(change) = change {
                changes.insert(node, change);
            }
        }
        Ok(values.iter().map(|value| tangent(&changes, value)).collect())
    }

    /// The tangent of a read or a parameter, unless it is zero.
    fn tangent_of_leaf(&self, leaf: &Expr) -> Result<Option<Expr>> {
        let ty = wide(leaf.ty());
        Ok(match leaf.op().symbol().and_then(|symbol| self.sources.get(symbol)) {
            None => None,
            Some(Source::Refused(refusal)) => return Err(refusal.clone()),
            Some(Source::Scalar(tangent)) => Some(tangent.cast(ty)),
            Some(Source::Func { twin, positions }) => positions[value_index(leaf)].map(|position| {
                // A twin that is reading itself has no definition yet.
                let held = twin.types().map_or(ty, |types| types[position as usize]);
                call(twin, position, held, leaf.args()).cast(ty)
            }),
        })
    }

    fn publish(&self, output: &Func) -> Result<Func> {
        let name = output.name();
        if !output.types()?.iter().any(|ty| ty.is_float()) {
            return Err(error!(Algorithm, "{name} holds no floats, so it has no tangent; compute it in float32"));
        }
        let site: Vec<Expr> = output.args()?.iter().map(|arg| arg.expr()).collect();
        let mut values = Vec::new();
        for read in output.call(&site)? {
            let tangent = self.tangent_of_leaf(&read)?;
            values.push(tangent.map_or_else(|| Expr::number(read.ty(), 0), |tangent| tangent.cast(read.ty())));
        }
        let published = Func::new(&format!("d_{name}"), self.location.clone());
        published.define(&site, &values, self.location.clone())?;
        Ok(published)
    }
}

impl Step {
    /// Whether the tangents, or where they are stored, depend on the values of `func` so far.
    fn reads(&self, func: &Func) -> bool {
        let mut exprs = self.tangents.iter().chain(&self.definition.site).chain(&self.definition.predicate);
        exprs.any(|expr| expr.any(|node| is_read_of(node, func)))
    }

    /// Gives `twin` this definition. If it holds the values of `func` too, they start at `first_value`.
    fn define(&self, func: &Func, twin: &Func, first_value: Option<u32>, location: &Location) -> Result<()> {
        // A domain's condition may read the Func, so the twin needs a domain of its own.
        let mut renamed = FxHashMap::default();
        let mut domain = None;
        if let Some(original) = &self.domain {
            let ranges: Vec<_> = original.vars().iter().filter_map(|variable| variable.range()).collect();
            let own = RDom::new(original.name(), &ranges)?;
            for (old, new) in original.vars().iter().zip(own.vars()) {
                renamed.insert(old.symbol(), new.expr());
            }
            domain = Some(own);
        }
        let restate = |node: Expr| match (node.op(), first_value) {
            (Op::Var(symbol), _) => renamed.get(symbol).cloned().unwrap_or(node),
            (Op::Call { value, .. }, Some(first)) if is_read_of(&node, func) => {
                call(twin, first + value, node.ty(), node.args())
            }
            _ => node,
        };
        let mut rewriter = Rewriter::new(|_| true, restate);
        let mut restate_all = |exprs: &[Expr]| exprs.iter().map(|expr| rewriter.apply(expr)).collect::<Vec<_>>();

        let site = restate_all(&self.definition.site);
        let mut values = restate_all(&self.tangents);
        if first_value.is_some() {
            values.extend(restate_all(&self.definition.values));
        }
        let Some(domain) = domain else { return twin.define(&site, &values, location.clone()) };
        if let Some(predicate) = &self.definition.predicate {
            domain.restrict(&rewriter.apply(predicate))?;
        }
        twin.update_over(&domain, &site, &values, location.clone())
    }
}

fn call(func: &Func, value: u32, ty: Type, at: &[Expr]) -> Expr {
    Expr::new(ty, Op::Call { callee: func.owning_symbol(), value }, at.iter().cloned())
}

/// Leaves out printing and checks, which the original Func does.
fn without_effects(expr: &Expr) -> Expr {
    let strip = |node: Expr| match node.parts() {
        (Op::Print(_) | Op::Require(_), [_, value, ..]) => value.clone(),
        _ => node,
    };
    Rewriter::new(|expr| expr.has(Traits::EFFECT), strip).apply(expr)
}

/// Where a twin has the tangent of each value that is a float.
fn positions_of(types: &[Type]) -> Vec<Option<u32>> {
    let mut next = 0..;
    types.iter().map(|ty| if ty.is_float() { next.next() } else { None }).collect()
}
