"""Gradients and tangents, checked against finite differences of the same pipeline in float64."""

import os
import random
from pathlib import Path

import numpy as np
import pytest
from support import c, close, computed, define, noise, refusal, same, x, y

import kallitype as hl

BC = hl.BoundaryConditions
F64 = hl.Float(64)


def check(build, shapes, sizes, seed=0, is_scheduled=False):
    """`build` makes a Func from an input of each shape. Compares both modes with finite differences."""
    rng = np.random.default_rng(seed)
    arrays = [rng.uniform(0.2, 0.8, shape[::-1]) for shape in shapes]
    inputs = [hl.ImageParam(F64, len(shape), f"in{at}") for at, shape in enumerate(shapes)]
    out, adjoint = build(*inputs), hl.ImageParam(F64, len(sizes), "adjoint")
    weights = rng.uniform(-1, 1, sizes[::-1])
    d = hl.propagate_adjoints(out, adjoint)
    used = [at for at, each in enumerate(inputs) if d[each].defined()]
    backward = hl.Pipeline([d[inputs[at]] for at in used])
    for each, array in [*zip(inputs, arrays), (adjoint, weights)]:
        each.set(np.asarray(array))
    # A margin shows that gradients are zero beyond the inputs.
    gradients = [hl.Buffer(F64, [size + 2 for size in shapes[at]]) for at in used]
    for gradient in gradients:
        gradient.set_min([-1] * gradient.dimensions())
    if is_scheduled:
        backward.autoschedule(sizes=gradients)
    backward.realize(gradients)

    def loss(at, array):
        inputs[at].set(np.asarray(array))
        return (computed(out, *sizes) * weights).sum()

    for at, gradient in zip(used, map(np.array, gradients)):
        for direction in rng.normal(size=(3, *arrays[at].shape)):
            slope, rough = (
                (loss(at, arrays[at] + h * direction) - loss(at, arrays[at] - h * direction)) / (2 * h)
                for h in (1e-7, 2e-7)
            )
            padded = np.pad(direction, 1, constant_values=1) if direction.ndim else direction
            np.testing.assert_allclose((gradient * padded).sum(), slope, rtol=2e-5, atol=2e-5 + abs(slope - rough))
        inputs[at].set(np.asarray(arrays[at]))

    directions = [np.asarray(rng.normal(size=array.shape)) for array in arrays]
    forward = hl.Pipeline(hl.propagate_tangents(out, zip(inputs, directions)))
    if is_scheduled:
        forward.autoschedule(sizes=sizes)
    tangent = computed(forward, *sizes)

    def moved(step):
        for each, array, direction in zip(inputs, arrays, directions):
            each.set(np.asarray(array + step * direction))
        return computed(out, *sizes)

    slope, rough = ((moved(h) - moved(-h)) / (2 * h) for h in (1e-7, 2e-7))
    np.testing.assert_array_less(abs(tangent - slope), 2e-5 * (1 + abs(slope)) + abs(slope - rough))
    return backward


def func(value, args=(x, y)):
    return define("f", args, value)


def bin_of(value, count):
    return hl.clamp(hl.i32(value * count), 0, count - 1)


def test_every_function():
    def build(a, b):
        u, v = a[x, y], b[x, y]
        unary = "sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh atanh erf floor abs fract"
        terms = [getattr(hl, name)(u) for name in unary.split()]
        terms += [
            hl.acosh(u + 1),
            hl.abs(-u),
            u / v,
            -u * v,
            (u * 7) % v,
        ]
        terms += [hl.pow(u, v), hl.pow(u, 3), hl.atan2(u, v), hl.hypot(u, v), hl.min(u, v), hl.max(u, v), hl.absd(u, v)]
        terms += [hl.clamp(u, 0.4, 0.6), hl.lerp(u, v, u), hl.select(u < v, u * u, v), hl.mux(x, [u, v, u * v])]
        terms += [hl.print_when(u < 0, u), hl.require(u > 0, v), hl.strict_float(u * v), hl.likely(u)]
        return func(hl.mux(y, terms))

    check(build, [(4, 38)] * 2, (4, 38))


