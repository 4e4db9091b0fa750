//! Copies the part of an algorithm that depends on some Funcs and variables, with others in their place.

use kallitype_ir::{Expr, Op, Result, Symbol, deep};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::func::Func;
use super::iteration::new_step_index;
use crate::plan::ExternalArg;

/// What takes the place of each Func and variable. Copies are added to it as they are made.
#[derive(Default)]
pub struct Replacements {
    pub funcs: FxHashMap<Symbol, Func>,
    pub variables: FxHashMap<Symbol, Expr>,
}

impl Replacements {
    /// Each of `roots` with the replacements made throughout. `made` is told of each original and its copy.
    pub fn apply(mut self, roots: &[Func], mut made: impl FnMut(&Func, &Func) -> Result<()>) -> Result<Vec<Func>> {
        let mut order = Vec::new();
        let mut seen = self.funcs.keys().cloned().collect();
        for root in roots {
            self.add_producers_first(root, &mut seen, &mut order)?;
        }
        let changing = self.find_changing(&order)?;
        for func in order.iter().filter(|func| changing.contains(func.symbol())) {
            let copy = Func::new(func.name(), func.location().clone());
            self.funcs.insert(func.symbol().clone(), copy.clone());
            copy.commit(0, self.body_for(&copy, &*func.body()?))?;
            made(func, &copy)?;
        }
        Ok(roots.iter().map(|root| self.funcs.get(root.symbol()).unwrap_or(root).clone()).collect())
    }

    /// An iteration is copied whole or not at all, and its copy has an index of its own.
    fn find_changing(&mut self, order: &[Func]) -> Result<FxHashSet<Symbol>> {
        let mut changing: FxHashSet<Symbol> = self.funcs.keys().cloned().collect();
        loop {
            let known = changing.len();
            for func in order {
                let body = func.body()?;
                let is_replaced = |node: &Expr| node.as_var().is_some_and(|var| self.variables.contains_key(var));
                if body.callees().iter().any(|callee| changing.contains(callee))
                    || body.exprs().any(|expr| expr.any(is_replaced))
                {
                    changing.insert(func.symbol().clone());
                    if let Some(iteration) = &body.iteration {
                        self.variables.entry(iteration.index.clone()).or_insert_with(new_step_index);
                        changing.extend(iteration.funcs().cloned());
                    }
                }
            }
            if changing.len() == known {
                return Ok(changing);
            }
        }
    }

    fn body_for(&self, copy: &Func, original: &Body) -> Body {
        let renamed = |symbol: &Symbol| match self.funcs.get(symbol) {
            Some(own) if own == copy => own.symbol().clone(),
            other => other.map_or(symbol.clone(), Func::owning_symbol),
        };
        let replace = |node: Expr| match node.op() {
            Op::Var(symbol) => self.variables.get(symbol).cloned().unwrap_or(node),
            Op::Call { callee, value } => {
                Expr::new(node.ty(), Op::Call { callee: renamed(callee), value: *value }, node.args().iter().cloned())
            }
            _ => node,
        };
        let mut body = original.map(|expr| expr.rewrite(replace));
        for arg in body.external.iter_mut().flat_map(|external| &mut external.args) {
            if let ExternalArg::Buffer(symbol) = arg {
                *symbol = renamed(symbol);
            }
        }
        if let Some(iteration) = &mut body.iteration {
            iteration.index = self.variables[&iteration.index].as_var().expect("it is an index").clone();
            for state in &mut iteration.states {
                state.before = renamed(&state.before);
                state.after = renamed(&state.after);
            }
        }
        body
    }

    /// An iteration whose index is replaced stays as it is for those that read its results.
    fn add_producers_first(&self, func: &Func, seen: &mut FxHashSet<Symbol>, order: &mut Vec<Func>) -> Result<()> {
        let body = func.body()?;
        let is_result = body.iteration.as_ref().is_some_and(|iteration| self.variables.contains_key(&iteration.index));
        if !is_result && seen.insert(func.symbol().clone()) {
            for callee in body.callees().iter().filter_map(Func::of) {
                deep(|| self.add_producers_first(&callee, seen, order))?;
            }
            order.push(func.clone());
        }
        Ok(())
    }
}
