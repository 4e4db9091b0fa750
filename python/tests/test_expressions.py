"""Types, coercion, operators and functions, against NumPy."""

import math
import operator

import numpy as np
import pytest
from scipy import special
from support import close, computed, define, noise, refusal, same, x, y

import kallitype as hl

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.uint32, np.int64, np.uint64]


def pointwise(function, *arrays):
    """`function` of the elements of `arrays`, which scalar and vector code must agree on."""
    buffers = [hl.Buffer(each) for each in arrays]
    scalar, vector = (define("f", x, function(*(each[x] for each in buffers))) for _ in range(2))
    results = computed(hl.Pipeline([scalar, vector.vectorize(x, 8)]), len(arrays[0]))
    half = len(results) // 2
    for one, other in zip(results[:half], results[half:]):
        (close if one.dtype.kind == "f" else same)(one, other)
    return results[0] if half == 1 else results[:half]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x / 2", "int32"),
        ("2 // x", "int32"),
        ("x / 2.0", "float32"),
        ("x ** 2", "int32"),
        ("2 ** x", "float32"),
        ("x + 2**31", "int64"),
        ("hl.u8(x) + 1", "uint8"),
        ("255 - hl.u8(x)", "uint8"),
        ("hl.u8(x) + hl.Expr(1)", "int32"),
        ("hl.u8(x) + hl.i8(x)", "int8"),
        ("hl.u16(x) * hl.u8(x)", "uint16"),
        ("hl.u8(x) << 2", "uint8"),
        ("1 << hl.u8(x)", "int32"),
        ("hl.u8(x) & 15", "uint8"),
        ("hl.cast(hl.Float(16), x) * 2", "float16"),
        ("hl.cast(hl.Float(16), x) * 0.5", "float32"),
        ("hl.f64(x) * 0.5", "float64"),
        ("(x > 0) & True", "bool"),
        ("hl.min(hl.u8(x), 3)", "int32"),
        ("hl.clamp(hl.u8(x), 0, 255)", "uint8"),
        ("hl.select(x > 0, hl.u8(x), 1)", "uint8"),
        ("hl.select(x > 0, 1, 2.0)", "float32"),
        ("hl.abs(x)", "uint32"),
        ("hl.absd(hl.i8(x), hl.i8(y))", "uint8"),
        ("hl.sqrt(x)", "float32"),
        ("hl.lerp(hl.u8(x), 255, 0.5)", "uint8"),
        ("hl.widening_mul(hl.u8(x), hl.i8(x))", "int16"),
        ("hl.widening_shift_left(hl.u8(x), 2)", "uint16"),
        ("hl.Expr(True)", "bool"),
        ("np.int64(3) * hl.u8(x)", "uint8"),
        ("np.float32(2.5) * x", "float32"),
        ("np.uint8(3) < x", "bool"),
        ("np.True_ & (x > 0)", "bool"),
        ("abs(x - 3)", "uint32"),
    ],
)
def test_type_of(source, expected):
    assert str(eval(source).type()) == expected


@pytest.mark.parametrize(
    "source",
    [
        "hl.u8(x) + 256",
        "hl.u8(x) < -1",
        "hl.f32(x) * 16777217",
        "hl.clamp(hl.u8(x), 0, 256)",
        "hl.select(x, 1, 2)",
        "hl.select(x > 0, hl.u8(x), x)",
        "hl.f32(x) & 1",
        "hl.reinterpret(hl.UInt(8), x)",
        "hl.cast(hl.Int(7), x)",
        "hl.Expr() + 1",
        "x + 2**64",
        "hl.RVar('a') + 1",
        "hl.RDom([(0, 2), (0, 2)]) + 1",
        "hl.RDom([(0, x * 0.5)])",
        "hl.sum(x)",
    ],
)
def test_refused_expression(source):
    with pytest.raises(hl.HalideError, match=r"^<string>:1: "):
        eval(source)


def test_an_expression_has_no_truth():
    for misuse in (lambda: (x > 0) and (y > 0), lambda: not x == y, lambda: min(x, y), lambda: 0 < x < 3):  # noqa: SIM201
        with pytest.raises(ValueError, match="cannot be converted to a bool"):
            misuse()
    assert (x == None) is False  # noqa: E711
    with pytest.raises(TypeError):
        x + "1"


def test_a_float_that_loses_digits_warns_at_the_users_line():
    with pytest.warns(RuntimeWarning, match="precision") as caught:
        x + 0.1
    assert caught[0].filename == __file__
    exact = [x + 0.75, hl.f32(0.1), hl.f64(0.1), x * np.float32(0.1), x + math.inf, x + math.nan]
    assert [each.type().bits() for each in exact] == [32, 32, 64, 32, 32, 32]


def test_float64_constants_keep_their_digits():
    same(computed(define("f", x, x * hl.f64(0.1)), 4), np.arange(4) * 0.1)