def test_fast_functions_and_narrow_types():
    values = noise(8, np.float32) + 0.5
    a, half = hl.Buffer(values), hl.Buffer(values.astype(np.float16))
    fast = hl.fast_exp(a[x]) + hl.fast_log(a[x]) + hl.fast_pow(a[x], 1.5) + hl.fast_inverse(a[x])
    out = func(fast + hl.fast_inverse_sqrt(a[x]) + hl.f32(half[x] * half[x]), x)
    d = hl.propagate_adjoints(out, np.ones(8, np.float32))
    close(computed(d[a], 8), np.exp(values) + 1 / values + 1.5 * values**0.5 - values**-2 - 0.5 * values**-1.5, 1e-2)
    same(computed(d[half], 8), 2 * values.astype(np.float16))
    same(computed(hl.propagate_tangents(out, [(half, np.ones(8, np.float16))]), 8), 2 * values.astype(np.float16))


GATHERS = {
    "shifts": lambda a: a[x + 1, y] * a[x, y + 2] - a[x + 2, y + 1],
    "transposed and reversed": lambda a: a[y, 9 - x] * a[x, x],
    "strides": lambda a: a[2 * x + 1, y] * a[x, 3 * y] + a[11 - 2 * x, y],
    "upsampling": lambda a: a[x / 2, (y + 1) / 3] * a[x / 2 - 1 + 2 * (x % 2) + 1, 2 * y / 3],
    "pixel shuffle": lambda a: a[x / 2, x % 2 + 2 * y] + a[x % 3, x / 3 + y],
    "shear": lambda a: a[x + y, y] * a[x - y + 4, 2],
}


@pytest.mark.parametrize("name", GATHERS)
def test_invertible_coordinates_give_a_pure_stencil(name, capsys):
    check(lambda a: func(GATHERS[name](a)), [(12, 12)], (5, 4)).print_loop_nest()
    assert "update" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["repeat_edge", "repeat_image", "mirror_image", "mirror_interior", "constant_exterior"]
)
def test_boundary_conditions(name):
    def build(a):
        edge = BC.constant_exterior(a, 2) if name == "constant_exterior" else getattr(BC, name)(a)
        return func(edge[x - 6, y + 1] * edge[x + 2, y - 1])

    check(build, [(4, 3)], (7, 3))


def convolution(a, w):
    r = hl.RDom([(0, w.width()), (0, w.height())])
    return func(hl.max(hl.sum(a[2 * x + r.x, y + 2 * r.y] * w[r.x, r.y]) - 1.4, 0))


def matrix_product(a, b):
    r = hl.RDom([(0, a.width())])
    return func(hl.sum(a[r, y] * b[x, r]))


def product_of_formulas(a, b):
    r = hl.RDom([(1, a.width() - 1)])
    return func(hl.sum(hl.log(a[r, y]) / a[0, y] * hl.tanh(b[x, r] * b[x, r - 1])) + hl.sum(a[r, y + 1] * 2 * b[x, r]))


def product_with_integers(a, b):
    r, counts = hl.RDom([(0, a.width())]), hl.Buffer(noise((12, 5), np.uint8))
    return func(hl.sum(hl.max(a[r, y], 0.5) * hl.f64(counts[x, r])) * b[0, 0])


def products_that_share_a_factor(a, b):
    r, edge = hl.RDom([(0, a.width())]), BC.repeat_edge(b)
    wide, taps = define("wide", (x, y), a[x, y] * a[0, 0]), hl.RDom([(0, 20)])
    first, second = (func(hl.sum(wide[r, y] * edge[x % 5, r + shift])) for shift in (0, 1))
    both = func(first[x, y] * second[x, y])
    return func(hl.sum(both[x + taps, y] * hl.sin(hl.f64(taps.x))) + wide[x + 1, y + 1])


def reductions(a, b):
    r = hl.RDom([(0, 3), (0, 2)])
    r.where(r.x + r.y <= x)
    term = a[x + r.x, y + r.y] * b[r.x, 0]
    return func(hl.sum(term) + hl.product(term) + hl.maximum(term) + hl.argmin(term)[2])


def softmax(a, b):
    r = hl.RDom([(0, 6)])
    top = define("top", y, hl.maximum(a[r, y]))
    e = func(hl.exp((a[x, y] - top[y]) * b[0, 0]))
    return func(e[x, y] / hl.sum(e[r, y]))


