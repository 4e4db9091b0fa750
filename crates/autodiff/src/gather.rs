//! Sums the terms that have been contributed to one Func, input or parameter into its adjoint.
//!
//! A term whose coordinates can be solved, and that leaves few iterations, becomes *taps* of the pure definition. Any
//! other becomes an update:
//!
//! ```text
//! for x        { d_a(x + 1) += d_f(x) }                    d_a(t) = d_f(t - 1)
//! for x, for r { d_a(x + r) += d_g(x) }      becomes       d_a(t) += d_g(t - r)
//! for x        { d_a(bin(x)) += d_h(x) }                   d_a(bin(x)) += d_h(x)
//! ```

use kallitype_arith::{conjuncts, matrix_factors, offset};
use kallitype_ir::{Expr, ExprMap, ExprSet, Interval, Op, Result, Symbol};
use kallitype_lang::algorithm::Func;
use rustc_hash::FxHashMap;

use crate::build::{Builder, Limit, Store, as_stored, read, read_adjoint, store_whole};
use crate::chain::add;
use crate::index::{Loop, Substitution, extent, is_zero, loops_over, mentions_any, post_order, vars};
use crate::invert::Inverse;

/// A sum with no more terms than this is written out, so that its Func stays pure and can be fused.
const MAX_WRITTEN_OUT: i64 = 16;

/// At each iteration of `loops`, `value` is added to the adjoint at the point `at`.
#[derive(Clone)]
pub struct Term {
    pub loops: Vec<Loop>,
    pub at: Vec<Expr>,
    pub value: Expr,
}

impl Term {
    /// Each point of `region` gets what one value of a padded Func has there.
    pub fn whole(func: &Func, value: usize, region: &[Interval]) -> Result<Self> {
        let loops = loops_over(region);
        Ok(Self { value: read_adjoint(func, value, &vars(&loops))?, at: vars(&loops), loops })
    }

    /// Whether, as an update of a Func with these `pure` loops, it multiplies matrices.
    fn is_product(&self, pure: &[Loop]) -> bool {
        let symbols: Vec<Symbol> = pure.iter().map(|each| each.symbol.clone()).collect();
        self.at == vars(pure) && matrix_factors(&self.value, &symbols).is_some()
    }
}

/// One term of the pure definition, which counts where its limits are kept.
struct Tap {
    value: Expr,
    limits: Vec<Limit>,
}

impl Builder {
    /// The padded Func that has the sum of `terms`, of which there is at least one, over `region`.
    pub fn gather(&mut self, name: &str, region: &[Interval], terms: &[Term]) -> Result<Func> {
        let pure = loops_over(region);
        let targets = vars(&pure);
        let mut taps = Vec::new();
        let mut updates = Vec::new();
        for term in terms {
            let mut inverse = Inverse::new(&mut self.arith, &term.loops, &term.at, &targets);
            let scatters = inverse.unsolved.iter().flatten().any(|index| mentions_any(index, &inverse.free));
            if !scatters && let Some(iterations) = few_iterations(&inverse.free) {
                inverse.test_unsolved(&targets);
                for iteration in iterations {
                    let mut fixed = inverse.clone();
                    fixed.substitute(&mut self.arith, &iteration);
                    taps.push(Tap { value: self.arith.substitute(&term.value, &fixed.values), limits: fixed.limits });
                }
            } else {
                self.add_to_updates(&mut updates, &term.value, inverse, &pure);
            }
        }

        // Each product of matrices has a Func to itself, which is the form that gets the fast schedules.
        if updates.len() > 1 {
            for product in updates.extract_if(.., |update| update.is_product(&pure)).collect::<Vec<_>>() {
                let own = self.define(&format!("{name}_product"), &pure, &[Expr::number(product.value.ty(), 0)])?;
                self.add_update(&own, product, &pure)?;
                taps.push(Tap { value: read(&self.pad(own)?, 0, &targets)?, limits: Vec::new() });
            }
        }

        let mut open = vec![false; pure.len()];
        if updates.is_empty() {
            for tap in &taps {
                self.mark_open(&tap.value, &pure, &mut open);
            }
        }
        let mut loops = pure.clone();
        for (each, is_open) in loops.iter_mut().zip(&open) {
            if *is_open {
                *each = each.endless();
            }
        }
        let mut taps: Vec<Expr> = taps.iter().map(|tap| self.masked(&tap.value, &tap.limits, &loops)).collect();
        taps.retain(|tap| !is_zero(tap));
        let sum = factored_sum(&taps).unwrap_or(Expr::number(terms[0].value.ty(), 0));
        let func = self.define(name, &loops, &[if updates.is_empty() { as_stored(sum) } else { sum }])?;
        self.regions.insert(func.symbol().clone(), region.to_vec());
        if taps.len() > 1 && updates.is_empty() {
            store_whole(&func, &self.location)?;
        }
        for update in updates {
            self.add_update(&func, update, &pure)?;
        }
        self.pad_unless(func, open)
    }

    fn add_update(&mut self, func: &Func, Term { loops, at, value }: Term, pure: &[Loop]) -> Result<()> {
        let store = Store { values: vec![add(&read(func, 0, &at)?, &value)], site: at };
        let tests = if loops.iter().any(Loop::is_ragged) { unless_zero(&value) } else { Vec::new() };
        let predicate = tests.iter().fold(Expr::bool(true), |all, test| self.arith.and(&all, test));
        self.update(func, &[&loops, pure].concat(), &[store], &predicate)
    }

