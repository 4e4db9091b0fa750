"""Tensor programs with no schedule: products, attention and normalisations."""

import math
import os
import re

import ml_dtypes
import numpy as np
import pytest
from support import autoscheduled, close, computed, define, image_of, refusal, same, x, y

import kallitype as hl

HOPPER = hl.Target("host-cuda-cuda_capability_90a")
d, i, j, h = hl.vars("d i j h")
NEVER = hl.f32(float("-inf"))
VARIANTS = {
    "plain": (lambda score: score / 4, lambda scores: scores / 4),
    "causal": (
        lambda score: hl.select(j <= i, score, NEVER),
        lambda scores: np.where(np.tri(*scores.shape[1:], dtype=bool), scores, -np.inf),
    ),
    "window": (
        lambda score: hl.select((j <= i + 80) & (j > i + 40), score, NEVER),
        lambda scores: np.where(np.tri(*scores.shape[1:], 80) > np.tri(*scores.shape[1:], 40), scores, -np.inf),
    ),
    "biased and capped": (
        lambda score: 3 * hl.tanh(score / 3) - hl.f32(hl.abs(i - j)) / 8,
        lambda scores: (
            3 * np.tanh(scores / 3) - abs(np.arange(scores.shape[1])[:, None] - np.arange(scores.shape[2])) / 8
        ),
    ),
}


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def attention(variant, dtype, queries=70, keys=150, divides_first=False, spoilt=()):
    arrays = [normal(2, count, 24, dtype=dtype, seed=seed) for seed, count in enumerate([queries, keys, keys])]
    for place, value in spoilt:
        arrays[2][place] = value
    q, k, v = map(image_of, arrays, "qkv")
    depth, key = hl.RDom([(0, q.width())]), hl.RDom([(0, k.height())])
    ours, theirs = VARIANTS[variant]
    score = define("score", (j, i, h), ours(hl.sum(hl.f32(q[depth.x, i, h]) * hl.f32(k[depth.x, j, h]))))
    peak = define("peak", (i, h), hl.maximum(score[key.x, i, h]))
    weight = define("weight", (j, i, h), hl.exp(score[j, i, h] - peak[i, h]))
    total = define("total", (i, h), hl.sum(weight[key.x, i, h]))
    share = weight[key.x, i, h] / total[i, h] if divides_first else weight[key.x, i, h]
    mixed = hl.sum(hl.f32(hl.cast(v.type(), share)) * hl.f32(v[d, key.x, h]))
    wide = [each.astype(np.float64) for each in arrays]
    want = softmax(theirs(wide[0] @ wide[1].swapaxes(1, 2))) @ wide[2]
    return define("out", (d, i, h), mixed if divides_first else mixed / total[i, h]), want


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("divides_first", [False, True])
def test_fused_reductions_give_the_same_attention(variant, divides_first):
    out, want = attention(variant, np.float32, queries=20, divides_first=divides_first)
    assert len(out.fuse_reductions(32)) == 4 + (variant in ("causal", "window"))
    close(computed(out, *want.shape[::-1]), want)


@pytest.mark.parametrize("variant", ["causal", "window"])
def test_a_value_that_is_not_finite_counts_even_in_a_block_that_is_skipped(variant):
    with np.errstate(invalid="ignore"):
        out, want = attention(
            variant, np.float32, queries=20, spoilt=[((0, 140, 3), np.nan), ((1, 5, 7), np.inf), ((1, 55, 9), np.inf)]
        )
    out.fuse_reductions(8)
    close(computed(out, *want.shape[::-1]), want)


def test_the_printed_schedule_of_attention_gives_the_same_code(tmp_path):
    first, second = (hl.Pipeline(attention("causal", np.float16)[0]) for _ in range(2))
    exec(str(first.autoschedule(HOPPER, sizes=[24, 70, 2])), {"hl": hl, "pipeline": second})
    lengths = []
    for pipeline in (first, second):
        pipeline.compile_to_lowered_stmt(
            str(tmp_path / "text"), pipeline.infer_arguments(), hl.StmtOutputFormat.Text, HOPPER
        )
        lengths.append((tmp_path / "text").read_text().count("start multiplying"))
    assert lengths[0] == lengths[1] > 0


