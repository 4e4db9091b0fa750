//! Summarises where a definition reads and writes, so that bounds inference never walks its values again.

use kallitype_arith::{Linear, Scope, Simplifier, conjuncts, offset};
use kallitype_ir::{Expr, ExprSet, Interval, Op, Symbol, Traits, Type};
use rustc_hash::FxHashMap;

use super::{Definition, SourceId};

/// All that a definition touches of one source.
pub struct Access {
    pub source: SourceId,
    /// For each dimension, the distinct coordinates used.
    pub coordinates: Vec<Vec<Taps>>,
}

/// Coordinates that differ only by a constant.
pub struct Taps {
    base: Expr,
    least: i64,
    most: i64,
}

impl Access {
    pub(super) fn include(&mut self, coordinates: &[Expr]) {
        self.coordinates.resize_with(coordinates.len(), Vec::new);
        for (groups, coordinate) in self.coordinates.iter_mut().zip(coordinates) {
            let form = Linear::of(coordinate);
            let (shift, base) = (form.constant, Linear { constant: 0, ..form }.to_index());
            match groups.iter_mut().find(|taps| taps.base == base) {
                Some(taps) => (taps.least, taps.most) = (taps.least.min(shift), taps.most.max(shift)),
                None => groups.push(Taps { base, least: shift, most: shift }),
            }
        }
    }

    /// The box that is touched while the definition's roots range over `scope`.
    pub fn region(&self, arith: &mut Simplifier, scope: &Scope) -> Vec<Interval> {
        let bases: Vec<Expr> = self.coordinates.iter().flatten().map(|taps| taps.base.clone()).collect();
        let mut bounds = arith.bounds_of_all(&bases, scope).into_iter();
        let mut region = Vec::new();
        for groups in &self.coordinates {
            let each = groups.iter().zip(&mut bounds);
            let each = each
                .map(|(taps, base)| Interval { min: offset(&base.min, taps.least), max: offset(&base.max, taps.most) });
            region.extend(each.reduce(|a, b| arith.hull(&a, &b)));
        }
        region
    }
}

pub fn summarize(arith: &mut Simplifier, owners: &FxHashMap<Symbol, SourceId>, definition: &mut Definition) {
    let limits = limits_of(arith, &definition.predicate);
    let (mut seen, mut reads) = (ExprSet::default(), Vec::<Access>::new());
    for expr in definition.exprs() {
        expr.visit_unseen(&mut seen, |expr| {
            if let (Op::Element(buffer), coordinates) = expr.parts() {
                let source = owners[buffer];
                let at = reads.iter().position(|access| access.source == source).unwrap_or_else(|| {
                    reads.push(Access { source, coordinates: Vec::new() });
                    reads.len() - 1
                });
                reads[at].include(&arith.substitute_all(coordinates, &limits));
            }
            expr.has(Traits::READ)
        });
    }
    for site in definition.site.chunks((definition.site.len() / definition.stores).max(1)) {
        definition.writes.include(&arith.substitute_all(site, &limits));
    }
    definition.reads = reads;
}

/// For each variable that a `where` clause limits, the variable with that promise attached.
pub fn limits_of(arith: &mut Simplifier, predicate: &Expr) -> Vec<(Symbol, Expr)> {
    let mut limited: Vec<(Symbol, Expr)> = Vec::new();
    let conditions = conjuncts(predicate);
    let orders =
        conditions.iter().filter(|condition| !condition.has(Traits::READ)).flat_map(|condition| {
            match condition.parts() {
                (Op::Le, [a, b]) => vec![(a, b)],
                (Op::Eq, [a, b]) => vec![(a, b), (b, a)],
                _ => Vec::new(),
            }
        });
    for (a, b) in orders {
        if a.ty() != Type::INDEX {
            continue;
        }
        let form = Linear::difference(a, b);
        let Some((atom, coefficient)) = form.terms.last() else { continue };
        let Some(var) = atom.as_var() else { continue };
        let rest = form.without(form.terms.len() - 1).times(-1).to_index();
        let limit = arith.div(&rest, &Expr::index(coefficient.saturating_abs()));
        let at = limited.iter().position(|(other, _)| other == var).unwrap_or_else(|| {
            limited.push((var.clone(), atom.clone()));
            limited.len() - 1
        });
        let so_far = limited[at].1.clone();
        let (low, high) =
            if *coefficient > 0 { (atom.clone(), limit) } else { (kallitype_arith::scale(&limit, -1), atom.clone()) };
        limited[at].1 = Expr::new(Type::INDEX, Op::Promise, [so_far, low, high]);
    }
    limited
}
