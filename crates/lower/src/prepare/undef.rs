//! What `undef` comes to: a store that is skipped, or in the first definition of an intermediate Func, a zero.
//!
//! A Func that starts as `undef` wants to be spared a pass over its memory, and usually its updates fill it:
//!
//! ```text
//! scan[x, y] = undef;  scan[x, 0] = in[x, 0];  scan[x, r] = scan[x, r - 1] + in[x, r]
//! ```
//!
//! [`first_writes`] finds rows 0 and `r`, and the zeros are then stored only if a row outside those is needed.

use kallitype_arith::{Linear, Simplifier, offset};
use kallitype_ir::{Expr, ExprMap, Interval, Op, Symbol, Traits, deep};

use super::{Definition, RootRange, Source};

/// Gives an intermediate Func zeros wherever its first definition is `undef`.
pub fn start_as_zeros(arith: &mut Simplifier, source: &mut Source) {
    let [first, updates @ ..] = source.definitions.as_mut_slice() else { return };
    if first.values.iter().all(|value| *value.op() == Op::Undef) {
        source.first_writes = first_writes(arith, &source.buffers, updates);
    }
    for value in &mut first.values {
        *value = or_zero(arith, value);
    }
}

/// `value`, or zero where that is `undef`.
pub fn or_zero(arith: &mut Simplifier, value: &Expr) -> Expr {
    if !value.has(Traits::UNDEF) {
        return value.clone();
    }
    let zero = Expr::number(value.ty(), 0);
    match Defined::new(arith).part(value) {
        Some((value, is_defined)) => arith.select(&is_defined, &value, &zero),
        None => zero,
    }
}

/// The coordinates of each dimension that an update writes; `None` where it writes all that are needed.
pub type Written = Vec<Option<Interval>>;

/// The boxes that `updates` fill before anything has read them. `buffers` are those that they write.
fn first_writes(arith: &mut Simplifier, buffers: &[Symbol], updates: &[Definition]) -> Vec<Written> {
    let mut boxes = Vec::new();
    for update in updates {
        let mut own_reads = Vec::new();
        for expr in update.exprs() {
            expr.visit(|part| {
                if matches!(part.op(), Op::Element(buffer) if buffers.contains(buffer)) {
                    own_reads.push(part.clone());
                }
                part.has(Traits::READ)
            });
        }
        if own_reads.iter().all(|read| looks_back(update, read.args())) {
            boxes.extend(written_box(arith, update));
        }
        if !own_reads.is_empty() || !update.combiners.is_empty() {
            break;
        }
    }
    boxes
}

/// The box that an update writes, if it writes each point of it just once.
fn written_box(arith: &mut Simplifier, update: &Definition) -> Option<Written> {
    let always_stores = update.predicate.as_bool() == Some(true) && !update.exprs().any(|expr| expr.has(Traits::UNDEF));
    if !always_stores || update.stores != 1 || !update.combiners.is_empty() {
        return None;
    }
    let mut scope = Vec::new();
    let mut rests: Vec<Linear> = update.site.iter().map(Linear::of).collect();
    let mut taken = vec![false; rests.len()];
    for root in &update.roots {
        let RootRange::Reduction(range) = &root.range else { continue };
        let (dim, step) = dimension_of(update, &root.symbol)?;
        if std::mem::replace(&mut taken[dim], true) || range.min.newest().max(range.max.newest()) > arith.last_argument
        {
            return None;
        }
        rests[dim] = rests[dim].clone().plus(&Expr::var(update.site[dim].ty(), &root.symbol), -step);
        scope.push((root.symbol.clone(), range.clone()));
    }
    let mut written = Vec::new();
    for (dim, rest) in rests.iter().enumerate() {
        let rest = rest.to_index();
        if update.is_pure_in(dim) {
            written.push(None);
        } else if rest.newest() <= arith.last_argument && !rest.has(Traits::READ) {
            written.push(Some(arith.bounds(&update.site[dim], &scope)));
        } else {
            return None;
        }
    }
    Some(written)
}

/// The first dimension that the site moves along by one as `root` does, and which way.
fn dimension_of(update: &Definition, root: &Symbol) -> Option<(usize, i64)> {
    let step = |at: &Expr| Linear::of(at).coefficient(&Expr::var(at.ty(), root));
    update.site.iter().map(step).enumerate().find(|(_, step)| step.abs() == 1)
}

