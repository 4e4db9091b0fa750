//! The operands that each operation takes.

use crate::{Code, Expr, FixedOp, MathFn, Op, Piece, Type};

/// Whether `operand` is a scalar or has a lane for each of `ty`.
pub(super) fn spreads(operand: Type, ty: Type) -> bool {
    operand.lanes == 1 || operand.lanes == ty.lanes
}

pub(super) fn is_mask(mask: Type, ty: Type) -> bool {
    mask == Type::BOOL.with_lanes(ty.lanes)
}

/// Whether the node has the operands that its operation asks for. It does not look inside them.
pub fn is_well_typed(expr: &Expr) -> bool {
    let ty = expr.ty();
    let types: Vec<_> = expr.args().iter().map(Expr::ty).collect();
    let all = |types: &[Type]| types.iter().all(|each| *each == ty);
    let same = |count: usize| types.len() == count && all(&types);
    let numeric = ty.code != Code::Handle;
    let amount = |amount: Type| amount.is_integer() && (amount.bits, amount.lanes) == (ty.bits, ty.lanes);
    let magnitude = |of: Type| ty == if of.code == Code::Int { of.with_code(Code::UInt) } else { of };
    let well_typed = match (expr.op(), &types[..]) {
        (Op::Const(bits), []) => {
            let wrapped = !ty.is_integer() || ty.wrap(i128::from(*bits)) as u64 == *bits;
            wrapped && !ty.is_vector()
        }
        (Op::Var(_) | Op::Undef, []) => true,
        (Op::Cast | Op::Fixed(FixedOp::SaturatingCast), [a]) => a.lanes == ty.lanes,
        (Op::Reinterpret, [a]) => u32::from(a.bits) * u32::from(a.lanes) == u32::from(ty.bits) * u32::from(ty.lanes),
        (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod | Op::Min | Op::Max, _) => numeric && same(2),
        (Op::Minimum | Op::Maximum, _) => ty.is_float() && same(2),
        (Op::Neg, _) => ty.is_float() && same(1),
        (Op::Abs, [a]) => magnitude(*a),
        (Op::AbsDiff, [a, b]) => a == b && magnitude(*a),
        (Op::Eq | Op::Ne | Op::Lt | Op::Le, [a, b]) => a == b && is_mask(ty, *a),
        (Op::And | Op::Or | Op::Xor, _) => ty.is_integer() && same(2),
        (Op::Not | Op::PopCount | Op::LeadingZeros | Op::TrailingZeros, _) => ty.is_integer() && same(1),
        (Op::Shl | Op::Shr | Op::Fixed(FixedOp::RoundingShiftRight), [a, b]) => {
            ty.is_integer() && *a == ty && amount(*b)
        }
        (Op::Select, [condition, a, b]) => condition.is_bool() && spreads(*condition, ty) && all(&[*a, *b]),
        (Op::Mux, [selector, choices @ ..]) => {
            selector.is_integer() && spreads(*selector, ty) && !choices.is_empty() && all(choices)
        }
        (Op::Math(MathFn::IsNan | MathFn::IsInf | MathFn::IsFinite), _) => {
            matches!(types[..], [a] if a.is_float() && is_mask(ty, a))
        }
        (Op::Math(function), _) => {
            use MathFn::*;
            let fast =
                matches!(function, FastExp | FastLog | FastPow | FastSin | FastCos | FastInverse | FastInverseSqrt);
            let count = match function {
                Fma => 3,
                Pow | FastPow | Atan2 => 2,
                _ => 1,
            };
            same(count) && if fast { ty.element() == Type::F32 } else { ty.is_float() }
        }
        (Op::Fixed(FixedOp::MulShiftRight | FixedOp::RoundingMulShiftRight), _) => {
            ty.is_integer() && types == [ty, ty, ty.with_code(Code::UInt)]
        }
        (Op::Fixed(op), _) => *op != FixedOp::SaturatingCast && ty.is_integer() && same(2),
        (Op::Extern(_), _) => types.iter().all(|each| spreads(*each, ty)),
        (Op::Call { .. }, _) => types.iter().all(|each| *each == Type::I32),
        (Op::Print(pieces) | Op::Require(pieces), [condition, value, shown @ ..]) => {
            condition.is_bool() && *value == ty && pieces.iter().filter(|p| **p == Piece::Value).count() == shown.len()
        }
        (Op::Bundle, [_, ..]) => all(&types),
        (Op::Likely, _) => same(1),
        (Op::Promise, _) => same(3),
        (Op::Linear { coefficients, .. }, _) => ty.is_index() && same(coefficients.len()),
        (Op::Element(_), _) => types.iter().all(|each| each.element() == Type::INDEX && spreads(*each, ty)),
        (Op::Load { .. }, [offset, mask @ ..]) => {
            offset.is_index() && spreads(*offset, ty) && mask.len() < 2 && mask.iter().all(|mask| is_mask(*mask, ty))
        }
        (Op::Broadcast, [a]) => ty.is_vector() && *a == ty.element(),
        (Op::Lanes(lanes), []) => lanes.len() == usize::from(ty.lanes),
        (Op::Shuffle(picks), _) => {
            let available: u32 = types.iter().map(|each| u32::from(each.lanes)).sum();
            picks.len() == usize::from(ty.lanes)
                && picks.iter().all(|pick| *pick < available)
                && types.iter().all(|each| each.element() == ty.element())
        }
        (Op::InThread, [value, thread]) => *value == ty && !ty.is_vector() && *thread == Type::INDEX,
        (Op::Dot, [sum, a, b]) => *sum == ty && a.lanes == b.lanes && a.lanes.is_multiple_of(ty.lanes),
        (Op::Reduce(_), [a]) => a.element() == ty,
        _ => false,
    };
    ty.exists() && well_typed
}
