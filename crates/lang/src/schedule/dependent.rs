//! Finds a maximum that a Func uses, and the sums that depend on it only through an exponential.
//!
//! The test is on the algebra of each term, so the scores can be anything: scaled, masked, biased or capped.

use kallitype_ir::{Combiner, Expr, MathFn, Op, Symbol, Traits, Type, deep};
use rustc_hash::FxHashMap;

use crate::algorithm::{Body, Func, calls_in};
use crate::plan::{Domain, IterVar};

/// A Func with a start, and one update that combines terms along a single variable.
#[derive(Clone)]
pub(super) struct Reduction {
    pub func: Symbol,
    pub args: Vec<Symbol>,
    pub start: Expr,
    pub combiner: Combiner,
    pub term: Expr,
    pub variable: Symbol,
    pub min: Expr,
    pub extent: Expr,
}

pub(super) struct Member {
    pub reduction: Reduction,
    /// What is summed, with the Funcs that lead to the peak inlined.
    pub term: Expr,
    /// That is proportional to `exp(-rate * peak)`.
    pub rate: f64,
    /// What the whole term is that multiplied or divided by. These depend on the peak, but not on the variable.
    pub outside: Vec<(Op, Expr)>,
    /// For each of its dimensions, that of the group.
    pub dims: Vec<usize>,
}

pub(super) struct Group {
    /// The peak comes first.
    pub members: Vec<Member>,
    /// Those of the member that has the most.
    pub args: Vec<Symbol>,
    /// The body of the Func that uses them, with the Funcs in between inlined.
    pub reader: Body,
}

impl Reduction {
    fn of(func: &Symbol) -> Option<Self> {
        let body = Func::of(func)?.body().ok()?;
        let [start, update] = &body.definitions[..] else { return None };
        let ([value], true) = (&update.values[..], update.site == start.site && update.predicate.is_none()) else {
            return None;
        };
        let mut ranges = update.iterators.iter().filter(|iterator| !matches!(iterator.domain, Domain::Pure(_)));
        let (Some(IterVar { symbol, domain: Domain::Reduction { min, extent } }), None) =
            (ranges.next(), ranges.next())
        else {
            return None;
        };
        let is_old = |expr: &Expr| expr.op().symbol() == Some(func) && expr.args() == start.site;
        let term = match value.args() {
            [old, term] | [term, old] if is_old(old) => term,
            _ => return None,
        };
        let is_plain = |expr: &Expr| !expr.has(Traits::EFFECT | Traits::UNDEF) && !calls_in([expr]).contains(func);
        let is_even = !body.args.iter().any(|arg| min.mentions(arg) || extent.mentions(arg));
        let is_wide = matches!(value.ty(), Type::F32 | Type::F64);
        (is_even && is_wide && !value.is_strict() && is_plain(term) && is_plain(&start.values[0])).then_some(Self {
            func: func.clone(),
            args: body.args.clone(),
            start: start.values[0].clone(),
            combiner: Combiner::of(value.op(), value.ty())?,
            term: term.clone(),
            variable: symbol.clone(),
            min: min.clone(),
            extent: extent.clone(),
        })
    }

    pub fn is_called_by(&self, expr: &Expr) -> bool {
        matches!(expr.op(), Op::Call { callee, .. } if *callee == self.func)
    }

    /// An expression in its pure variables, at some coordinates.
    pub fn at(&self, expr: &Expr, coordinates: &[Expr]) -> Expr {
        expr.substitute(&self.args.iter().cloned().zip(coordinates.iter().cloned()).collect())
    }
}

impl Group {
    /// That of the first maximum which has any such sums.
    pub fn used_by(body: &Body) -> Option<Self> {
        let mut reductions: Vec<Reduction> = Vec::new();
        let mut pending = body.callees();
        let mut seen = Vec::new();
        while let Some(callee) = pending.pop() {
            if seen.contains(&callee) {
                continue;
            }
            if let Some(pure) = pure_body(&callee) {
                pending.extend(pure.callees());
            } else if let Some(reduction) = Reduction::of(&callee) {
                pending.extend(calls_in([&reduction.term]));
                reductions.push(reduction);
            }
            seen.push(callee);
        }
        let mut peaks = reductions.iter().filter(|each| each.combiner == Combiner::Maximum);
        peaks.find_map(|peak| Self::around(peak, &reductions, body))
    }

