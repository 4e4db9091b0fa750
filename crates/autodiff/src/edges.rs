//! Boundary conditions. What is owed through one is first summed as if the source had no edges, which is a stencil,
//! and the part outside is then folded in, one dimension at a time.

use kallitype_arith::{offset, strip_hints, sub};
use kallitype_ir::{Expr, Interval, Op, Result, Symbol, Traits, Type};
use kallitype_lang::algorithm::Func;

use crate::build::{Builder, Store, read};
use crate::chain::add;
use crate::gather::Term;
use crate::index::{Loop, Region, is_uniform, is_zero, loops_over, span, vars};

#[derive(Clone, PartialEq)]
enum Edge {
    /// The low limit is no greater than the high.
    Clamp([Option<Expr>; 2]),
    /// The identity in `inside`, and elsewhere `map`, which is in terms of the variable `of`.
    Wrap { inside: Interval, map: Expr, of: Symbol },
}

/// Terms that pass through the same edges, with the region that they cover before them.
struct Group {
    edges: Vec<Option<Edge>>,
    region: Region,
    terms: Vec<Term>,
}

impl Builder {
    /// As [`Builder::gather`], for any terms.
    pub fn sum(&mut self, name: &str, region: &[Interval], terms: Vec<Term>) -> Result<Func> {
        let (mut groups, mut direct) = (Vec::<Group>::new(), Vec::new());
        for mut term in terms {
            let (mut edges, mut reach) = (Vec::new(), region.to_vec());
            for (dim, range) in reach.iter_mut().enumerate() {
                term.at[dim] = self.arith.simplify(&strip_hints(Traits::LIKELY).apply(&term.at[dim]));
                let found = self.find_edge(&term, dim);
                edges.push(found.and_then(|(edge, inner, covered)| {
                    term.at[dim] = inner;
                    edge.inspect(|_| *range = covered)
                }));
            }
            match groups.iter_mut().find(|group| group.edges == edges) {
                Some(group) => {
                    group.region = group.region.iter().zip(&reach).map(|(a, b)| self.arith.hull(a, b)).collect();
                    group.terms.push(term);
                }
                None if edges.iter().all(Option::is_none) => direct.push(term),
                None => groups.push(Group { edges, region: reach, terms: vec![term] }),
            }
        }
        for Group { edges, region: mut reach, terms } in groups {
            let mut sum = self.gather(&format!("{name}_unfolded"), &reach, &terms)?;
            for (dim, edge) in edges.iter().enumerate().filter_map(|(dim, edge)| Some((dim, edge.as_ref()?))) {
                let (name, outer) =
                    (format!("{name}_folded{dim}"), std::mem::replace(&mut reach[dim], region[dim].clone()));
                sum = match edge {
                    Edge::Clamp(limits) => self.fold_clamp(&name, &sum, &reach, dim, &outer, limits)?,
                    Edge::Wrap { inside, map, of } => {
                        let beyond = self.arith.max(&offset(&inside.max, 1), &inside.min);
                        let parts =
                            [(&inside.min, &inside.max), (&outer.min, &offset(&inside.min, -1)), (&beyond, &outer.max)];
                        let mut terms = Vec::new();
                        for (part, (min, max)) in parts.into_iter().enumerate() {
                            let mut term = Term::whole(&sum, 0, &reach)?;
                            term.loops[dim] = Loop {
                                symbol: term.loops[dim].symbol.clone(),
                                ..Loop::reduction(min.clone(), max.clone())
                            };
                            if part > 0 {
                                term.at[dim] = self.arith.substitute(map, &[(of.clone(), term.at[dim].clone())]);
                            }
                            terms.push(term);
                        }
                        self.gather(&name, &reach, &terms)?
                    }
                };
            }
            direct.push(Term::whole(&sum, 0, region)?);
        }
        self.gather(name, region, &direct)
    }

