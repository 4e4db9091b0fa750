"""Products of matrices on a processor: `pack_factors`, and what the automatic scheduler does with it."""

import ml_dtypes
import numpy as np
import pytest
from support import autoscheduled, close, computed, define, image_of, noise, refusal, same, x, y

import kallitype as hl

ri = hl.RVar("ri")
U8, I8, I16, F32 = hl.UInt(8), hl.Int(8), hl.Int(16), hl.Float(32)
VNNI = hl.Target("x86-64-linux-avx512_zen4")


def integer_product(left, right, first=0):
    a, b = image_of(left, "a"), image_of(right, "b")
    r = hl.RDom([(first, a.width() - first)]).x
    total = define("total", (x, y), x)
    total[x, y] += hl.i32(a[r, y]) * hl.i32(b[x, r])
    return total, r, left[:, first:].astype(int) @ right[first:] + np.arange(right.shape[1])


@pytest.mark.parametrize("depth", [3, 4, 5, 22])
@pytest.mark.parametrize(
    ("given", "stored", "count"),
    [
        ((np.uint8, np.int8), (U8, I8), 2),
        ((np.int8, np.int8), (U8, I8), 3),
        ((np.uint8, np.uint8), (U8, I8), 3),
        ((np.uint16, np.int8), (I16, I16), 3),
    ],
)
def test_packing_changes_no_sum(given, stored, count, depth):
    total, r, want = integer_product(noise((5, depth), given[0]), noise((depth, 7), given[1], 1), first=3)
    made = total.pack_factors(x, r, ri, 4, *stored, 2)
    assert [each.type() for each in made] == [*stored, hl.Int(32)][:count]
    made[1].compute_root()
    same(computed(total, 7, 5), want)


def test_padding_keeps_infinities_and_minus_zero():
    r = hl.RDom([(0, 3)]).x
    left, right = np.float32([[np.inf, 1, np.inf], [-0.0, -0.0, -0.0]]), np.ones((3, 1), np.float32)
    total = define("total", (x, y), hl.f32(-0.0))
    total[x, y] += hl.Buffer(left)[r, y] * hl.Buffer(right)[x, r]
    total.pack_factors(x, r, ri, 2, F32, F32)
    assert computed(total, 1, 2).tobytes() == np.float32([np.inf, -0.0]).tobytes()


def test_a_stand_in_is_still_called_once_its_consumer_is_packed():
    rows, r = noise((5, 8), np.float32), hl.RDom([(0, 8)]).x
    left, total = define("left", (x, y), 2 * image_of(rows)[x, y]), define("total", (x, y), 0.0)
    total[x, y] += left[r, y] * left[r, x]
    left.clone_in(total).compute_root()
    total.pack_factors(x, r, ri, 2, F32, F32)
    close(computed(total, 5, 5), 4 * rows @ rows.T)


def test_what_cannot_be_packed_is_refused():
    total, r, _ = integer_product(noise((4, 4), np.int16), noise((4, 4), np.int8))
    with refusal("uint8 and int8 cannot stand for factors of int16 and int8"):
        total.pack_factors(x, r, ri, 4, U8, I8)
    with refusal("must be a new RVar"):
        total.pack_factors(x, r, r, 2, I16, I16)
    total[x, y] += 1
    with refusal("must have one update"):
        total.pack_factors(x, r, ri, 2, I16, I16)


def matrices(dtype, *shapes):
    return [noise(shape, np.int8, seed).astype(dtype) for seed, shape in enumerate(shapes)]


def linear_layer(rows, weights):
    widen = hl.i32 if rows.dtype.kind in "iu" else hl.f32
    a, b = image_of(rows, "a"), image_of(weights, "b")
    k = hl.RDom([(0, a.width())])
    return define("out", (x, y), hl.max(hl.sum(widen(a[k.x, y]) * widen(b[k.x, x])), 0)), a, b