def gradient_of_attention(dtype, divides_first):
    """With so many tokens that a Func with a point for each pair is too large to store."""
    images = q, k, v, adjoint = [image_of(np.zeros((1, 4096, 24), dtype), name) for name in ("q", "k", "v", "adjoint")]
    depth, key = hl.RDom([(0, q.width())]), hl.RDom([(0, k.height())])
    score = define("score", (j, i, h), hl.sum(hl.f32(q[depth.x, i, h]) * hl.f32(k[depth.x, j, h])) / 4)
    peak = define("peak", (i, h), hl.maximum(score[key.x, i, h]))
    weight = define("weight", (j, i, h), hl.exp(score[j, i, h] - peak[i, h]))
    total = define("total", (i, h), hl.sum(weight[key.x, i, h]))
    share = weight[key.x, i, h] / total[i, h] if divides_first else weight[key.x, i, h]
    mixed = hl.sum(hl.f32(hl.cast(v.type(), share)) * hl.f32(v[d, key.x, h]))
    out = define("out", (d, i, h), hl.cast(v.type(), mixed if divides_first else mixed / total[i, h]))
    gradients = hl.propagate_adjoints(out, adjoint)
    return hl.Pipeline([gradients[q], gradients[k], gradients[v]]), images


def check_gradient(pipeline, images, dtype, tolerance):
    arrays = [normal(2, count, 24, dtype=dtype, seed=seed) for seed, count in enumerate([70, 150, 150, 70])]
    for image, array in zip(images, arrays, strict=True):
        image.set(array)
    got = [np.empty_like(array) for array in arrays[:3]]
    pipeline.realize([hl.Buffer(array) for array in got])
    q, k, v, adjoint = (array.astype(np.float64) for array in arrays)
    weights = softmax(q @ k.mT / 4)
    d_weights = adjoint @ v.mT
    d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdims=True)) / 4
    for ours, want in zip(got, [d_scores @ k, d_scores.mT @ q, weights.mT @ adjoint], strict=True):
        close(ours, want, tolerance)


@pytest.mark.parametrize("divides_first", [False, True])
def test_the_gradient_of_attention_stores_no_scores(divides_first):
    printed = gradient_of_attention(np.float32, divides_first)[0].autoschedule(sizes=[24, 4096, 1]).schedule_source
    pipeline, images = gradient_of_attention(np.float32, divides_first)
    exec(printed, {"hl": hl, "pipeline": pipeline})
    outputs = [hl.Buffer(np.empty((1, 4096, 24), np.float32)) for _ in range(3)]
    one_panel_for_each_core = 3 * 64 * 4096 * 4 * os.cpu_count()
    assert pipeline.profile(outputs).peak_bytes < (8 << 20) + one_panel_for_each_core
    check_gradient(pipeline, images, np.float32, 1e-4)


@pytest.mark.any_target
def test_nor_does_it_on_a_gpu(target):
    pipeline, images = gradient_of_attention(np.float16, divides_first=True)
    assert str(pipeline.autoschedule(HOPPER, sizes=[24, 4096, 1])).count("a product that is never stored") >= 3
    # Its tiles are too large for shaders, and PoCL takes three minutes to compile them.
    if target.has_feature(hl.TargetFeature.CUDA):
        check_gradient(pipeline, images, np.float16, 5e-3)


def log_sum_exp(scores):
    image = image_of(scores)
    r = hl.RDom([(0, image.width())])
    peak = define("peak", y, hl.maximum(image[r.x, y]))
    return define("out", y, (peak[y], hl.sum(hl.exp(image[r.x, y] - peak[y]))))


def test_fused_reductions_keep_infinities_and_nans():
    scores = 50 * normal(7, 21)
    scores[1, :12], scores[2], scores[3, 20], scores[4, 0] = -np.inf, -np.inf, np.inf, np.nan
    scores[5], scores[6, :8] = np.finfo(np.float32).min, np.finfo(np.float32).min
    plain, fused = log_sum_exp(scores), log_sum_exp(scores)
    fused.fuse_reductions(4)
    for got, want in zip(computed(fused, 7), computed(plain, 7), strict=True):
        close(got, want)


