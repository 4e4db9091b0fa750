//! Each part of the language reaches the right operation.

use kallitype::*;

use crate::{compile, values};

/// Computes many expressions of a parameter in one pipeline, and checks each as an `f64`.
fn check<T: Element>(value: T, cases: impl FnOnce(&Expr) -> Vec<(Expr, f64)>, tolerance: f64) -> Result<()> {
    let param = Param::<T>::new("v");
    let x = Var::new("x");
    let cases = cases(&(&param).into());
    let all = Func::new("all", [x], mux(x, Vec::from_iter(cases.iter().map(|(expr, _)| expr.cast::<f64>()))));
    let got: Buffer<f64, 1> = compile(&[&all])?.set(&param, value).run([cases.len()])?;
    for ((expr, expected), got) in cases.iter().zip(got.as_slice()?) {
        assert!((got - expected).abs() <= tolerance, "{expr} is {got}, not {expected}");
    }
    Ok(())
}

macro_rules! cases {
    ($v:ident: $($expr:expr => $expected:expr,)+) => { |$v: &Expr| vec![$(($expr, f64::from($expected))),+] };
}

#[test]
fn operators() -> Result<()> {
    let cases = cases! { v:
        v + 2 => -5, 2 - v => 9, v * 0.5 => -3.5, v / 2 => -4, v % 2 => 1, v / 0 => 0, -v => 7, !v => 6,
        v & 12 => 8, v | 2 => -5, v ^ 1 => -8, v << 1 => -14, v >> 1 => -4,
        v.div_trunc(2) => -3, v.rem_trunc(2) => -1, v.abs() => 7, v.abs_diff(3) => 10,
        v.lt(-7) => 0, v.le(-7) => 1, v.gt(-8) => 1, v.ge(0) => 0, v.eq(-7) & v.ne(0) => 1,
        v.min(0) => -7, v.max(0) => 0, v.clamp(-3, 3) => -3, select(v.lt(0), 1, 2) => 1, v.pow(2) => 49,
        v.cast::<u8>() => 249, v.saturating_cast::<u8>() => 0, v.reinterpret::<u32>() => u32::MAX - 6,
        v.extract_bits::<u8>(2) => 254, concat_bits((v.cast::<u8>(), 1u8)) => 505,
        v.count_ones() => 30, v.abs().leading_zeros() => 29, (v * 4).trailing_zeros() => 2,
    };
    check(-7i32, cases, 0.0)
}

#[test]
fn fixed_point() -> Result<()> {
    let cases = cases! { v:
        v + 100 => 45, v.saturating_add(100) => 255, v.saturating_sub(250) => 0,
        v.halving_add(100) => 150, v.rounding_halving_add(100) => 151, v.halving_sub(100) => 50,
        v.widening_add(v) => 402, v.widening_sub(255u8) => -54, v.widening_mul(v) => 40401,
        v.widening_shl(4) => 3216, v.widening_shr(1) => 100, v.rounding_shr(1) => 101, v.rounding_shl(0) => 201,
        Expr::from(1000u16).widen_right_add(v) => 1201, Expr::from(1000u16).widen_right_sub(v) => 799,
        Expr::from(3u16).widen_right_mul(v) => 603,
        v.mul_shr(v, 8u8) => 157, v.rounding_mul_shr(v, 8u8) => 158, v.lerp(1u8, 255u8) => 1,
    };
    check(201u8, cases, 0.0)
}