    fn around(peak: &Reduction, reductions: &[Reduction], body: &Body) -> Option<Self> {
        let is_alike = |each: &&Reduction| {
            each.combiner == Combiner::Add && (&each.min, &each.extent) == (&peak.min, &peak.extent)
        };
        let sums: Vec<&Reduction> = reductions.iter().filter(is_alike).collect();
        // A sum may be divided by another, so those that depend on the peak are all brought into sight.
        let mut inliner = Inliner { wanted: vec![peak.func.clone()], bodies: FxHashMap::default() };
        let dependents: Vec<_> =
            sums.into_iter().filter(|sum| inliner.apply(&sum.term).any(|it| peak.is_called_by(it))).collect();
        inliner.wanted.extend(dependents.iter().map(|sum| sum.func.clone()));
        inliner.bodies.clear();
        let mut found: Vec<(Member, Vec<usize>)> =
            dependents.into_iter().filter_map(|sum| Member::of(sum, peak, &mut inliner)).collect();

        let (widest, its_peak_dims) = found.iter().max_by_key(|(member, _)| member.reduction.args.len())?;
        let (args, peak_dims) = (widest.reduction.args.clone(), its_peak_dims.clone());
        found.retain(|(member, _)| [peak.args.len(), args.len()].contains(&member.reduction.args.len()));
        let mut members = vec![Member {
            reduction: peak.clone(),
            term: peak.term.clone(),
            rate: 0.0,
            outside: Vec::new(),
            dims: peak_dims.clone(),
        }];
        for (mut member, own_peak_dims) in found {
            let mut others = (0..args.len()).filter(|dim| !peak_dims.contains(dim));
            let dim_for = |own: usize| {
                own_peak_dims.iter().position(|it| *it == own).map(|at| peak_dims[at]).or_else(|| others.next())
            };
            member.dims = (0..member.reduction.args.len()).map(dim_for).collect::<Option<_>>()?;
            members.push(member);
        }
        Some(Self { members, args, reader: body.map(|expr| inliner.apply(expr)) })
    }

    /// Where all the group's dimensions are for a use of one member. Those that it lacks are as in a use of another.
    pub fn site_for(&self, member: &Member, coordinates: &[Expr]) -> Option<Vec<Expr>> {
        let placed = |member: &Member, coordinates: &[Expr]| {
            let mut site = vec![None; self.args.len()];
            for (dim, at) in member.dims.iter().zip(coordinates) {
                site[*dim] = Some(at.clone());
            }
            site.into_iter().collect::<Option<Vec<Expr>>>()
        };
        let mut found = placed(member, coordinates);
        for expr in self.reader.exprs() {
            expr.visit(|node| {
                let whole = self
                    .members
                    .iter()
                    .find(|it| it.reduction.is_called_by(node))
                    .and_then(|it| placed(it, node.args()));
                let agrees = |site: &Vec<Expr>| member.dims.iter().zip(coordinates).all(|(dim, at)| site[*dim] == *at);
                found = found.take().or(whole.filter(agrees));
                found.is_none()
            });
        }
        found
    }
}

impl Member {
    /// With no `dims` yet, but with its own dimension for each of the peak's.
    fn of(sum: &Reduction, peak: &Reduction, inliner: &mut Inliner) -> Option<(Self, Vec<usize>)> {
        let mut outside = Vec::new();
        let term = inliner.apply(&sum.term);
        let is_outside = |expr: &Expr| !expr.mentions(&sum.variable) && inliner.calls_wanted(expr);
        let term = without_factors(&term, &is_outside, &mut outside);
        let mut call = None;
        term.visit(|node| {
            call = call.take().or_else(|| peak.is_called_by(node).then(|| node.clone()));
            call.is_none()
        });
        let call = call?;
        let dim_of = |at: &Expr| sum.args.iter().position(|arg| Some(arg) == at.as_var());
        let peak_dims: Vec<usize> = call.args().iter().map(dim_of).collect::<Option<_>>()?;
        let are_distinct = (0..peak_dims.len()).all(|at| !peak_dims[..at].contains(&peak_dims[at]));

        let in_step = FxHashMap::from_iter([(peak.variable.clone(), Expr::var(Type::I32, &sum.variable))]);
        let score = peak.at(&peak.term.substitute(&in_step), call.args());
        let law = Law { gap: Expr::binary(Op::Sub, &score, &call), inliner };
        let rate = law.rate(&term).filter(|rate| rate.is_normal() && *rate > 0.0 && are_distinct)?;
        Some((Self { reduction: sum.clone(), term, rate, outside, dims: Vec::new() }, peak_dims))
    }
}