/// Whether a read at `coordinates` is of a point that the update has already written, or never will.
fn looks_back(update: &Definition, coordinates: &[Expr]) -> bool {
    let distances: Option<Vec<i64>> =
        coordinates.iter().zip(&update.site).map(|(read, site)| Linear::difference(read, site).as_constant()).collect();
    let Some(distances) = distances else { return false };
    for root in update.roots.iter().rev().filter(|root| matches!(root.range, RootRange::Reduction(_))) {
        let Some((dim, step)) = dimension_of(update, &root.symbol) else { return false };
        if distances[dim] != 0 {
            return distances[dim] * step < 0;
        }
    }
    distances.iter().any(|distance| *distance != 0)
}

/// A condition under which `boxes` cover `region`, alone or laid end to end along one dimension.
pub fn covers(arith: &mut Simplifier, boxes: &[Written], region: &[Interval]) -> Expr {
    let mut is_covered = Expr::bool(false);
    for along in 0..region.len() {
        let mut first_bare = region[along].min.clone();
        for written in boxes {
            let mut extends = Expr::bool(true);
            for (dim, span) in written.iter().enumerate() {
                let Some(span) = span else { continue };
                let reaches = if dim == along {
                    arith.le(&span.min, &first_bare)
                } else {
                    let starts = arith.le(&span.min, &region[dim].min);
                    let ends = arith.le(&region[dim].max, &span.max);
                    arith.and(&starts, &ends)
                };
                extends = arith.and(&extends, &reaches);
            }
            let end = offset(&written[along].as_ref().unwrap_or(&region[along]).max, 1);
            let further = arith.max(&first_bare, &end);
            first_bare = arith.select(&extends, &further, &first_bare);
        }
        let is_past = arith.binary(Op::Lt, &region[along].max, &first_bare);
        is_covered = arith.binary(Op::Or, &is_covered, &is_past);
    }
    is_covered
}

/// Separates what an expression with `undef` in it evaluates to from when it is defined at all.
pub struct Defined<'a> {
    arith: &'a mut Simplifier,
    done: ExprMap<Option<(Expr, Expr)>>,
}

impl<'a> Defined<'a> {
    pub fn new(arith: &'a mut Simplifier) -> Self {
        Self { arith, done: ExprMap::default() }
    }

    /// The value and the condition, or nothing if it is never defined.
    fn part(&mut self, expr: &Expr) -> Option<(Expr, Expr)> {
        if !expr.has(Traits::UNDEF) {
            return Some((expr.clone(), Expr::bool(true)));
        }
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let found = deep(|| self.node(expr));
        self.done.insert(expr.clone(), found.clone());
        found
    }

    /// The values, and the condition under which all are defined.
    pub fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<(Vec<Expr>, Expr)> {
        let parts: Vec<(Expr, Expr)> = exprs.into_iter().map(|expr| self.part(expr)).collect::<Option<_>>()?;
        let condition = parts.iter().fold(Expr::bool(true), |all, (_, one)| self.arith.and(&all, one));
        Some((parts.into_iter().map(|(value, _)| value).collect(), condition))
    }

    fn node(&mut self, expr: &Expr) -> Option<(Expr, Expr)> {
        match expr.parts() {
            (Op::Undef, _) => None,
            (Op::Select, [test, a, b]) => {
                let (test, is_tested) = self.part(test)?;
                let (value, condition) = match (self.part(a), self.part(b)) {
                    (Some(a), Some(b)) => (self.arith.select(&test, &a.0, &b.0), self.arith.select(&test, &a.1, &b.1)),
                    (Some((value, condition)), None) => (value, self.arith.and(&test, &condition)),
                    (None, Some((value, condition))) => {
                        (value, self.arith.select(&test, &Expr::bool(false), &condition))
                    }
                    (None, None) => return None,
                };
                Some((value, self.arith.and(&is_tested, &condition)))
            }
            (_, args) => {
                let (args, condition) = self.all(args)?;
                Some((self.arith.node(expr.with_args(args)), condition))
            }
        }
    }
}
