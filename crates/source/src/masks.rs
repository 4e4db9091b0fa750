//! C has no vector of `bool`. A comparison gives a mask, with all bits of a lane alike and lanes as wide as those
//! compared, and a choice needs one as wide as its values. So a vector of `bool` is only ever printed as a mask of
//! some width, which is written as a `Reinterpret` of it.

use kallitype_ir::{Combiner, Expr, Op, Type};

/// The width of a mask that nothing else decides.
const USUAL_BITS: u8 = 32;

fn is_bool_vector(expr: &Expr) -> bool {
    expr.ty().is_bool() && expr.ty().is_vector()
}

fn mask(conditions: &Expr, bits: u8) -> Expr {
    Expr::new(Type::int(bits).with_lanes(conditions.ty().lanes), Op::Reinterpret, [conditions.clone()])
}

/// `value` as a variable keeps it.
pub fn kept(value: &Expr) -> Expr {
    if is_bool_vector(value) { mask(value, USUAL_BITS) } else { value.clone() }
}

/// Whether `condition` holds in any lane.
pub fn any(condition: &Expr) -> Expr {
    if is_bool_vector(condition) {
        Expr::new(Type::BOOL, Op::Reduce(Combiner::Or), [kept(condition)])
    } else {
        condition.clone()
    }
}

/// This one node in terms of masks, if it needs them.
pub fn spelled_out(expr: &Expr) -> Option<Expr> {
    let ty = expr.ty();
    Some(match expr.parts() {
        (Op::Reinterpret, [conditions]) if is_bool_vector(conditions) => mask_of(conditions, ty),
        (Op::Min, [a, b]) if ty.is_vector() => Expr::select(&Expr::binary(Op::Lt, a, b), a, b),
        (Op::Max, [a, b]) if ty.is_vector() => Expr::select(&Expr::binary(Op::Lt, b, a), a, b),
        (Op::Select, [conditions, a, b]) if is_bool_vector(conditions) => {
            Expr::select(&mask(conditions, ty.bits), a, b)
        }
        (Op::Shuffle(_), [conditions]) if is_bool_vector(conditions) => {
            Expr::binary(Op::Ne, &Expr::new(Type::I32, expr.op().clone(), [kept(conditions)]), &Expr::int(Type::I32, 0))
        }
        _ => return None,
    })
}

fn mask_of(conditions: &Expr, ty: Type) -> Expr {
    let operand = |arg: &Expr, bits: u8| {
        if arg.ty().is_vector() {
            return mask(arg, bits);
        }
        Expr::select(arg, &Expr::int(Type::int(bits), -1), &Expr::int(Type::int(bits), 0))
    };
    let at =
        |bits: u8, op: Op| Expr::new(ty.with_bits(bits), op, conditions.args().iter().map(|arg| operand(arg, bits)));
    match conditions.parts() {
        (Op::Var(_), _) => kept(conditions).cast(ty),
        (Op::Select, [condition, a, b]) => Expr::select(condition, &mask(a, ty.bits), &mask(b, ty.bits)),
        (Op::Ne, [a, _]) if a.ty().is_bool() => at(ty.bits, Op::Xor),
        (Op::Eq, [a, _]) if a.ty().is_bool() => Expr::unary(Op::Not, &at(ty.bits, Op::Xor)),
        (op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), [a, b]) => {
            Expr::new(ty.with_bits(a.ty().bits), op.clone(), [a.clone(), b.clone()]).cast(ty)
        }
        // Its operands may have too many lanes for wider masks.
        (op @ Op::Shuffle(_), _) => at(ty.bits.min(USUAL_BITS), op.clone()).cast(ty),
        (op, _) => at(ty.bits, op.clone()),
    }
}
