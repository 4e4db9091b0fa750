//! Summarises where a definition reads and writes, so that bounds inference never walks its values again.
//!
//! A `where` clause narrows the summary: under `r <= 9`, a read of `f[r]` is listed as `f[promise(r <= 9)]`. Reads that
//! matter in different cases are listed apart.

use kallitype_arith::{Inequalities, Linear, Simplifier, conjuncts, scale};
use kallitype_ir::{Expr, Interval, Op, Symbol, Traits, Type};
use rustc_hash::FxHashMap;

use super::access::{Access, SourceId};
use super::algorithm::Definition;
use super::predicates::assume_domain;
use super::relevance::conditions_of_reads;
use crate::conditions::{MAX_CONDITION_HEIGHT, case_of, either, is_reproducible};
use crate::exprs::{all_of, buffer_read_by, depends_only_on_arguments, extent};
use crate::walk::elements_in;

/// Reads of one source in further cases are taken to matter in all.
const MAX_CASES: usize = 8;
/// An update that writes at most this many coordinates of a dimension is a patch.
const MAX_PATCH_EXTENT: i64 = 64;

/// Fills in what a definition touches, and when. `owners` has the source of each buffer.
pub fn summarize(arith: &mut Simplifier, owners: &FxHashMap<Symbol, SourceId>, definition: &mut Definition) {
    let inequalities = with_consequences(arith, definition);
    let limits = promises(arith, inequalities);
    let conditions = conditions_of_reads(arith, definition.exprs(), &is_reproducible);
    let always = Expr::bool(true);
    for read in elements_in(definition.exprs()) {
        let Some(buffer) = buffer_read_by(&read) else { continue };
        let source = owners[buffer];
        let is_needed = conditions.get(&read).filter(|_| source != definition.writes.source).unwrap_or(&always);
        let access = access_for(arith, &mut definition.reads, source, is_needed);
        access.include(&arith.substitute_all(read.args(), &limits));
        if access.case != always {
            access.elements.push(read);
        }
    }
    let rank = definition.site.len() / definition.store_count;
    for site in definition.site.chunks(rank.max(1)) {
        definition.writes.include(&arith.substitute_all(site, &limits));
    }
    let mut tests = conjuncts(&definition.predicate);
    tests.retain(|test| test.newest() <= arith.last_argument && is_reproducible(test));
    definition.case = all_of(arith, &tests);
    definition.patch = patch(arith, definition);
}

/// The access among `reads` that is to hold a read of `source` which matters where `is_needed` holds.
fn access_for<'a>(
    arith: &mut Simplifier,
    reads: &'a mut Vec<Access>,
    source: SourceId,
    is_needed: &Expr,
) -> &'a mut Access {
    let find = |case: &Expr| reads.iter().position(|access| access.source == source && access.case == *case);
    let mut case = case_of(arith, is_needed);
    if find(&case).is_none() && reads.iter().filter(|access| access.source == source).count() >= MAX_CASES {
        case = Expr::bool(true);
    }
    let Some(position) = find(&case) else {
        return reads.push_mut(Access::when(source, case, is_needed.clone()));
    };
    let access = &mut reads[position];
    access.is_needed = either(arith, &access.is_needed, is_needed);
    if access.is_needed.height() > MAX_CONDITION_HEIGHT / 2 {
        access.is_needed = case;
    }
    access
}

/// For each dimension in which an update writes only a few fixed coordinates, those.
fn patch(arith: &mut Simplifier, definition: &Definition) -> Vec<Option<Interval>> {
    let mut scope = Vec::new();
    for iterator in &definition.iterators {
        scope.extend(iterator.reduction_range().map(|range| (iterator.symbol.clone(), range.clone())));
    }
    let is_pure = scope.is_empty() && definition.iterators.len() == definition.writes.rank();
    if is_pure || definition.site.iter().any(|coordinate| coordinate.has(Traits::READ)) {
        return Vec::new();
    }
    let mut patch = Vec::new();
    for written in definition.writes.region(arith, &scope) {
        let is_fixed =
            [&written.min, &written.max].iter().all(|end| depends_only_on_arguments(end, arith.last_argument));
        let is_small = is_fixed && arith.constant_max(&extent(&written)).is_some_and(|most| most <= MAX_PATCH_EXTENT);
        patch.push(is_small.then_some(written));
    }
    patch
}

/// The inequalities of the `where` clause, and what each says of the RVars before its last one.
fn with_consequences(arith: &mut Simplifier, definition: &Definition) -> Inequalities {
    let mut all = Inequalities::implied_by(&definition.predicate);
    if all.forms.is_empty() {
        return all;
    }
    let is_rvar = |atom: &Expr| {
        definition.iterators.iter().any(|each| each.reduction_range().is_some() && atom.as_var() == Some(&each.symbol))
    };
    let mark = arith.mark();
    assume_domain(arith, definition);
    let mut rest = all.clone();
    for iterator in definition.iterators.iter().rev() {
        let Some(range) = iterator.reduction_range() else { continue };
        rest = rest.without(&iterator.symbol, range);
        rest.forms.retain(|form| form.terms.last().is_some_and(|(atom, _)| is_rvar(atom)) && !arith.at_most_zero(form));
        let new: Vec<_> = rest.forms.iter().filter(|form| !all.forms.contains(form)).cloned().collect();
        all.forms.extend(new);
    }
    arith.rewind(mark);
    all
}

/// For each variable that a `where` clause limits, the variable with that promise attached.
pub fn limits_of(arith: &mut Simplifier, predicate: &Expr) -> Vec<(Symbol, Expr)> {
    promises(arith, Inequalities::implied_by(predicate))
}

fn promises(arith: &mut Simplifier, mut inequalities: Inequalities) -> Vec<(Symbol, Expr)> {
    // A limit on one variable is in terms of older ones, which must have all their own promises by then.
    inequalities.forms.sort_by_key(|form| form.terms.last().map(|(atom, _)| atom.newest()));
    let mut limited = Vec::new();
    for form in &inequalities.forms {
        add_limit(arith, form, &mut limited);
    }
    limited
}

/// Solves `form <= 0` for its last term, if that is a variable.
fn add_limit(arith: &mut Simplifier, form: &Linear, limited: &mut Vec<(Symbol, Expr)>) {
    let Some((atom, coefficient)) = form.terms.last() else { return };
    let Some(var) = atom.as_var() else { return };
    let rest = arith.substitute(&form.without(form.terms.len() - 1).times(-1).to_index(), limited);
    let limit = arith.div(&rest, &Expr::index(coefficient.saturating_abs()));
    let (_, promised) = match limited.iter().position(|(other, _)| other == var) {
        Some(position) => &mut limited[position],
        None => limited.push_mut((var.clone(), atom.clone())),
    };
    let [low, high] = if *coefficient > 0 { [atom.clone(), limit] } else { [scale(&limit, -1), atom.clone()] };
    *promised = Expr::new(Type::INDEX, Op::Promise, [promised.clone(), low, high]);
}