def test_an_array_beside_an_expression_gives_an_array_of_them():
    weights = np.array([1, 2, 3])
    same(computed(define("f", x, (weights * (x + 1)).sum() + np.dot(weights, [x + 0] * 3)), 3), [6, 18, 30])


def test_reprs():
    assert repr(x) == "<halide.Var 'x'>" and str(x) == "x"
    assert repr(hl.Expr(3)) == "<halide.Expr of type int32: 3>"
    assert repr(hl.Expr()) == "<undefined halide.Expr>"
    assert repr(hl.UInt(8, 4)) == "<halide.Type uint8x4>"
    assert repr(hl.RDom([(1, 4)], "k")) == "<halide.RDom RDom(\n  k$x(1, 4)\n)>"
    assert repr(hl.Param(hl.Float(32), "gain")) == "<halide.Param 'gain' type float32>"
    assert repr(hl.ImageParam(hl.Bool(), 2, "mask")) == "<halide.ImageParam 'mask', dims: 2, type: bool>"
    assert repr(hl.Pipeline(hl.Func("shown"))) == "<halide.Pipeline ['shown']>"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("(x + 1) * y - x / 2", "int32: (((x + 1)*y) - (x/2))"),
        ("hl.u8(x + y) + 1", "uint8: (uint8(x + y) + (uint8)1)"),
        (
            "hl.select((x > 0) & (x <= y), hl.sqrt(x), 1.5)",
            "float32: select((x > 0) && (x <= y), (float32)sqrt_f32(float32(x)), 1.500000f)",
        ),
        ("hl.clamp(x << 2, 0, 9)", "int32: max(min(shift_left(x, (uint32)2), 9), 0)"),
        ("define('f', x, hl.f64(x))[x % 2] * 2", "float64: ((float64)f(x % 2)*2.000000)"),
    ],
)
def test_repr_of_an_expression(source, text):
    assert repr(eval(source)) == f"<halide.Expr of type {text}>"


def test_repr_writes_what_is_shared_once():
    doubled = hl.Expr(x)
    for _ in range(60):
        doubled = doubled * doubled
    assert len(repr(doubled)) < 5000


def test_types():
    assert (hl.Type().lanes(), str(hl.Type())) == (0, "handle0")
    i16 = hl.Int(16)
    assert (i16.code(), i16.bits(), i16.bytes(), i16.lanes()) == (hl.TypeCode.Int, 16, 2, 1)
    assert i16.with_code(hl.TypeCode.UInt).with_bits(8).with_lanes(4) == hl.UInt(8, 4) != hl.UInt(8)
    assert hl.Float(32, 4).is_vector() and hl.Float(32, 4).element_of().is_scalar()
    assert hl.Bool().is_uint() and hl.BFloat(16).is_float() and hl.Handle().is_handle()
    assert i16.is_max(32767) and i16.is_min(-32768) and not i16.is_max(0)
    assert hl.evaluate((i16.min(), hl.UInt(64).max(), hl.Float(32).max())) == (-32768, 2**64 - 1, math.inf)
    assert i16.can_represent(hl.UInt(8)) and not i16.can_represent(hl.UInt(16))
    assert hl.Float(64).can_represent(hl.Int(32)) and not hl.Float(32).can_represent(hl.Int(32))


