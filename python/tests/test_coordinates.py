"""Coordinates that come from data, floats or huge parameters give the defined result under every schedule."""

import numpy as np
import pytest
from support import computed, define, same, x, xi, xo

import kallitype as hl

pytestmark = pytest.mark.any_target

WIDTH, FIRST = 37, 5
IMAGE = np.arange(WIDTH, dtype=np.float32) + 1
INT32 = np.iinfo(np.int32)


def fold(offsets, period, gap):
    phase = offsets % period
    return np.minimum(phase, period - gap - phase)


# Each takes a wrapped int32 coordinate, and wraps again where the boundary condition subtracts FIRST.
BOUNDARIES = {
    "repeat_edge": lambda at: IMAGE[at.clip(FIRST, FIRST + WIDTH - 1) - FIRST],
    "constant_exterior": lambda at: np.where((at >= FIRST) & (at < FIRST + WIDTH), IMAGE[(at - FIRST) % WIDTH], 0),
    "repeat_image": lambda at: IMAGE[(at - FIRST) % WIDTH],
    "mirror_image": lambda at: IMAGE[fold(at - FIRST, 2 * WIDTH, 1)],
}


def extended(boundary):
    image = hl.Buffer(IMAGE)
    image.set_min([FIRST])
    return getattr(hl.BoundaryConditions, boundary)(image, *[0.0] * (boundary == "constant_exterior"))


def under_each_schedule(value, size, target):
    for lanes in (1, 8):
        out = define("out", x, value)
        if lanes > 1:
            out.vectorize(x, lanes)
        if target.has_gpu_feature():
            out.gpu_tile(x, xo, xi, 2)
        yield computed(out, size)


def saturated(floats):
    return np.nan_to_num(floats.astype(np.float64)).clip(INT32.min, INT32.max).astype(np.int32)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_warp_by_an_unknown_flow(boundary, target):
    flow = np.float32([1e10, np.inf, -np.inf, -1e10, np.nan, 5, -3, 2.1e9] * 2)
    edge, left = extended(boundary), hl.i32(hl.floor(x + hl.Buffer(flow)[x]))
    at, read = saturated(np.floor(np.arange(16, dtype=np.float32) + flow)), BOUNDARIES[boundary]
    for got in under_each_schedule(edge[left - 1] + edge[left] + edge[left + 1] + edge[2 * left], 16, target):
        same(got, read(at - 1) + read(at) + read(at + 1) + read(2 * at))


def test_integer_offsets_pass_through_inlined_funcs(target):
    offsets = np.int32([INT32.max, INT32.min, INT32.max - 3, 7] * 4)
    edge = extended("repeat_edge")
    doubled = define("doubled", x, edge[2 * x + 1])
    at = np.arange(16, dtype=np.int32) + offsets
    for got in under_each_schedule(doubled[x + hl.Buffer(offsets)[x]], 16, target):
        same(got, BOUNDARIES["repeat_edge"](2 * at + 1))


def test_a_float_parameter_may_throw_a_warp_far_away(target):
    scale = hl.Param(hl.Float(32), "scale", 1e10)
    at = saturated(np.arange(16) * 1e10)
    for got in under_each_schedule(extended("repeat_edge")[hl.i32(x * scale) + 1], 16, target):
        same(got, BOUNDARIES["repeat_edge"](at + 1))


@pytest.mark.parametrize("boundary", ["repeat_edge", "repeat_image"])
@pytest.mark.parametrize("shift", [3, INT32.max - 100, INT32.max - 4, 1e10])
def test_a_shift_by_a_huge_parameter(boundary, shift, target):
    parameter = hl.Param(hl.Float(32) if isinstance(shift, float) else hl.Int(32), "shift", shift)
    at = np.arange(16, dtype=np.int32) + saturated(np.array(shift))
    for got in under_each_schedule(extended(boundary)[x + hl.i32(parameter)], 16, target):
        same(got, BOUNDARIES[boundary](at))


def test_a_hash_by_a_parameter_wraps(target):
    factor = hl.Param(hl.Int(32), "factor", 1103515245)
    for got in under_each_schedule(hl.Buffer(IMAGE)[x * factor % WIDTH], 16, target):
        same(got, IMAGE[np.arange(16, dtype=np.int32) * np.int32(1103515245) % WIDTH])