def recursive_filter(a, b):
    f, r = func(hl.undef(F64)), hl.RDom([(1, 5)])
    f[x, 0] = a[x, 0]
    f[x, r] = b[0, 0] * f[x, r - 1] + a[x, r]
    f[x, 5 - r] = hl.tanh(f[x, 6 - r] * f[x, 5 - r])
    return func(f[x, y])


def wavefront(a, b):
    f, r = func(a[x, y]), hl.RDom([(1, 4), (1, 4)])
    r.where(r.x != 2)
    f[r.x, r.y] = f[r.x - 1, r.y] * f[r.x, r.y - 1] + f[r.x + 1, r.y - 1] + f[r.x + 1, r.y] * b[r.x % 3, 0]
    return func(f[x, y])


def filter_with_taps(a, b):
    f, r = func(a[x, y]), hl.RDom([(1, 2), (2, 4)])
    f[r.y, y] += f[r.y - r.x, y] * b[r.x, 0]
    return func(f[x, y])


def horner(a, b):
    f, r = func(hl.f64(0)), hl.RDom([(0, 3)])
    f[x, y] = f[x, y] * a[x, y] + b[r, 0]
    return f


def product_after_a_stencil(a, b):
    edge, r = BC.repeat_edge(a), hl.RDom([(-1, b.width()), (0, 2)])
    f = func(edge[3 * x - 2, y] * edge[x - 2, y + 2])
    f[r.x, y] *= hl.cos(edge[r.x, 3 * y + 2] * b[0, 0])
    return func(f[x, y])


def stride_and_a_divided_step(a, b):
    r = hl.RDom([(0, 3)])
    return func(hl.sum(a[2 * x + r + r * r / 4, y] * b[r, 0]))


def single_stores(a, b):
    f = func(a[x, y])
    f[1, y] = 0.0 * f[1, y] + b[0, 0]
    f[2, y] = f[1, y] * f[3, y]
    f[x, y] = f[x, y] * f[x, y]
    f[x, y] = hl.select(x > y, hl.undef(F64), hl.sin(f[x, y]))
    f[x, x] = b[x % 3, 1]
    return func(f[x, y])


def scatters(a, b):
    r = hl.RDom([(0, 8)])
    f, where = func(a[x, y]), bin_of(a[r, y + 1], 4)
    f[where, y] += a[r, y] * b[0, 0]
    f[where + 1, y] *= a[r, y]
    f[2 * where, y] = a[r, y + 2]
    f[where, y] = hl.max(f[where, y], a[r, y + 3])
    return func(f[x, y])


def sorting(a, b):
    f, r = func(a[x, y] * b[0, 0]), hl.RDom([(0, 4), (0, 3)])
    low, high = f[r.x, y], f[r.x + 1, y]
    f[hl.scatter([r.x, r.x + 1]), y] = hl.gather([hl.min(low, high), hl.max(low, high)])
    return func(f[x, y])


def chasing(a, b):
    f, r = func(a[x, y]), hl.RDom([(0, 4)])
    r.where(f[r, y] > 0.3)
    f[bin_of(f[r, y], 5), y] = f[bin_of(f[r + 1, y], 5), y] * b[r % 3, 0] + 0.3
    return func(f[x, y])


def tuples(a, b):
    f, r = func((a[x, y], x, b[0, 0] * a[x, y + 1])), hl.RDom([(1, 4)])
    re, count, im = f[r - 1, y]
    f[r, y] = (re * f[r, y][0] - im * f[r, y][2], count + 1, re * f[r, y][2] + im * f[r, y][0])
    return func(f[x, y][0] * f[x, y][1] + f[x, y][2])


def warp(a, b):
    edge, u = BC.repeat_edge(a), x + 4 * b[x % 3, y % 2] - 2
    left = hl.i32(hl.floor(u))
    return func(hl.lerp(edge[left, y], edge[left + 1, y], u - left))


def lookup(a, b):
    place = func(bin_of(a[x, y], 3))
    table = define("table", x, hl.exp(b[x, 0]))
    return func(table[place[x, y]] * a[hl.max(x - 1, 0), hl.min(y + 1, 3)] + a[hl.i32(x * 1.5), (x * y) % 5])