def test_variables():
    assert hl.Var("x").same_as(x) and not hl.Var().same_as(hl.Var())
    assert hl._.is_placeholder() and hl._3.is_implicit() and not x.is_implicit()
    assert (hl.Var.implicit(3).implicit_index(), x.implicit_index()) == (3, -1)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators_wrap(dtype):
    a, b = noise(37, dtype, 1), noise(37, dtype, 2)
    names = ["add", "sub", "mul", "and_", "or_", "xor", "lt", "le", "eq", "ne", "ge", "gt"]

    def everything(a, b):
        return (*(getattr(operator, name)(a, b) for name in names), ~a, a >> 3, a << 2, a // 7, a % 7)

    for got, want in zip(pointwise(everything, a, b), everything(a, b), strict=True):
        assert got.dtype == want.dtype
        same(got, want)


def test_division_is_euclidean_and_total():
    a, b = (each.ravel().astype(np.int32) for each in np.mgrid[-7:8, -3:4])
    safe = np.where(b == 0, 1, b)
    remainder = a % abs(safe)
    got = pointwise(lambda a, b: (a / b, a % b, a // b), a, b)
    same(got, np.where(b == 0, 0, [(a - remainder) // safe, remainder, (a - remainder) // safe]))
    got = pointwise(lambda a, b: (hl.div_round_to_zero(a, b), hl.mod_round_to_zero(a, b)), a, safe)
    same(got, [np.trunc(a / safe), np.fmod(a, safe)])
    same(pointwise(lambda a: (a // 2, a % 2), a.astype(np.float32)), [a // 2, a % 2])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_fixed_point(dtype):
    narrow = noise(45, dtype, 3), noise(45, dtype, 4)
    a, b = (each.astype(np.int64) for each in narrow)
    limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    table = [
        (hl.saturating_add, np.clip(a + b, *limits)),
        (hl.saturating_sub, np.clip(a - b, *limits)),
        (hl.halving_add, (a + b) >> 1),
        (hl.halving_sub, ((a - b) >> 1).astype(dtype)),
        (hl.rounding_halving_add, (a + b + 1) >> 1),
        (hl.widening_add, a + b),
        (hl.widening_sub, a - b),
        (hl.widening_mul, a * b),
        (hl.absd, abs(a - b)),
        (lambda a, b: hl.widen_right_add(hl.widening_mul(a, b), b), a * b + b),
        (lambda a, b: hl.widening_shift_left(a, 3), a << 3),
        (lambda a, b: hl.rounding_shift_right(a, 3), (a + 4) >> 3),
        (lambda a, b: hl.mul_shift_right(a, b, 7), np.clip(a * b >> 7, *limits)),
        (lambda a, b: hl.rounding_mul_shift_right(a, b, 7), np.clip((a * b + 64) >> 7, *limits)),
        (lambda a, b: hl.u8_sat(a), np.clip(a, 0, 255)),
        (lambda a, b: hl.i8_sat(a), np.clip(a, -128, 127)),
    ]
    same(pointwise(lambda a, b: tuple(function(a, b) for function, _ in table), *narrow), [want for _, want in table])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-13)])
def test_maths(dtype, tolerance):
    a, b = noise(21, dtype) * 0.9 + 0.05, noise(21, dtype, 1) + 0.5
    names = [
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "atanh",
        "sqrt",
        "exp",
        "log",
    ]
    close(
        pointwise(lambda a: tuple(getattr(hl, n)(a) for n in names), a), [getattr(np, n)(a) for n in names], tolerance
    )
    got = pointwise(lambda a, b: (hl.pow(a, b), a**3, a**-2, hl.atan2(a, -b), hl.hypot(a, b), hl.acosh(a + 1)), a, b)
    close(got, [a**b, a**3, a**-2, np.atan2(a, -b), np.hypot(a, b), np.acosh(a + 1)], tolerance)


def test_approximate_maths():
    a = noise(21, np.float32) + 0.25
    functions = [hl.fast_exp, hl.fast_log, hl.fast_sin, hl.fast_cos, hl.fast_inverse, hl.fast_inverse_sqrt, hl.erf]
    got = pointwise(lambda a: (*(each(a) for each in functions), hl.fast_pow(a, 1.5)), a)
    close(got, [np.exp(a), np.log(a), np.sin(a), np.cos(a), 1 / a, a**-0.5, special.erf(a), a**1.5], 1e-3)


def test_rounding_and_classifying():
    a = np.arange(-12, 12, dtype=np.float32) / 4
    got = pointwise(lambda a: (hl.floor(a), hl.ceil(a), hl.round(a), hl.trunc(a), hl.fract(a), hl.i32(a)), a)
    same(got, [np.floor(a), np.ceil(a), np.round(a), np.trunc(a), a - np.trunc(a), np.trunc(a)])
    odd = np.array([0, math.nan, math.inf, -math.inf] * 2, np.float32)
    got = pointwise(lambda a: tuple(hl.strict_float(each(a)) for each in (hl.is_nan, hl.is_inf, hl.is_finite)), odd)
    same(got, [np.isnan(odd), np.isinf(odd), np.isfinite(odd)])


def test_bits():
    a = noise(19, np.uint16) | np.uint16(64)
    functions = [hl.popcount, hl.count_leading_zeros, hl.count_trailing_zeros]
    want = [(v.bit_count(), 16 - v.bit_length(), (v & -v).bit_length() - 1) for v in a.tolist()]
    same(pointwise(lambda a: tuple(each(a) for each in functions), a), np.transpose(want))
    same(pointwise(lambda a: hl.concat_bits([hl.extract_bits(hl.UInt(8), a, 8), hl.u8(a)]), a), a.byteswap())
    same(pointwise(lambda a: hl.reinterpret(hl.Int(16), a), a), a.view(np.int16))


def test_half_floats():
    a = noise(24, np.float16)
    same(pointwise(lambda a: a * 2, a), a * 2)
    wide = noise(24, np.float32)
    close(pointwise(lambda a: hl.f32(hl.cast(hl.BFloat(16), a)), wide), wide, 2**-8)


def test_lerp():
    a, b, w = (noise(33, np.uint8, seed) for seed in range(3))
    same(pointwise(hl.lerp, a, b, w), np.floor(a + (b.astype(int) - a) * (w / 255) + 0.5))
    same(pointwise(lambda w: hl.lerp(2.0, 258.0, hl.f32(w) / 256), w), w + 2.0)


def test_lerp_uses_every_bit_of_a_wide_weight():
    a, b, w = noise(999, np.uint8), noise(999, np.uint8, 1), noise(999, np.uint16, 2)
    same(pointwise(hl.lerp, a, b, w), np.floor(a + (b.astype(int) - a) * (w / 65535) + 0.5))


def test_lerp_of_half_floats_rounds_once():
    a, b, w = (noise(999, np.float16, seed) for seed in range(3))
    exact = a.astype(float) * (1 - w.astype(float)) + b.astype(float) * w
    close(pointwise(hl.lerp, a, b, w) / exact, 1, 2**-12 * 1.01)


def test_select_and_mux():
    same(computed(define("f", x, hl.select(x < 1, 10, x < 3, 20, 30)), 4), [10, 20, 20, 30])
    same(computed(define("f", x, hl.select(x < 1, (1, 2.0), (3, 4.0))), 2), [[1, 3], [2, 4]])
    same(computed(define("f", x, hl.select((x < 1, x > 0), (1, 2), (3, 4))), 2), [[1, 3], [4, 2]])
    same(computed(define("f", x, hl.mux(x, [5, 6, 7])), 5), [5, 6, 7, 7, 7])
    same(computed(define("f", x, hl.mux(x, [(1, 2), (3, 4)])), 2), [[1, 3], [2, 4]])
    same(computed(define("f", x, hl.logical_not(x > 1) | (x == 3).logical_not() & ~(x < 4)), 5), [1, 1, 0, 0, 1])
    with refusal("same size"):
        hl.select(x < 1, (1, 2), (3, 4, 5))
    with pytest.raises(ValueError, match="odd number"):
        hl.select(x < 1, 1)


def test_random_numbers():
    seed = hl.Param(hl.Int(32), "seed", 1)
    f = define("f", (x, y), (hl.random_float(seed), hl.random_float(seed), hl.random_uint() % 2, hl.random_int()))
    first, second, coin, _ = computed(f, 64, 64)
    assert 0 <= first.min() < first.max() < 1 and abs(first.mean() - 0.5) < 0.03 and abs(coin.mean() - 0.5) < 0.05
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.05
    same(computed(f.vectorize(x, 8).parallel(y), 64, 64)[0], first)
    seed.set(2)
    assert (computed(f, 64, 64)[0] != first).mean() > 0.99


def test_questions_about_the_target(target):
    questions = (
        hl.target_bits(),
        hl.target_arch_is(target.arch),
        hl.target_os_is(hl.TargetOS.NoOS),
        hl.target_has_feature(hl.TargetFeature.Metal),
        hl.target_natural_vector_size(hl.Int(16)),
    )
    assert hl.evaluate(questions) == (target.bits, True, False, False, target.natural_vector_size(hl.Int(16)))


def test_a_very_long_sum():
    total = hl.Expr(0)
    for index in range(5000):
        total += hl.u32(x) ^ index
    same(computed(define("f", x, total), 2), [sum(range(5000))] * 2)


@pytest.mark.any_target
@pytest.mark.parametrize("lanes", [1, 8])
def test_any_nonzero_byte_is_true(lanes, target):
    bytes_ = np.uint8([0, 1, 2, 128, 254, 255, 0, 64] * 2)
    mask = hl.ImageParam(hl.Bool(), 1, "mask")
    mask.set(hl.Buffer(bytes_.view(bool)))
    out = define("out", x, (hl.u8(mask[x]), ~mask[x * 7 % 16])).vectorize(x, lanes)
    if target.has_gpu_feature():
        out.gpu_tile(x, hl.Var("thread"), 2)
    numbers, negated = computed(out, 16)
    same(numbers, bytes_ != 0)
    same(negated.view(np.uint8), bytes_[np.arange(16) * 7 % 16] == 0)


def test_bools_are_counted_or_refused():
    r, count = hl.RDom([(0, 20)]), hl.Func("count")
    same(computed(define("above", x, hl.sum(r.x >= 14 + x)), 2), np.int32([6, 5]))
    for parity in (lambda: (x < 1) + (x < 2), lambda: (x < 1) - (x < 2), lambda: sum([x < 1, x < 2])):
        with refusal("bool", "cast"):
            parity()
    with refusal("bool", "cast"):
        count[x] += r.x >= 14


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_shift_scales_a_float(dtype):
    values = np.array([1.5, -3, 0.25, 7], dtype)
    value = hl.Buffer(values)[x]
    same(computed(define("up", x, value << 3), 4), values * 8)
    same(computed(define("down", x, value >> (x - 1)), 4), np.ldexp(values, 1 - np.arange(4)))
