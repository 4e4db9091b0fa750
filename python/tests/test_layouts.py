"""Code that is compiled for the layouts and sizes at hand, and the general form that takes all others."""

import pickle

import numpy as np
import pytest
from support import c, computed, define, noise, refusal, same, x, xi, y, yi

import kallitype as hl

pytestmark = pytest.mark.any_target

AVX512 = hl.Target("x86-64-linux-avx512_sapphirerapids-no_runtime")


def free(*shapes):
    for shape in shapes:
        shape.dim(0).set_stride(None)


def shifted_sum():
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    padded = hl.BoundaryConditions.repeat_edge(image)
    wide = define("wide", (c, x, y), hl.u16(padded[c, x, y]) * hl.u16(padded[c, x, y + 1]))
    out = define("out", (c, x, y), wide[c, x, y] + wide[c, x + 1, y])
    free(image, out.output_buffer())
    return image, out


def shifted_sum_in_numpy(values):
    padded = np.pad(values, [(0, 1), (0, 1), (0, 0)], "edge").astype(np.uint16)
    wide = padded[:-1] * np.concatenate([padded[1:-1], padded[-2:-1]])
    return wide[:, :-1] + wide[:, 1:]


@pytest.mark.parametrize("channels", [3, 1, 4, 70])
@pytest.mark.parametrize("order", "CF")
def test_a_schedule_for_photos_is_right_for_any_layout(target, channels, order):
    image, out = shifted_sum()
    image.set(noise((150, 200, 3), np.uint8))
    pipeline = hl.Pipeline(out)
    assert "expect(image, 1, None, None, 3)" in str(pipeline.autoschedule(target, np.empty((150, 200, 3), np.uint16)))
    values = np.asarray(noise((45, 131, channels), np.uint8), order=order)
    result = np.empty(values.shape, np.uint16, order)
    image.set(values)
    pipeline.realize(result, target)
    same(result, shifted_sum_in_numpy(values))


def test_an_expectation_changes_no_bounds_query_and_survives_pickling():
    image = hl.ImageParam(hl.Int(32), 2, "image")
    out = define("out", (x, y), image[x + 1, y])
    out.expect(image, 0, 0, 4).expect(out, 0, 0, 3).unroll(x)
    out.infer_input_bounds([7, 2])
    assert (image.get().dim(0).min(), image.get().dim(0).extent()) == (1, 7)
    for width in (3, 9):
        values = noise((2, width + 1))
        image.set(values)
        same(computed(pickle.loads(pickle.dumps(out)), width, 2), values[:, 1:])
    with refusal("must not be negative"):
        out.expect(image, 0, 0, -1)


@pytest.mark.parametrize("side", [5, 3, 40])
def test_a_filter_of_another_size(target, side):
    image, weights = hl.ImageParam(hl.Int(32), 2, "image"), hl.ImageParam(hl.Int(32), 2, "weights")
    r = hl.RDom(weights)
    slow = define("slow", (x, y), hl.BoundaryConditions.repeat_edge(image)[x, y] % (x + 1000) % (y + 1000))
    out = define("out", (x, y), hl.sum(slow[x + r.x, y + r.y] * weights[r.x, r.y]))
    image.set(np.full((300, 400), 2, np.int32))
    weights.set(np.ones((5, 5), np.int32))
    assert "expect(weights, 1, 0, 5" in str(hl.Pipeline(out).autoschedule(target, [400, 300]))
    weights.set(np.ones((side, side), np.int32))
    same(computed(out, 70, 50), np.full((50, 70), 2 * side * side, np.int32))


@pytest.mark.parametrize("radius", [2, 0, 30])
def test_a_parameter_that_bounds_a_reduction_is_compiled_for_its_estimate(target, radius):
    image = hl.ImageParam(hl.Int(32), 1, "image")
    reach, gain = hl.Param(hl.Int(32), "reach", radius), hl.Param(hl.Int(32), "gain", 3)
    reach.set_estimate(2)
    gain.set_estimate(1)
    r = hl.RDom([(-reach, 2 * reach + 1)])
    out = define("out", x, hl.sum(hl.BoundaryConditions.repeat_edge(image)[x + r]) * gain)
    values = noise(500)
    image.set(values)
    assert "expect_estimates()" in str(hl.Pipeline(out).autoschedule(target, [500]))
    same(
        computed(out, 500), 3 * np.convolve(np.pad(values, radius, "edge"), np.ones(2 * radius + 1, np.int32), "valid")
    )


