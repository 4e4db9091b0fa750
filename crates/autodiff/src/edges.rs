//! Keeps the adjoint of a read through a boundary condition a stencil.
//!
//! A clamped coordinate cannot be solved, since many points share the edge. So the terms are first summed as if the
//! source had no edges, and the part outside is then folded in, one dimension at a time:
//!
//! ```text
//! for x { d_a(clamp(x - 1, 0, w - 1)) += d_out(x) }
//! ```
//!
//! becomes
//!
//! ```text
//! unfolded(t) = d_out(t + 1)
//! margin      = sum of unfolded(t) for t < 0
//! d_a(t)      = unfolded(t) + select(t > 0, 0, margin)
//! ```

use kallitype_arith::{offset, scale, strip_hints, sub};
use kallitype_ir::{Expr, Interval, Op, Result, Symbol, Traits};
use kallitype_lang::algorithm::Func;

use crate::build::{Builder, Limit, Store, read, read_adjoint};
use crate::chain::add;
use crate::gather::Term;
use crate::index::{Loop, Region, hull, is_uniform, is_zero, loops_over, span, vars, wide};

/// A boundary condition in one dimension.
#[derive(Clone, PartialEq)]
enum Edge {
    Clamp(Clamp),
    Wrap(Wrap),
}

/// The low limit is no greater than the high.
#[derive(Clone, Default, PartialEq)]
struct Clamp {
    low: Option<Expr>,
    high: Option<Expr>,
}

/// The identity in `inside`, and elsewhere `map`, which is in terms of `variable`.
#[derive(Clone, PartialEq)]
struct Wrap {
    inside: Interval,
    map: Expr,
    variable: Symbol,
}

/// A coordinate with its boundary condition taken off.
struct Unwrapped {
    /// `None` if no part of the boundary condition matters.
    edge: Option<Edge>,
    index: Expr,
    range: Interval,
}

/// Terms that pass through the same edges, with the region that they cover before them.
struct Group {
    edges: Vec<Option<Edge>>,
    region: Region,
    terms: Vec<Term>,
}

/// One side of a clamp.
struct Side<'a> {
    /// The direction that leads outside: -1 or 1.
    sign: i64,
    limit: &'a Expr,
    /// The furthest coordinate that has a contribution.
    end: &'a Expr,
}

impl Builder {
    /// As [`Builder::gather`], for any terms.
    pub fn sum(&mut self, name: &str, region: &[Interval], terms: Vec<Term>) -> Result<Func> {
        let mut groups: Vec<Group> = Vec::new();
        let mut direct = Vec::new();
        for term in terms {
            let alone = self.unwrap_term(term, region);
            match groups.iter_mut().find(|group| group.edges == alone.edges) {
                Some(group) => {
                    group.region = hull(&mut self.arith, &group.region, &alone.region);
                    group.terms.extend(alone.terms);
                }
                None if alone.edges.iter().all(Option::is_none) => direct.extend(alone.terms),
                None => groups.push(alone),
            }
        }
        for Group { edges, region: mut covered, terms } in groups {
            let mut sum = self.gather(&format!("{name}_unfolded"), &covered, &terms)?;
            for (dim, edge) in edges.iter().enumerate() {
                let Some(edge) = edge else { continue };
                let name = format!("{name}_folded{dim}");
                let unfolded = std::mem::replace(&mut covered[dim], region[dim].clone());
                sum = match edge {
                    Edge::Clamp(clamp) => self.fold_clamp(&name, &sum, &covered, dim, &unfolded, clamp)?,
                    Edge::Wrap(wrap) => self.fold_wrap(&name, &sum, &covered, dim, &unfolded, wrap)?,
                };
            }
            direct.push(Term::whole(&sum, 0, region)?);
        }
        self.gather(name, region, &direct)
    }

    /// A group of one term, without its boundary conditions.
    fn unwrap_term(&mut self, mut term: Term, region: &[Interval]) -> Group {
        let mut edges = vec![None; region.len()];
        let mut covered = region.to_vec();
        for dim in 0..region.len() {
            term.at[dim] = self.arith.simplify(&strip_hints(Traits::LIKELY).apply(&term.at[dim]));
            if let Some(unwrapped) = self.unwrap_coordinate(&term, dim) {
                term.at[dim] = unwrapped.index;
                if unwrapped.edge.is_some() {
                    covered[dim] = unwrapped.range;
                }
                edges[dim] = unwrapped.edge;
            }
        }
        Group { edges, region: covered, terms: vec![term] }
    }

