//! Keeps a comparison with a parameter or a constant right when that is near the end of its range.
//!
//! In canonical form `x < p` is `x - p <= -1`, which overflows 32-bit lanes if `p` stands for "no limit". Here the
//! arguments' side is computed apart, in 64 bits, and is then saturated:
//!
//! ```text
//! x - p <= -1    becomes    x <= index(clamp(offset(p) - 1, -2147483648, 2147483647))
//! ```
//!
//! A GPU's scalars have 32 bits too, so the loop bounds that were solved from such a comparison saturate there.

use kallitype_arith::{Linear, Range, Simplifier};
use kallitype_ir::{Expr, ExprMap, FixedOp, LoopKind, Op, Result, Rewriter, Stmt, Symbol, Type, deep};

use crate::context::Context;
use crate::exprs::{depends_only_on_arguments, offset_constant};
use crate::walk::is_block_loop;

/// A parameter within this range can be added to coordinates.
const HARMLESS: Range = Range { low: -1 << 24, high: 1 << 24 };
const LARGE_CONSTANT: u64 = 1 << 30;
const SIGN_BIT: u32 = 1 << 31;

pub fn saturate_limits(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let last_argument = cx.arith.last_argument;
    let mut saturator = Saturator {
        has_gpu: cx.has_gpu(),
        arith: &mut cx.arith,
        kernel_lanes: Vec::new(),
        saturated: ExprMap::default(),
        large: ExprMap::default(),
    };
    saturator.saturate_loop_bounds(body, false);
    let varies = |expr: &Expr| !depends_only_on_arguments(expr, last_argument);
    let mut rewriter = Rewriter::new(varies, |expr| saturator.rewrite_node(expr));
    Stmt::map_exprs(body, |expr| rewriter.apply(expr));
    Ok(())
}

struct Saturator<'a> {
    arith: &'a mut Simplifier,
    has_gpu: bool,
    /// The variables of vectorised loops in kernels.
    kernel_lanes: Vec<Symbol>,
    saturated: ExprMap<Expr>,
    large: ExprMap<bool>,
}

impl Saturator<'_> {
    /// Also finds `kernel_lanes`.
    fn saturate_loop_bounds(&mut self, body: &mut [Stmt], in_kernel: bool) {
        for stmt in body {
            match stmt {
                Stmt::For(nest) if in_kernel && nest.kind == LoopKind::Serial => {
                    nest.begin = self.saturate(&nest.begin);
                    nest.end = self.saturate(&nest.end);
                }
                Stmt::For(nest) if in_kernel && nest.kind == LoopKind::Vectorized => {
                    self.kernel_lanes.push(nest.var.clone());
                }
                _ => {}
            }
            let in_kernel = in_kernel || is_block_loop(stmt);
            for inner in stmt.bodies_mut() {
                deep(|| self.saturate_loop_bounds(inner, in_kernel));
            }
        }
    }

    fn rewrite_node(&mut self, expr: Expr) -> Expr {
        match expr.parts() {
            (Op::Min | Op::Max, args) if self.has_gpu => {
                expr.with_args(args.iter().map(|arg| if self.varies(arg) { arg.clone() } else { self.saturate(arg) }))
            }
            (Op::Le | Op::Eq, [left, right]) if left.ty() == Type::INDEX => {
                self.separate_sides(&expr, &Linear::difference(left, right))
            }
            _ => expr,
        }
    }

    /// A comparison of `difference` with zero, as one of what varies with what does not, if it could overflow.
    fn separate_sides(&mut self, comparison: &Expr, difference: &Linear) -> Expr {
        let (varying, fixed) = difference.split(|atom, _| self.varies(atom));
        let mut varying = varying.to_index();
        let limit = fixed.times(-1).to_index();
        let both_saturate = self.has_gpu && self.is_large(&varying);
        if varying.is_const() || !both_saturate && !self.is_large(&limit) {
            return comparison.clone();
        }
        if both_saturate {
            varying = self.saturate(&varying);
        }
        let sides = [varying, self.saturate(&limit)];
        if self.kernel_lanes.iter().any(|var| comparison.mentions(var)) {
            // This keeps the order, and stops each lane's offset from moving over to the saturated side.
            let flip = |side: Expr| Expr::binary(Op::Xor, &side.cast(Type::U32), &Expr::int(Type::U32, SIGN_BIT));
            return comparison.with_args(sides.map(flip));
        }
        comparison.with_args(sides)
    }

    fn varies(&self, expr: &Expr) -> bool {
        !depends_only_on_arguments(expr, self.arith.last_argument)
    }

    /// Whether an index can be far from every coordinate, because a parameter or a constant can.
    fn is_large(&mut self, index: &Expr) -> bool {
        if let Some(known) = self.large.get(index) {
            return *known;
        }
        let has_large_part = match index.parts() {
            _ if index.ty() != Type::INDEX => false,
            (Op::Const(_) | Op::Linear { .. }, _) if Linear::of(index).constant.unsigned_abs() > LARGE_CONSTANT => true,
            (Op::Cast, _) => !self.varies(index),
            (Op::Linear { .. } | Op::Min | Op::Max | Op::Select | Op::Div, args) => {
                deep(|| args.iter().any(|arg| self.is_large(arg)))
            }
            _ => false,
        };
        let is_large = has_large_part && !self.arith.range(index).within(HARMLESS);
        self.large.insert(index.clone(), is_large);
        is_large
    }

    /// `index`, computed so that it stops at the ends of the range of `int32`.
    fn saturate(&mut self, index: &Expr) -> Expr {
        if !self.is_large(index) {
            return index.clone();
        }
        if let Some(done) = self.saturated.get(index) {
            return done.clone();
        }
        let result = deep(|| match index.op() {
            _ if !self.varies(index) => {
                let wide = self.arith.cast(index, Type::OFFSET);
                let capped = Expr::binary(Op::Min, &wide, &offset_constant(i32::MAX.into()));
                Expr::binary(Op::Max, &capped, &offset_constant(i32::MIN.into())).cast(Type::INDEX)
            }
            Op::Linear { .. } => self.saturate_sum(&Linear::of(index)),
            _ => index.with_args(index.args().iter().map(|arg| self.saturate(arg))),
        });
        self.saturated.insert(index.clone(), result.clone());
        result
    }

    fn saturate_sum(&mut self, sum: &Linear) -> Expr {
        let (varying, fixed) = sum.split(|atom, _| self.varies(atom));
        let (large, small) = varying.split(|atom, factor| factor.abs() == 1 && self.is_large(atom));
        let mut total = small.to_index().cast(Type::I32);
        for (term, sign) in large.terms.into_iter().chain([(fixed.to_index(), 1)]) {
            let op = if sign < 0 { FixedOp::SaturatingSub } else { FixedOp::SaturatingAdd };
            total = Expr::binary(Op::Fixed(op), &total, &self.saturate(&term).cast(Type::I32));
        }
        total.cast(Type::INDEX)
    }
}