def test_an_expected_estimate_lets_a_loop_unroll(tmp_path):
    reach = hl.Param(hl.Int(32), "reach", 4)
    reach.set_estimate(3)
    r = hl.RDom([(0, reach)])
    out = define("out", x, 0)
    out[x] += x * r
    out.expect_estimates().update().unroll(r)
    out.compile_to_lowered_stmt(str(tmp_path / "text"), [reach])
    assert "for out.r" not in (tmp_path / "text").read_text()
    same(computed(out, 5), np.arange(5, dtype=np.int32) * 6)


def independent_updates():
    image = hl.ImageParam(hl.Float(32), 2, "image")
    image.set_estimates([(0, 1024), (0, 1024)])
    r, chosen = hl.RDom([(0, 1024), (0, 1024)], "r"), hl.RDom([(0, 1024), (0, 1024)], "r")
    flat, masked = define("flat", x, 0.0), define("masked", (x, y), 0.0)
    flat[r.x + 1024 * r.y] = image[r.x, r.y]
    chosen.where(image[chosen.x, chosen.y] > 0.5)
    masked[chosen.x, chosen.y] = image[chosen.x, chosen.y]
    return [flat, masked]


@pytest.mark.parametrize("func", independent_updates(), ids=["flat", "masked"])
def test_independent_reduction_variables_get_vectors(func):
    assert "vectorize(rxv)" in str(hl.Pipeline(func).autoschedule(AVX512))


def test_groups_of_four_bytes_are_multiplied_in_one_instruction(tmp_path):
    left, right = hl.ImageParam(hl.UInt(8), 2, "left"), hl.ImageParam(hl.Int(8), 3, "right")
    right.dim(0).set_bounds(0, 4).dim(1).set_stride(4)
    r = hl.RDom([(0, 4), (0, 64)])
    total = define("total", (x, y), hl.sum(hl.i32(left[4 * r.y + r.x, y]) * hl.i32(right[r.x, x, r.y])))
    pipeline = hl.Pipeline(total)
    pipeline.autoschedule(AVX512, [256, 300])
    pipeline.compile_to_assembly(str(tmp_path / "code.s"), [left, right], "code", AVX512)
    assert "vpdpbusd" in (tmp_path / "code.s").read_text()


def test_explain_is_for_the_sizes_that_were_scheduled_for():
    out = define("out", (x, y), x * y)
    pipeline = hl.Pipeline(out)
    pipeline.autoschedule(sizes=[777, 333])
    assert "777" in pipeline.explain() and "as scheduled for" in pipeline.explain()
    assert "as scheduled for" not in pipeline.explain([50, 60])


def test_a_guard_two_levels_out_still_bounds_an_input():
    image = hl.ImageParam(hl.Int(32), 2, "image")
    r = hl.RDom([(0, image.height())])
    doubled = define("doubled", (x, y), 2 * image[y, x])
    total = define("total", y, 0)
    total[y] += doubled[r, y]
    out = define("out", y, total[y])
    out.split(y, y, yi, 32, hl.TailStrategy.GuardWithIf)
    total.compute_at(out, yi)
    doubled.compute_at(total, r)
    values = noise((9, 70))
    image.set(values)
    same(computed(out, 70), 2 * values.sum(0, np.int32))


@pytest.mark.parametrize("rows", [8, 7])
def test_storage_for_one_point_of_a_fused_loop_holds_one_point(tmp_path, rows):
    guard = hl.TailStrategy.GuardWithIf
    inner = define("inner", (x, y), x + y)
    middle = define("middle", (x, y), inner[x, y] * 2)
    out = define("out", (x, y), middle[x, y])
    turn, lane = hl.vars("turn lane")
    out.tile(x, y, xi, yi, 62, rows, guard)
    middle.compute_at(out, x).tile(x, y, xi, yi, 62, rows, guard).fuse(xi, yi, turn)
    middle.split(turn, turn, lane, 31 if rows == 8 else 48, guard).reorder(turn, x, y, lane)
    inner.compute_at(middle, turn)
    out.compile_to_lowered_stmt(str(tmp_path / "text"), [], hl.StmtOutputFormat.Text, hl.Target("host"))
    assert "allocate inner: int32[1, 1]" in (tmp_path / "text").read_text()
    same(computed(out, 100, 20), 2 * np.add.outer(np.arange(20), np.arange(100)).astype(np.int32))
