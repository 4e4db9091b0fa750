//! The way from a loop to a condition on data that all its effects are under.

use kallitype_arith::{Inequalities, Simplifier};
use kallitype_ir::{Expr, Interval, Loop, LoopKind, Op, Stmt, Symbol, Traits};

use crate::exprs::loop_range;
use crate::walk::is_or_contains;

pub struct Path<'a> {
    /// The loops and guards on the way, outermost first.
    pub around: Vec<&'a Stmt>,
    /// There is none if the way ends at a store.
    pub condition: Option<&'a Expr>,
    /// The variables that are bound on the way, but by no loop.
    bound: Vec<&'a Symbol>,
}

impl<'a> Path<'a> {
    pub fn through(mut body: &'a [Stmt]) -> Option<Self> {
        let mut around = Vec::new();
        let mut bound = Vec::new();
        let mut private = Vec::new();
        loop {
            for stmt in body {
                match stmt {
                    Stmt::Let(symbol, _) => bound.push(symbol),
                    Stmt::Allocate(allocation) => private.push(&allocation.buffer),
                    _ => {}
                }
            }
            let is_effect = |stmt: &Stmt| match stmt {
                Stmt::Store(store) => !private.contains(&&store.buffer),
                other => matches!(other, Stmt::Request(_)),
            };
            let [stmt] = body.iter().filter(|stmt| is_or_contains(stmt, is_effect)).collect::<Vec<_>>()[..] else {
                return None;
            };
            body = match stmt {
                Stmt::If { otherwise, .. } if !otherwise.is_empty() => return None,
                Stmt::If { condition, .. } if condition.has(Traits::READ) => {
                    return Some(Self { around, condition: Some(condition), bound });
                }
                Stmt::If { then, .. } => then,
                Stmt::For(inner) => &inner.body,
                Stmt::Store(_) => return Some(Self { around, condition: None, bound }),
                _ => return None,
            };
            around.push(stmt);
        }
    }

    fn loops(&self) -> impl Iterator<Item = &'a Loop> {
        self.around.iter().filter_map(|stmt| if let Stmt::For(inner) = stmt { Some(inner) } else { None })
    }

    /// The range of each loop on the way.
    pub fn scope(&self) -> Vec<(Symbol, Interval)> {
        self.loops().map(|each| (each.var.clone(), loop_range(&each.begin, &each.end))).collect()
    }

    /// Ends the loop over `var`, whose body this is a path through, where a guard on coordinates always fails.
    pub fn narrow(&self, arith: &mut Simplifier, var: &Symbol, begin: &mut Expr, end: &mut Expr) {
        let guards = self.around.iter().filter(|stmt| matches!(stmt, Stmt::If { .. })).map(|guard| guard.exprs()[0]);
        for form in guards.chain(self.condition).flat_map(|guard| Inequalities::implied_by(guard).forms) {
            let least = arith.bounds(&form.to_index(), &self.scope()).min;
            let test = arith.le(&least, &Expr::index(0));
            arith.narrow(var, &test, begin, end);
        }
    }

    /// Empty copies, for one thread, of the loops that `data` changes in and the guards that keep its reads in bounds.
    /// `None` if they, or the `end` that is worked out from it, cannot be had before the loop over `var`.
    pub fn needed_for(&self, data: &[&Expr], end: &Expr, var: &Symbol, last_argument: u64) -> Option<Vec<Stmt>> {
        let is_used = |symbol: &Symbol| data.iter().any(|expr| expr.mentions(symbol));
        let is_shared =
            |node: &Expr| node.as_var().is_some_and(|symbol| symbol.id() > last_argument && is_used(symbol));
        let guard = |condition: Expr| condition.any(is_shared).then(|| Stmt::when(condition, Vec::new()));
        let shell = |stmt: &&Stmt| match stmt {
            Stmt::For(Loop { var, begin, end, kind, .. }) if is_used(var) => {
                let is_private = matches!(kind, LoopKind::Vectorized | LoopKind::Unrolled);
                let kind = if is_private { *kind } else { LoopKind::Serial };
                Some(Stmt::For(Loop::new(var, begin, end, kind, Vec::new())))
            }
            // The guard of a tail may have become the bounds of a loop.
            Stmt::For(Loop { begin, end, .. }) => guard(Expr::binary(Op::Lt, begin, end)),
            other => guard(other.exprs()[0].clone()),
        };
        let kept: Vec<Stmt> = self.around.iter().filter_map(shell).collect();
        let is_missing = |symbol: &Symbol| {
            symbol == var
                || self.bound.contains(&symbol)
                || !is_used(symbol) && self.loops().any(|inner| inner.var == *symbol)
        };
        let can_be_had = |expr: &Expr| !expr.any(|node| node.as_var().is_some_and(is_missing));
        let is_complete = kept.iter().flat_map(|stmt| stmt.exprs()).chain([end]).all(can_be_had);
        is_complete.then_some(kept)
    }
}

/// `innermost`, inside the empty loops and guards `around` it.
pub fn inside(around: Vec<Stmt>, innermost: Stmt) -> Stmt {
    around.into_iter().rev().fold(innermost, |inner, mut outer| {
        outer.bodies_mut().next().expect("it is a loop or a guard").push(inner);
        outer
    })
}