@pytest.mark.parametrize(
    "term",
    [
        lambda gap: gap * gap,
        lambda gap: hl.exp(-gap),
        lambda gap: hl.exp(gap) * gap,
        lambda gap: hl.strict_float(hl.exp(gap)),
    ],
)
def test_a_sum_that_cannot_be_corrected_is_not_fused(term):
    image, r = image_of(normal(3, 8)), hl.RDom([(0, 8)])
    peak = define("peak", y, hl.maximum(image[r.x, y]))
    with refusal("exp(score - peak)"):
        define("out", y, hl.sum(term(image[r.x, y] - peak[y]))).fuse_reductions(4)


def on_any_gpu(out, want):
    """Gives `out` the schedule that a Hopper card would get, and runs it on whichever GPU there is."""
    schedule = str(hl.Pipeline(out).autoschedule(HOPPER, sizes=want.shape[::-1]))
    assert schedule.count("one kernel, with") == 1
    return computed(out, *want.shape[::-1])


@pytest.mark.gpu
@pytest.mark.parametrize("variant", VARIANTS)
def test_attention_is_one_kernel(variant, target):
    has_room = target.has_feature(hl.TargetFeature.CUDA) or (
        target.has_feature(hl.TargetFeature.OpenCL) and variant == "causal"
    )
    if not has_room:
        pytest.skip("its tiles are too large for this device, or slow for it to compile")
    out, want = attention(variant, np.float16, divides_first=variant == "causal")
    close(on_any_gpu(out, want), want, 2e-3)


def attention_in_steps():
    """With updates in place of inline reductions, and with the softmax as a Func of its own."""
    arrays = [normal(2, count, 24, dtype=np.float16, seed=seed) for seed, count in enumerate([70, 150, 150])]
    q, k, v = map(image_of, arrays, "qkv")
    depth, key = hl.RDom([(0, q.width())]), hl.RDom([(0, k.height())])
    score, peak = define("score", (j, i, h), 0.0), define("peak", (i, h), NEVER)
    total, mixed = define("total", (i, h), 0.0), define("mixed", (d, i, h), 0.0)
    score[j, i, h] += hl.f32(q[depth.x, i, h]) * hl.f32(k[depth.x, j, h])
    peak[i, h] = hl.max(peak[i, h], score[key.x, i, h] / 4)
    weight = define("weight", (j, i, h), hl.exp(score[j, i, h] / 4 - peak[i, h]))
    total[i, h] += weight[key.x, i, h]
    share = define("share", (j, i, h), hl.cast(v.type(), weight[j, i, h] / total[i, h]))
    mixed[d, i, h] += hl.f32(share[key.x, i, h]) * hl.f32(v[d, key.x, h])
    wide = [each.astype(np.float64) for each in arrays]
    return define("out", (d, i, h), mixed[d, i, h]), softmax(wide[0] @ wide[1].mT / 4) @ wide[2], score


def log_sum_exp_of_a_product(rows=70, columns=150, terms=24):
    arrays = [normal(count, terms, dtype=np.float16, seed=seed) for seed, count in enumerate([rows, columns])]
    left, right = map(image_of, arrays, ["left", "right"])
    depth, key = hl.RDom([(0, terms)]), hl.RDom([(0, right.height())])
    score = define("score", (x, y), hl.sum(hl.f32(left[depth.x, y]) * hl.f32(right[depth.x, x])))
    peak = define("peak", y, hl.maximum(score[key.x, y]))
    out = define("out", y, peak[y] + hl.log(hl.sum(hl.exp(score[key.x, y] - peak[y]))))
    return out, arrays


@pytest.mark.any_target
def test_so_is_attention_that_is_written_in_steps(target):
    out, want, _ = attention_in_steps()
    assert str(hl.Pipeline(out).autoschedule(HOPPER, sizes=want.shape[::-1])).count("one kernel") == 1
    if target.has_feature(hl.TargetFeature.CUDA):
        close(computed(out, *want.shape[::-1]), want, 2e-3)