PIPELINES = [convolution, reductions, softmax, recursive_filter, wavefront, filter_with_taps, horner]
PIPELINES += [
    product_after_a_stencil,
    stride_and_a_divided_step,
    single_stores,
    scatters,
    sorting,
    chasing,
    tuples,
    warp,
    lookup,
]
PRODUCTS = [matrix_product, product_of_formulas, product_with_integers, products_that_share_a_factor]


@pytest.mark.parametrize("build", PIPELINES, ids=lambda build: build.__name__)
def test_pipeline(build):
    check(build, [(12, 8), (3, 2)], (5, 4))


@pytest.mark.parametrize("build", PRODUCTS, ids=lambda build: build.__name__)
@pytest.mark.parametrize("sizes", [(5, 4), (1, 1)])
def test_product(build, sizes):
    check(build, [(12, 8), (5, 12)], sizes)


def test_second_derivative():
    def gradient(a, w):
        edge, r, s = BC.repeat_edge(a), hl.RDom([(0, 3)]), hl.RDom([(0, 6)])
        blurred = func(hl.sum(edge[x + r - 1] * w[r]), x)
        return hl.propagate_adjoints(func(hl.sum(hl.log(blurred[s]) * blurred[s]), ()))[a]

    check(gradient, [(6,), (3,)], (6,))


def random_pipeline(rng, a, b):
    def coordinate(var, other, source):
        k, shift = rng.randint(2, 3), rng.randint(-2, 2)
        plain = [
            var,
            var,
            var + shift,
            var + shift,
            shift - var,
            k * var + shift,
            (var + shift) / k,
            var % k,
            var + other,
        ]
        rare = [
            shift,
            other,
            var / k + var % k,
            hl.clamp(var + shift, 0, 3),
            hl.max(var, shift),
            (var * k) / 2,
            var * other % 4,
        ]
        return rng.choice([*plain, *plain, *rare, var + bin_of(source[var, other], 3)])

    def value(sources, u, v, depth=2):
        if depth == 0:
            return rng.choice(sources)[coordinate(u, v, sources[0]), coordinate(v, u, sources[0])]
        p, q = (value(sources, u, v, rng.randrange(depth)) for _ in range(2))
        return rng.choice(
            [p + q, p * q, p - q / 2, hl.sin(p) * q, hl.max(p, q * 1.1), hl.select(u < v, p, q), p / (2 + q * q)]
        )

    edges = [BC.repeat_edge, BC.repeat_edge, BC.mirror_image, BC.repeat_image, lambda a: BC.constant_exterior(a, 0.5)]
    sources = [rng.choice(edges)(a), rng.choice(edges)(b)]
    for _ in range(rng.randint(1, 3)):
        f = func(value(sources, x, y, rng.randint(0, 2)))
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            r = hl.RDom([(rng.randint(-1, 1), rng.choice([1, 2, 3, b.width()])), (0, rng.choice([1, 2, 9]))])
            if rng.random() < 0.3:
                r.where(rng.choice([r.x <= r.y, r.x != 1, sources[0][r.x, r.y] > 0.5]))
            scattered = coordinate(r.x, r.y, sources[0])
            site, (u, v) = rng.choice(
                [
                    ((x, y), (x + r.x, y + r.y)),
                    ((scattered, y), (r.x, y)),
                    ((r.x, r.y), (r.x, r.y)),
                    ((x, 1), (x, 2 * r.y)),
                ]
            )
            term, old = value(sources, hl.Expr(u), hl.Expr(v), rng.randint(0, 1)), f[site]
            near = f[[at if at is x or at is y else at + rng.randint(-1, 1) for at in site]]
            f[site] = rng.choice(
                [old + term, old + term, term, old * hl.cos(term), hl.min(old, term), hl.sin(near) + term * old / 2]
            )
        if rng.random() < 0.2:
            k = hl.RDom([(rng.randint(-1, 1), rng.choice([3, 20, b.width()]))]).x
            left, right = (rng.choice(sources)[at] for at in [(k, y), (x, k)])
            for factor in rng.sample(
                [hl.sin(left) / 8, left / (8 + left * left), hl.max(left, 0.4) / 8], rng.randint(1, 2)
            ):
                f[x, y] += factor * rng.choice([right, hl.cos(right * sources[0][x, 0])])
        f.compute_root()
        sources = [*sources[:1], *sources[-1:], f, f]
    return func(f[x, y])


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("KALLITYPE_GRADIENT_SEEDS", "1:5").split(":"))))
def test_random_pipeline(seed):
    check(lambda a, b: random_pipeline(random.Random(seed), a, b), [(5, 4), (3, 2)], (4, 3), seed, seed % 3 == 0)


