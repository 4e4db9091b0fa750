//! The state of reverse mode: the terms that consumers have contributed to adjoints that are not yet summed.

use kallitype_ir::{Error, Expr, ExprMap, Interval, Op, Result, Symbol, Type, error};
use kallitype_lang::algorithm::{Func, Param};
use rustc_hash::FxHashMap;

use crate::build::{Builder, as_stored, read_adjoint, store_whole, value_index};
use crate::chain::{Gradient, WithAdjoint, backpropagate};
use crate::gather::Term;
use crate::index::{is_zero, post_order, vars, wide};
use crate::stage::Stage;

/// One value of a Func, input or parameter.
pub type Source = (Symbol, usize);

pub struct Ledger {
    pub builder: Builder,
    /// By source and value. For a Func, these belong to the latest of its definitions that has not been passed.
    terms: FxHashMap<Source, Vec<Term>>,
    /// The sources with a contribution that cannot be worked out, and why.
    pub refusals: FxHashMap<Symbol, Error>,
}

/// Where the adjoint of one value is held: in one value of a padded Func.
#[derive(Clone)]
pub struct Adjoint {
    pub func: Func,
    pub value: usize,
}

impl Adjoint {
    pub fn read(&self, at: &[Expr]) -> Result<Expr> {
        read_adjoint(&self.func, self.value, at)
    }
}

/// The adjoint of each value of a Func, unless it is zero.
pub type Adjoints = Vec<Option<Adjoint>>;

/// The adjoint of each value at a point. Those of integers are zero.
pub fn adjoints_at(adjoints: &Adjoints, types: &[Type], at: &[Expr]) -> Result<Vec<Expr>> {
    let mut values = Vec::new();
    for (adjoint, ty) in adjoints.iter().zip(types) {
        values.push(match adjoint {
            Some(adjoint) => adjoint.read(at)?,
            None => Expr::number(wide(*ty), 0),
        });
    }
    Ok(values)
}

impl Ledger {
    pub fn new(builder: Builder) -> Self {
        Self { builder, terms: FxHashMap::default(), refusals: FxHashMap::default() }
    }

    /// Adds a term to the adjoint of one value of `source`.
    pub fn contribute(&mut self, source: &Symbol, value: usize, term: Term) {
        if !is_zero(&term.value) {
            self.terms.entry((source.clone(), value)).or_default().push(term);
        }
    }

    /// Adds the adjoint of a read or parameter in `stage` to what it reads, wherever `condition` holds.
    pub fn contribute_leaf(&mut self, stage: &Stage, leaf: &WithAdjoint, condition: &Expr) {
        let source = leaf.expr.op().symbol().expect("a leaf is a read or a parameter");
        self.contribute_leaf_to(source, stage, leaf, condition);
    }

    /// As [`Ledger::contribute_leaf`], but to the same point of `source`.
    pub fn contribute_leaf_to(&mut self, source: &Symbol, stage: &Stage, leaf: &WithAdjoint, condition: &Expr) {
        let value = self.builder.when(condition, &leaf.adjoint);
        let term = Term { loops: stage.loops.clone(), at: leaf.expr.args().to_vec(), value };
        self.contribute(source, value_index(&leaf.expr), term);
    }

    pub fn has_terms(&self, source: &Symbol, value_count: usize) -> bool {
        (0..value_count).any(|value| self.terms.contains_key(&(source.clone(), value)))
    }

    /// Takes the terms of each value of `source`, and sums them over `region`.
    pub fn sum_terms(&mut self, source: &Symbol, value_count: usize, region: &[Interval]) -> Result<Adjoints> {
        let mut adjoints = Vec::new();
        for value in 0..value_count {
            let name = if value_count == 1 { format!("d_{source}_sum") } else { format!("d_{source}_sum{value}") };
            adjoints.push(match self.terms.remove(&(source.clone(), value)) {
                Some(terms) => Some(Adjoint { func: self.builder.sum(&name, region, terms)?, value: 0 }),
                None => None,
            });
        }
        Ok(adjoints)
    }