def test_a_clamped_float_coordinate_asks_for_only_what_it_reads():
    image, scale = hl.ImageParam(hl.Float(32), 1, "image"), hl.Param(hl.Float(32), "scale", 0.5)
    out = define("out", x, image[hl.clamp(hl.i32(x * scale) + 1, 0, 1000)])
    out.infer_input_bounds([20])
    assert (image.get().dim(0).min(), image.get().dim(0).max()) == (1, 10)


def test_a_quotient_or_root_in_a_coordinate_is_correctly_rounded(target):
    """Just below a whole number, it would read the wrong element, or one outside the input."""
    count = 2000
    steps, ramp = np.arange(1, count + 1, dtype=np.float32), hl.Buffer(np.arange(count + 1, dtype=np.int32))
    step = hl.Buffer(steps)[x]
    for coordinate, wanted in [(step * 7 / step, 7), (hl.sqrt(step * step), steps), (step / (step + 1), 0)]:
        for got in under_each_schedule(ramp[hl.clamp(hl.i32(coordinate), 0, count)], count, target):
            same(got, wanted)


def test_strict_quotients_and_roots_are_correctly_rounded(target):
    a, b = np.exp(np.random.default_rng(0).uniform(-30, 30, (2, 4096))).astype(np.float32)
    first, second = hl.Buffer(a)[x], hl.Buffer(b)[x]
    for value, wanted in [(-first / second, -a / b), (hl.sqrt(first), np.sqrt(a))]:
        for got in under_each_schedule(hl.strict_float(value), len(a), target):
            same(got, wanted)


@pytest.mark.parametrize(
    "coordinate",
    [
        lambda word, real, limit: x ^ 1,
        lambda word, real, limit: hl.halving_add(x, x + 3),
        lambda word, real, limit: hl.i32(word % limit),
        lambda word, real, limit: hl.i32(hl.min(word, limit)),
        lambda word, real, limit: hl.i32(hl.fract(real) * 16) + 16,
        lambda word, real, limit: hl.i32(hl.atan2(real, 1.0) * 5) + 16,
        lambda word, real, limit: hl.i32(x * 7.5 % 32.0),
    ],
    ids=["xor", "halving_add", "remainder", "min", "fract", "atan2", "float remainder"],
)
def test_an_operation_that_limits_a_coordinate_needs_no_clamp(coordinate):
    rng = np.random.default_rng(3)
    words = hl.Buffer(rng.integers(0, 2**32, 32, np.uint32))
    reals = hl.Buffer(rng.normal(0, 100, 32).astype(np.float32))
    limit = hl.Param(hl.UInt(32), "limit", 7)
    at = coordinate(words[x], reals[x], limit)
    position, value = hl.Func("position"), hl.Func("value")
    position[x] = at
    value[x] = hl.Buffer(IMAGE)[at]
    np.testing.assert_array_equal(value.realize([32]), IMAGE[np.array(position.realize([32]))])


@pytest.mark.parametrize(
    "coordinate",
    [lambda at: hl.select(at < 3, at - 2, at + 1), lambda at: (at + 2) // 2, lambda at: hl.clamp(at * 2 + 1, -50, 50)],
)
def test_arithmetic_on_a_float_coordinate_stays_bounded_through_nested_loops(coordinate):
    image, scale = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Float(32), "scale", 0.5)
    tile = define("tile", x, image[x])
    out = define("out", x, tile[coordinate(hl.i32(x * scale))])
    out.split(x, xo, xi, 4).split(xo, x, xo, 2)
    tile.compute_at(out, xo)
    image.set(hl.Buffer(np.arange(-2, 16, dtype=np.int32)))
    image.get().set_min([-2])
    same(computed(out, 16), computed(define("plain", x, coordinate(hl.i32(x * scale))), 16))


@pytest.mark.parametrize("level", [0, 2, -1])
def test_a_shift_by_a_parameter_stays_bounded_through_nested_loops(level):
    shift = hl.Param(hl.Int(32), "shift", level)
    tile = define("tile", x, hl.Buffer(np.arange(64, dtype=np.int32))[x])
    out = define("out", x, tile[x << shift])
    out.split(x, xo, xi, 4).split(xo, x, xo, 2)
    tile.compute_at(out, xo)
    same(computed(out, 16), (np.arange(16) * 2.0**level).astype(np.int32))


def test_a_parameter_wraps_in_a_where_clause():
    shift, r = hl.Param(hl.Int(32), "shift", 2**31 - 8), hl.RDom([(0, 10)])
    r.where(2 * r.x + shift < x)
    same(computed(define("count", x, hl.sum(r.x * 0 + 1)), 2), [6, 6])