def test_the_guides_example():
    text = (Path(__file__).parents[2] / "docs" / "gradients.md").read_text(encoding="utf-8")
    exec("".join(part.split("```")[0] for part in text.split("```python")[1:]), names := {})
    assert names["d"][names["pairs"]].defined()


def test_halides_interface():
    b, p = hl.Buffer(np.array([1, 2, 3], np.float32)), hl.Param(hl.Float(32), "p", 1)
    f, count = define("f", x, b[x]), define("count", x, 5)
    f[0] = 4.0
    loss, r = hl.Func("loss"), hl.RDom([(0, 3)])
    loss[()] += f[r] * count[r] * p
    d = hl.propagate_adjoints(loss)
    same(computed(d[f], 3), [0, 5, 5])
    same(computed(d[f, -1], 3), [0, 5, 5])
    same(computed(d[f, 0], 4), [5, 5, 5, 0])
    same(computed(d[b], 3), [0, 5, 5])
    assert d[p].realize()[()] == 45 and d[f].args()[0].name() == "x"
    assert not any(d[key].defined() for key in [count, (f, 1), (f, -2), define("other", x, 1.0)])

    same(computed(hl.propagate_adjoints(f, define("ramp", x, hl.f32(x)), [(1, 1)])[b], 3), [0, 1, 0])
    same(computed(hl.propagate_adjoints(f, b)[b], 3), [0, 2, 3])


def test_bounds_that_are_read_from_a_buffer():
    a, count = hl.Buffer(np.ones(5, np.float32)), hl.Buffer(np.array([3], np.int32))
    r = hl.RDom([(1, count[hl.Expr(0)])])
    same(computed(hl.propagate_adjoints(func(hl.sum(a[r] * a[r]), ()))[a], 5), [0, 2, 2, 2, 0])


def test_zeros_and_values_that_do_not_count_give_no_nan():
    a, w = hl.Buffer(np.array([0, 2, np.nan, 4], np.float32)), hl.Param(hl.Float(32), "w", 3)
    r, s = hl.RDom([(0, 4)]), hl.RDom([(0, 2)])
    inverse = define("inverse", x, 1 / a[x])
    guarded = hl.select(a[r] > 0, inverse[r] + w * hl.log(a[r]), 0) + hl.select(hl.is_nan(a[r]), 0, w * a[r])
    d = hl.propagate_adjoints(func(hl.sum(guarded) + hl.product(a[s]), ()))
    close(computed(d[a], 4), [3 + 2, 3 + 1.5 - 1 / 4, 0, 3 + 0.75 - 1 / 16])
    close(computed(d[w]), np.log(8) + 6)
    tangent = hl.propagate_tangents(func(hl.sum(guarded), ()), [(a, np.ones(4, np.float32)), (w, 1)])
    close(computed(tangent), 3 + 4.25 + 3.6875 + np.log(8) + 6)
    roots = hl.propagate_tangents(func(hl.sqrt(a[x]), x), [(a, np.array([0, 1], np.float32))])
    close(computed(roots, 2), [0, 8**-0.5])


def test_a_row_of_a_product_that_does_not_count_gives_no_nan():
    rows, weights = hl.Buffer(np.float32([[1, 2], [0, 0]])), hl.Buffer(np.float32([[1, 2, 3], [4, 5, 6]]))
    r, total = hl.RDom([(0, 2)]), define("total", y, rows[0, y] + rows[1, y])
    out = func(hl.select(total[y] > 0, hl.sum(rows[r, y] / total[y] * weights[x, r]), 0))
    d = hl.propagate_adjoints(out, hl.Buffer(np.ones((2, 3), np.float32)))
    close(computed(d[weights], 3, 2), [[1 / 3] * 3, [2 / 3] * 3])
    close(computed(d[rows], 2, 2), [[-2, 1], [0, 0]])


