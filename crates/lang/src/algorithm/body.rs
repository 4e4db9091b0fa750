//! What a defined Func computes.

use kallitype_ir::{Expr, ExprSet, Op, Symbol, Traits, Type};
use rustc_hash::FxHashSet;

use super::iteration::Iteration;
use crate::plan::{Definition, External, ExternalArg};

/// What a defined Func computes. Its loop variables, and calls within its family, have no owners.
#[derive(Clone, Debug)]
pub struct Body {
    /// The pure variables, one for each dimension.
    pub args: Vec<Symbol>,
    pub types: Vec<Type>,
    /// The pure definition, then the updates. The iterators of each are in the default loop order, innermost first.
    pub definitions: Vec<Definition>,
    pub external: Option<External>,
    /// If it is the result of one.
    pub iteration: Option<Iteration>,
}

impl Body {
    pub fn new(args: Vec<Symbol>, types: Vec<Type>, definitions: Vec<Definition>) -> Self {
        Self { args, types, definitions, external: None, iteration: None }
    }

    /// Whether the first definition calls `func`, whose body this is.
    pub fn is_recurrence(&self, func: &Symbol) -> bool {
        self.definitions.first().is_some_and(|pure| calls_in(&pure.values).contains(func))
    }

    /// Every expression in it.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let scalars = self.external.iter().flat_map(External::scalars);
        self.definitions
            .iter()
            .flat_map(Definition::all_exprs)
            .chain(scalars)
            .chain(self.iteration.iter().flat_map(Iteration::exprs))
    }

    /// The Funcs and inputs that it reads, itself included, each once and in the order of first use.
    pub fn callees(&self) -> Vec<Symbol> {
        let mut callees = calls_in(self.exprs());
        callees.extend(self.external.iter().flat_map(External::buffers).cloned());
        callees.extend(self.iteration.iter().flat_map(Iteration::funcs).cloned());
        let mut listed = FxHashSet::default();
        callees.retain(|callee| listed.insert(callee.id()));
        callees
    }

    /// The same body with each expression replaced.
    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        let mut body = self.clone();
        body.definitions = self.definitions.iter().map(|definition| definition.map(&mut replace)).collect();
        for arg in body.external.iter_mut().flat_map(|external| &mut external.args) {
            if let ExternalArg::Scalar(expr) = arg {
                *expr = replace(expr);
            }
        }
        body.iteration = self.iteration.as_ref().map(|iteration| iteration.map(replace));
        body
    }
}

/// The Funcs and inputs that `exprs` call, each once and in the order of first use.
pub fn calls_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Symbol> {
    let mut seen = ExprSet::default();
    let mut listed = FxHashSet::default();
    let mut callees = Vec::new();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |node| {
            if let Op::Call { callee, .. } = node.op()
                && listed.insert(callee.id())
            {
                callees.push(callee.clone());
            }
            node.has(Traits::READ)
        });
    }
    callees
}
