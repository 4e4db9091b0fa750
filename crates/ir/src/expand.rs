//! Compound operations in terms of basic ones, for back ends that lack them.
//!
//! ```text
//! halving_add(a, b)     becomes     (a & b) + ((a ^ b) >> 1)
//! ```

use crate::{Code, Combiner, Expr, FixedOp, MathFn, Op, Type};

impl Combiner {
    /// The value that changes nothing that it is combined with.
    pub fn identity(self, ty: Type) -> Expr {
        match self {
            Self::Minimum => Expr::float(ty, f64::INFINITY),
            Self::Maximum => Expr::float(ty, f64::NEG_INFINITY),
            Self::Min => Expr::int(ty, ty.range().1),
            Self::Max => Expr::int(ty, ty.range().0),
            Self::And => Expr::int(ty, -1),
            Self::Mul => Expr::number(ty, 1),
            Self::Add | Self::Or | Self::Xor => Expr::number(ty, 0),
        }
    }
}

impl Expr {
    /// This one node, scalar or vector, without its `Fixed`, `AbsDiff`, `Abs`, `Minimum`, `Maximum`, `Mux`, `Dot` or
    /// float `Mod`; `None` for any other. The result has none of those outside the operands, and no type wider than 64 bits.
    pub fn expand(&self) -> Option<Expr> {
        let ty = self.ty();
        let float =
            |op, operands: &[&Expr]| Expr::new(ty, op, operands.iter().copied().cloned()).with_strict(self.is_strict());
        Some(match self.parts() {
            (Op::Mod, [a, b]) if ty.is_float() => {
                let quotient = float(Op::Math(MathFn::Floor), &[&float(Op::Div, &[a, b])]);
                let remainder = float(Op::Sub, &[a, &float(Op::Mul, &[b, &quotient])]);
                // In this order a NaN passes through.
                let limited = |op: Op, limit: &Expr, value: &Expr| Expr::binary(op, limit, value).with_strict(true);
                let zero = Expr::number(ty, 0);
                let [low, high] = match b.unbroadcast().as_float() {
                    Some(divisor) if divisor > 0.0 => [zero, b.clone()],
                    _ => [limited(Op::Min, b, &zero), limited(Op::Max, b, &zero)],
                };
                limited(Op::Max, &low, &limited(Op::Min, &high, &remainder))
            }
            (Op::Abs, [a]) if ty.is_float() => clear_sign(a),
            (Op::AbsDiff, [a, b]) if ty.is_float() => clear_sign(&float(Op::Sub, &[a, b])),
            (Op::Minimum, [a, b]) => ordered_extremum(Op::Min, a, b),
            (Op::Maximum, [a, b]) => ordered_extremum(Op::Max, a, b),
            (Op::Abs, [a]) => distance(a, &constant(a, 0), ty),
            (Op::AbsDiff, [a, b]) => distance(a, b, ty),
            (Op::Mux, [selector, choices @ .., last]) => {
                let mut chosen = last.clone();
                for (index, choice) in choices.iter().enumerate().rev() {
                    if index as i128 <= selector.ty().range().1 {
                        chosen = Expr::select(&with_constant(Op::Eq, selector, index as i128), choice, &chosen);
                    }
                }
                chosen
            }
            (Op::Dot, [sum, a, b]) => {
                let products = mul(&a.cast(ty), &b.cast(ty));
                let group = u32::from(a.ty().lanes / ty.lanes);
                let layer = |first: u32| (0..ty.lanes.into()).map(|lane: u32| lane * group + first).collect();
                let layers = (0..group).map(|first| Expr::new(ty, Op::Shuffle(layer(first)), [products.clone()]));
                layers.fold(sum.clone(), |sum, layer| add(&sum, &layer))
            }
            (Op::Fixed(FixedOp::SaturatingCast), [a]) => saturating_cast(a, ty),
            (Op::Fixed(op), [a, b]) => two_operands(*op, a, b)?,
            (Op::Fixed(op), [a, b, shift]) => scaled_product(a, b, shift, *op == FixedOp::RoundingMulShiftRight),
            _ => return None,
        })
    }
}

/// `value` in the type of `like`.
fn constant(like: &Expr, value: i128) -> Expr {
    Expr::int(like.ty().element(), value).broadcast(like.ty().lanes)
}

