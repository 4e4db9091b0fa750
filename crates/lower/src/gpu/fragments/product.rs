//! Recognises a nest that adds a product of two matrices to a third.

use kallitype_arith::{Linear, matrix_factors};
use kallitype_ir::{DeviceApi, Expr, MatrixInstruction, Op, Symbol, Type};

use super::nest::{Counter, Nest};
use crate::context::Context;
use crate::exprs::{buffer_read_by, index_var};
use crate::walk::elements_in;

/// `sum[i, j] += a(i, k) * b(j, k)`, where each of `i`, `j` and `k` is one counter or several.
pub struct Product {
    /// In the narrowest types that hold them.
    pub factors: [Expr; 2],
    pub depth: Vec<Counter>,
    pub sum: Type,
}

impl Product {
    pub fn of(nest: &Nest) -> Option<Self> {
        let (Op::Add, term) = nest.accumulation()? else { return None };
        let (pure, depth): (Vec<_>, Vec<_>) = nest.counters.iter().cloned().partition(|each| nest.is_pure(&each.var));
        let moves = |expr: &Expr, counter: &Counter| expr.mentions(&counter.var);
        // A zero in place of one factor would not hide a NaN in the other.
        let is_on_depth = |condition: &Expr| !pure.iter().any(|counter| moves(condition, counter));
        if depth.is_empty() || !nest.conditions.iter().all(is_on_depth) {
            return None;
        }

        let vars: Vec<Symbol> = pure.into_iter().map(|counter| counter.var).collect();
        Some(Self { factors: matrix_factors(term, &vars)?, depth, sum: term.ty() })
    }

    pub fn types(&self) -> [Type; 2] {
        self.factors.each_ref().map(Expr::ty)
    }

    /// The instruction that takes it, and the types that that wants the factors in.
    pub fn instruction(&self, cx: &Context, api: DeviceApi) -> Option<(&'static MatrixInstruction, [Type; 2])> {
        let types = self.types();
        cx.module.target.matrix_instruction(types, self.sum).filter(|_| api == DeviceApi::Cuda && !cx.arith.is_strict())
    }
}

/// Whether a step of `var` goes to the next element in memory, in the read of `value` that has the most coordinates
/// that vary.
pub fn is_dense_along(cx: &Context, nest: &Nest, value: &Expr, var: &Symbol) -> bool {
    let varying = |read: &Expr| read.args().iter().filter(|at| nest.varies(at)).count();
    let read = elements_in([value]).into_iter().rev().max_by_key(varying);
    read.is_some_and(|read| buffer_read_by(&read).is_some_and(|buffer| steps_by_one(cx, buffer, read.args(), var)))
}

/// The same, for one access. A clamp does not count.
pub fn steps_by_one(cx: &Context, buffer: &Symbol, coordinates: &[Expr], var: &Symbol) -> bool {
    let strides = cx.strides.get(buffer);
    let dense = strides.and_then(|strides| strides.iter().position(|stride| stride.as_i64() == Some(1))).unwrap_or(0);
    let mut slope = None;
    coordinates.get(dense).into_iter().for_each(|at| {
        at.visit(|node| {
            let here = if node.ty().is_index() { Linear::of(node).coefficient(&index_var(var)) } else { 0 };
            slope = slope.or((here != 0).then_some(here));
            slope.is_none()
        });
    });
    slope == Some(1)
}
