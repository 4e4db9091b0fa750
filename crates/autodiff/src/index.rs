//! Expressions with their coordinates as indices, in which form they can be solved and bounded, and the way back.

use kallitype_arith::{Linear, Magnitude, Simplifier};
use kallitype_ir::{Expr, ExprMap, ExprSet, Interval, Op, Rewriter, Symbol, Traits, Type, deep};
use kallitype_lang::algorithm::Var;
use kallitype_lower::to_index;
use rustc_hash::FxHashMap;

pub type Region = Vec<Interval>;

/// Variables, each with what replaces it.
pub type Substitution = Vec<(Symbol, Expr)>;

#[derive(Clone, Debug)]
pub struct Loop {
    pub symbol: Symbol,
    pub range: Interval,
    /// Whether every adjoint that is read inside the loop is zero beyond its range, as for a pure variable. The range
    /// then needs no test.
    pub is_pure: bool,
}

impl Loop {
    pub fn pure(label: &str, range: &Interval) -> Self {
        Self { symbol: Var::new(label).symbol(), range: range.clone(), is_pure: true }
    }

    pub fn reduction(min: Expr, max: Expr) -> Self {
        Self { symbol: Var::new("r").symbol(), range: Interval { min, max }, is_pure: false }
    }

    /// The same variable, with a range that nothing can be shown to contain.
    pub fn endless(&self) -> Self {
        Self {
            range: Interval { min: Expr::index(i32::MIN.into()), max: Expr::index(i32::MAX.into()) },
            ..self.clone()
        }
    }

    /// Whether only a condition keeps it from being endless.
    pub fn is_ragged(&self) -> bool {
        !self.is_pure && self.range.max.as_i64() >= Some(1 << 30)
    }

    pub fn var(&self) -> Expr {
        Expr::var(Type::INDEX, &self.symbol)
    }
}

pub fn dimension_label(dim: usize) -> &'static str {
    ["x", "y", "z", "w"].get(dim).copied().unwrap_or("")
}

/// New pure loops over each dimension of `region`.
pub fn loops_over(region: &[Interval]) -> Vec<Loop> {
    region.iter().enumerate().map(|(dim, range)| Loop::pure(dimension_label(dim), range)).collect()
}

pub fn vars(loops: &[Loop]) -> Vec<Expr> {
    loops.iter().map(Loop::var).collect()
}

pub fn ranges(loops: &[Loop]) -> Region {
    loops.iter().map(|each| each.range.clone()).collect()
}

/// The smallest box that holds both.
pub fn hull(arith: &mut Simplifier, a: &Region, b: &Region) -> Region {
    a.iter().zip(b).map(|(a, b)| arith.hull(a, b)).collect()
}

pub fn scope(loops: &[Loop]) -> Vec<(Symbol, Interval)> {
    loops.iter().map(|each| (each.symbol.clone(), each.range.clone())).collect()
}

pub fn extent(range: &Interval) -> Expr {
    Linear::difference(&range.max, &range.min).shifted(1).to_index()
}

pub fn mentions_any(expr: &Expr, loops: &[Loop]) -> bool {
    loops.iter().any(|each| expr.mentions(&each.symbol))
}

/// Whether an index is the same throughout a run.
pub fn is_uniform(expr: &Expr) -> bool {
    !expr.has(Traits::READ) && !expr.any(|node| node.as_var().is_some() && node.ty().is_index())
}

/// The type in which the adjoint of a `ty` is summed.
pub fn wide(ty: Type) -> Type {
    if ty == Type::F64 { ty } else { Type::F32 }
}

pub fn is_zero(expr: &Expr) -> bool {
    expr.as_float() == Some(0.0)
}

/// Restates expressions of an algorithm, with `variables` replaced by indices. Printing and checks are left out.
pub fn import(arith: &mut Simplifier, exprs: &[Expr], variables: &FxHashMap<Symbol, Expr>) -> Vec<Expr> {
    let is_coordinate = |expr: &Expr| *expr.op() == Op::Cast && expr.args()[0].ty().is_index();
    let restate = |node: Expr| match node.parts() {
        (Op::Var(symbol), _) => variables.get(symbol).map_or(node.clone(), |index| arith.cast(index, Type::I32)),
        (Op::Call { .. }, args) => node.with_args(args.iter().map(|arg| to_index(arith, arg))),
        (Op::Print(_) | Op::Require(_), [_, value, ..]) => value.clone(),
        (op @ (Op::Lt | Op::Le), [a, b])
            if a.ty() == Type::I32 && (is_coordinate(a) && is_uniform(b) || is_uniform(a) && is_coordinate(b)) =>
        {
            let a = to_index(arith, a);
            let b = to_index(arith, b);
            arith.binary(op.clone(), &a, &b)
        }
        _ => arith.node(node),
    };
    let mut rewriter = Rewriter::new(|_| true, restate);
    exprs.iter().map(|expr| rewriter.apply(expr)).collect()
}