@pytest.mark.gpu
def test_so_is_the_log_sum_exp_of_a_product(target):
    if not target.has_feature(hl.TargetFeature.CUDA) and not target.has_feature(hl.TargetFeature.OpenCL):
        pytest.skip("its tiles are too large for this device")
    out, (left, right) = log_sum_exp_of_a_product()
    want = np.log(np.exp(left.astype(float) @ right.T).sum(1))
    close(on_any_gpu(out, want), want, 1e-4)


def test_a_users_wrapper_of_a_product_is_kept():
    out, want, score = attention_in_steps()
    score.in_(out)
    close(autoscheduled(out, *want.shape[::-1]), want, 2e-3)


def test_a_product_that_has_to_be_stored_is_stored_once():
    out, _ = log_sum_exp_of_a_product(4096, 4096, terms=512)
    assert str(hl.Pipeline(out).autoschedule(HOPPER, sizes=[4096])).count("by matrix instructions") == 1


@pytest.mark.gpu
@pytest.mark.parametrize("first_channel", [0, 4])
def test_a_group_normalisation_is_one_kernel(first_channel):
    planes = normal(9, 30, 5, 16)
    image, c, n = image_of(planes), hl.Var("c"), hl.Var("n")
    r = hl.RDom([(0, image.width()), (0, image.height()), (0, 3)])
    value = image[r.x, r.y, 3 * i + r.z, n]
    mean = define("mean", (i, n), hl.sum(value) / 240)
    widest = define("widest", (i, n), hl.maximum(hl.abs(value - mean[i, n])))
    out = define("out", (x, y, c, n), (image[x, y, c, n] - mean[c / 3, n]) / widest[c / 3, n])
    centred = planes.reshape(9, 10, -1) - planes.reshape(9, 10, -1).mean(2, keepdims=True)
    want = (centred / abs(centred).max(2, keepdims=True)).reshape(planes.shape)
    assert str(hl.Pipeline(out).autoschedule(HOPPER, sizes=planes.shape[::-1])).count("one kernel") == 1
    got = hl.Buffer(np.empty_like(planes[:, first_channel:]))
    got.set_min([0, 0, first_channel, 0])
    out.realize(got)
    close(np.asarray(got), want[:, first_channel:])


@pytest.mark.gpu
@pytest.mark.parametrize("length", [40, 1000, 1001])
def test_a_normalisation_is_one_kernel(length):
    rows = normal(75, length)
    image = image_of(rows)
    r = hl.RDom([(0, image.width())])
    mean = define("mean", y, hl.sum(image[r.x, y]) / length)
    widest = define("widest", y, hl.maximum(hl.abs(image[r.x, y] - mean[y])))
    centred = rows - rows.mean(1, keepdims=True)
    want = centred / abs(centred).max(1, keepdims=True)
    close(on_any_gpu(define("out", (x, y), (image[x, y] - mean[y]) / widest[y]), want), want)


@pytest.mark.gpu
@pytest.mark.parametrize("length", [200, 4000])
def test_so_is_one_whose_reductions_are_a_tuple(length, tmp_path):
    rows = normal(75, length)
    image, r = image_of(rows), hl.RDom([(0, length)])
    both = define("both", y, (0.0, NEVER))
    both[y] = (both[y][0] + image[r.x, y], hl.max(both[y][1], image[r.x, y]))
    out = define("out", (x, y), (image[x, y] - both[y][0] / length) / both[y][1])
    want = (rows - rows.mean(1, keepdims=True)) / rows.max(1, keepdims=True)
    close(on_any_gpu(out, want), want)
    out.compile_to_lowered_stmt(str(tmp_path / "text"), [image], hl.StmtOutputFormat.Text, HOPPER)
    assert (tmp_path / "text").read_text().split("Cuda kernel")[1].count("atomic") == 2


@pytest.mark.gpu
def test_the_two_products_of_a_gate_are_one_kernel(target):
    if not target.has_feature(hl.TargetFeature.CUDA) and not target.has_feature(hl.TargetFeature.OpenCL):
        pytest.skip("its tiles are too large for this device")
    rows, gate, up = (normal(count, 72, dtype=np.float16, seed=seed) for seed, count in enumerate([50, 40, 40]))
    k, left = hl.RDom([(0, 72)]), image_of(rows, "rows")
    opening, value = (
        define(name, (x, y), hl.sum(hl.f32(left[k.x, y]) * hl.f32(image_of(weights, name + "s")[k.x, x])))
        for name, weights in [("gate", gate), ("up", up)]
    )
    want = np.maximum(rows.astype(float) @ gate.T, 0) * (rows.astype(float) @ up.T)
    close(on_any_gpu(define("out", (x, y), hl.max(opening[x, y], 0) * value[x, y]), want), want, 1e-4)


