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

use super::algorithm::{Definition, Source, WrittenBox};
use crate::exprs::{all_of, buffer_read_by, depends_only_on_arguments, encloses};
use crate::walk::elements_in;

/// Gives an intermediate Func zeros wherever its first definition is `undef`.
pub fn start_as_zeros(arith: &mut Simplifier, source: &mut Source) {
    let [first, updates @ ..] = source.definitions.as_mut_slice() else { return };
    if first.values.iter().all(|value| *value.op() == Op::Undef) {
        source.first_writes = first_writes(arith, &source.buffers, updates);
    }
    for value in &mut first.values {
        *value = or_zero(arith, value);
    }
    first.has_effect = Expr::bool(true);
}

/// `value`, or zero where that is `undef`.
pub fn or_zero(arith: &mut Simplifier, value: &Expr) -> Expr {
    if !value.has(Traits::UNDEF) {
        return value.clone();
    }
    let zero = Expr::number(value.ty(), 0);
    match UndefSplitter::new(arith).split(value) {
        Some(partial) => arith.select(&partial.is_defined, &partial.value, &zero),
        None => zero,
    }
}

/// The boxes that `updates` fill before anything has read them. `buffers` are those that they write.
fn first_writes(arith: &mut Simplifier, buffers: &[Symbol], updates: &[Definition]) -> Vec<WrittenBox> {
    let mut boxes = Vec::new();
    for update in updates {
        let mut own_reads = elements_in(update.exprs());
        own_reads.retain(|read| buffer_read_by(read).is_some_and(|buffer| buffers.contains(buffer)));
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
fn written_box(arith: &mut Simplifier, update: &Definition) -> Option<WrittenBox> {
    let always_stores = update.predicate.as_bool() == Some(true) && !update.exprs().any(|expr| expr.has(Traits::UNDEF));
    if !always_stores || update.store_count != 1 || !update.combiners.is_empty() {
        return None;
    }
    let mut scope = Vec::new();
    // What is left of each coordinate without the RVar that it moves with.
    let mut rests: Vec<Linear> = update.site.iter().map(Linear::of).collect();
    let mut has_rvar = vec![false; rests.len()];
    for iterator in &update.iterators {
        let Some(range) = iterator.reduction_range() else { continue };
        let Movement { dim, step } = movement_of(update, &iterator.symbol)?;
        if has_rvar[dim] || range.min.newest().max(range.max.newest()) > arith.last_argument {
            return None;
        }
        has_rvar[dim] = true;
        rests[dim] = rests[dim].clone().plus(&Expr::var(update.site[dim].ty(), &iterator.symbol), -step);
        scope.push((iterator.symbol.clone(), range.clone()));
    }
    let mut written = Vec::new();
    for (dim, rest) in rests.iter().enumerate() {
        let rest = rest.to_index();
        if update.is_pure_in(dim) {
            written.push(None);
        } else if depends_only_on_arguments(&rest, arith.last_argument) {
            written.push(Some(arith.bounds(&update.site[dim], &scope)));
        } else {
            return None;
        }
    }
    Some(written)
}

/// How the site of an update moves with an RVar.
struct Movement {
    dim: usize,
    /// One or minus one.
    step: i64,
}

/// The first dimension that the site moves along by one as `rvar` does.
fn movement_of(update: &Definition, rvar: &Symbol) -> Option<Movement> {
    for (dim, coordinate) in update.site.iter().enumerate() {
        let step = Linear::of(coordinate).coefficient(&Expr::var(coordinate.ty(), rvar));
        if step.abs() == 1 {
            return Some(Movement { dim, step });
        }
    }
    None
}

/// Whether a read at `coordinates` is of a point that the update has already written, or never will.
fn looks_back(update: &Definition, coordinates: &[Expr]) -> bool {
    let distances: Option<Vec<i64>> =
        coordinates.iter().zip(&update.site).map(|(read, site)| Linear::difference(read, site).as_constant()).collect();
    let Some(distances) = distances else { return false };
    for rvar in update.iterators.iter().rev().filter(|iterator| iterator.reduction_range().is_some()) {
        let Some(Movement { dim, step }) = movement_of(update, &rvar.symbol) else { return false };
        if distances[dim] != 0 {
            return distances[dim] * step < 0;
        }
    }
    distances.iter().any(|distance| *distance != 0)
}

/// A condition under which `boxes` cover `region`, alone or laid end to end along one dimension.
pub fn covers(arith: &mut Simplifier, boxes: &[WrittenBox], region: &[Interval]) -> Expr {
    let mut is_covered = Expr::bool(false);
    for along in 0..region.len() {
        let mut first_uncovered = region[along].min.clone();
        for written in boxes {
            let mut extends = Expr::bool(true);
            for (dim, span) in written.iter().enumerate() {
                let Some(span) = span else { continue };
                let reaches = if dim == along {
                    arith.le(&span.min, &first_uncovered)
                } else {
                    encloses(arith, span, &region[dim])
                };
                extends = arith.and(&extends, &reaches);
            }
            let end = offset(&written[along].as_ref().unwrap_or(&region[along]).max, 1);
            let further = arith.max(&first_uncovered, &end);
            first_uncovered = arith.select(&extends, &further, &first_uncovered);
        }
        let is_past = arith.binary(Op::Lt, &region[along].max, &first_uncovered);
        is_covered = arith.binary(Op::Or, &is_covered, &is_past);
    }
    is_covered
}

/// A value that counts only under a condition.
#[derive(Clone)]
pub struct Partial<T> {
    pub value: T,
    pub is_defined: Expr,
}

/// Separates what an expression with `undef` in it evaluates to from when it is defined at all.
pub struct UndefSplitter<'a> {
    arith: &'a mut Simplifier,
    done: ExprMap<Option<Partial<Expr>>>,
}

impl<'a> UndefSplitter<'a> {
    pub fn new(arith: &'a mut Simplifier) -> Self {
        Self { arith, done: ExprMap::default() }
    }

    /// The values, and the condition under which all are defined; nothing if one of them never is.
    pub fn split_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<Partial<Vec<Expr>>> {
        let parts: Vec<Partial<Expr>> = exprs.into_iter().map(|expr| self.split(expr)).collect::<Option<_>>()?;
        let is_defined = all_of(self.arith, parts.iter().map(|part| &part.is_defined));
        Some(Partial { value: parts.into_iter().map(|part| part.value).collect(), is_defined })
    }

    fn split(&mut self, expr: &Expr) -> Option<Partial<Expr>> {
        if !expr.has(Traits::UNDEF) {
            return Some(Partial { value: expr.clone(), is_defined: Expr::bool(true) });
        }
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let found = deep(|| match expr.parts() {
            (Op::Undef, _) => None,
            (Op::Select, [test, if_true, if_false]) => self.split_select(test, if_true, if_false),
            (_, args) => {
                let args = self.split_all(args)?;
                Some(Partial { value: self.arith.node(expr.with_args(args.value)), is_defined: args.is_defined })
            }
        });
        self.done.insert(expr.clone(), found.clone());
        found
    }

    /// A `select` is defined where the side that it chooses is.
    fn split_select(&mut self, test: &Expr, if_true: &Expr, if_false: &Expr) -> Option<Partial<Expr>> {
        let test = self.split(test)?;
        let chosen = match (self.split(if_true), self.split(if_false)) {
            (Some(a), Some(b)) => Partial {
                value: self.arith.select(&test.value, &a.value, &b.value),
                is_defined: self.arith.select(&test.value, &a.is_defined, &b.is_defined),
            },
            (Some(a), None) => Partial { is_defined: self.arith.and(&test.value, &a.is_defined), ..a },
            (None, Some(b)) => {
                Partial { is_defined: self.arith.select(&test.value, &Expr::bool(false), &b.is_defined), ..b }
            }
            (None, None) => return None,
        };
        Some(Partial { is_defined: self.arith.and(&test.is_defined, &chosen.is_defined), ..chosen })
    }
}
