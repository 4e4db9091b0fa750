//! Simplifies statements, learning from each loop and condition on the way in.
//!
//! ```text
//! for x in 0..n { if x < 8 { f[min(x, 7)] = 0 } }     becomes     for x in 0..min(n, 8) { f[x] = 0 }
//! ```

use kallitype_ir::{Expr, Loop, LoopKind, Op, Stmt, Symbol, Symbols, Traits, Type, deep, interrupt};

use crate::{Linear, Simplifier, conjuncts, offset, scale, sub};

impl Simplifier {
    pub fn simplify_body(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let mut out = Vec::with_capacity(body.len());
        self.simplify_into(body, &mut out);
        out
    }

    /// Also replaces unrolled loops by copies of their bodies, each simplified as it is made.
    pub fn simplify_and_unroll(&mut self, body: Vec<Stmt>, symbols: &mut Symbols) -> Vec<Stmt> {
        self.unrolling = Some(std::mem::take(symbols));
        let unrolled = self.simplify_body(body);
        *symbols = self.unrolling.take().unwrap_or_default();
        unrolled
    }

    /// Appends the simplified statements to `out`; only some, if the thread is interrupted.
    pub fn simplify_into(&mut self, body: Vec<Stmt>, out: &mut Vec<Stmt>) {
        let mark = self.mark();
        for mut stmt in body.into_iter().take_while(|_| interrupt::check().is_ok()) {
            for expr in stmt.exprs_mut() {
                *expr = self.simplify(expr);
            }
            deep(|| match stmt {
                Stmt::Let(symbol, value) if value.args().is_empty() && !value.has(Traits::READ) => {
                    self.assume_equal(&Expr::var(value.ty(), &symbol), &value);
                }
                // Copies of a body end up in one list, where each needs a variable of its own.
                Stmt::Let(symbol, value)
                    if value.has(Traits::READ)
                        && let Some(symbols) = &mut self.unrolling =>
                {
                    let copy = symbols.fresh(symbol.name());
                    self.assume_equal(&Expr::var(value.ty(), &symbol), &Expr::var(value.ty(), &copy));
                    out.push(Stmt::Let(copy, value));
                }
                Stmt::For(nest) => self.simplify_loop(nest, out),
                Stmt::If { condition, then, otherwise } => self.simplify_if(condition, then, otherwise, out),
                other => {
                    self.assume_binding(&other);
                    out.push(other);
                }
            });
        }
        self.rewind(mark);
    }