def test_a_float64_stage_before_a_float16_output():
    a = hl.Buffer(np.float64([1, 2, 3]))
    square = define("square", x, a[x] * a[x])
    out = define("out", x, hl.cast(hl.Float(16), square[x]))
    same(computed(hl.propagate_adjoints(out, hl.Buffer(np.float16([1, 1, 2])))[a], 3), [2, 4, 12])


def test_a_tie_counts_once():
    a, r = hl.Buffer(np.array([0, 1, 1], np.float32)), hl.RDom([(0, 3)])
    same(computed(hl.propagate_adjoints(func(hl.maximum(a[r]), ()))[a], 3), [0, 1, 0])
    same(computed(hl.propagate_adjoints(func(hl.sum(hl.clamp(a[r], 0, 1) + hl.max(0, a[r])), ()))[a], 3), [2, 2, 2])
    ties = func((hl.maximum(a[r]), hl.sum(hl.clamp(a[r], 0, 1) + hl.max(0, a[r]))), ())
    same(computed(hl.propagate_tangents(ties, [(a, np.array([1, 10, 100], np.float32))])), [10, 222])


def test_what_has_no_gradient_is_refused():
    a, b = (hl.ImageParam(hl.Float(32), 1, name) for name in "ab")
    external = hl.Func("external")
    external.define_extern("elsewhere", [hl.ExternFuncArgument(a)], hl.Float(32), 1)
    bits = define("bits", x, hl.reinterpret(hl.UInt(32), a[x]) & 0x7FFFFFFF)
    for source, words in [(external[x], "extern"), (hl.reinterpret(hl.Float(32), bits[x]), "reinterpret")]:
        d = hl.propagate_adjoints(func(source * b[x], x), b)
        assert d[b].defined()
        with refusal("pass through", words):
            d[a]
        assert hl.propagate_tangents(func(source * b[x], x), {b: a}).defined()
        with refusal("pass through", words):
            hl.propagate_tangents(func(source * b[x], x), {a: b})

    edge = BC.repeat_edge(a)
    d = hl.propagate_adjoints(func(edge[hl.i32(b[x])], x), b)
    with refusal("repeat_edge", "nothing bounds"):
        d[edge]
    with refusal("nothing bounds", "Clamp"):
        hl.propagate_adjoints(func(a[hl.i32(b[x])], x), b)
    with refusal("bits holds no floats"):
        hl.propagate_adjoints(bits, b)
    with refusal("has 2 dimensions", "adjoint has 1"):
        hl.propagate_adjoints(func(a[x]), b)
    with refusal("(min, extent)"):
        hl.propagate_adjoints(edge, edge)
    with refusal("only parameters"):
        hl.propagate_adjoints(edge, edge, [(0, c)])


def test_tangents_of_parameters_tuples_and_several_outputs():
    gain, rate, idle = hl.Param(F64, "gain", 3), hl.Param(F64, "rate", 2), hl.Param(F64, "idle", 1)
    pair, still = func((x, gain * gain * x), x), func(idle * x, x)
    of_pair, of_still = hl.propagate_tangents([pair, still], {gain: rate})
    same(computed(of_pair, 3), [[0, 0, 0], [0, 12, 24]])
    same(computed(of_still, 3), [0, 0, 0])
    same(computed(hl.propagate_tangents(of_pair, {gain: 0.1}), 2)[1], [0, 0.4])


def test_bad_tangents_are_refused():
    a, count = hl.ImageParam(F64, 1, "a"), hl.Param(hl.Int(32), "count")
    f = func(a[x] * count, x)
    with refusal("count holds no floats"):
        hl.propagate_tangents(f, {count: 1})
    with refusal("f holds no floats"):
        hl.propagate_tangents(func(hl.i32(a[x]), x), {a: a})
    with refusal("tangent of a", "1 dimensions"):
        hl.propagate_tangents(f, {a: np.zeros((2, 2))})
    with refusal("two tangents"):
        hl.propagate_tangents(f, [(a, a), (a, a)])
    with pytest.raises(TypeError, match="ImageParam or Param"):
        hl.propagate_tangents(f, [(f, a)])


