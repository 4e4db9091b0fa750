//! Walks over expressions that meet each distinct node once and cannot overflow the stack.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Expr, Op, Symbol, deep};

pub type ExprMap<T> = FxHashMap<Expr, T>;
pub type ExprSet = FxHashSet<Expr>;

/// Rebuilds expressions from the leaves up, remembering results across calls.
pub struct Rewriter<Enter, Leave> {
    enter: Enter,
    leave: Leave,
    done: ExprMap<Expr>,
}

impl<Enter: Fn(&Expr) -> bool, Leave: FnMut(Expr) -> Expr> Rewriter<Enter, Leave> {
    /// Subexpressions that `enter` declines stay as they are. `leave` gets each other node, with new operands.
    pub fn new(enter: Enter, leave: Leave) -> Self {
        Self { enter, leave, done: ExprMap::default() }
    }

    pub fn apply(&mut self, expr: &Expr) -> Expr {
        if !(self.enter)(expr) {
            return expr.clone();
        }
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let rebuilt = deep(|| expr.with_args(expr.args().iter().map(|arg| self.apply(arg))));
        let result = (self.leave)(rebuilt);
        self.done.insert(expr.clone(), result.clone());
        result
    }
}

impl Expr {
    /// Shows each distinct node to `enter`, parents first and from left to right. It returns whether to go inside.
    pub fn visit(&self, enter: impl FnMut(&Expr) -> bool) {
        self.visit_unseen(&mut ExprSet::default(), enter);
    }

    /// Like [`Expr::visit`], but skips what is in `seen`, which can so be shared among expressions.
    pub fn visit_unseen(&self, seen: &mut ExprSet, mut enter: impl FnMut(&Expr) -> bool) {
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            if seen.insert(expr.clone()) && enter(expr) {
                pending.extend(expr.args().iter().rev());
            }
        }
    }

    /// Whether `test` holds for any node.
    pub fn any(&self, mut test: impl FnMut(&Expr) -> bool) -> bool {
        let mut found = false;
        self.visit(|expr| {
            found = found || test(expr);
            !found
        });
        found
    }

    pub fn mentions(&self, variable: &Symbol) -> bool {
        if self.newest() <= variable.id() {
            return self.newest() == variable.id();
        }
        let mut found = false;
        self.visit(|expr| {
            found = found || expr.newest() == variable.id();
            !found && expr.newest() > variable.id()
        });
        found
    }

    /// Rebuilds the expression from the leaves up, passing every node through `leave`.
    pub fn rewrite(&self, leave: impl FnMut(Expr) -> Expr) -> Expr {
        Rewriter::new(|_| true, leave).apply(self)
    }

    /// Replaces variables, all at once, without simplifying.
    pub fn substitute(&self, values: &FxHashMap<Symbol, Expr>) -> Expr {
        let oldest = values.keys().map(Symbol::id).min().unwrap_or(u64::MAX);
        let replace = |expr: Expr| match expr.op() {
            Op::Var(symbol) => values.get(symbol).cloned().unwrap_or(expr),
            _ => expr,
        };
        Rewriter::new(|expr| expr.newest() >= oldest, replace).apply(self)
    }
}