    /// Learns what a `Let` says about its variable. Other statements say nothing.
    pub fn assume_binding(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(symbol, value) if value.ty() == Type::INDEX && *value.op() == Op::Promise => {
                self.assume_loop(symbol, &value.args()[1], &offset(&value.args()[2], 1));
            }
            Stmt::Let(symbol, value) if value.ty().is_integer() && !value.ty().is_vector() => {
                let range = self.range(value);
                self.assume_range(&Expr::var(value.ty(), symbol), range);
            }
            _ => {}
        }
    }

    /// Runs `inside` on each body of `stmt`, with what is known there assumed.
    pub fn within<E>(
        &mut self,
        stmt: &mut Stmt,
        mut inside: impl FnMut(&mut Self, &mut Vec<Stmt>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mark = self.mark();
        match stmt {
            Stmt::For(nest) => {
                self.assume_loop(&nest.var, &nest.begin, &nest.end);
                deep(|| inside(self, &mut nest.body))?;
            }
            Stmt::If { condition, then, otherwise } => {
                self.assume(condition);
                deep(|| inside(self, then))?;
                self.rewind(mark);
                if !otherwise.is_empty() {
                    self.assume_not(condition);
                    deep(|| inside(self, otherwise))?;
                }
            }
            _ => {}
        }
        self.rewind(mark);
        Ok(())
    }

    pub fn assume_not(&mut self, condition: &Expr) {
        let plain = if *condition.op() == Op::Likely { &condition.args()[0] } else { condition };
        let negated = self.not(plain);
        self.assume(&negated);
    }

    fn simplify_if(&mut self, condition: Expr, then: Vec<Stmt>, otherwise: Vec<Stmt>, out: &mut Vec<Stmt>) {
        if let Some(holds) = condition.as_bool() {
            return self.simplify_into(if holds { then } else { otherwise }, out);
        }
        let mut stmt = Stmt::If { condition, then, otherwise };
        let Ok(()) = self.within(&mut stmt, |this, body| {
            *body = this.simplify_body(std::mem::take(body));
            Ok::<_, std::convert::Infallible>(())
        });
        if stmt.bodies().any(|body| !body.is_empty()) {
            out.push(stmt);
        }
    }

    fn simplify_loop(&mut self, mut nest: Loop, out: &mut Vec<Stmt>) {
        let on_host =
            matches!(nest.kind, LoopKind::Serial | LoopKind::Parallel | LoopKind::Unrolled | LoopKind::Vectorized);
        let extent = sub(&nest.end, &nest.begin);
        let mark = self.mark();
        if self.range(&extent).high <= 0 {
            return;
        }
        let expands =
            |copies: &i64| (on_host && *copies == 1) || (self.unrolling.is_some() && nest.kind == LoopKind::Unrolled);
        if let Some(copies) = extent.as_i64().filter(expands) {
            for (copy, body) in (0..).zip(std::iter::repeat_n(nest.body, copies as usize)) {
                self.assume_equal(&Expr::var(Type::INDEX, &nest.var), &offset(&nest.begin, copy));
                self.simplify_into(body, out);
                self.rewind(mark);
            }
            return;
        }
        self.assume_loop(&nest.var, &nest.begin, &nest.end);
        nest.body = self.simplify_body(nest.body);
        self.rewind(mark);
        if matches!(nest.kind, LoopKind::Serial | LoopKind::Parallel) {
            self.absorb_guard(&mut nest);
        }
        if !nest.body.is_empty() {
            out.push(Stmt::For(nest));
        }
    }

    /// Turns a condition around the whole body of a loop into tighter bounds, as far as it can be solved.
    fn absorb_guard(&mut self, nest: &mut Loop) {
        while let [Stmt::If { condition, then, otherwise }] = nest.body.as_mut_slice()
            && otherwise.is_empty()
        {
            let mut unsolved = Vec::new();
            for part in conjuncts(condition) {
                if !self.narrow(&nest.var, &part, &mut nest.begin, &mut nest.end) {
                    unsolved.push(part);
                }
            }
            let Some(left) = unsolved.into_iter().reduce(|a, b| Expr::binary(Op::And, &a, &b)) else {
                nest.body = std::mem::take(then);
                continue;
            };
            *condition = if *condition.op() == Op::Likely { Expr::unary(Op::Likely, &left) } else { left };
            break;
        }
    }

    /// Narrows `begin..end` to exactly where `condition` holds, if that is linear in `var`; else returns false.
    pub fn narrow(&mut self, var: &Symbol, condition: &Expr, begin: &mut Expr, end: &mut Expr) -> bool {
        let (op @ (Op::Le | Op::Eq), [a, b]) = condition.parts() else { return false };
        if a.ty() != Type::INDEX || condition.has(Traits::READ) || condition.newest() != var.id() {
            return false;
        }
        let (moving, fixed) = Linear::difference(a, b).unmarked().split(|atom, _| atom.newest() == var.id());
        let [(atom, coefficient)] = moving.terms.as_slice() else { return false };
        if atom.as_var().is_none() {
            return false;
        }
        let signs: &[i64] = if *op == Op::Eq { &[1, -1] } else { &[1] };
        for sign in signs {
            let limit = self.div(&fixed.clone().times(-sign).to_index(), &Expr::index(coefficient.saturating_abs()));
            if coefficient.signum() == *sign {
                *end = self.min(end, &offset(&limit, 1));
            } else {
                *begin = self.max(begin, &scale(&limit, -1));
            }
        }
        true
    }
}