fn with_constant(op: Op, a: &Expr, b: i128) -> Expr {
    Expr::binary(op, a, &constant(a, b))
}

macro_rules! shorthand {
    ($($name:ident => $op:ident),*) => {$(
        fn $name(a: &Expr, b: &Expr) -> Expr {
            Expr::binary(Op::$op, a, b)
        }
    )*};
}

shorthand!(add => Add, sub => Sub, mul => Mul, min => Min, max => Max, and => And, or => Or, xor => Xor, shl => Shl, shr => Shr);

fn clear_sign(a: &Expr) -> Expr {
    let bits = Expr::new(a.ty().with_code(Code::UInt), Op::Reinterpret, [a.clone()]);
    Expr::new(a.ty(), Op::Reinterpret, [with_constant(Op::And, &bits, bits.ty().range().1 >> 1)])
}

/// Taken both ways round, `Min` and `Max` disagree only about a NaN or about two zeros. Either way the union of their
/// bits is right, but for the sign of a maximum.
fn ordered_extremum(op: Op, a: &Expr, b: &Expr) -> Expr {
    let word = a.ty().with_code(Code::UInt);
    let bits = |a, b| Expr::new(word, Op::Reinterpret, [Expr::binary(op.clone(), a, b).with_strict(true)]);
    let forwards = bits(a, b);
    let backwards = bits(b, a);
    let mut union = or(&forwards, &backwards);
    if op == Op::Max {
        let disputed_sign = with_constant(Op::And, &xor(&forwards, &backwards), 1 << (word.bits - 1));
        union = xor(&union, &disputed_sign);
    }
    Expr::new(a.ty(), Op::Reinterpret, [union])
}

fn distance(a: &Expr, b: &Expr, ty: Type) -> Expr {
    sub(&max(a, b).cast(ty), &min(a, b).cast(ty))
}

fn saturating_cast(a: &Expr, ty: Type) -> Expr {
    if ty.is_float() || a.ty().is_float() {
        return a.cast(ty);
    }
    let (low, high) = ty.range();
    let (least, greatest) = a.ty().range();
    let a = if greatest > high { with_constant(Op::Min, a, high) } else { a.clone() };
    if least < low { with_constant(Op::Max, &a, low) } else { a }.cast(ty)
}

fn two_operands(op: FixedOp, a: &Expr, b: &Expr) -> Option<Expr> {
    let (least, greatest) = a.ty().range();
    let signed = a.ty().is_signed();
    let half_of_unshared = || with_constant(Op::Shr, &xor(a, b), 1);
    // `a` is first clamped to where the result has room for `b`.
    let clamped = |low: Expr, high: Expr| max(&min(a, &high), &low);
    let below = with_constant(Op::Min, b, 0);
    let above = with_constant(Op::Max, b, 0);
    Some(match op {
        FixedOp::SaturatingAdd if signed => {
            add(&clamped(sub(&constant(a, least), &below), sub(&constant(a, greatest), &above)), b)
        }
        FixedOp::SaturatingSub if signed => {
            sub(&clamped(with_constant(Op::Add, &above, least), with_constant(Op::Add, &below, greatest)), b)
        }
        FixedOp::SaturatingAdd => add(&min(a, &Expr::unary(Op::Not, b)), b),
        FixedOp::SaturatingSub => sub(&max(a, b), b),
        FixedOp::HalvingAdd => add(&and(a, b), &half_of_unshared()),
        FixedOp::RoundingHalvingAdd => sub(&or(a, b), &half_of_unshared()),
        FixedOp::HalvingSub => sub(&half_of_unshared(), &and(&Expr::unary(Op::Not, a), b)),
        FixedOp::RoundingShiftRight => add(&shr(a, b), &last_bit_out(a, b)),
        _ => return None,
    })
}

/// The highest bit that shifting right by `amount` drops; zero if it drops none.
fn last_bit_out(a: &Expr, amount: &Expr) -> Expr {
    match amount.as_uniform_int() {
        Some(..=0) => constant(a, 0),
        Some(known) => with_constant(Op::And, &shr(a, &constant(amount, known - 1)), 1),
        None => {
            let bit = with_constant(Op::And, &shr(a, &with_constant(Op::Sub, amount, 1)), 1);
            Expr::select(&with_constant(Op::Le, amount, 0), &constant(a, 0), &bit)
        }
    }
}

