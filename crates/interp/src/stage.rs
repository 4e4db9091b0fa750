//! A definition, prepared for evaluation at many points.

use kallitype_ir::{Expr, ExprMap, Location, Op, Result, Symbol, Tape, Traits, Type, deep, error};
use kallitype_lang::algorithm::{Node, calls_in};
use kallitype_lang::plan::{Definition, Domain};
use kallitype_lang::recurrence::{Case, Recurrence};
use rustc_hash::FxHashMap;

/// What stays the same while a definition runs.
pub(crate) struct Surroundings {
    /// The value of each parameter and each field of a shape.
    pub uniforms: FxHashMap<Symbol, Expr>,
    /// The variable that counts the steps of each iteration.
    pub step_indices: Vec<(Symbol, Type)>,
}

/// A term of a predicate.
pub(crate) struct Condition {
    pub tape: Tape,
    /// Whether it mentions no reduction variable, so that once it fails nothing can make it hold.
    pub is_final: bool,
}

/// The variables of each tape are the reduction variables, the pure ones, and the step indices.
pub(crate) struct Stage {
    /// The dimensions that are pure.
    pub pure: Vec<usize>,
    /// The first value of each reduction variable, and then the one past its last.
    pub bounds: Tape,
    pub reduction_rank: usize,
    /// The terms of the predicate. One is evaluated only where those before it hold.
    pub conditions: Vec<Condition>,
    /// For each store its site, and then for each value that value and whether it is stored.
    pub stores: Tape,
    pub store_count: usize,
    pub location: Location,
}

impl Stage {
    /// One for each definition of a Func, or for each case if it is a recurrence.
    pub fn all_of(Node { func, body, .. }: &Node, surroundings: &Surroundings) -> Result<Vec<Self>> {
        let Some(pure) = body.definitions.first() else {
            return Err(error!(Target, "the interpreter cannot run the extern Func {}", func.name()));
        };
        let as_definition = |Case { guard, values }| Definition { values, predicate: Some(guard), ..pure.clone() };
        let definitions = match Recurrence::of(func.symbol(), pure)? {
            Some(recurrence) => recurrence.cases.into_iter().map(as_definition).collect(),
            None => body.definitions.clone(),
        };
        definitions.iter().map(|definition| Self::new(func.symbol(), definition, surroundings)).collect()
    }

    fn new(func: &Symbol, definition: &Definition, surroundings: &Surroundings) -> Result<Self> {
        let definition = definition.map(|expr| expr.substitute(&surroundings.uniforms));
        let mut pure = Vec::new();
        let mut bounds = Vec::new();
        let mut variables = Vec::new();
        let mut pure_variables = Vec::new();
        for iterator in &definition.iterators {
            match &iterator.domain {
                Domain::Pure(dim) => {
                    pure.push(*dim);
                    pure_variables.push((iterator.symbol.clone(), Type::I32));
                }
                Domain::Reduction { min, extent } => {
                    bounds.extend([min.clone(), Expr::binary(Op::Add, min, extent)]);
                    variables.push((iterator.symbol.clone(), Type::I32));
                }
            }
        }
        let reduction_rank = variables.len();
        let rvars: Vec<Symbol> = variables.iter().map(|(symbol, _)| symbol.clone()).collect();
        variables.extend(pure_variables);
        variables.extend_from_slice(&surroundings.step_indices);

        let mut conditions = Vec::new();
        let mut pending = Vec::from_iter(&definition.predicate);
        let is_fixed = |expr: &Expr| !rvars.iter().any(|rvar| expr.mentions(rvar));
        let is_limit = |expr: &Expr| is_fixed(expr) && !calls_in([expr]).contains(func) && !expr.has(Traits::EFFECT);
        let place_of = |expr: &Expr| rvars.iter().position(|rvar| expr.as_var() == Some(rvar));
        while let Some(condition) = pending.pop() {
            match condition.parts() {
                (Op::And, [a, b]) => pending.extend([b, a]),
                // A domain whose bounds vary by point starts with these, and has too many points to try each.
                (Op::Le, [first, rvar])
                    if conditions.is_empty()
                        && is_limit(first)
                        && let Some(at) = place_of(rvar) =>
                {
                    bounds[2 * at] = Expr::binary(Op::Max, &bounds[2 * at], first);
                }
                (Op::Lt, [rvar, past])
                    if conditions.is_empty()
                        && is_limit(past)
                        && let Some(at) = place_of(rvar) =>
                {
                    bounds[2 * at + 1] = Expr::binary(Op::Min, &bounds[2 * at + 1], past);
                }
                _ => conditions.push(Condition {
                    tape: Tape::open(&variables, [condition])?,
                    is_final: is_fixed(condition) && !condition.has(Traits::EFFECT),
                }),
            }
        }

        let stores = definition.stores();
        let mut results = Vec::new();
        let mut memo = ExprMap::default();
        for (site, values) in &stores {
            results.extend_from_slice(site);
            let placed = site.iter().fold(Expr::bool(true), |all, x| and(&all, &is_defined(x, &mut memo)));
            results
                .extend(values.iter().flat_map(|value| [value.clone(), and(&placed, &is_defined(value, &mut memo))]));
        }
        Ok(Self {
            pure,
            bounds: Tape::open(&variables, &bounds)?,
            reduction_rank,
            conditions,
            stores: Tape::open(&variables, &results)?,
            store_count: stores.len(),
            location: definition.location.clone(),
        })
    }
}

fn and(a: &Expr, b: &Expr) -> Expr {
    if a.as_bool() == Some(true) { b.clone() } else { Expr::binary(Op::And, a, b) }
}

/// Where `expr` is not undef. Undef spreads through everything but a choice that does not pick it.
fn is_defined(expr: &Expr, memo: &mut ExprMap<Expr>) -> Expr {
    if !expr.has(Traits::UNDEF) {
        return Expr::bool(true);
    }
    if let Some(known) = memo.get(expr) {
        return known.clone();
    }
    let operands: Vec<Expr> = deep(|| expr.args().iter().map(|arg| is_defined(arg, memo)).collect());
    let defined = match expr.parts() {
        (Op::Undef, _) => Expr::bool(false),
        (Op::Select | Op::Mux, [chooser, ..]) => {
            let chosen = [chooser.clone()].into_iter().chain(operands[1..].iter().cloned());
            and(&operands[0], &Expr::new(Type::BOOL, expr.op().clone(), chosen))
        }
        _ => operands.iter().fold(Expr::bool(true), |all, operand| and(&all, operand)),
    };
    memo.insert(expr.clone(), defined.clone());
    defined
}