    /// If a coordinate has a boundary condition: what of it matters, the coordinate before it, and the range of that.
    fn find_edge(&mut self, term: &Term, dim: usize) -> Option<(Option<Edge>, Expr, Interval)> {
        let index = &term.at[dim];
        let wraps = *index.op() == Op::Select;
        let (inner, steps) = peel(if wraps { &index.args()[2] } else { index });
        let covered =
            span(&mut self.arith, &inner, &term.loops).filter(|_| !steps.is_empty() && !index.has(Traits::READ))?;
        if wraps {
            let limit = |wanted: Op| steps.iter().find(|(op, _)| *op == wanted).map(|(_, limit)| limit.clone());
            let (inside, of) = (Interval { min: limit(Op::Max)?, max: limit(Op::Min)? }, inner.as_var()?.clone());
            let condition = self.within(&[(inner.clone(), inside.clone())], &[]);
            let is_alone = term.loops.iter().all(|each| each.symbol == of || !index.mentions(&each.symbol));
            let edge = Edge::Wrap { inside, map: index.clone(), of };
            return (is_alone && self.given(&condition, index) == inner).then_some((Some(edge), inner, covered));
        }
        let mut limits = [None, None];
        for (op, mut limit) in steps {
            for (op, other) in [Op::Max, Op::Min].into_iter().zip(&limits) {
                limit = other.as_ref().map_or(limit.clone(), |other| self.arith.binary(op, &limit, other));
            }
            limits[usize::from(op == Op::Min)] = Some(limit);
        }
        // A limit is of no account if it is never passed, or nothing is owed beyond it, as with `constant_exterior`.
        for (side, slot) in limits.iter_mut().enumerate() {
            slot.take_if(|limit| {
                let (low, high) = if side == 0 { (&inner, &*limit) } else { (&*limit, &inner) };
                let beyond = self.arith.binary(Op::Lt, low, high);
                let at_limit = Interval { min: limit.clone(), max: limit.clone() };
                !self.may_leave(&inner, &at_limit, &term.loops)[side] || is_zero(&self.given(&beyond, &term.value))
            });
        }
        Some((limits.iter().any(Option::is_some).then_some(Edge::Clamp(limits)), inner, covered))
    }

    fn given(&mut self, condition: &Expr, expr: &Expr) -> Expr {
        let mark = self.arith.mark();
        self.arith.assume(condition);
        let result = self.arith.simplify(expr);
        self.arith.rewind(mark);
        result
    }

    /// Adds to each edge of dimension `dim` all of `source`, which covers `outer`, that is beyond it.
    fn fold_clamp(
        &mut self,
        name: &str,
        source: &Func,
        region: &[Interval],
        dim: usize,
        outer: &Interval,
        limits: &[Option<Expr>; 2],
    ) -> Result<Func> {
        let loops = loops_over(region);
        let (here, own, ty) = (vars(&loops), loops[dim].var(), source.body()?.types[0]);
        let others: Vec<Loop> = loops.iter().filter(|each| each.symbol != loops[dim].symbol).cloned().collect();
        let sides = [(-1, &outer.min), (1, &outer.max)].into_iter().zip(limits);
        let sides: Vec<_> = sides.filter_map(|((sign, end), limit)| Some((sign, end, limit.as_ref()?))).collect();
        let outward = |sign: i64, a: &Expr, b: &Expr| kallitype_arith::scale(&sub(a, b), sign);

        let depths = sides.iter().map(|(sign, end, limit)| outward(*sign, end, limit));
        let step =
            Loop::reduction(Expr::index(1), depths.reduce(|a, b| self.arith.max(&a, &b)).expect("a clamp has a side"));
        let margins = self.define(&format!("{name}_margins"), &others, &vec![Expr::number(ty, 0); sides.len()])?;
        let mut store = Store { site: vars(&others), values: Vec::new() };
        let (middle, mut is_inside, mut is_within) = (read(source, 0, &here)?, Expr::bool(true), Expr::bool(true));
        let mut border = middle.clone();
        for (value, (sign, _, limit)) in sides.into_iter().enumerate() {
            let (mut at, margin) = (here.clone(), read(&margins, value, &store.site)?);
            at[dim] = kallitype_arith::add(limit, &kallitype_arith::scale(&step.var(), sign));
            store.values.push(add(&margin, &read(source, 0, &at)?));
            let [inside, within] =
                [-1, 0].map(|most| self.arith.le(&outward(sign, &own, limit), &Expr::int(Type::INDEX, most)));
            (is_inside, is_within) = (self.arith.and(&is_inside, &inside), self.arith.and(&is_within, &within));
            border = add(&border, &Expr::select(&inside, &Expr::number(ty, 0), &margin));
        }
        self.update(&margins, &[vec![step], others].concat(), &[store], &Expr::bool(true))?;
        let value = Expr::select(&is_inside, &Expr::unary(Op::Likely, &middle), &self.when(&is_within, &border));
        let folded = self.define(name, &loops, &[value])?;
        self.pad(folded)
    }
}

/// What is inside the `Min` and `Max` operations of an index with fixed limits, and those, outermost first.
fn peel(index: &Expr) -> (Expr, Vec<(Op, Expr)>) {
    let (mut inner, mut steps) = (index, Vec::new());
    while let (op @ (Op::Min | Op::Max), [a, b]) = inner.parts()
        && is_uniform(a) != is_uniform(b)
    {
        let (limit, rest) = if is_uniform(a) { (a, b) } else { (b, a) };
        steps.push((op.clone(), limit.clone()));
        inner = rest;
    }
    (inner.clone(), steps)
}