def whole_numbers(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def by_hoppers_rules(out, want, target, *reasons):
    """Checks the reasons for the schedule that a Hopper card would get, and its values on a device with room for it."""
    schedule = str(hl.Pipeline(out).autoschedule(HOPPER, sizes=want.shape[::-1]))
    for reason, count in reasons:
        assert schedule.count(reason) == count, schedule
    if target.has_feature(hl.TargetFeature.CUDA) or target.has_feature(hl.TargetFeature.OpenCL):
        same(computed(out, *want.shape[::-1]), want)


COPIED = "in a layout that a product can fetch"


@pytest.mark.any_target
@pytest.mark.parametrize(
    ("dtype", "depth", "columns", "copies"),
    [(np.float16, 512, 520, 0), (np.float16, 512, 521, 1), (np.float16, 515, 521, 2), (np.int8, 512, 528, 1)],
)
def test_a_factor_whose_rows_cannot_be_fetched_in_vectors_is_copied(dtype, depth, columns, copies, target):
    left, right = whole_numbers(530, depth, dtype=dtype), whole_numbers(depth, columns, dtype=dtype, seed=1)
    widen, k = hl.i32 if dtype == np.int8 else hl.f32, hl.RDom([(0, depth)])
    wide = define("wide", (x, y), widen(image_of(right, "right")[x, y]))
    out = define("out", (x, y), hl.sum(widen(image_of(left, "left")[k.x, y]) * wide[x, k.x]))
    by_hoppers_rules(out, left.astype(float) @ right, target, (COPIED, copies), ("by matrix instructions", 1))


def test_a_factor_that_is_far_larger_than_the_arguments_is_not_copied():
    signal, filters = image_of(whole_numbers(70_000), "signal"), image_of(whole_numbers(256, 4096), "filters")
    windows, k = define("windows", (i, y), signal[y + i]), hl.RDom([(0, 4096)])
    out = define("out", (x, y), hl.sum(hl.f32(windows[k.x, y]) * hl.f32(filters[k.x, x])))
    assert COPIED not in str(hl.Pipeline(out).autoschedule(HOPPER, sizes=[256, 65_000]))


def test_the_printed_schedule_of_a_copy_gives_the_same_kernels(tmp_path):
    def product():
        left, right = image_of(whole_numbers(530, 515), "left"), image_of(whole_numbers(515, 521), "right")
        k = hl.RDom([(0, 515)])
        return hl.Pipeline(define("out", (x, y), hl.sum(hl.f32(left[k.x, y]) * hl.f32(right[x, k.x]))))

    scheduled, replayed = product(), product()
    exec(scheduled.autoschedule(HOPPER, sizes=[521, 530]).schedule_source, {"hl": hl, "pipeline": replayed})
    grids = []
    for pipeline in (scheduled, replayed):
        pipeline.compile_to_lowered_stmt(str(tmp_path / "text"), pipeline.infer_arguments(), target=HOPPER)
        grids.append(re.findall(r"\) of (\d+ x \d+ x \d+)", (tmp_path / "text").read_text()))
    assert grids[0] == grids[1] and "32 x 8 x 1" in grids[0]


def convolution(planes, filters, channels_last, padding="constant", groups=1):
    """3 by 3, of arrays that have their channels first."""
    size, depth = len(filters) // groups, filters.shape[1]
    padded = np.pad(planes.astype(float), [(0, 0), (1, 1), (1, 1)], padding)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).reshape(groups, depth, -1, 9)
    want = np.einsum("gkpt,gckt->gcp", windows, filters.reshape(groups, size, depth, 9), optimize=True)
    want = want.reshape(-1, *planes.shape[1:])
    if channels_last:
        planes, filters, want = (np.moveaxis(each, -3, -1).copy() for each in (planes, filters, want))
    image, weights = image_of(planes, "planes"), image_of(filters, "filters")
    r = hl.RDom([(0, 3), (0, 3), (0, depth if channels_last else image.channels())])
    if padding == "edge":
        source = hl.BoundaryConditions.repeat_edge(image)
    else:
        source = hl.BoundaryConditions.constant_exterior(image, hl.cast(image.type(), 0))

    def site(column, row, channel, *rest):
        return (channel, column, row, *rest) if channels_last else (column, row, channel, *rest)

    channel = r.z if groups == 1 else d / size * depth + r.z
    term = hl.f32(source[site(x + r.x - 1, y + r.y - 1, channel)]) * hl.f32(weights[site(r.x, r.y, r.z, d)])
    return define("out", site(x, y, d), hl.sum(term)), want


