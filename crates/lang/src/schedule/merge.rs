//! `merge_updates`: restates a Func and its updates as one recurrence, whose storage can fold and whose loops can skew.
//!
//! ```text
//! f[x] = a[x];  f[r] += f[r - 1] for r in 1..n        f[x] = select(1 <= x < n, a[x] + f[x - 1], a[x])
//! ```
//!
//! Each update must write every element at most once. A call to the element that it writes is then the definition so
//! far. A call to one that it has written before, or never writes, has the final value, unless a later update writes that.

use kallitype_arith::Linear;
use kallitype_ir::{Expr, Op, Result, Symbol, Traits, Type, error};
use rustc_hash::FxHashMap;

use crate::algorithm::Body;
use crate::plan::{Definition, Domain};
use crate::recurrence::{Recurrence, are_disjoint, is_uniform, linear, self_calls, to_int32};

/// An update, in terms of the element that it writes.
struct Update {
    /// Which elements it writes.
    guard: Expr,
    /// The part of its `where` clause that reads memory.
    test: Option<Expr>,
    values: Vec<Expr>,
    /// The dimension of each RVar, outermost first, and the sign of its steps there.
    sweeps: Vec<(usize, i64)>,
}

pub(super) fn merged(func: &Symbol, body: &Body) -> Result<Body> {
    let [pure, updates @ ..] = &body.definitions[..] else { return Err(error!(Schedule, "{func} is extern")) };
    let is_plain = |expr: &Expr| !expr.has(Traits::EFFECT | Traits::BUNDLE);
    if updates.is_empty() || !body.exprs().all(is_plain) {
        return Err(error!(Schedule, "{func} must have updates, and no scatter, gather, print or require"));
    }
    let site = &pure.site;
    let updates =
        updates.iter().map(|update| Update::of(update, site)).collect::<Option<Vec<_>>>().ok_or_else(|| {
            error!(
                Schedule,
                "each coordinate that an update writes must be a Var, a constant, or one RVar plus a constant"
            )
        })?;
    let or_zero = |value: &Expr| if *value.op() == Op::Undef { Expr::number(value.ty(), 0) } else { value.clone() };
    let mut values: Vec<Expr> = pure.values.iter().map(or_zero).collect();
    for (position, update) in updates.iter().enumerate() {
        for call in self_calls(func, &[&update.values[..], update.test.as_slice()].concat()) {
            if !is_at(&call, site) && !update.finds_final_value(call.args(), site, &updates[position + 1..]) {
                return Err(error!(Schedule, "an update reads {call}, which it or a later one may yet change"));
            }
        }
        values = update.applied_to(&values, func, site);
    }
    let mut definition = Definition { values, ..pure.clone() };
    let recurrence = Recurrence::of(func, &definition).map_err(|error| error!(Schedule, "{}", error.message))?;
    let recurrence = recurrence.ok_or_else(|| error!(Schedule, "no update of {func} reads another of its elements"))?;
    definition.order_loops(&recurrence.loop_order());
    Ok(Body { definitions: vec![definition], ..body.clone() })
}

fn is_at(call: &Expr, site: &[Expr]) -> bool {
    call.args().iter().zip(site).all(|(at, var)| linear(at) == Linear::of(var))
}

fn all_of(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    conditions.into_iter().reduce(|a, b| Expr::binary(Op::And, &a, &b))
}

impl Update {
    /// `site` has the Func's pure variables.
    fn of(update: &Definition, site: &[Expr]) -> Option<Self> {
        let mut limits = Vec::new();
        let mut sweeps = Vec::new();
        let mut in_terms_of_site = FxHashMap::default();
        let mut is_solved: Vec<bool> = update.site.iter().zip(site).map(|(at, var)| at == var).collect();
        for iterator in update.iterators.iter().rev() {
            let Domain::Reduction { min, extent } = &iterator.domain else { continue };
            let rvar = Expr::var(Type::I32, &iterator.symbol);
            let dim = update.site.iter().position(|at| at.mentions(&iterator.symbol))?;
            let form = linear(&update.site[dim]);
            let sign = Some(form.coefficient(&rvar)).filter(|sign| sign.abs() == 1)?;
            let offset = form.plus(&rvar, -sign);
            if ![&to_int32(&offset), min, extent].into_iter().all(is_uniform) {
                return None;
            }
            let value = to_int32(&Linear::of(&site[dim]).plus_linear(&offset, -1).times(sign));
            let past = to_int32(&linear(min).plus_linear(&linear(extent), 1));
            limits.extend([Expr::binary(Op::Le, min, &value), Expr::binary(Op::Lt, &value, &past)]);
            in_terms_of_site.insert(iterator.symbol.clone(), value);
            sweeps.push((dim, sign));
            is_solved[dim] = true;
        }
        for dim in (0..site.len()).filter(|dim| !is_solved[*dim]) {
            let at = Some(&update.site[dim]).filter(|at| is_uniform(at))?;
            limits.extend([Expr::binary(Op::Le, at, &site[dim]), Expr::binary(Op::Le, &site[dim], at)]);
        }
        let update = update.map(|expr| expr.substitute(&in_terms_of_site));
        let tests = update.predicate.iter().flat_map(kallitype_arith::conjuncts);
        let (on_data, on_coordinates): (Vec<_>, Vec<_>) = tests.partition(|test| test.has(Traits::READ));
        let guard = all_of(limits.into_iter().chain(on_coordinates)).unwrap_or(Expr::bool(true));
        Some(Self { guard, test: all_of(on_data), values: update.values, sweeps })
    }

    /// Whether the element at `coordinates` has its last value when this update reads it.
    fn finds_final_value(&self, coordinates: &[Expr], site: &[Expr], later: &[Self]) -> bool {
        let step = |dim: usize| linear(&coordinates[dim]).plus(&site[dim], -1).as_constant();
        let first_move = self.sweeps.iter().map(|&(dim, sign)| step(dim).map(|by| by * sign)).find(|by| *by != Some(0));
        let at_call = site.iter().filter_map(Expr::as_var).cloned().zip(coordinates.iter().cloned()).collect();
        let never_writes = |update: &Self| are_disjoint(&self.guard, &update.guard.substitute(&at_call));
        (matches!(first_move, Some(Some(..0))) || never_writes(self)) && later.iter().all(never_writes)
    }

    /// The values after it, given those before.
    fn applied_to(&self, old: &[Expr], func: &Symbol, site: &[Expr]) -> Vec<Expr> {
        let with_old = |expr: &Expr| {
            expr.rewrite(|node| match node.op() {
                Op::Call { callee, value } if callee == func && is_at(&node, site) => old[*value as usize].clone(),
                _ => node,
            })
        };
        let mut values = Vec::new();
        for (new, old) in self.values.iter().zip(old) {
            let mut new = if *new.op() == Op::Undef { old.clone() } else { with_old(new) };
            if let Some(test) = &self.test {
                new = Expr::select(&with_old(test), &new, old);
            }
            values.push(if self.guard.is_const() { new } else { Expr::select(&self.guard, &new, old) });
        }
        values
    }
}
