//! Reductions along rows whose terms cannot be combined in any order, such as `argmax`.
//!
//! The lanes that share a row take turns to show their terms, and all of them make every update.

use kallitype_arith::{add, sub};
use kallitype_ir::{Allocation, Cell, Expr, Memory, Op, Stmt, Store, Type};

use super::block::Block;
use super::elementwise::under;
use super::nest::Nest;
use super::span::Span;
use crate::exprs::{all_of, index_var};

impl Block<'_> {
    pub fn reduce_in_order(&mut self, nest: &Nest, sides: [&Span; 2]) -> Vec<Stmt> {
        let reads_state =
            |expr: &Expr| expr.any(|node| nest.stores.iter().any(|it| node.op().symbol() == Some(&it.buffer)));
        let (late, early): (Vec<Expr>, Vec<Expr>) = nest.conditions.iter().cloned().partition(reads_state);
        let mut terms: Vec<Expr> = Vec::new();
        for expr in nest.stores.iter().map(|store| &store.value).chain(&late) {
            expr.visit(|node| {
                let is_term = sides[1].moves(node) && !reads_state(node);
                terms.extend((is_term && !terms.contains(node)).then(|| node.clone()));
                !is_term
            });
        }
        let limits = [sides[1].limits(), self.unmet_limits(nest)].concat();
        let early = Nest { conditions: early, ..nest.clone() };
        let lanes = 1 << self.layout.bits_along_a_row().count();
        let thread = self.layout.thread.clone();
        let first_lane = sub(&thread, &self.cx.arith.rem(&thread, &Expr::index(lanes)));

        let mut body = Vec::new();
        for run in self.own_cells(sides[1]).chunk_by(|a, b| a.row == b.row && a.column + 1 == b.column) {
            let mut shown = Vec::new();
            for own in run {
                let counts = self.condition_at(&early, &limits, sides, *own);
                let mut values = vec![self.bind(counts.clone(), &mut body)];
                for term in &terms {
                    let value = self.value_at(term, sides, *own);
                    values.push(self.bind_where(&counts, value, &mut body));
                }
                shown.push(values);
            }
            let lane = self.cx.symbols.fresh("lane");
            let owner = add(&first_lane, &index_var(&lane));
            let mut turn = Vec::new();
            for values in shown {
                let values: Vec<Expr> = values.iter().map(|value| self.shown_by(value, &owner, &mut turn)).collect();
                let with_terms = |expr: &Expr| replaced(expr, &terms, &values[1..]);
                let tests: Vec<Expr> =
                    late.iter().map(|test| self.value_at(&with_terms(test), sides, run[0])).collect();
                let condition = all_of(&mut self.cx.arith, values[..1].iter().chain(&tests));
                turn.extend(under(condition, self.update(nest, &with_terms, sides, run[0])));
            }
            body.push(Stmt::serial(&lane, &Expr::index(0), &Expr::index(lanes), turn));
        }
        self.unless_empty(nest, body)
    }

    fn update(&mut self, nest: &Nest, with_terms: &dyn Fn(&Expr) -> Expr, sides: [&Span; 2], own: Cell) -> Vec<Stmt> {
        let mut body = Vec::new();
        let mut values = Vec::new();
        for store in &nest.stores {
            let value = self.value_at(&with_terms(&store.value), sides, own);
            values.push(self.bind(value, &mut body));
        }
        body.extend(nest.stores.iter().zip(values).map(|(store, value)| self.assign(&store.buffer, own, value)));
        body
    }

    /// As [`Block::bind`], but it reads memory only where `condition` holds, which may be what keeps it within bounds.
    fn bind_where(&mut self, condition: &Expr, value: Expr, out: &mut Vec<Stmt>) -> Expr {
        let buffer = self.cx.symbols.fresh("term");
        let ty = value.ty();
        let at = vec![Expr::index(0)];
        let store = |value: Expr| Stmt::Store(Store::plain(&buffer, at.clone(), value));
        out.push(Stmt::Allocate(Allocation {
            buffer: buffer.clone(),
            ty: held(ty),
            extents: vec![Expr::index(1)],
            memory: Memory::Stack,
        }));
        out.push(store(Expr::number(held(ty), 0)));
        out.extend(under(condition.clone(), vec![store(value.cast(held(ty)))]));
        let bound = self.bind(Expr::new(held(ty), Op::Element(buffer.clone()), at.clone()), out);
        out.push(Stmt::Free(buffer));
        bound.cast(ty)
    }

    fn shown_by(&mut self, value: &Expr, thread: &Expr, out: &mut Vec<Stmt>) -> Expr {
        let theirs = self.value_in_thread(&value.cast(held(value.ty())), thread, out);
        self.bind(theirs, out).cast(value.ty())
    }
}

/// The type in which a value goes through memory or a shuffle.
fn held(ty: Type) -> Type {
    if ty.is_index() || ty.is_bool() { Type::I32 } else { ty }
}

/// `expr` with each of the `terms` replaced, the largest first.
fn replaced(expr: &Expr, terms: &[Expr], values: &[Expr]) -> Expr {
    match terms.iter().position(|term| term == expr) {
        Some(at) => values[at].clone(),
        None => expr.with_args(expr.args().iter().map(|arg| replaced(arg, terms, values))),
    }
}