    /// `None` if the coordinate has no boundary condition.
    fn unwrap_coordinate(&mut self, term: &Term, dim: usize) -> Option<Unwrapped> {
        let coordinate = &term.at[dim];
        let wraps = *coordinate.op() == Op::Select;
        let clamped = Clamped::of(if wraps { &coordinate.args()[2] } else { coordinate });
        let range = span(&mut self.arith, &clamped.index, &term.loops)?;
        if clamped.steps.is_empty() || coordinate.has(Traits::READ) {
            return None;
        }
        let edge = if wraps {
            Some(Edge::Wrap(self.as_wrap(coordinate, &clamped, &term.loops)?))
        } else {
            self.as_clamp(&clamped, term).map(Edge::Clamp)
        };
        Some(Unwrapped { edge, index: clamped.index, range })
    }

    /// A `select` as a boundary condition, if it leaves its one variable unchanged within the limits of `clamped`.
    fn as_wrap(&mut self, coordinate: &Expr, clamped: &Clamped, loops: &[Loop]) -> Option<Wrap> {
        let limit = |op: Op| clamped.steps.iter().find(|step| step.op == op).map(|step| step.limit.clone());
        let inside = Interval { min: limit(Op::Max)?, max: limit(Op::Min)? };
        let variable = clamped.index.as_var()?.clone();
        let is_inside = self.within(&[Limit { index: clamped.index.clone(), range: inside.clone() }], &[]);
        let is_alone = loops.iter().all(|each| each.symbol == variable || !coordinate.mentions(&each.symbol));
        if !is_alone || self.simplify_given(&is_inside, coordinate) != clamped.index {
            return None;
        }
        Some(Wrap { inside, map: coordinate.clone(), variable })
    }

    /// The limits of `clamped` that matter to `term`, if any do.
    fn as_clamp(&mut self, clamped: &Clamped, term: &Term) -> Option<Clamp> {
        let mut clamp = Clamp::default();
        for step in &clamped.steps {
            let mut limit = step.limit.clone();
            if let Some(low) = &clamp.low {
                limit = self.arith.binary(Op::Max, &limit, low);
            }
            if let Some(high) = &clamp.high {
                limit = self.arith.binary(Op::Min, &limit, high);
            }
            let side = if step.op == Op::Min { &mut clamp.high } else { &mut clamp.low };
            *side = Some(limit);
        }

        // A limit is of no account if it is never passed, or the term is zero beyond it, as with `constant_exterior`.
        let index = &clamped.index;
        let only = |limit: &Expr| Interval { min: limit.clone(), max: limit.clone() };
        clamp.low.take_if(|low| {
            let is_beyond = self.arith.binary(Op::Lt, index, low);
            !self.overhang(index, &only(low), &term.loops).below
                || is_zero(&self.simplify_given(&is_beyond, &term.value))
        });
        clamp.high.take_if(|high| {
            let is_beyond = self.arith.binary(Op::Lt, high, index);
            !self.overhang(index, &only(high), &term.loops).above
                || is_zero(&self.simplify_given(&is_beyond, &term.value))
        });
        (clamp != Clamp::default()).then_some(clamp)
    }

    fn simplify_given(&mut self, condition: &Expr, expr: &Expr) -> Expr {
        let mark = self.arith.mark();
        self.arith.assume(condition);
        let result = self.arith.simplify(expr);
        self.arith.rewind(mark);
        result
    }