    /// Sums all the terms that are left, each into a Func that is zero outside the region of its source.
    pub fn sum_the_rest(&mut self) -> Result<Vec<(Source, Func)>> {
        let mut left: Vec<_> = self.terms.drain().collect();
        left.sort_by_key(|((symbol, value), _)| (symbol.id(), *value));
        let mut sums = Vec::new();
        for (source, terms) in left {
            let region = self.builder.regions.get(&source.0).cloned().unwrap_or_default();
            let sum = self.builder.sum(&format!("d_{}_sum", source.0), &region, terms)?;
            sums.push((source, self.builder.padded(&sum).clone()));
        }
        Ok(sums)
    }

    pub fn refuse(&mut self, source: Symbol, refusal: &Error) {
        self.refusals.insert(source, refusal.clone());
    }

    /// Refuses the adjoints of the Funcs, inputs and parameters that `exprs` use.
    pub fn refuse_sources_of<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>, refusal: &Error) {
        for node in post_order(exprs, |_| true) {
            let Some(symbol) = node.op().symbol() else { continue };
            if node.as_var().is_none() || Param::of(symbol).is_some() {
                self.refuse(symbol.clone(), refusal);
            }
        }
    }

    pub fn check_not_refused(&self, source: &Symbol) -> Result<()> {
        match self.refusals.get(source) {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(()),
        }
    }

    /// Each read or parameter in `values`, with its adjoint at one iteration of `stage`, which defines `func`.
    pub fn leaves(&mut self, func: &Func, stage: &Stage, values: &[WithAdjoint]) -> Result<Vec<WithAdjoint>> {
        let gradient = backpropagate(values);
        let mut expansions = gradient.expansions();
        let Gradient { mut leaves, opaque, .. } = gradient;
        for node in opaque {
            let what = if let Op::Extern(function) = node.op() { &function.name } else { "reinterpret" };
            let name = func.name();
            let refusal = error!(Algorithm, "the gradient would have to pass through {what} in {name}, which has none");
            self.refuse_sources_of(node.args(), &refusal.at(&stage.location));
        }

        let stored = self.store_shared_factors(func, stage, &leaves, &expansions)?;
        for (part, read) in &stored {
            if let Some(variable) = part.as_var() {
                expansions.insert(variable.clone(), read.clone());
            }
        }
        for leaf in &mut leaves {
            let adjoint = stored.get(&leaf.adjoint).cloned().unwrap_or_else(|| leaf.adjoint.substitute(&expansions));
            leaf.adjoint = self.builder.arith.simplify(&adjoint);
        }
        Ok(leaves)
    }

    /// Gives a Func to what the adjoints of several reads share, so that a stencil need not compute it again for each
    /// tap. Returns each part that is stored, with the read that stands for it.
    fn store_shared_factors(
        &mut self,
        func: &Func,
        stage: &Stage,
        leaves: &[WithAdjoint],
        expansions: &FxHashMap<Symbol, Expr>,
    ) -> Result<ExprMap<Expr>> {
        let mut stored = ExprMap::default();
        let mut parts = post_order(leaves.iter().map(|leaf| &leaf.adjoint), |_| true);
        parts.retain(|node| node.as_var().is_some_and(|variable| expansions.contains_key(variable)));
        if parts.is_empty() || leaves.len() <= 1 || !stage.reduction_loops().is_empty() {
            return Ok(stored);
        }
        if parts.len() >= leaves.len() {
            // The adjoints themselves then take no more memory than their factors would.
            parts = leaves.iter().map(|leaf| leaf.adjoint.clone()).collect();
        }
        let values: Vec<Expr> = parts.iter().map(|part| as_stored(part.substitute(expansions))).collect();
        let holder = self.builder.define(&format!("d_{}_parts", func.name()), &stage.loops, &values)?;
        store_whole(&holder, &self.builder.location)?;
        let holder = self.builder.pad(holder)?;
        for (value, part) in parts.into_iter().enumerate() {
            stored.insert(part, read_adjoint(&holder, value, &vars(&stage.loops))?);
        }
        Ok(stored)
    }
}