fn scaled_product(a: &Expr, b: &Expr, shift: &Expr, round: bool) -> Expr {
    let ty = a.ty();
    if ty.bits == 64 {
        return scaled_long_product(a, b, shift, round);
    }
    let wide = ty.with_bits(ty.bits * 2);
    let product = mul(&a.cast(wide), &b.cast(wide));
    let shift = widened_amount(shift, wide.with_code(Code::UInt));
    let shifted = shr(&product, &shift);
    saturating_cast(&if round { add(&shifted, &last_bit_out(&product, &shift)) } else { shifted }, ty)
}

/// A cast that leaves a constant amount plain to see.
fn widened_amount(amount: &Expr, ty: Type) -> Expr {
    amount.as_uniform_int().map_or_else(|| amount.cast(ty), |known| Expr::int(ty.element(), known).broadcast(ty.lanes))
}

/// Works on the 128-bit product as two words, built from 32-bit halves.
fn scaled_long_product(a: &Expr, b: &Expr, shift: &Expr, round: bool) -> Expr {
    let ty = a.ty();
    let word = shift.ty();
    let halves =
        |x: &Expr| (with_constant(Op::And, &x.cast(word), 0xffff_ffff), with_constant(Op::Shr, &x.cast(word), 32));
    let (a0, a1) = halves(a);
    let (b0, b1) = halves(b);
    let first = halves(&add(&mul(&a1, &b0), &halves(&mul(&a0, &b0)).1));
    let second = halves(&add(&mul(&a0, &b1), &first.0));
    let mut high = add(&add(&mul(&a1, &b1), &first.1), &second.1).cast(ty);
    if ty.is_signed() {
        high = sub(&sub(&high, &and(&with_constant(Op::Shr, a, 63), b)), &and(&with_constant(Op::Shr, b, 63), a));
    }
    let low = mul(a, b).cast(word);

    // The low word of the product shifted right. A signed amount lets `high` move either way.
    let low_word = |amount: &Expr| {
        let onward = with_constant(Op::Sub, &with_constant(Op::Min, amount, 192).cast(word.with_code(Code::Int)), 64);
        let up = shl(&high, &sub(&constant(&onward, 0), &onward));
        or(&shr(&low, amount), &up.cast(word)).cast(ty)
    };
    let result = low_word(shift);
    let rest = shr(&high, shift);
    let (least, greatest) = ty.range();
    let extension = if ty.is_signed() { with_constant(Op::Shr, &result, 63) } else { constant(a, 0) };
    let mut rounded = result.clone();
    if round {
        let half = with_constant(Op::And, &low_word(&with_constant(Op::Sub, shift, 1)), 1);
        let stays = or(&with_constant(Op::Eq, shift, 0), &with_constant(Op::Eq, &result, greatest));
        rounded = Expr::select(&stays, &result, &add(&result, &half));
    }
    let limit = Expr::select(&with_constant(Op::Lt, &rest, 0), &constant(a, least), &constant(a, greatest));
    Expr::select(&Expr::binary(Op::Eq, &rest, &extension), &rounded, &limit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Symbol, Tape, Value};

    const INTEGERS: [Type; 8] = [Type::U8, Type::I8, Type::U16, Type::I16, Type::U32, Type::I32, Type::U64, Type::I64];

    /// The ends of the range, and what lies around zero and some powers of two.
    fn samples(ty: Type) -> Vec<u64> {
        if ty.is_float() {
            return [0.0, -0.0, 1.0, -2.5, 7.25, 1e4, f64::INFINITY, f64::NAN]
                .map(|value| Value::float(ty, value).to_slot())
                .into();
        }
        let bits = ty.bits;
        let near = [0, 1 << (bits / 2), 1 << (bits - 1), bits.into(), 2 * i128::from(bits), 0x9e37_79b9_7f4a_7c15];
        near.into_iter().flat_map(|value: i128| [value - 1, value, value + 1]).map(|value| value as u64).collect()
    }

    fn every_byte(ty: Type) -> Vec<u64> {
        if ty.bits == 8 { (0..256).collect() } else { samples(ty) }
    }

    fn check(op: Op, ty: Type, operands: &[(Type, Vec<u64>)]) {
        let variables: Vec<_> = operands.iter().map(|(ty, _)| (Symbol::unique("v"), *ty)).collect();
        let operand = |((symbol, ty), (_, values)): (&(Symbol, Type), &(Type, Vec<u64>))| match values[..] {
            [only] => Value::from_slot(*ty, only).into(),
            _ => Expr::var(*ty, symbol),
        };
        let node = Expr::new(ty, op, variables.iter().zip(operands).map(operand));
        let expanded = node.expand().unwrap();
        assert!(!expanded.any(|inner| inner.expand().is_some() || inner.ty().bits > 64));
        let tape = Tape::new(&variables, [&node, &expanded]).unwrap();
        let mut slots = vec![0; operands.len()];
        let mut registers = Vec::new();
        for mut case in 0..operands.iter().map(|(_, values)| values.len()).product() {
            for (slot, (_, values)) in slots.iter_mut().zip(operands) {
                *slot = values[case % values.len()];
                case /= values.len();
            }
            tape.run(&slots, &mut registers).unwrap();
            let [want, got] = [0, 1].map(|position| tape.result(&registers, position));
            assert!(
                want == got || want.as_float().is_nan() && got.as_float().is_nan(),
                "{node:?} of {slots:x?}: {got:?}, not {want:?}"
            );
        }
        let vector = Expr::new(ty.with_lanes(4), node.op().clone(), node.args().iter().map(|arg| arg.broadcast(4)));
        let mixed = |inner: &Expr| {
            *inner.op() != Op::Broadcast && inner.args().iter().any(|arg| arg.ty().lanes != inner.ty().lanes)
        };
        assert!(vector.expand().is_some_and(|expanded| expanded.ty() == vector.ty() && !expanded.any(mixed)));
    }

    #[test]
    fn two_operand_operations() {
        use FixedOp::*;
        for ty in INTEGERS {
            let pair = [(ty, every_byte(ty)), (ty, every_byte(ty))];
            for op in [SaturatingAdd, SaturatingSub, HalvingAdd, HalvingSub, RoundingHalvingAdd] {
                check(Op::Fixed(op), ty, &pair);
            }
            check(Op::AbsDiff, ty.with_code(Code::UInt), &pair);
            for amount in [Code::Int, Code::UInt].map(|code| ty.with_code(code)) {
                for amounts in [every_byte(amount), vec![0], vec![3], vec![u64::MAX]] {
                    check(Op::Fixed(RoundingShiftRight), ty, &[pair[0].clone(), (amount, amounts)]);
                }
            }
        }
    }

    #[test]
    fn scaled_products() {
        for ty in INTEGERS {
            let unsigned = ty.with_code(Code::UInt);
            let top = u64::from(ty.bits) - 1;
            for op in [FixedOp::MulShiftRight, FixedOp::RoundingMulShiftRight] {
                check(Op::Fixed(op), ty, &[(ty, every_byte(ty)), (ty, every_byte(ty)), (unsigned, vec![top])]);
                check(Op::Fixed(op), ty, &[(ty, samples(ty)), (ty, samples(ty)), (unsigned, samples(unsigned))]);
            }
        }
    }

    #[test]
    fn casts_magnitudes_and_choices() {
        for from in INTEGERS {
            let operand = (from, every_byte(from));
            for to in INTEGERS.into_iter().chain([Type::BOOL, Type::F32]) {
                check(Op::Fixed(FixedOp::SaturatingCast), to, std::slice::from_ref(&operand));
            }
            check(Op::Abs, from.with_code(Code::UInt), std::slice::from_ref(&operand));
            let choices = (0..300).map(|choice| (Type::I32, vec![choice]));
            check(Op::Mux, Type::I32, &[operand].into_iter().chain(choices).collect::<Vec<_>>());
        }
    }

    #[test]
    fn float_operations() {
        for ty in [Type::F16, Type::BF16, Type::F32, Type::F64] {
            let pair = [(ty, samples(ty)), (ty, samples(ty))];
            check(Op::Mod, ty, &pair);
            check(Op::AbsDiff, ty, &pair);
            check(Op::Minimum, ty, &pair);
            check(Op::Maximum, ty, &pair);
            check(Op::Abs, ty, &pair[..1]);
        }
    }
}
