//! Moves constant limits on a truncated float onto the float, where they spare the conversion its own checks.
//!
//! ```text
//! max(min(int32(f), 6), 0)     becomes     int32(max(min(6.0, f), 0.0))
//! ```

use kallitype_ir::{Expr, Op, Type};

/// How many limits and casts are looked through.
const MOST_STEPS: u32 = 4;
/// The limits that are exact as floats. A negative one would not treat a NaN as zero.
const LIMITS: std::ops::RangeInclusive<i128> = 0..=1 << f32::MANTISSA_DIGITS;

/// The same value as a conversion of a clamped float, if `clamp` limits a conversion.
pub fn before_conversion(clamp: &Expr) -> Option<Expr> {
    // An index may be held in more bits, and would not saturate where an `int32` does.
    Some(clamped_float(clamp, MOST_STEPS)?.cast(Type::I32).cast(clamp.ty()))
}

/// The float that `expr` is the truncation of.
fn clamped_float(expr: &Expr, steps: u32) -> Option<Expr> {
    if steps == 0 || !expr.ty().is_signed() || expr.ty().bits != 32 {
        return None;
    }
    match expr.parts() {
        (Op::Cast, [float]) if matches!(float.ty().element(), Type::F32 | Type::F64) => Some(float.clone()),
        (Op::Cast, [same]) => clamped_float(same, steps - 1),
        (op @ (Op::Min | Op::Max), [value, limit]) => {
            let limit = limit.as_uniform_int().filter(|limit| LIMITS.contains(limit))?;
            let float = clamped_float(value, steps - 1)?;
            let limit = Expr::number(float.ty(), limit as i64);
            // NaN stands for zero, so it must pass an upper limit and lose to a lower one.
            Some(match op {
                Op::Min => Expr::binary(Op::Min, &limit, &float).with_strict(true),
                _ => Expr::binary(Op::Max, &float, &limit),
            })
        }
        _ => None,
    }
}