def smoothed(a, k):
    f = hl.Func("f")
    f[x, y] = hl.select(x <= 0, a[0, y], hl.sin(f[x - 1, y]) * k[y] + a[x, y] * a[x - 1, y])
    return f


def from_the_right(a, k):
    f = hl.Func("f")
    f[x, y] = hl.select(x >= 8, k[y], f[x + 1, y] * a[x, y])
    return f


def table(a, k):
    f = hl.Func("f")
    f[x, y] = hl.select(
        y <= 0, a[x, 0], hl.select(x <= 0, k[y], hl.min(f[x - 1, y], f[x, y - 1]) * f[x - 1, y - 1] + a[x, y])
    )
    return f


def clamped_rows(a, k):
    f = hl.Func("f")
    f[x, y] = hl.select(y <= 0, a[x, 0], f[hl.max(x - 1, 0), y - 1] * f[hl.min(x + 1, 8), y - 1] + k[y])
    return f


def stepped(count):
    def build(a, k):
        def step(state, t):
            return func(hl.tanh(state[x - 1, y] * k[t % 4] + state[x, y + 1]) + 0.1 * a[x, y])

        result = hl.iterate(step, a, hl.Param(hl.Int(32), "count", count))
        return func(result[x, y] * result[x + 1, y])

    return build


def two_states(a, k):
    def step(states, t):
        old, now = states
        total = define("total", y, hl.sum(now[hl.RDom([(0, 9)]), y]))
        return now, func(hl.sin(total[y]) * k[t] - old[x, y])

    return hl.iterate(step, (a, func(a[x, y] * k[y])), 4, [(0, 9), (0, 4)])[1]


def nested_steps(a, k):
    def outer(state, t):
        return hl.iterate(lambda inner, s: func(hl.cos(inner[x + 1, y]) * k[s]), state, t + 1, [(0, 9), (0, 4)])

    return hl.iterate(outer, a, 4)


def until_large(a, k):
    grown, _ = hl.iterate(lambda s, _: func(s[x, y] * (1 + k[y])), a, 9, until=lambda _, after: after[0, 0] > 2)
    return grown


def ragged_sum(a, k):
    r = hl.RDom([(hl.Buffer(np.int32([0, 2, 2, 5]))[y], hl.Buffer(np.int32([2, 0, 3, 4]))[y])])
    return func(hl.sum(a[hl.clamp(r, 0, 8), y] * k[y] + x) + hl.max(hl.maximum(a[hl.clamp(r, 0, 8), 0]), k[0]))


def triangle(a, k):
    r = hl.RDom([(0, x + 1)])
    return func(hl.sum(a[r, y] * a[x - r, y]) * k[y])


def filtered(a, k):
    blurred = hl.image.gaussian(a, 0.8)
    spectrum = hl.Complex(hl.fft.fft(func(hl.log1p(blurred[x, y]) * hl.cbrt(k[y])), 9)[x, y])
    return hl.cumsum(func(hl.expm1(spectrum.real) + hl.log2(2 + hl.exp2(spectrum.imag))))


@pytest.mark.parametrize("is_scheduled", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        smoothed,
        from_the_right,
        table,
        clamped_rows,
        *map(stepped, [0, 1, 2, 19]),
        two_states,
        nested_steps,
        until_large,
        ragged_sum,
        triangle,
        filtered,
    ],
)
def test_loops_and_the_library(build, is_scheduled):
    check(build, [(9, 4), (4,)], [9, 4], is_scheduled=is_scheduled)


def test_the_gradient_of_an_iteration_keeps_checkpoints_and_not_every_step():
    a = hl.Buffer(noise((100, 100), np.float32))
    result = hl.iterate(lambda state, _: func(hl.sin(state[x + 1, y] + state[x, y])), a, 400)
    gradient = hl.Pipeline(hl.propagate_adjoints(result, a)[a])
    gradient.autoschedule(sizes=[100, 100])
    assert gradient.profile([100, 100]).peak_bytes < 100 * a.size_in_bytes()
