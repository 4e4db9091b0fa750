"""Kernels whose Funcs are fragments. They use a CUDA card's matrix instructions, and elsewhere plain arithmetic."""

import re

import ml_dtypes
import numpy as np
import pytest
from support import close, computed, define, image_of, refusal, same, x, xi, y, yi, z

import kallitype as hl

BF16, F16, F32 = ml_dtypes.bfloat16, np.float16, np.float32
FRAGMENT, GUARD = hl.MemoryType.GPUFragment, hl.TailStrategy.GuardWithIf
ko, ki = hl.RVar("ko"), hl.RVar("ki")
on_gpu = pytest.mark.gpu
on_cuda = pytest.mark.skipif(
    not hl.get_jit_target_from_environment().has_feature(hl.TargetFeature.CUDA), reason="only CUDA treats these apart"
)


def whole_numbers(shape, dtype, seed=0):
    """So small that every type holds them, and `float32` every sum of their products."""
    return np.random.default_rng(seed).integers(0 if dtype == np.uint8 else -7, 8, shape).astype(dtype)


def matrix(values, is_transposed, name):
    """A function of a row and a column, whose image has either in its first dimension."""
    image = image_of(np.ascontiguousarray(values.T) if is_transposed else values, name)
    return (lambda row, column: image[row, column]) if is_transposed else (lambda row, column: image[column, row])


def tiled(out, total, k, columns=32, rows=32, depth=16, slots=2):
    out.tile(x, y, xi, yi, columns, rows, GUARD).gpu_blocks(x, y)
    total.compute_at(out, x).store_in(FRAGMENT).ring_buffer(slots)
    total.update().split(k, ko, ki, depth, GUARD).reorder(ki, x, y, ko)
    return out


def product(a, b, transposed=(False, False), finish=lambda total: total, **tile):
    left, right = matrix(a, transposed[0], "a"), matrix(b, transposed[1], "b")
    wide = hl.Int(32) if a.dtype.kind in "iu" else hl.Float(32)
    k, total = hl.RDom([(0, hl.Param(hl.Int(32), "depth", len(b)))]), define("total", (x, y), hl.cast(wide, 0))
    total[x, y] += hl.cast(wide, left(y, k.x)) * hl.cast(wide, right(k.x, x))
    return tiled(define("out", (x, y), finish(total[x, y])), total, k.x, **tile)


def exact_product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


TYPES = [
    (F16, F16),
    (BF16, BF16),
    (BF16, np.int8),
    (np.int8, np.int8),
    (np.uint8, np.uint8),
    (np.uint8, np.int8),
    (F32, F32),
]
ORDERS = [(False, False), (False, True), (True, False), (True, True)]


@on_gpu
@on_cuda
@pytest.mark.parametrize("types", TYPES, ids=lambda types: "-".join(np.dtype(each).name for each in types))
@pytest.mark.parametrize("transposed", ORDERS)
def test_each_kind_of_factor(types, transposed):
    a, b = whole_numbers((80, 112), types[0]), whole_numbers((112, 48), types[1], seed=1)
    same(computed(product(a, b, transposed, depth=32), 48, 80), exact_product(a, b))


@on_gpu
@on_cuda
def test_float32_is_narrowed_only_when_asked(target):
    a, b = whole_numbers((64, 64), F32) * F32(1 + 2**-14), whole_numbers((64, 64), F32, seed=1)
    same(product(a, b).realize([64, 64]), exact_product(a, b))
    same(product(a, b).realize([64, 64], target.with_feature(hl.TargetFeature.CUDATF32)), exact_product(a.round(), b))


@on_gpu
@pytest.mark.parametrize("transposed", ORDERS[1:3])
def test_sizes_that_nothing_divides(transposed):
    a, b = whole_numbers((37, 51), F16), whole_numbers((51, 43), F16, seed=1)
    same(computed(product(a, b, transposed, slots=3), 43, 37), exact_product(a, b))