@pytest.mark.any_target
@pytest.mark.parametrize(
    ("channels_last", "padding", "copies"), [(True, "constant", 0), (True, "edge", 1), (False, "constant", 2)]
)
def test_so_is_an_image_unless_it_has_channels_last_and_zeros_around(channels_last, padding, copies, target):
    out, want = convolution(whole_numbers(64, 61, 62), whole_numbers(64, 64, 3, 3, seed=1), channels_last, padding)
    by_hoppers_rules(out, want, target, (COPIED, copies), ("by matrix instructions", 1))


def test_a_tile_of_planes_is_stored_in_runs_though_shorter_ones_would_divide_the_rows():
    out, want = convolution(whole_numbers(64, 64, 100), whole_numbers(64, 64, 3, 3), channels_last=False)
    assert re.search(
        r"split\(x, x, xi, (16|32|64),", str(hl.Pipeline(out).autoschedule(HOPPER, sizes=want.shape[::-1]))
    )


@pytest.mark.any_target
def test_a_grouped_convolution_is_a_product_in_each_group(target):
    out, want = convolution(whole_numbers(48, 10, 21), whole_numbers(96, 16, 3, 3, seed=1), True, groups=3)
    by_hoppers_rules(out, want, target, ("by matrix instructions", 1))
    if target.has_feature(hl.TargetFeature.CUDA) or target.has_feature(hl.TargetFeature.OpenCL):
        across_groups = hl.Buffer(np.empty((10, 21, 50), np.float32))
        across_groups.set_min([20, 0, 0])
        out.realize(across_groups)
        same(np.asarray(across_groups), want[..., 20:70])


@pytest.mark.any_target
@pytest.mark.parametrize("columns", [2048, 2050])
@pytest.mark.parametrize("finds_place", [False, True])
def test_long_columns_are_reduced_in_strips(columns, finds_place, target):
    matrix, weights = whole_numbers(601, columns), whole_numbers(601, seed=1)
    matrix[np.arange(columns) % 601, np.arange(columns)] *= 2
    r = hl.RDom([(0, 601)])
    term = hl.f32(image_of(matrix)[x, r.x]) * hl.f32(image_of(weights, "weights")[r.x])
    terms = matrix.astype(float) * weights[:, None]
    out = define("out", x, hl.argmax(term)[0] if finds_place else hl.sum(term))
    by_hoppers_rules(out, terms.argmax(0) if finds_place else terms.sum(0), target, ("each strip of a few columns", 1))


@pytest.mark.any_target
@pytest.mark.parametrize(("rows", "reason"), [(1, "threads along each row"), (3, "by matrix instructions")])
def test_a_matrix_times_a_few_vectors_is_loaded_in_vectors(rows, reason, target):
    matrix, vectors = whole_numbers(1030, 1024), whole_numbers(rows, 1024, seed=1)
    k = hl.RDom([(0, 1024)])
    out = define("out", (x, y), hl.sum(hl.f32(image_of(matrix)[k.x, x]) * hl.f32(image_of(vectors, "vectors")[k.x, y])))
    by_hoppers_rules(out, vectors.astype(float) @ matrix.T, target, (reason, 1))