    /// Terms with the same loops and site share an update, and so its reads, unless they are products.
    fn add_to_updates(&mut self, updates: &mut Vec<Term>, value: &Expr, mut inverse: Inverse, pure: &[Loop]) {
        let alike = updates.iter().find(|update| has_same_ranges(&update.loops, &inverse.free));
        let loops = alike.map_or(&inverse.free, |update| &update.loops).clone();
        let renaming: Substitution = inverse.free.iter().map(|each| each.symbol.clone()).zip(vars(&loops)).collect();
        inverse.substitute(&mut self.arith, &renaming);

        let value = self.arith.substitute(value, &inverse.values);
        let value = self.masked(&value, &inverse.limits, &[&loops[..], pure].concat());
        let at: Vec<Expr> =
            inverse.unsolved.into_iter().zip(pure).map(|(index, own)| index.unwrap_or_else(|| own.var())).collect();
        let term = Term { loops, at, value };
        let is_alike = |update: &&mut Term| update.at == term.at && has_same_ranges(&update.loops, &term.loops);
        match updates.iter_mut().find(is_alike).filter(|update| !update.is_product(pure) && !term.is_product(pure)) {
            Some(update) => update.value = add(&update.value, &term.value),
            None => updates.push(term),
        }
    }

    /// `value` where `limits` are kept, and elsewhere zero.
    fn masked(&mut self, value: &Expr, limits: &[Limit], loops: &[Loop]) -> Expr {
        let condition = self.within(limits, loops);
        let is_range =
            !condition.is_const() && !condition.any(|node| matches!(node.op(), Op::Eq | Op::Mod | Op::Call { .. }));
        let value = if is_range { self.arith.node(Expr::unary(Op::Likely, value)) } else { value.clone() };
        self.when(&condition, &value)
    }
}

/// `sum * factor * count`.
struct Product {
    sum: Expr,
    factor: Option<Expr>,
    count: f64,
}

impl Product {
    fn into_expr(self) -> Expr {
        let count = (self.count != 1.0).then(|| Expr::float(self.sum.ty(), self.count));
        let mut product = self.sum;
        for factor in self.factor.iter().chain(&count) {
            product = Expr::binary(Op::Mul, &product, factor);
        }
        product
    }
}

/// The sum of `taps`, in which those with the same factor, as the taps of a window have, are multiplied by it once.
fn factored_sum(taps: &[Expr]) -> Option<Expr> {
    let counts = addend_counts(taps);
    let mut products: Vec<Product> = Vec::new();
    let mut positions = FxHashMap::default();
    let mut seen = ExprSet::default();
    for tap in taps {
        tap.visit_unseen(&mut seen, |node| {
            let Some(&count) = counts.get(node) else { return true };
            let product = match node.parts() {
                (Op::Mul, [a, b]) => Product { sum: a.clone(), factor: Some(b.clone()), count },
                _ => Product { sum: node.clone(), factor: None, count },
            };
            let position = *positions.entry((product.factor.clone(), count.to_bits())).or_insert(products.len());
            match products.get_mut(position) {
                Some(alike) => alike.sum = add(&alike.sum, &product.sum),
                None => products.push(product),
            }
            false
        });
    }
    products.into_iter().map(Product::into_expr).reduce(|a, b| add(&a, &b))
}

/// How many times each expression that is not itself a sum is added in the sum of `taps`.
fn addend_counts(taps: &[Expr]) -> ExprMap<f64> {
    let mut counts = ExprMap::<f64>::default();
    for tap in taps {
        *counts.entry(tap.clone()).or_default() += 1.0;
    }
    for sum in post_order(taps, |node| *node.op() == Op::Add).iter().rev() {
        let count = counts.remove(sum).unwrap_or_default();
        for addend in sum.args() {
            *counts.entry(addend.clone()).or_default() += count;
        }
    }
    counts
}

fn has_same_ranges(a: &[Loop], b: &[Loop]) -> bool {
    a.iter().map(|each| &each.range).eq(b.iter().map(|each| &each.range))
}

/// Conditions that all hold unless `value` is zero.
fn unless_zero(value: &Expr) -> Vec<Expr> {
    match value.parts() {
        (Op::Select, [test, chosen, other]) if is_zero(other) => [conjuncts(test), unless_zero(chosen)].concat(),
        (Op::Add, [a, b]) => {
            let others = unless_zero(b);
            unless_zero(a).into_iter().filter(|test| others.contains(test)).collect()
        }
        _ => Vec::new(),
    }
}

/// Every iteration of `loops`, if they are few.
fn few_iterations(loops: &[Loop]) -> Option<Vec<Substitution>> {
    let mut iterations = vec![Substitution::new()];
    for each in loops {
        let count = extent(&each.range).as_i64()?;
        if count * iterations.len() as i64 > MAX_WRITTEN_OUT {
            return None;
        }
        let inner_iterations = std::mem::take(&mut iterations);
        for step in 0..count {
            for inner in &inner_iterations {
                let mut iteration = inner.clone();
                iteration.push((each.symbol.clone(), offset(&each.range.min, step)));
                iterations.push(iteration);
            }
        }
    }
    Some(iterations)
}