@on_gpu
def test_a_nan_spreads_only_to_its_row_and_column():
    a, b = whole_numbers((20, 21), F16), whole_numbers((21, 19), F16, seed=1)
    a[19, 20], b[20, 3] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        same(computed(product(a, b), 19, 20), (a[:, :, None].astype(F32) * b).sum(axis=1))


@on_gpu
def test_work_before_and_after_is_fused():
    a, b, bias = whole_numbers((40, 64), F16), whole_numbers((64, 40), F16, seed=1), whole_numbers(40, F32, seed=2)
    k, total = hl.RDom([(0, 64)]), define("total", (x, y), image_of(bias, "bias")[x])
    total[x, y] += hl.f32(hl.max(image_of(a, "a")[k.x, y], 0)) * hl.f32(image_of(b, "b")[x, k.x])
    out = tiled(define("out", (x, y), (hl.i16(total[x, y]) + hl.i16(y), total[x, y] > 0)), total, k.x)
    want = exact_product(np.maximum(a, 0), b) + bias
    shifted, is_positive = computed(out, 40, 40)
    same(shifted, want + np.arange(40)[:, None])
    same(is_positive, want > 0)


@on_gpu
@pytest.mark.parametrize("stride", [pytest.param(1, marks=on_cuda), 2])
def test_a_padded_convolution(stride):
    images, filters = whole_numbers((3, 9, 11, 24), BF16), whole_numbers((20, 3, 3, 24), BF16, seed=1)
    c, ci, n, ni = hl.vars("c ci n ni")
    padded = hl.BoundaryConditions.constant_exterior(image_of(images, "images"), hl.cast(hl.BFloat(16), 0))
    r, total = hl.RDom([(0, 24), (0, 3), (0, 3)]), define("total", (c, x, y, n), 0.0)
    tap = padded[r.x, stride * x + r.y - 1, stride * y + r.z - 1, n]
    total[c, x, y, n] += hl.f32(tap) * hl.f32(image_of(filters, "filters")[r.x, r.y, r.z, c])
    out = define("out", (c, x, y, n), total[c, x, y, n])
    out.tile([c, x, y, n], [ci, xi, yi, ni], [16, 4, 4, 2], GUARD).fuse(y, n, y).gpu_blocks(c, x, y)
    total.compute_at(out, c).store_in(FRAGMENT).update().split(r.x, ko, ki, 16, GUARD)
    total.update().reorder(ki, c, x, y, n, ko, r.y, r.z).fuse(ko, r.y, ko).fuse(ko, r.z, ko)
    bordered = np.pad(images.astype(F32), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(bordered, (3, 3), axis=(1, 2))[:, ::stride, ::stride]
    want = np.einsum("nyxkij,cijk->nyxc", windows, filters.astype(F32))
    same(computed(out, *want.shape[::-1]), want)


def two_layers(a, b, c):
    """The second product has the first as its left factor, and is divided by that one's greatest value."""
    k, j = hl.RDom([(0, len(b))]), hl.RDom([(0, len(c))])
    hidden, peak, total = define("hidden", (x, y), 0.0), define("peak", y, 1.0), define("total", (x, y), 0.0)
    hidden[x, y] += hl.f32(image_of(a, "a")[k.x, y]) * hl.f32(image_of(b, "b")[x, k.x])
    peak[y] = hl.max(peak[y], hidden[j.x, y])
    total[x, y] += hl.f32(hl.cast(hl.Float(16), hl.max(hidden[j.x, y], 0))) * hl.f32(image_of(c, "c")[x, j.x])
    out = define("out", (x, y), total[x, y] / peak[y]).tile(x, y, xi, yi, 32, 32, GUARD).gpu_blocks(x, y)
    for func in (hidden, peak, total):
        func.compute_at(out, x).store_in(FRAGMENT).update().unscheduled()
    return out


@on_gpu
def test_a_product_of_a_product_and_a_reduction_of_its_rows():
    a, b, c = (whole_numbers(shape, F16, seed) for seed, shape in enumerate([(45, 24), (24, 27), (27, 40)]))
    hidden = np.maximum(exact_product(a, b), 0)
    close(computed(two_layers(a, b, c), 40, 45), exact_product(hidden, c) / hidden.max(axis=1, initial=1)[:, None])


@on_gpu
def test_a_reduction_whose_order_matters():
    a, b = whole_numbers((45, 8), F16) // 4, whole_numbers((8, 27), F16, seed=1) // 4
    k, j = hl.RDom([(0, 8)]), hl.RDom([(0, 27)])
    total, best = define("total", (x, y), 0.0), define("best", y, (hl.f32(float("-inf")), -1))
    total[x, y] += hl.f32(image_of(a, "a")[k.x, y]) * hl.f32(image_of(b, "b")[x, k.x])
    best[y] = hl.select(total[j.x, y] > best[y][0], (total[j.x, y], j.x), tuple(best[y]))
    out = define("out", y, best[y][1]).split(y, y, yi, 32, GUARD).gpu_blocks(y)
    for func in (total, best):
        func.compute_at(out, y).store_in(FRAGMENT).update().unscheduled()
    # Many rows have their greatest value twice, and the first has to win.
    same(computed(out, 45), exact_product(a, b).argmax(axis=1))


def compile_for(out, features, folder):
    out.compile_to_object(str(folder / "f.o"), out.infer_arguments(), "f", hl.Target(f"host-cuda-{features}"))


@pytest.mark.parametrize(
    ("dtype", "features", "wanted"),
    [
        (BF16, "cuda_capability_90a", "wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16"),
        (np.int8, "cuda_capability_90a", "wgmma.mma_async.sync.aligned.m64n32k32.s32.s8.s8"),
        (F16, "cuda_capability_90", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"),
        (np.uint8, "cuda_capability_80", "mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32"),
        (F32, "cuda_capability_80-cuda_tf32", "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"),
        (F32, "cuda_capability_90a", None),
        (F16, "cuda_capability_75", None),
    ],
)
def test_the_target_chooses_the_instruction(dtype, features, wanted, tmp_path, monkeypatch, capfd):
    values = whole_numbers((64, 64), dtype)
    monkeypatch.setenv("KALLITYPE_DUMP", "kernels")
    compile_for(product(values, values, (False, True)), features, tmp_path)
    code = capfd.readouterr().err
    assert set(re.findall(r"\b(?:wgmma\.mma|mma)\S+", code)) == ({wanted} if wanted else set())
    assert ("cp.async" in code) == (features != "cuda_capability_75")


def refused_on_cuda(out, folder, *words):
    with refusal(*words):
        compile_for(out, "cuda_capability_80", folder)


def test_what_threads_cannot_share_out_is_refused(tmp_path):
    values = whole_numbers((64, 64), F16)
    refused_on_cuda(product(values, values).gpu_threads(xi), tmp_path, "remove gpu_threads")
    refused_on_cuda(product(values, values, columns=512, rows=512), tmp_path, "registers", "smaller tiles")
    refused_on_cuda(product(values, values, slots=1), tmp_path, "ring_buffer", "from 2 to 16")

    k, total = hl.RDom([(0, 64)]), define("total", (x, y), 0.0)
    total[x, y] += hl.f32(image_of(values, "a")[k.x, y]) * hl.f32(image_of(values, "b")[x, k.x])
    stencil = tiled(define("stencil", (x, y), total[x, y] + total[x + 1, y]), total, k.x)
    refused_on_cuda(stencil, tmp_path, "total is a fragment", "element by element")

    ramp = define("ramp", (x, y), x + y)
    out = define("out", (x, y, z), ramp[x, y]).tile(x, y, xi, yi, 16, 16).gpu_blocks(x, y, z)
    ramp.compute_at(out, x).store_in(FRAGMENT)
    refused_on_cuda(out, tmp_path, "no product")