@pytest.mark.gpu
def test_the_gradient_of_a_normalisation_is_finished_in_the_kernel_of_its_rows():
    rows, adjoint = normal(75, 256), normal(75, 256, seed=1)
    image, r = image_of(rows), hl.RDom([(0, 256)])
    length = define("length", y, hl.sqrt(hl.sum(image[r.x, y] * image[r.x, y])))
    gradient = hl.propagate_adjoints(define("out", (x, y), image[x, y] / length[y]), image_of(adjoint, "adjoint"))[
        image
    ]
    assert f"# {gradient.name()}: one kernel, with" in str(hl.Pipeline(gradient).autoschedule(HOPPER, sizes=[256, 75]))
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    close(computed(gradient, 256, 75), adjoint / lengths - rows * (rows * adjoint).sum(1, keepdims=True) / lengths**3)


def first_kernel(out, sizes, name, folder):
    pipeline = hl.Pipeline(out)
    pipeline.autoschedule(HOPPER, sizes=sizes)
    pipeline.compile_to_lowered_stmt(str(folder / "text"), pipeline.infer_arguments(), target=HOPPER)
    return re.split(r"(?m)^\d+: ", (folder / "text").read_text().split(f"Cuda kernel {name}(")[1])[0]


def test_under_a_causal_mask_the_last_queries_start_first_and_their_limits_take_few_registers(tmp_path):
    kernel = first_kernel(attention("causal", np.float16, 1024, 1024)[0], [24, 1024, 2], "out", tmp_path)
    assert re.search(r"- block_z", kernel)
    assert len(re.findall(r"let t\S* = t\S* \+ -\d+\n", kernel)) < 32


def test_a_copy_of_a_padded_image_is_compiled_for_its_channels_and_no_store_of_a_vector_is_tested(tmp_path):
    out, want = convolution(whole_numbers(64, 64, 100), whole_numbers(64, 64, 3, 3), channels_last=False)
    assert not re.search(r"if thread_x \* 8 <=", first_kernel(out, want.shape[::-1], "constant_exterior", tmp_path))


def test_a_product_has_a_form_with_aligned_loads_and_no_aligned_stores(tmp_path):
    left, right = image_of(whole_numbers(500, 256), "left"), image_of(whole_numbers(301, 256), "right")
    k = hl.RDom([(0, 256)])
    out = define("out", (x, y), hl.sum(hl.f32(left[k.x, y]) * hl.f32(right[k.x, x])))
    first_kernel(out, [301, 500], "out", tmp_path)
    second = (tmp_path / "text").read_text().split("Cuda kernel")[2]
    assert re.search(r"left\[.*align 16\]", second) and not re.search(r"out\[[^]]*align", second)


def test_the_threads_of_a_short_row_do_not_take_two_paths(tmp_path):
    image, r = image_of(normal(500, 200)), hl.RDom([(0, 200)])
    out = define("out", (x, y), image[x, y] / hl.sum(image[r.x, y]))
    assert "else" not in first_kernel(out, [200, 500], "out", tmp_path)


def test_the_loads_of_a_whole_strip_are_not_tested_one_by_one(tmp_path):
    image = image_of(whole_numbers(601, 2048))
    out = define("out", x, hl.sum(hl.f32(image[x, hl.RDom([(0, image.height())]).x])))
    kernel = first_kernel(out, [2048], "sum_intm_global_wrapper", tmp_path)
    assert kernel.split("else")[0].count("if ") == 1


def gradient_of_a_gate(activation):
    """Of `activation(rows @ first.T) + activation(rows @ second.T)`, for whole numbers in `float16`."""
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-2, 3, shape).astype(np.float16) for shape in [(96, 72), (80, 72), (80, 72), (96, 80)]]
    rows, first, second, adjoint = map(image_of, arrays, ["rows", "first", "second", "adjoint"])
    k = hl.RDom([(0, rows.width())])
    parts = [activation(hl.sum(hl.f32(rows[k.x, y]) * hl.f32(each[k.x, x]))) for each in (first, second)]
    out = define("out", (x, y), hl.cast(rows.type(), parts[0] + parts[1]))
    return hl.propagate_adjoints(out, adjoint)[rows], [each.astype(float) for each in arrays]


