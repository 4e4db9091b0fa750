//! Keeps a comparison with a parameter or a constant right when that is near the end of its range.
//!
//! In canonical form `x < p` is `x - p <= -1`, which overflows 32-bit lanes if `p` stands for "no limit". Here the
//! arguments' side is computed apart, in 64 bits, and is then saturated. A GPU's scalars have 32 bits too, so the bounds
//! that were solved from such a comparison saturate there.

use kallitype_arith::{Linear, Range, Simplifier};
use kallitype_ir::{Expr, ExprMap, FixedOp, LoopKind, Op, Result, Rewriter, Stmt, Symbol, Traits, Type, deep};

use crate::context::Context;

/// A parameter within this range can be added to coordinates.
const HARMLESS: Range = Range { low: -1 << 24, high: 1 << 24 };
const LARGE_CONSTANT: u64 = 1 << 30;

pub fn saturate_limits(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let last_argument = cx.arith.last_argument;
    let moves = |expr: &Expr| expr.newest() > last_argument || expr.has(Traits::READ);
    let (lanes, saturated, large) = Default::default();
    let mut limits = Limits {
        arith: &mut cx.arith,
        moves,
        has_gpu: cx.module.target.default_gpu_api().is_some(),
        lanes,
        saturated,
        large,
    };
    limits.visit_loops(body, false);
    let mut rewriter = Rewriter::new(moves, |expr| limits.separate(expr));
    Stmt::map_exprs(body, |expr| rewriter.apply(expr));
    Ok(())
}

struct Limits<'a, Moves> {
    arith: &'a mut Simplifier,
    /// Whether an expression depends on more than the arguments.
    moves: Moves,
    has_gpu: bool,
    /// The variables of vectorised loops in kernels.
    lanes: Vec<Symbol>,
    saturated: ExprMap<Expr>,
    large: ExprMap<bool>,
}

impl<Moves: Fn(&Expr) -> bool> Limits<'_, Moves> {
    fn separate(&mut self, expr: Expr) -> Expr {
        if self.has_gpu && matches!(expr.op(), Op::Min | Op::Max) {
            let saturate_fixed = |arg: &Expr| if (self.moves)(arg) { arg.clone() } else { self.saturate(arg) };
            return expr.with_args(expr.args().iter().map(saturate_fixed));
        }
        let (Op::Le | Op::Eq, [left, right]) = expr.parts() else { return expr };
        if left.ty() != Type::INDEX {
            return expr;
        }
        let (moving, fixed) = Linear::difference(left, right).split(|atom, _| (self.moves)(atom));
        let (moving, limit) = (moving.to_index(), fixed.times(-1).to_index());
        let saturates = self.has_gpu && self.is_large(&moving);
        if moving.is_const() || !saturates && !self.is_large(&limit) {
            return expr;
        }
        let sides = [if saturates { self.saturate(&moving) } else { moving }, self.saturate(&limit)];
        if self.lanes.iter().any(|var| expr.mentions(var)) {
            // This keeps the order, and stops each lane's offset from moving over to the saturated side.
            let flip = |side: Expr| Expr::binary(Op::Xor, &side.cast(Type::U32), &Expr::int(Type::U32, 1u32 << 31));
            return expr.with_args(sides.map(flip));
        }
        expr.with_args(sides)
    }

    fn visit_loops(&mut self, body: &mut [Stmt], in_kernel: bool) {
        for stmt in body {
            let mut is_kernel = false;
            if let Stmt::For(nest) = stmt {
                is_kernel = matches!(nest.kind, LoopKind::GpuBlock(..));
                match nest.kind {
                    LoopKind::Serial if in_kernel => {
                        (nest.begin, nest.end) = (self.saturate(&nest.begin), self.saturate(&nest.end));
                    }
                    LoopKind::Vectorized if in_kernel => self.lanes.push(nest.var.clone()),
                    _ => {}
                }
            }
            stmt.bodies_mut().for_each(|inner| deep(|| self.visit_loops(inner, in_kernel || is_kernel)));
        }
    }

    /// Whether an index can be far from every coordinate, because a parameter or a constant can.
    fn is_large(&mut self, index: &Expr) -> bool {
        if let Some(known) = self.large.get(index) {
            return *known;
        }
        let is_large = match index.parts() {
            _ if index.ty() != Type::INDEX => false,
            (Op::Const(_) | Op::Linear { .. }, _) if Linear::of(index).constant.unsigned_abs() > LARGE_CONSTANT => true,
            (Op::Cast, _) => !(self.moves)(index),
            (Op::Linear { .. } | Op::Min | Op::Max | Op::Select | Op::Div, args) => {
                deep(|| args.iter().any(|arg| self.is_large(arg)))
            }
            _ => false,
        } && !self.arith.range(index).within(HARMLESS);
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
            _ if !(self.moves)(index) => {
                let capped = self.arith.cast(index, Type::OFFSET);
                let capped = Expr::binary(Op::Min, &capped, &Expr::int(Type::OFFSET, i32::MAX));
                Expr::binary(Op::Max, &capped, &Expr::int(Type::OFFSET, i32::MIN)).cast(Type::INDEX)
            }
            Op::Linear { .. } => self.saturate_sum(&Linear::of(index)),
            _ => index.with_args(index.args().iter().map(|arg| self.saturate(arg))),
        });
        self.saturated.insert(index.clone(), result.clone());
        result
    }

    fn saturate_sum(&mut self, sum: &Linear) -> Expr {
        let (moving, fixed) = sum.split(|atom, _| (self.moves)(atom));
        let (large, small) = moving.split(|atom, factor| factor.abs() == 1 && self.is_large(atom));
        let mut total = small.to_index().cast(Type::I32);
        for (term, sign) in large.terms.into_iter().chain([(fixed.to_index(), 1)]) {
            let op = if sign < 0 { FixedOp::SaturatingSub } else { FixedOp::SaturatingAdd };
            total = Expr::binary(Op::Fixed(op), &total, &self.saturate(&term).cast(Type::I32));
        }
        total.cast(Type::INDEX)
    }
}
