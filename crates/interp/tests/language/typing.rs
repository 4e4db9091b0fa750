use kallitype_ir::MathFn;
use kallitype_lang::algorithm::Param;
use kallitype_lang::ops::*;

use super::*;

const NAMED: [Type; 10] =
    [Type::BOOL, Type::U8, Type::I8, Type::U16, Type::I32, Type::U32, Type::F16, Type::BF16, Type::F32, Type::F64];

fn unknown(ty: Type) -> Expr {
    Param::new("p", ty, here()).unwrap().expr()
}

/// The expected types are those that Halide 21 gives.
#[test]
fn results_have_halides_types() {
    let [b, u8, i8, u16, i32, u32, f16, bf16, f32, f64] = &NAMED.map(unknown);
    let cases = [
        (add(u8, 1), "uint8"),
        (add(u8, int(1)), "int32"),
        (add(u32, 1i64 << 31), "int64"),
        (add(u16, i8), "int16"),
        (add(b, u8), "uint8"),
        (mul(b, b), "bool"),
        (add(f16, i32), "float16"),
        (add(f16, bf16), "bfloat16"),
        (mul(u8, 1.5), "float32"),
        (mul(f16, 0.1), "float32"),
        (mul(0.1, f64), "float64"),
        (and(u8, u16), "uint16"),
        (shl(u8, i32), "uint32"),
        (shl(1, u8), "int32"),
        (shr(u8, -1), "uint8"),
        (abs(i8), "uint8"),
        (absd(i8, u8), "uint8"),
        (clamp(i32, u8, 1.0), "int32"),
        (select(b, 1, u8), "uint8"),
        (select(1, 1, 2.5), "float32"),
        (pow(i32, 2), "int32"),
        (pow(f32, f64), "float32"),
        (math(MathFn::Floor, i32), "float32"),
        (math(MathFn::Sqrt, bf16), "float32"),
        (lerp(0, u8, f32), "uint8"),
        (widening_sub(u8, u8), "int16"),
        (widening_mul(u8, i8), "int16"),
        (widening_shift_right(i8, u16), "int32"),
        (rounding_shift_right(u8, 1), "uint8"),
        (mul_shift_right(i8, i8, 7), "int8"),
        (concat_bits(&[i8.into(), i8.into()]), "int16"),
    ];
    for (position, (result, expected)) in cases.into_iter().enumerate() {
        assert_eq!(result.unwrap().ty().to_string(), expected, "case {position}");
    }
    assert_eq!(mul(f64, 0.1).unwrap().args()[1].as_float(), Some(0.1));
}

#[test]
fn what_would_lose_a_value_is_refused() {
    let [b, u8, i8, u16, i32, _, f16, _, f32, f64] = &NAMED.map(unknown);
    assert_refused(add(u8, 256), "256 would change");
    assert_refused(eq(u8, -1), "-1 would change");
    assert_refused(add(f16, 2049), "2049 would change");
    assert_refused(select(b, u8, 300), "300 would change");
    assert_refused(select(b, u8, u16), "one type");
    assert_refused(select(u8, 1, 2), "must be a bool");
    assert_refused(add(lt(u8, 1).unwrap(), true), "cast them");
    assert_refused(clamp(u8, 0, i32), "cannot hold the bound");
    assert_refused(and(u8, i8), "both signed");
    assert_refused(shl(1, f32), "needs integers");
    assert_refused(lerp(f32, f32, i32), "weight");
    assert_refused(widening_add(f64, f64), "no type is wider");
    assert_refused(reinterpret(Type::U8, i32), "32 bits");
    assert_refused(cast(Type::int(24), i32), "cannot have the type");
    assert_refused(add(unknown(Type::HANDLE), unknown(Type::HANDLE)), "handle");
}

#[test]
fn every_operation_on_every_pair_of_types_is_refused_or_well_typed() {
    type Binary = fn(Operand, Operand) -> Result<Expr>;
    let operations: [Binary; 38] = [
        add,
        div,
        modulo,
        floor_div,
        min,
        ge,
        ne,
        absd,
        xor,
        shl,
        pow,
        fast_pow,
        atan2,
        hypot,
        div_round_to_zero,
        mod_round_to_zero,
        saturating_sub,
        halving_sub,
        widening_sub,
        widening_mul,
        widening_shift_left,
        widen_right_mul,
        rounding_shift_left,
        rounding_shift_right,
        |a, b| rounding_mul_shift_right(&a, &a, b),
        |a, b| lerp(&a, &a, b),
        |a, b| clamp(a, &b, &b),
        |a, b| select(true, a, b),
        |a, b| mux(a, &[b.clone(), b]),
        |a, b| cast(a.expr().ty(), b),
        |a, b| reinterpret(a.expr().ty(), b),
        |a, b| saturating_cast(a.expr().ty(), b),
        |a, b| extract_bits(a.expr().ty(), b, 3),
        |a, b| concat_bits(&[a, b]),
        |a, _| neg(abs(a)?),
        |a, _| popcount(count_leading_zeros(a)?),
        |a, _| fract(a),
        |a, _| math(MathFn::FastSin, a),
    ];
    let typed = NAMED.into_iter().chain([Type::I64, Type::U64, Type::HANDLE]).map(|ty| Operand::from(unknown(ty)));
    let operands: Vec<Operand> = typed.chain([1.into(), (-3).into(), Operand::Int(i128::MIN), 0.5.into()]).collect();
    for (position, operation) in operations.iter().enumerate() {
        for (a, b) in operands.iter().flat_map(|a| operands.iter().map(move |b| (a, b))) {
            if let Ok(result) = operation(a.clone(), b.clone()) {
                let ill_typed = |node: &Expr| !kallitype_ir::is_well_typed(node) || check_type(node.ty()).is_err();
                assert!(!result.any(ill_typed), "operation {position} on {} and {}", a.expr().ty(), b.expr().ty());
            }
        }
    }
}