    /// Adds each point of `source`, which covers `unfolded` in dimension `dim`, to the point that it wraps to.
    fn fold_wrap(
        &mut self,
        name: &str,
        source: &Func,
        region: &[Interval],
        dim: usize,
        unfolded: &Interval,
        wrap: &Wrap,
    ) -> Result<Func> {
        let inside = &wrap.inside;
        let below = Interval { min: unfolded.min.clone(), max: offset(&inside.min, -1) };
        let above = Interval { min: self.arith.max(&offset(&inside.max, 1), &inside.min), max: unfolded.max.clone() };
        let term_over = |range: &Interval| -> Result<Term> {
            let mut term = Term::whole(source, 0, region)?;
            term.loops[dim].range = range.clone();
            term.loops[dim].is_pure = false;
            Ok(term)
        };
        let mut terms = vec![term_over(inside)?];
        for outside in [below, above] {
            let mut term = term_over(&outside)?;
            term.at[dim] = self.arith.substitute(&wrap.map, &[(wrap.variable.clone(), term.at[dim].clone())]);
            terms.push(term);
        }
        self.gather(name, region, &terms)
    }

    /// Adds to each edge of dimension `dim` all of `source`, which covers `unfolded` there, that is beyond it.
    fn fold_clamp(
        &mut self,
        name: &str,
        source: &Func,
        region: &[Interval],
        dim: usize,
        unfolded: &Interval,
        clamp: &Clamp,
    ) -> Result<Func> {
        let mut sides = Vec::new();
        if let Some(limit) = &clamp.low {
            sides.push(Side { sign: -1, limit, end: &unfolded.min });
        }
        if let Some(limit) = &clamp.high {
            sides.push(Side { sign: 1, limit, end: &unfolded.max });
        }
        let loops = loops_over(region);
        let here = vars(&loops);
        let mut other_loops = loops.clone();
        other_loops.remove(dim);
        let zero = Expr::number(wide(source.body()?.types[0]), 0);

        // `margins` has a value for each side: the sum of all that is beyond it.
        let depths = sides.iter().map(|side| side.distance_beyond(side.end));
        let depth = depths.reduce(|a, b| self.arith.max(&a, &b)).expect("a clamp has a side");
        let step = Loop::reduction(Expr::index(1), depth);
        let margins = self.define(&format!("{name}_margins"), &other_loops, &vec![zero.clone(); sides.len()])?;
        let mut margin_store = Store { site: vars(&other_loops), values: Vec::new() };

        let interior = read_adjoint(source, 0, &here)?;
        let mut border = interior.clone();
        let mut is_interior = Expr::bool(true);
        let mut is_within_limits = Expr::bool(true);
        for (value, side) in sides.iter().enumerate() {
            let margin = read(&margins, value, &margin_store.site)?;
            let mut beyond = here.clone();
            beyond[dim] = kallitype_arith::add(side.limit, &scale(&step.var(), side.sign));
            margin_store.values.push(add(&margin, &read_adjoint(source, 0, &beyond)?));

            let distance = side.distance_beyond(&here[dim]);
            let is_short_of_limit = self.arith.le(&distance, &Expr::index(-1));
            let is_within_limit = self.arith.le(&distance, &Expr::index(0));
            is_interior = self.arith.and(&is_interior, &is_short_of_limit);
            is_within_limits = self.arith.and(&is_within_limits, &is_within_limit);
            border = add(&border, &Expr::select(&is_short_of_limit, &zero, &margin));
        }
        self.update(&margins, &[vec![step], other_loops].concat(), &[margin_store], &Expr::bool(true))?;
        let border = self.when(&is_within_limits, &border);
        let value = Expr::select(&is_interior, &Expr::unary(Op::Likely, &interior), &border);
        let folded = self.define(name, &loops, &[value])?;
        self.pad(folded)
    }
}

impl Side<'_> {
    fn distance_beyond(&self, index: &Expr) -> Expr {
        scale(&sub(index, self.limit), self.sign)
    }
}

/// An index inside `min` and `max` operations with fixed limits.
struct Clamped {
    index: Expr,
    /// Outermost first.
    steps: Vec<ClampStep>,
}

struct ClampStep {
    op: Op,
    limit: Expr,
}

impl Clamped {
    fn of(coordinate: &Expr) -> Self {
        let mut index = coordinate;
        let mut steps = Vec::new();
        while let (op @ (Op::Min | Op::Max), [a, b]) = index.parts()
            && is_uniform(a) != is_uniform(b)
        {
            let [limit, rest] = if is_uniform(a) { [a, b] } else { [b, a] };
            steps.push(ClampStep { op: op.clone(), limit: limit.clone() });
            index = rest;
        }
        Self { index: index.clone(), steps }
    }
}
