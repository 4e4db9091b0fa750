//! A definition, prepared for evaluation at many points.

use kallitype_ir::{Expr, ExprMap, Location, Op, Result, Symbol, Tape, Traits, Type, deep};
use kallitype_lang::plan::{Definition, Domain};
use rustc_hash::FxHashMap;

/// The variables of each tape are the reduction variables and then the pure ones.
pub(crate) struct Stage {
    /// The dimensions that are pure.
    pub pure: Vec<usize>,
    /// The min and then the extent of each reduction variable.
    pub bounds: Tape,
    pub reduction_rank: usize,
    /// The terms of the predicate. One is evaluated only where those before it hold.
    pub conditions: Vec<Tape>,
    /// For each store its site, and then for each value that value and whether it is stored.
    pub stores: Tape,
    pub store_count: usize,
    pub location: Location,
}

impl Stage {
    pub fn new(definition: &Definition, uniforms: &FxHashMap<Symbol, Expr>) -> Result<Self> {
        let definition = definition.map(|expr| expr.substitute(uniforms));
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
                    bounds.extend([min, extent]);
                    variables.push((iterator.symbol.clone(), Type::I32));
                }
            }
        }
        let reduction_rank = variables.len();
        variables.extend(pure_variables);

        let mut conditions = Vec::new();
        let mut pending = Vec::from_iter(&definition.predicate);
        while let Some(condition) = pending.pop() {
            match condition.parts() {
                (Op::And, [a, b]) => pending.extend([b, a]),
                _ => conditions.push(Tape::open(&variables, [condition])?),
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
            bounds: Tape::open(&variables, bounds)?,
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