/// `term` without the factors and divisors that `is_outside` picks, which join `outside`.
fn without_factors(term: &Expr, is_outside: &dyn Fn(&Expr) -> bool, outside: &mut Vec<(Op, Expr)>) -> Expr {
    match term.parts() {
        _ if term.is_strict() || !term.ty().is_float() => term.clone(),
        (op @ (Op::Mul | Op::Div), [rest, factor]) | (op @ Op::Mul, [factor, rest]) if is_outside(factor) => {
            outside.push((op.clone(), factor.clone()));
            without_factors(rest, is_outside, outside)
        }
        (Op::Mul | Op::Cast, parts) => {
            term.with_args(parts.iter().map(|part| without_factors(part, is_outside, outside)))
        }
        _ => term.clone(),
    }
}

/// How expressions depend on `gap`, which is a score less the peak.
struct Law<'a> {
    gap: Expr,
    inliner: &'a Inliner,
}

impl Law<'_> {
    /// The `c` for which `expr` is `exp(c * gap)` times something that does not depend on the peak, rounding aside.
    fn rate(&self, expr: &Expr) -> Option<f64> {
        match expr.parts() {
            _ if !self.inliner.calls_wanted(expr) => Some(0.0),
            _ if expr.is_strict() || !expr.ty().is_float() => None,
            (Op::Math(MathFn::Exp | MathFn::FastExp), [power]) => self.slope(power).filter(|slope| *slope > 0.0),
            (Op::Mul, [a, b]) => Some(self.rate(a)? + self.rate(b)?),
            (Op::Div, [a, b]) if !self.inliner.calls_wanted(b) => self.rate(a),
            (Op::Cast | Op::Neg, [a]) => self.rate(a),
            (Op::Add | Op::Sub, [a, b]) => self.rate(a).filter(|rate| Some(*rate) == self.rate(b)),
            _ => None,
        }
    }

    /// The `c` for which it is `c * gap`.
    fn slope(&self, expr: &Expr) -> Option<f64> {
        let constant = |expr: &Expr| expr.fold().unwrap_or(expr.clone()).as_float();
        match expr.parts() {
            _ if *expr == self.gap => Some(1.0),
            (Op::Mul, [a, b] | [b, a]) if let Some(factor) = constant(b) => Some(self.slope(a)? * factor),
            (Op::Div, [a, b]) => Some(self.slope(a)? / constant(b)?),
            _ => None,
        }
    }
}

/// Inlines the pure Funcs through which an expression calls some others.
struct Inliner {
    wanted: Vec<Symbol>,
    /// Of each Func that has been met, if it is inlined.
    bodies: FxHashMap<Symbol, Option<Body>>,
}

impl Inliner {
    fn calls_wanted(&self, expr: &Expr) -> bool {
        expr.any(|node| matches!(node.op(), Op::Call { callee, .. } if self.wanted.contains(callee)))
    }

    fn apply(&mut self, expr: &Expr) -> Expr {
        expr.rewrite(|node| {
            let Op::Call { callee, value } = node.op() else { return node };
            if !self.bodies.contains_key(callee) {
                let body = pure_body(callee).map(|body| deep(|| body.map(|expr| self.apply(expr))));
                let body = body.filter(|body| body.exprs().any(|expr| self.calls_wanted(expr)));
                self.bodies.insert(callee.clone(), body);
            }
            let Some(body) = &self.bodies[callee] else { return node };
            let meanings = body.args.iter().cloned().zip(node.args().iter().cloned()).collect();
            body.definitions[0].values[*value as usize].substitute(&meanings)
        })
    }
}

/// That of a Func which is only a formula.
pub(super) fn pure_body(func: &Symbol) -> Option<std::sync::Arc<Body>> {
    let body = Func::of(func)?.body().ok()?;
    let is_formula = body.definitions.len() == 1 && body.iteration.is_none() && !body.is_recurrence(func);
    let has_effects = body.exprs().any(|expr| expr.has(Traits::EFFECT | Traits::UNDEF));
    (is_formula && !has_effects).then_some(body)
}

/// `expr`, or if it only calls a pure Func, what that stands for.
pub(super) fn formula_of(expr: &Expr) -> Expr {
    let Op::Call { callee, value } = expr.op() else { return expr.clone() };
    let Some(body) = pure_body(callee) else { return expr.clone() };
    let meanings = body.args.iter().cloned().zip(expr.args().iter().cloned()).collect();
    deep(|| formula_of(&body.definitions[0].values[*value as usize].substitute(&meanings)))
}
