//! Summarises where a definition reads and writes, so that bounds inference never walks its values again.
//!
//! A `where` clause narrows the summary: under `r <= 9`, a read of `f[r]` is listed as `f[promise(r <= 9)]`.

use kallitype_arith::{Linear, Simplifier, conjuncts, scale};
use kallitype_ir::{Expr, Op, Symbol, Traits, Type};
use rustc_hash::FxHashMap;

use super::access::{Access, SourceId};
use super::algorithm::Definition;
use crate::exprs::buffer_read_by;
use crate::walk::elements_in;

/// Fills in the `reads` and `writes` of a definition. `owners` has the source of each buffer.
pub fn summarize(arith: &mut Simplifier, owners: &FxHashMap<Symbol, SourceId>, definition: &mut Definition) {
    let limits = limits_of(arith, &definition.predicate);
    for read in elements_in(definition.exprs()) {
        let Some(buffer) = buffer_read_by(&read) else { continue };
        let source = owners[buffer];
        let access = match definition.reads.iter().position(|access| access.source == source) {
            Some(position) => &mut definition.reads[position],
            None => definition.reads.push_mut(Access::new(source)),
        };
        access.include(&arith.substitute_all(read.args(), &limits));
    }
    let rank = definition.site.len() / definition.store_count;
    for site in definition.site.chunks(rank.max(1)) {
        definition.writes.include(&arith.substitute_all(site, &limits));
    }
}

/// For each variable that a `where` clause limits, the variable with that promise attached.
pub fn limits_of(arith: &mut Simplifier, predicate: &Expr) -> Vec<(Symbol, Expr)> {
    let mut limited = Vec::new();
    for condition in conjuncts(predicate) {
        let (op @ (Op::Le | Op::Eq), [a, b]) = condition.parts() else { continue };
        if a.ty() != Type::INDEX || condition.has(Traits::READ) {
            continue;
        }
        add_limit(arith, &Linear::difference(a, b), &mut limited);
        if *op == Op::Eq {
            add_limit(arith, &Linear::difference(b, a), &mut limited);
        }
    }
    limited
}

/// Solves `form <= 0` for its last term, if that is a variable.
fn add_limit(arith: &mut Simplifier, form: &Linear, limited: &mut Vec<(Symbol, Expr)>) {
    let Some((atom, coefficient)) = form.terms.last() else { return };
    let Some(var) = atom.as_var() else { return };
    let rest = form.without(form.terms.len() - 1).times(-1).to_index();
    let limit = arith.div(&rest, &Expr::index(coefficient.saturating_abs()));
    let (_, promised) = match limited.iter().position(|(other, _)| other == var) {
        Some(position) => &mut limited[position],
        None => limited.push_mut((var.clone(), atom.clone())),
    };
    let [low, high] = if *coefficient > 0 { [atom.clone(), limit] } else { [scale(&limit, -1), atom.clone()] };
    *promised = Expr::new(Type::INDEX, Op::Promise, [promised.clone(), low, high]);
}