@pytest.mark.parametrize(
    ("activation", "features", "count"),
    [(lambda total: hl.max(total, 0), "", 4), (hl.tanh, "", 2), (hl.tanh, "-cuda_tf32", 4)],
)
def test_a_gradient_gets_matrix_instructions_unless_that_would_narrow_it(activation, features, count):
    schedule = hl.Pipeline(gradient_of_a_gate(activation)[0]).autoschedule(
        hl.Target(f"{HOPPER}{features}"), sizes=[72, 96]
    )
    assert str(schedule).count("by matrix instructions") == count


@pytest.mark.any_target
def test_the_gradient_of_two_products():
    gradient, (rows, first, second, adjoint) = gradient_of_a_gate(lambda total: hl.max(total, 0))
    want = sum(np.where(rows @ each.T >= 0, adjoint, 0) @ each for each in (first, second))
    same(autoscheduled(gradient, 72, 96), want)


FINISHES = [
    lambda xp, total, first, last: total,
    lambda xp, total, first, last: xp.select(first <= last, total, -total),
    lambda xp, total, first, last: xp.select(first < 9, 0, total),
    lambda xp, total, first, last: xp.select(last <= first, total, 0),
    lambda xp, total, first, last: xp.select(total > 0, total, 0),
]


class WithNumPy:
    select = np.where


def random_contraction(seed):
    """Letters are dimensions: `b` of a batch, `m` and `p` of the left factor, `n` of the right; `k` and `l` summed."""
    rng = np.random.default_rng(seed)
    sizes = {
        letter: int(rng.choice([2, 3, 8, 17] if letter in "bpl" else [16, 33, 72, 128, 200])) for letter in "bmpnkl"
    }
    sizes["k"] *= int(rng.choice([1, 1, 20]))
    absent = {letter for letter in "bpl" if rng.random() < 0.6}
    while math.prod(sizes[letter] for letter in set("bmpkl") - absent) > 1e7:
        sizes["k"] //= 2
    orders = ["".join(rng.permutation(sorted(set(letters) - absent))) for letters in ("bmpkl", "bnkl", "bmpn")]
    dtype = [np.float16, ml_dtypes.bfloat16, np.int8, np.float32][rng.integers(4)]
    arrays = [rng.integers(-3, 4, [sizes[letter] for letter in order]).astype(dtype) for order in orders[:2]]
    summed = sorted({"k", "l"} - absent)
    r = hl.RDom([(0, sizes[letter]) for letter in summed])
    variables = {letter: hl.Var(letter) for letter in "bmpn"} | {letter: r[at] for at, letter in enumerate(summed)}
    left, right, site = (tuple(variables[letter] for letter in order[::-1]) for order in orders)
    widen = hl.i32 if dtype == np.int8 else hl.f32
    total = hl.sum(widen(image_of(arrays[0], "left")[left]) * widen(image_of(arrays[1], "right")[right]))
    finish = FINISHES[rng.integers(len(FINISHES))]
    want = np.einsum("{},{}->{}".format(*orders), *(each.astype(np.float64) for each in arrays), optimize=True)
    places = np.indices(want.shape)
    return define("out", site, finish(hl, total, site[0], site[-1])), finish(WithNumPy, want, places[-1], places[0])


@pytest.mark.any_target
@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("KALLITYPE_CONTRACTION_SEEDS", "0:20").split(":"))))
def test_random_contractions(seed, target):
    if target.has_gpu_feature() and not target.has_feature(hl.TargetFeature.CUDA):
        pytest.skip("only CUDA and the host have rules for them")
    out, want = random_contraction(seed)
    hl.Pipeline(out).autoschedule(sizes=want.shape[::-1])
    same(computed(out, *want.shape[::-1]), want)


def test_random_contractions_are_never_refused(tmp_path):
    by_rule = 0
    for seed in range(20):
        out, want = random_contraction(seed)
        pipeline = hl.Pipeline(out)
        by_rule += "GPUFragment" in str(pipeline.autoschedule(HOPPER, sizes=want.shape[::-1]))
        pipeline.compile_to_lowered_stmt(
            str(tmp_path / "text"), pipeline.infer_arguments(), hl.StmtOutputFormat.Text, HOPPER
        )
    assert by_rule >= 10