/// Turns indices back into `int32`, and replaces the variables that are in `done` to begin with.
pub fn export(expr: &Expr, done: &mut ExprMap<Expr>) -> Expr {
    if let Some(known) = done.get(expr) {
        return known.clone();
    }
    let ty = if expr.ty().is_index() { Type::I32 } else { expr.ty() };
    let result = deep(|| match expr.parts() {
        (Op::Linear { coefficients, constant }, atoms) => export_linear(coefficients, atoms, *constant, done),
        // Lowering can reason about a comparison that has coordinates on one side and arguments on the other.
        (op @ (Op::Le | Op::Eq), [a, b]) if a.ty().is_index() => {
            let (fixed, varying) = Linear::difference(a, b).split(|atom, _| is_uniform(atom));
            Expr::binary(op.clone(), &export(&varying.to_index(), done), &export(&fixed.times(-1).to_index(), done))
        }
        (Op::Cast, [a]) => export(a, done).cast(ty),
        (op, args) => Expr::new(ty, op.clone(), args.iter().map(|arg| export(arg, done))).with_strict(expr.is_strict()),
    });
    done.insert(expr.clone(), result.clone());
    result
}

fn export_linear(coefficients: &[i64], atoms: &[Expr], constant: i64, done: &mut ExprMap<Expr>) -> Expr {
    let int = |value: i64| Expr::int(Type::I32, value);
    let mut sum: Option<Expr> = None;
    for (atom, coefficient) in atoms.iter().zip(coefficients) {
        let mut term = export(atom, done);
        if coefficient.abs() != 1 {
            term = Expr::binary(Op::Mul, &term, &int(coefficient.abs()));
        }
        sum = Some(match sum {
            None if *coefficient > 0 => term,
            None => Expr::binary(Op::Sub, &int(0), &term),
            Some(sum) => Expr::binary(if *coefficient > 0 { Op::Add } else { Op::Sub }, &sum, &term),
        });
    }
    let sum = sum.expect("a linear form has a term");
    if constant == 0 { sum } else { Expr::binary(Op::Add, &sum, &int(constant)) }
}

/// Bounds on an index over `loops` that cannot overflow an `int32`, unless nothing limits it.
pub fn span(arith: &mut Simplifier, index: &Expr, loops: &[Loop]) -> Option<Interval> {
    let Interval { min, max } = arith.bounds(index, &scope(loops));
    let is_infinite = |expr: &Expr| expr.as_float().is_some_and(f64::is_infinite);
    let mut absorb = |node: Expr| match node.parts() {
        (Op::Add | Op::Sub, [a, b]) if is_infinite(a) != is_infinite(b) => {
            let zeroed = |side: &Expr| if is_infinite(side) { side.clone() } else { Expr::number(side.ty(), 0) };
            arith.node(node.with_args([zeroed(a), zeroed(b)]))
        }
        _ => arith.node(node),
    };
    let [min, max] = [min, max].map(|end| if end.any(is_infinite) { end.rewrite(&mut absorb) } else { end });
    Some(Interval { min: finite(arith, &min, &Op::Max)?, max: finite(arith, &max, &Op::Min)? })
}

/// Loosens a bound until it has no huge constants. `tightens` is the operation whose operands may be dropped.
fn finite(arith: &mut Simplifier, bound: &Expr, tightens: &Op) -> Option<Expr> {
    let is_huge = |node: &Expr| node.ty().is_index() && !Magnitude::of(Linear::of(node).constant).is_moderate();
    if !bound.any(is_huge) {
        return Some(bound.clone());
    }
    match bound.parts() {
        (op @ (Op::Min | Op::Max), [a, b]) => match (finite(arith, a, tightens), finite(arith, b, tightens)) {
            (Some(a), Some(b)) => Some(arith.binary(op.clone(), &a, &b)),
            (a, b) => a.or(b).filter(|_| op == tightens),
        },
        (Op::Div, [a, b]) if b.is_const() => finite(arith, a, tightens).map(|a| arith.div(&a, b)),
        (Op::Linear { coefficients, constant }, atoms) if !is_huge(bound) => {
            let opposite = if *tightens == Op::Min { Op::Max } else { Op::Min };
            let mut sum = Linear::constant(*constant);
            for (atom, coefficient) in atoms.iter().zip(coefficients) {
                let atom = finite(arith, atom, if *coefficient > 0 { tightens } else { &opposite })?;
                sum = sum.plus(&atom, *coefficient);
            }
            Some(sum.to_index())
        }
        _ => None,
    }
}

/// A point among all those of a box, with the first dimension innermost.
pub struct Flattened {
    pub position: Expr,
    /// The number of points in the box.
    pub count: Expr,
}

pub fn flatten(arith: &mut Simplifier, point: &[Expr], ranges: &[Interval]) -> Flattened {
    let mut position = Linear::default();
    let mut count = Expr::index(1);
    for (coordinate, range) in point.iter().zip(ranges) {
        position = position.plus(&arith.mul(&kallitype_arith::sub(coordinate, &range.min), &count), 1);
        let size = arith.max(&extent(range), &Expr::index(0));
        count = arith.mul(&count, &size);
    }
    Flattened { position: position.to_index(), count }
}

/// The distinct nodes of `exprs` that `enter` accepts, operands first. It does not look inside the others.
pub fn post_order<'a>(exprs: impl IntoIterator<Item = &'a Expr>, enter: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    let mut seen = ExprSet::default();
    let mut nodes = Vec::new();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |node| {
            if !enter(node) {
                return false;
            }
            nodes.push(node.clone());
            true
        });
    }
    nodes.sort_by_key(Expr::height);
    nodes
}
