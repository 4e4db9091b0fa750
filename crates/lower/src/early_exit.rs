//! Ends a loop once an iteration has done nothing for a reason that stays, since the rest then do nothing either.
//!
//! ```text
//! for r in 0..500 { if z[0] < 4 { z[0] = z[0] * z[0] + c } }
//! ```
//!
//! becomes
//!
//! ```text
//! for r in 0..500 { let runs = z[0] < 4;  if runs { z[0] = z[0] * z[0] + c };  break unless runs }
//! ```
//!
//! Runs after vectorising, which has made the condition "in any lane".

use kallitype_arith::conjuncts;
use kallitype_ir::{Combiner, Expr, Loop, LoopKind, Op, Result, Stmt, Symbol, Symbols, Traits, Type};

use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::{any_stmt, is_collective, is_let};

pub fn exit_early(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    Stmt::edit_all(body, &mut |stmt| {
        if let Stmt::For(nest @ Loop { kind: LoopKind::Serial, .. }) = stmt
            && nest.body.iter().all(|inner| is_let(inner) || is_guarded(inner))
            && nest.body.iter().any(is_guarded)
            && let Some(body) = with_exit(&mut cx.symbols, nest)
            && !any_stmt(&body, is_collective)
        {
            nest.body = body;
        }
    });
    Ok(())
}

fn is_guarded(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::If { otherwise, .. } if otherwise.is_empty())
}

/// The body, which has only bindings and guarded statements, with a way out.
fn with_exit(symbols: &mut Symbols, nest: &Loop) -> Option<Vec<Stmt>> {
    let mut known = Bindings { var: &nest.var, values: Vec::new() };
    let mut body = Vec::new();
    let mut flags = Vec::new();
    for mut stmt in nest.body.iter().cloned() {
        match &mut stmt {
            Stmt::Let(symbol, value) => known.values.push((symbol.clone(), known.expanded(value))),
            Stmt::If { condition, .. } => {
                let lasting = known.lasting_part(condition).filter(|part| known.expanded(part).has(Traits::READ))?;
                let symbol = symbols.fresh("runs");
                flags.push(Expr::var(Type::BOOL, &symbol));
                if lasting == *condition {
                    *condition = Expr::var(Type::BOOL, &symbol);
                }
                body.push(Stmt::Let(symbol, lasting));
            }
            _ => {}
        }
        body.push(stmt);
    }
    body.push(Stmt::BreakUnless(flags.into_iter().reduce(|a, b| Expr::binary(Op::Or, &a, &b))?));
    Some(body)
}

/// The variable of a loop, and those that its body has bound so far, in terms of that one and older ones.
struct Bindings<'a> {
    var: &'a Symbol,
    values: Vec<(Symbol, Expr)>,
}

impl Bindings<'_> {
    fn expanded(&self, expr: &Expr) -> Expr {
        if self.values.is_empty() { expr.clone() } else { expr.substitute(&self.values.iter().cloned().collect()) }
    }

    fn is_fixed(&self, expr: &Expr) -> bool {
        !self.expanded(expr).any(|node| node.as_var() == Some(self.var) || matches!(node.op(), Op::Extern(_)))
    }

    /// What `condition` implies and, while memory stays as it is, cannot come to hold again.
    fn lasting_part(&self, condition: &Expr) -> Option<Expr> {
        if self.only_fades(&self.expanded(condition)) {
            return Some(condition.clone());
        }
        if let (Op::Reduce(Combiner::Or), [lanes]) = condition.parts() {
            return Some(condition.with_args([self.lasting_part(&self.expanded(lanes))?]));
        }
        let parts = conjuncts(condition).into_iter().filter(|part| self.only_fades(&self.expanded(part)));
        parts.reduce(|a, b| Expr::binary(Op::And, &a, &b))
    }

    fn only_fades(&self, condition: &Expr) -> bool {
        match condition.parts() {
            _ if self.is_fixed(condition) => true,
            (Op::And | Op::Or | Op::Reduce(_) | Op::Broadcast | Op::Shuffle(_), parts) => {
                parts.iter().all(|part| self.only_fades(part))
            }
            (Op::Lt | Op::Le, [value, limit]) => self.is_fixed(limit) && self.rises(value),
            _ => false,
        }
    }

    /// Whether a value is an index that does not fall as the loop goes on.
    fn rises(&self, value: &Expr) -> bool {
        match value.parts() {
            (Op::Cast, [index]) if value.ty().element() == Type::I32 => self.rises(index),
            _ if !value.ty().is_index() => false,
            (Op::Broadcast | Op::Add, parts) => parts.iter().all(|part| self.is_fixed(part) || self.rises(part)),
            _ => {
                let form = kallitype_arith::Linear::of(value);
                let var = index_var(self.var);
                form.terms.iter().all(|(atom, factor)| if *atom == var { *factor > 0 } else { self.is_fixed(atom) })
            }
        }
    }
}
