"""The instructions that whole pipelines come to on each kind of processor, and that their values are right here."""

import re

import numpy as np
import pytest
from support import c, computed, define, image_of, noise, same, x, xi, y, yi

import kallitype as hl

AVX2 = "x86-64-linux-avx2-fma"
AVX512 = "x86-64-linux-avx512_sapphirerapids"
ARM = "arm-64-linux-arm_dot_prod"


@pytest.fixture
def count(tmp_path):
    """How often a pattern matches in the assembly of a Func."""

    def matches(func, target, pattern):
        path = tmp_path / "code.s"
        func.compile_to_assembly(str(path), func.infer_arguments(), "code", hl.Target(f"{target}-no_runtime"))
        return len(re.findall(pattern, path.read_text()))

    return matches


@pytest.mark.parametrize(
    ("target", "masked_store"), [(AVX2, r"maskmov\w+\s+%ymm\d+, %ymm"), (AVX512, r"\) \{%k\d\}\n")]
)
def test_a_guarded_tail_stays_in_vectors(count, target, masked_store):
    values = noise(21, np.float32)
    out = define("out", x, image_of(values)[x] * 2).vectorize(x, 16, hl.TailStrategy.GuardWithIf)
    assert count(out, target, masked_store) > 0
    assert count(out, target, r"v(add|mul)ss") == 0
    for size in (1, 15, 16, 21):
        same(computed(out, size), values[:size] * 2)


def test_lanes_that_disagree_on_a_condition_stay_in_vectors(count):
    values, r, out = noise(64), hl.RDom([(0, 64)]), define("out", x, -1)
    image = image_of(values)
    r.where(image[r.x] > 50)
    out[r.x] = image[r.x] * 3
    out.update().vectorize(r.x, 16)
    assert count(out, AVX512, r"\) \{%k\d\}\n") > 0
    assert out.remarks(hl.Target(AVX512)) == []
    same(computed(out, 64), np.where(values > 50, values * 3, -1))


@pytest.mark.parametrize(
    ("left", "right", "target", "instruction"),
    [
        (np.uint8, np.int8, AVX512, "vpdpbusd"),
        (np.int16, np.int16, AVX512, "vpdpwssd"),
        (np.int16, np.int16, AVX2, "vpmaddwd"),
        (np.int8, np.int8, ARM, "sdot"),
        (np.uint8, np.uint8, ARM, "udot"),
        (np.uint8, np.int8, ARM, "sdot"),
    ],
)
def test_sums_of_narrow_products_are_dot_products(count, left, right, target, instruction):
    a, b = noise((5, 32, 4), left), noise((5, 4), right, seed=1)
    r, total = hl.RDom([(0, 4), (0, 5)]), define("total", x, 0)
    weights = image_of(a, "a")
    weights.dim(0).set_bounds(0, 4).dim(1).set_stride(4)
    total[x] += hl.i32(weights[r.x, x, r.y]) * hl.i32(image_of(b, "b")[r.x, r.y])
    total.update().split(x, x, xi, 16).reorder(r.x, xi, r.y, x).atomic().vectorize(r.x).vectorize(xi)
    assert count(total, target, instruction) > 0
    same(computed(total, 32), np.einsum("kxr,kr->x", a.astype(np.int64), b).astype(np.int32))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_a_small_table_is_looked_up_in_registers(count, dtype):
    entries, keys = noise(64, dtype), noise(192, np.uint8, seed=1)
    out = define("out", x, image_of(entries, "table")[image_of(keys)[x] % 64]).vectorize(x, 64, hl.TailStrategy.RoundUp)
    assert count(out, AVX512, r"vperm") > 0
    assert count(out, AVX512, r"gather|pinsr|insertps") == 0
    same(computed(out, 192), entries[keys % 64])


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_interleaved_channels_are_loaded_whole(count, channels):
    values = noise((3, 40, channels), np.uint8)
    image = image_of(values)
    image.dim(0).set_bounds(0, channels).dim(1).set_stride(channels)
    out = define("out", (x, y, c), image[c, x, y]).bound(c, 0, channels).reorder(c, x, y).unroll(c).vectorize(x, 32)
    assert count(out, AVX512, r"pinsr") == 0
    assert count(out, ARM, rf"ld{channels}\s") > 0
    same(computed(out, 40, 3, channels), values.transpose(2, 0, 1))


