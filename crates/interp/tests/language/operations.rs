use kallitype_lang::ops::boundary::Boundary;
use kallitype_lang::ops::*;

use super::*;

#[test]
fn boundary_conditions() -> Result<()> {
    let cases = [
        (Boundary::ConstantExterior(vec![9.into()]), [9, 9, 9, 9, 1, 2, 3, 9, 9, 9, 9]),
        (Boundary::RepeatEdge, [1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3]),
        (Boundary::RepeatImage, [3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1]),
        (Boundary::MirrorImage, [3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1]),
        (Boundary::MirrorInterior, [1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]),
    ];
    for (boundary, expected) in cases {
        let data = [row(Type::U8, &[1, 2, 3])];
        assert_eq!(ints(&boundary.of_input("b", &data[0].0, None, here())?, &data, &[(-4, 11)])?, expected);
        let one = boundary.of_func("b", &data[0].0.to_func(here())?, &[Some((int(1), int(1)))], here())?;
        let outside = if expected[0] == 9 { 9 } else { 2 };
        assert_eq!(ints(&one, &data, &[(-1, 4)])?, [outside, outside, 2, outside]);
    }
    Ok(())
}

#[test]
fn integer_lerp_is_the_nearest_value() -> Result<()> {
    let [x] = vars(["x"]);
    for ty in [Type::U8, Type::I8, Type::I16, Type::U32, Type::I32] {
        let (least, greatest) = ty.range();
        for (zero, one) in [(least, greatest), (greatest, least), (greatest, greatest), (3, 100)] {
            let f = func([&x], lerp(Expr::int(ty, zero), Expr::int(ty, one), cast(Type::U8, &x)?)?)?;
            let nearest = |weight: i128| (2 * (zero * (255 - weight) + one * weight) + 255).div_euclid(510);
            assert_eq!(ints(&f, &[], &[(0, 256)])?, (0..256).map(nearest).collect::<Vec<_>>());
        }
    }
    assert_eq!(evaluate(lerp(typed(Type::U8, 0), 255, 0.5)).as_int(), 127);
    assert_eq!(evaluate(lerp(typed(Type::U8, 0), 255, typed(Type::U16, 0x12ff))).as_int(), 0x13);
    assert_eq!(evaluate(lerp(2.0, 4.0, typed(Type::U8, 255))).as_float(), 4.0);
    Ok(())
}

#[test]
fn derived_integer_operations() {
    let byte = |value| typed(Type::U8, value);
    let signed = |value| typed(Type::I8, value);
    let cases = [
        (div_round_to_zero(-7, 2), -3),
        (div_round_to_zero(signed(-128), signed(-128)), 1),
        (mod_round_to_zero(-7, -2), -1),
        (mod_round_to_zero(-7, 0), 0),
        (pow(3, 5), 243),
        (rounding_shift_left(signed(7), -1), 4),
        (rounding_shift_left(signed(7), signed(-128)), 0),
        (widening_mul(byte(255), signed(-128)), -32640),
        (widening_sub(byte(0), byte(255)), -255),
        (extract_bits(Type::U8, 0x1234, 4), 0x23),
        (extract_bits(Type::I16, signed(-128), 4), 8),
        (concat_bits(&[signed(-1).into(), signed(1).into()]), 0x1ff),
        (saturating_cast(Type::U8, 300.0), 255),
        (saturating_cast(Type::BOOL, 2), 1),
        (mux(-1, &[1.into(), 2.into()]), 2),
        (select(false, byte(0), -2), 254),
        (and(Expr::int(Type::U32, u32::MAX), 0xff00_0000i64), 0xff00_0000),
    ];
    for (position, (expr, expected)) in cases.into_iter().enumerate() {
        assert_eq!(evaluate(expr).as_int(), expected, "case {position}");
    }
}

#[test]
fn random_numbers_are_uniform_and_independent() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let noise = random_float(None)?;
    let sample = |value: &Expr| -> Result<Vec<f64>> {
        let arrays = realize(&func([&x, &y], value)?, &[], &[(0, 64), (0, 64)])?;
        Ok(arrays[0].values().iter().map(|value| value.as_float() - 0.5).collect())
    };
    let covariance = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / 4096.0;
    let first = sample(&noise)?;
    let second = sample(&noise)?;
    assert!(first.iter().all(|value| (-0.5..0.5).contains(value)));
    assert!((covariance(&first, &first) - 1.0 / 12.0).abs() < 0.01);
    for other in [&first[1..], &first[64..], &second, &[0.25; 4096]] {
        assert!(covariance(&first, other).abs() < 0.01);
    }
    assert!(sample(&sub(&noise, &noise)?)?.iter().all(|value| *value == -0.5));
    Ok(())
}

#[test]
fn print_and_require() -> Result<()> {
    let [x] = vars(["x"]);
    let shown = print_when(eq(&x, 1)?, mul(&x, 7)?, &[Shown::Text("at".into()), Shown::Value(x.clone())])?;
    let f = func([&x], require(lt(&x, 3)?, shown, &[Shown::Value(x.clone()), Shown::Text("is too far".into())])?)?;
    let pipeline = Pipeline::new(&[f], &here())?;
    assert_eq!(Interpreter::new(&pipeline).realize_into(&mut [Array::zeros(Type::I32, &[(0, 3)])])?, ["7 at 1"]);
    assert_refused(Interpreter::new(&pipeline).realize(&[(0, 4)]), "3 is too far");
    Ok(())
}

#[test]
fn strict_float_marks_every_float_operation() -> Result<()> {
    let [x] = vars(["x"]);
    let strict = strict_float(cast(Type::I32, add(mul(add(&x, 1)?, 0.1)?, 0.5)?)?);
    let mut marks = Vec::new();
    strict.visit(|node| {
        if !node.args().is_empty() {
            marks.push(node.is_strict());
        }
        true
    });
    assert_eq!(marks, [true, true, true, true, false]);
    Ok(())
}