#[test]
fn float_functions() -> Result<()> {
    let f = 0.625f64;
    let cases = cases! { v:
        v.sqrt() => f.sqrt(), v.exp() => f.exp(), v.ln() => f.ln(), v.pow(1.5) => f.powf(1.5),
        v.floor() => 0, v.ceil() => 1, (v * 4).round_ties_even() => 2, (-v).trunc() => 0, (v + 2).fract() => f,
        v.sin() => f.sin(), v.cos() => f.cos(), v.tan() => f.tan(), v.asin() => f.asin(), v.acos() => f.acos(),
        v.atan() => f.atan(), v.atan2(-2.0) => f.atan2(-2.0), v.hypot(2.0) => f.hypot(2.0), v.erf() => 0.623241,
        v.sinh() => f.sinh(), v.cosh() => f.cosh(), v.tanh() => f.tanh(),
        v.asinh() => f.asinh(), (v + 1).acosh() => (f + 1.0).acosh(), v.atanh() => f.atanh(),
        v.fast_exp() => f.exp(), v.fast_ln() => f.ln(), v.fast_pow(1.5) => f.powf(1.5), v.fast_sin() => f.sin(),
        v.fast_cos() => f.cos(), v.fast_recip() => 1.6, v.fast_recip_sqrt() => 1.6f64.sqrt(),
        (-v).sqrt().is_nan() => 1, (v / 0.0).is_infinite() => 1, v.is_finite() => 1,
        v.cast::<f16>() * 2 => 1.25, v.cast::<bf16>() + 1 => 1.625, (v + 1).strict_float() => 1.625,
    };
    check(f as f32, cases, 1e-3)
}

#[test]
fn a_histogram_and_its_running_sum() -> Result<()> {
    let samples = Input::<u8, 1>::new("samples");
    let level = Var::new("level");
    let [each] = RDom::over("each", &samples).vars();
    let [bin] = RDom::new("bin", [(1, 3)]).vars();
    let counts = Func::new("counts", [level], 0u16);
    counts.accumulate(samples.at(each), 1)?;
    counts.update(0, 10)?;
    let running = Func::new("running", [level], counts.at(level));
    running.update(&bin, running.at(&bin - 1) + counts.at(&bin))?;
    let got: Buffer<u16, 1> = compile(&[&running])?.bind(&samples, &[3, 1, 3, 200, 3][..]).run([4])?;
    assert_eq!(got.as_slice()?, [10, 11, 11, 14]);
    Ok(())
}

#[test]
fn reductions_skip_what_a_restriction_leaves_out() -> Result<()> {
    let x = Var::new("x");
    let triangle = RDom::new("r", [(1, 3), (1, 3)]);
    let [i, j] = triangle.vars();
    triangle.restrict(i.lt(&j))?;
    let term = &i + &j;
    let ([at_i, at_j], most) = triangle.argmax(&term);
    let (_, least) = triangle.argmin(&term);
    let totals = [triangle.sum(&term), triangle.product(&term), triangle.minimum(&term), triangle.maximum(&term)];
    let all = totals.into_iter().chain([at_i, at_j, most, least, triangle.saturating_sum(term.max(i32::MAX))]);
    let all = Func::new("all", [x], mux(x, Vec::from_iter(all)));
    assert_eq!(values::<i32>(&all, 9)?, [12, 60, 3, 5, 2, 3, 5, 3, i32::MAX]);
    Ok(())
}

#[test]
fn tuples_and_several_outputs() -> Result<()> {
    let x = Var::new("x");
    let pair = Func::new("pair", [x], (x * 2, x.cast::<f32>() / 2));
    let [twice, half] = pair.tuple_at(x);
    let large = Func::new("large", [x], (twice + half).gt(3));
    let compiled = compile(&[&pair, &large])?;
    let (a, b, c): (Buffer<i32, 1>, Buffer<f32, 1>, Buffer<bool, 1>) = compiled.call().run([3])?;
    assert_eq!((a.as_slice()?, b.as_slice()?), (&[0, 2, 4][..], &[0.0, 0.5, 1.0][..]));
    assert_eq!(c.as_slice()?, [false, false, true]);
    Ok(())
}