@pytest.mark.parametrize(
    ("dtype", "mnemonic"),
    [(np.int8, "vpdpbusd"), (np.uint8, "vpdpbusd"), (np.int16, "vpdpwssd"), (ml_dtypes.bfloat16, "vdpbf16ps")],
)
def test_a_linear_layer_gets_dot_products(dtype, mnemonic, tmp_path):
    out, a, b = linear_layer(*matrices(dtype, (96, 200), (128, 200)))
    hl.Pipeline(out).autoschedule(VNNI, sizes=[128, 96])
    out.compile_to_assembly(str(tmp_path / "text"), [a, b], "layer", VNNI)
    assert (tmp_path / "text").read_text().count(mnemonic) >= 24


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.bfloat16, np.float16, np.float32])
def test_its_schedule_is_right_at_every_size_and_after_saving(dtype):
    out, a, b = linear_layer(*matrices(dtype, (96, 200), (128, 200)))
    pipeline = hl.Pipeline(out)
    assert "pack_factors" in str(pipeline.autoschedule(sizes=[128, 96]))
    out = hl.deserialize_pipeline(hl.serialize_pipeline(pipeline), {"a": a, "b": b})
    for rows, columns, depth in [(96, 128, 200), (101, 77, 33), (1, 3, 1), (7, 200, 5), (70, 70, 0)]:
        left, right = matrices(dtype, (rows, depth), (columns, depth))
        a.set(hl.Buffer(left))
        b.set(hl.Buffer(right))
        same(out.realize([columns, rows]), np.maximum(left.astype(float) @ right.astype(float).T, 0))


def test_a_long_sum_into_an_output_is_cut_into_strips():
    total, _, want = integer_product(noise((13, 70001), np.int8), noise((70001, 70), np.int8, 1))
    assert "strip" in str(hl.Pipeline(total).autoschedule(sizes=[70, 13]))
    same(computed(total, 70, 13), want)


def test_its_source_gives_the_same_schedule():
    pipelines = [hl.Pipeline(linear_layer(*matrices(np.int8, (96, 200), (128, 200)))[0]) for _ in range(2)]
    source = pipelines[0].autoschedule(sizes=[128, 96]).schedule_source
    exec(source, {"hl": hl, "pipeline": pipelines[1]})
    same(pipelines[1].realize([128, 96]), np.asarray(pipelines[0].realize([128, 96])))


@pytest.mark.parametrize("count", [64, 150])
def test_two_layers_and_a_choice_are_computed_for_a_few_rows_at_a_time(count):
    rows, first, second = (each / 64 for each in matrices(np.float32, (count, 32), (300, 32), (40, 300)))
    hidden = linear_layer(rows, first)[0]
    j, n = hl.RDom([(0, 300)]), hl.RDom([(0, 40)])
    score = define("score", (x, y), hl.sum(hidden[j.x, y] * image_of(second, "second")[j.x, x]))
    out = define("best", y, hl.argmax(score[n.x, y])[1])
    assert "rows need computed together" in str(hl.Pipeline(out).autoschedule(sizes=[count]))
    close(computed(out, count), (np.maximum(rows @ first.T, 0) @ second.T).max(1), 1e-4)


def test_a_padded_convolution():
    images, filters = matrices(np.int8, (2, 9, 20, 5), (48, 3, 3, 5))
    c, n, r = hl.Var("c"), hl.Var("n"), hl.RDom([(0, 5), (0, 3), (0, 3)])
    padded = hl.BoundaryConditions.constant_exterior(image_of(images), hl.i8(0))
    term = hl.widening_mul(padded[r.x, x + r.y - 1, y + r.z - 1, n], image_of(filters, "filters")[r.x, r.y, r.z, c])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(images, [[0], [1], [1], [0]]), (3, 3), (1, 2))
    want = np.einsum("nyxkij,cijk->nyxc", windows.astype(int), filters)
    same(autoscheduled(define("out", (c, x, y, n), hl.sum(hl.i32(term))), 48, 20, 9, 2), want)