@pytest.mark.parametrize(("target", "store", "load"), [(AVX2, "movnt", "prefetchnta"), (ARM, "stnp", "ldnp")])
def test_streamed_values_pass_the_caches(count, target, store, load):
    values = noise(100)
    out = define("out", x, image_of(values)[x] + 1).vectorize(x, 16)
    assert count(out, target, f"{store}|{load}") == 0
    out.stream_stores().stream_loads()
    assert count(out, target, store) > 0
    assert count(out, target, load) > 0
    same(computed(out, 100), values + 1)


def test_narrow_scalars_can_be_streamed():
    values = noise(9, np.uint8)
    image = image_of(values)
    same(computed(define("out", x, image[x] + image[x + 1]).stream_loads().stream_stores(), 8), values[:8] + values[1:])


@pytest.mark.any_target
@pytest.mark.parametrize("lanes", [1, 8])
def test_fma_rounds_once(lanes):
    near_one = hl.Buffer(np.full(8, 1 + 2**-12, np.float32))[x]
    out = define("out", x, hl.strict_float(hl.fma(near_one, near_one, -1.0)))
    same(computed(out.vectorize(x, lanes), 8), np.full(8, 2**-11 + 2**-24, np.float32))


def test_a_specialisation_on_strides_gives_dense_vectors(count):
    values = noise(64, np.float32)
    image = image_of(values)
    out = define("out", x, image[x] * 2).vectorize(x, 16)
    strides = [buffer.dim(0).set_stride(hl.Expr()).stride() for buffer in (image, out.output_buffer())]
    out.specialize((strides[0] == 1) & (strides[1] == 1))
    out.specialize_fail("only dense")
    assert count(out, AVX512, r"vmovss|vinsertps|vextractps|gather") == 0
    same(computed(out, 64), values * 2)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_clamped_rows_of_a_tile_in_registers_are_permuted(count, channels):
    values, r = noise((12, 70, channels), np.uint8), hl.RDom([(-1, 3)])
    image = image_of(values)
    image.dim(0).set_bounds(0, channels).dim(1).set_stride(channels)
    padded = hl.BoundaryConditions.repeat_edge(image)
    most = define("most", (c, x, y), hl.u8(0))
    most[c, x, y] = hl.max(most[c, x, y], padded[c, x + 1, y + r.x])
    out = define("out", (x, y, c), most[c, x, y]).bound(c, 0, channels)
    out.tile(x, y, xi, yi, 64, 4, hl.TailStrategy.ShiftInwards).reorder(xi, yi, c, x, y)
    out.vectorize(xi).unroll(yi).unroll(c)
    most.compute_at(out, x).reorder_storage(x, y, c).reorder(x, y, c).vectorize(x).unroll(y).unroll(c)
    most.update().reorder(x, y, c, r.x).vectorize(x).unroll(y).unroll(c).unroll(r.x)
    assert count(out, AVX512, r"vpinsr") == 0
    wide = np.pad(values, ((1, 1), (0, 1), (0, 0)), "edge")[:, 1:]
    same(computed(out, 70, 12, channels), np.maximum.reduce([wide[:-2], wide[1:-1], wide[2:]]).transpose(2, 0, 1))


@pytest.mark.parametrize(("dtype", "shift"), [(np.uint8, "vpsrlvd"), (np.int32, "vpsrlvq")])
@pytest.mark.parametrize("width", [1, 2, 9])
def test_neighbouring_taps_of_a_warp_share_a_load(count, dtype, shift, width):
    values, limits = noise((3, width), dtype), np.iinfo(np.int32)
    places = np.array([limits.min, limits.max, *range(-2, 12), *range(-3, 13)], np.int32)
    padded, place = hl.BoundaryConditions.repeat_edge(image_of(values)), image_of(places, "places")[x]
    out = define("out", x, padded[place, place % 3] - padded[place + 1, place % 3]).vectorize(x, 16)
    assert count(out, "x86-64-linux-avx512_skylake", shift) >= 2
    left, right = (values[places % 3, np.clip(places + step, 0, width - 1)] for step in np.int32([0, 1]))
    same(computed(out, 32), left - right)