#[test]
fn boundary_conditions() -> Result<()> {
    let x = Var::new("x");
    let table = Input::constant("table", Buffer::from_vec([3], vec![1u8, 2, 3])?);
    for (boundary, expected) in [
        (Boundary::RepeatEdge, [1, 1, 1, 2, 3, 3, 3]),
        (Boundary::RepeatImage, [2, 3, 1, 2, 3, 1, 2]),
        (Boundary::MirrorImage, [2, 1, 1, 2, 3, 3, 2]),
        (Boundary::MirrorInterior, [3, 2, 1, 2, 3, 2, 1]),
        (Boundary::constant(9), [9, 9, 1, 2, 3, 9, 9]),
    ] {
        assert_eq!(values::<u8>(&Func::new("f", [x], table.extend(boundary).at(x - 2)), 7)?, expected);
    }
    assert_eq!(values::<i32>(&Func::new("f", [x], x).extend(Boundary::RepeatEdge, [(1, 2)]), 4)?, [1, 1, 2, 2]);
    Ok(())
}

#[test]
fn scatter_stores_after_all_are_gathered() -> Result<()> {
    let x = Var::new("x");
    let swapped = Func::new("swapped", [x], x);
    swapped.update(scatter((0, 2)), gather((swapped.at(2), swapped.at(0))))?;
    assert_eq!(values::<i32>(&swapped, 3)?, [2, 1, 0]);
    Ok(())
}

#[test]
fn random_numbers_are_spread_and_repeatable() -> Result<()> {
    let x = Var::new("x");
    let noise = Func::new("noise", [x], (random_f32(1) + (random_u32(1) % 2).cast::<f32>()) / 2);
    let drawn = values::<f32>(&noise, 4000)?;
    assert!((drawn.iter().sum::<f32>() / 4000.0 - 0.5).abs() < 0.03);
    assert_eq!(drawn, values::<f32>(&noise, 4000)?);
    Ok(())
}

#[test]
fn printed_lines_reach_the_handler() -> Result<()> {
    let (lines, printed) = std::sync::mpsc::channel();
    let x = Var::new("x");
    set_print_handler(move |line| _ = lines.send(line.to_owned()));
    assert_eq!(values::<i32>(&Func::new("f", [x], (x * 10).print_when(x.eq(2), "at", x)), 3)?, [0, 10, 20]);
    assert_eq!(Vec::from_iter(printed.try_iter()), ["20 at 2\n"]);
    Ok(())
}

#[test]
fn undef_leaves_an_output_alone() -> Result<()> {
    let x = Var::new("x");
    // SAFETY: the Func is an output.
    let odd = Func::new("odd", [x], select((x % 2).eq(1), x, unsafe { undef::<i32>() }));
    let mut memory = [7; 4];
    compile(&[&odd])?.call().run_into(ViewMut::from_slice([4], &mut memory)?)?;
    assert_eq!(memory, [7, 1, 7, 3]);
    Ok(())
}

#[test]
fn c_functions_compute_values_and_stages() -> Result<()> {
    unsafe extern "C" fn ramp(step: i32, out: *mut RawBuffer) -> i32 {
        // SAFETY: Kallitype passes a dense `int32` buffer of one dimension.
        unsafe {
            let first = (*out).host.cast::<i32>();
            let RawDim { min, extent, .. } = *(*out).dim;
            if !first.is_null() {
                for index in 0..extent {
                    first.add(index as usize).write((min + index) * step);
                }
            }
        }
        0
    }
    let x = Var::new("x");
    // SAFETY: both functions have these signatures, and keep to their buffers.
    let distance = unsafe {
        register_extern("ramp", ramp as *const _);
        let ramp = Func::external("ramp", [x], [Type::of::<i32>()], [Expr::from(-3).into()]);
        Func::new("distance", [x], call_extern::<i32>("abs", ramp.at(x + 1)))
    };
    assert_eq!(values::<i32>(&distance, 3)?, [3, 6, 9]);
    Ok(())
}

#[test]
fn a_bounds_query_gives_the_region_that_is_read() -> Result<()> {
    let x = Var::new("x");
    let source = Input::<u8, 1>::new("source");
    let step = Param::with_default("step", 2);
    let compiled = compile(&[&Func::new("f", [x], source.at(x * &step - 1))])?;
    let [by_default] = compiled.call().required(&source, std::iter::once(0..10))?;
    let [by_three] = compiled.set(&step, 3).required(&source, std::iter::once(5..10))?;
    assert_eq!((by_default, by_three), (-1..18, 14..27));
    Ok(())
}
