//! Moves scalar arithmetic out of the loops that it does not depend on, and spells linear forms as plain arithmetic.
//!
//! Every operation is total, so computing one early is always safe. Back ends then need no such pass, and bounds are
//! computed once on the host and not in every task and GPU thread.

use kallitype_arith::Linear;
use kallitype_ir::{Expr, ExprMap, Op, Result, Stmt, Symbol, Symbols, Traits, Type, deep, interrupt};
use rustc_hash::FxHashMap;

use crate::context::Context;

pub fn hoist_invariants(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let mut hoister = Hoister {
        symbols: &mut cx.symbols,
        lists: Vec::new(),
        bound: FxHashMap::default(),
        depths: ExprMap::default(),
    };
    *body = hoister.list(std::mem::take(body), None);
    Ok(())
}

/// A list of statements that is being rebuilt.
#[derive(Default)]
struct List {
    done: Vec<Stmt>,
    is_loop_body: bool,
    /// What expressions become when they are computed in this list.
    computed: ExprMap<Expr>,
    /// The variables that hold expressions for the loops inside this list.
    named: ExprMap<Expr>,
    /// The keys of `depths` that lose their meaning when this list ends.
    measured: Vec<Expr>,
}

struct Hoister<'a> {
    symbols: &'a mut Symbols,
    lists: Vec<List>,
    /// The list that binds each variable. Arguments are bound by the first.
    bound: FxHashMap<Symbol, usize>,
    /// The outermost list in which all the variables of an expression are bound.
    depths: ExprMap<usize>,
}

impl Hoister<'_> {
    fn list(&mut self, body: Vec<Stmt>, loop_var: Option<&Symbol>) -> Vec<Stmt> {
        let here = self.lists.len();
        self.lists.push(List { is_loop_body: loop_var.is_some(), ..List::default() });
        self.bound.extend(loop_var.map(|var| (var.clone(), here)));
        for mut stmt in body.into_iter().take_while(|_| interrupt::check().is_ok()) {
            stmt.exprs_mut().into_iter().for_each(|expr| *expr = self.value(expr, here));
            let var = match &stmt {
                Stmt::For(nest) => Some(nest.var.clone()),
                _ => None,
            };
            stmt.bodies_mut().for_each(|inner| *inner = deep(|| self.list(std::mem::take(inner), var.as_ref())));
            let binds = match &stmt {
                Stmt::Let(symbol, _) | Stmt::Allocate(kallitype_ir::Allocation { buffer: symbol, .. }) => vec![symbol],
                Stmt::Request(request) => request.results.iter().map(|(symbol, _)| symbol).collect(),
                _ => Vec::new(),
            };
            self.bound.extend(binds.into_iter().map(|symbol| (symbol.clone(), here)));
            self.lists[here].done.push(stmt);
        }
        let list = self.lists.pop().unwrap_or_default();
        for expr in &list.measured {
            self.depths.remove(expr);
        }
        list.done
    }

    fn depth(&mut self, expr: &Expr) -> usize {
        match expr.op() {
            Op::Var(symbol) => return self.bound.get(symbol).copied().unwrap_or(0),
            _ if expr.newest() == 0 => return 0,
            _ => {}
        }
        if let Some(depth) = self.depths.get(expr) {
            return *depth;
        }
        let depth = deep(|| expr.args().iter().map(|arg| self.depth(arg)).max().unwrap_or(0));
        self.depths.insert(expr.clone(), depth);
        self.lists[depth].measured.push(expr.clone());
        depth
    }

    /// The list to compute `expr` in for use in list `user`: just outside the loops that it does not depend on.
    fn best_list(&mut self, expr: &Expr, user: usize) -> usize {
        if expr.has(Traits::READ) || expr.ty().is_vector() || matches!(expr.op(), Op::Extern(_)) {
            return user;
        }
        (self.depth(expr)..user).find(|at| self.lists[at + 1].is_loop_body).unwrap_or(user)
    }

    /// `expr`, rewritten for use in list `user`.
    fn value(&mut self, expr: &Expr, user: usize) -> Expr {
        if expr.args().is_empty() {
            return expr.clone();
        }
        if !expr.has(Traits::READ) {
            let outermost = self.depth(expr);
            if let Some(named) = self.lists[outermost..=user].iter().find_map(|list| list.named.get(expr)) {
                return named.clone();
            }
        }
        let at = self.best_list(expr, user);
        let value = self.computed(expr, at);
        if at == user || value.args().is_empty() {
            return value;
        }
        let symbol = self.symbols.fresh("t");
        let var = Expr::var(expr.ty(), &symbol);
        self.lists[at].done.push(Stmt::Let(symbol, value));
        self.lists[at].named.insert(expr.clone(), var.clone());
        var
    }

    fn computed(&mut self, expr: &Expr, at: usize) -> Expr {
        if let Some(done) = self.lists[at].computed.get(expr) {
            return done.clone();
        }
        let result = deep(|| match expr.parts() {
            (Op::Promise, [value, ..]) => self.value(value, at),
            (Op::Linear { .. }, _) => self.sum(&Linear::of(expr), expr.ty(), at),
            (Op::Le | Op::Eq, [left, right]) if matches!(left.op(), Op::Linear { .. }) && right.is_const() => {
                let (inner, outer) = self.by_invariance(&Linear::difference(left, right), at);
                let sides = [inner, outer.times(-1)].map(|side| self.value(&side.to_expr(left.ty()), at));
                expr.with_args(sides)
            }
            (_, args) => expr.with_args(args.iter().map(|arg| self.value(arg, at))),
        });
        self.lists[at].computed.insert(expr.clone(), result.clone());
        result
    }

    /// The terms that must be computed in list `at`, and the rest with the constant.
    fn by_invariance(&mut self, form: &Linear, at: usize) -> (Linear, Linear) {
        form.split(|atom, _| self.best_list(atom, at) == at)
    }

    fn sum(&mut self, form: &Linear, ty: Type, at: usize) -> Expr {
        // The constant goes last, where an address can absorb it and neighbouring taps share the rest.
        if form.constant != 0 {
            let varying = self.value(&Linear { constant: 0, ..form.clone() }.to_expr(ty), at);
            return Expr::binary(Op::Add, &varying, &Expr::int(ty, form.constant));
        }
        let (mut inner, mut outer) = self.by_invariance(form, at);
        if inner.terms.is_empty() {
            std::mem::swap(&mut inner, &mut outer);
        }
        inner.terms.sort_by_key(|(_, coefficient)| *coefficient < 0);
        let mut sum = (!outer.terms.is_empty()).then(|| self.value(&outer.to_expr(ty), at));
        for (atom, coefficient) in &inner.terms {
            let atom = self.value(atom, at);
            let times = |factor: i64| {
                if factor == 1 { atom.clone() } else { Expr::binary(Op::Mul, &atom, &Expr::int(ty, factor)) }
            };
            sum = Some(match sum {
                Some(sum) if *coefficient < 0 => Expr::binary(Op::Sub, &sum, &times(coefficient.saturating_neg())),
                Some(sum) => Expr::binary(Op::Add, &sum, &times(*coefficient)),
                None => times(*coefficient),
            });
        }
        sum.unwrap_or(Expr::int(ty, 0))
    }
}
