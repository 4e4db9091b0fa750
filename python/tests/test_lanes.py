"""The lanes of a warp read one another's values: with shuffles on CUDA where that is right, else in shared memory."""

import numpy as np
import pytest
from support import computed, define, kernels, noise, same, x, xi, xo, y, yi

import kallitype as hl

Tail = hl.TailStrategy
WIDTH, HEIGHT = 75, 7


def rows(lanes, read, dtype=np.int32, height=2, tail=Tail.GuardWithIf, level=yi, vector=1):
    """Each row of lanes holds part of a row of an image, which `read` looks at. Gives the Func and its right values."""
    data = noise((HEIGHT + 4, 4 * WIDTH + 64), dtype)
    near = define("near", (x, y), hl.Buffer(data)[x, y])
    out, across = define("out", (x, y), read(lambda at: near[at, y], x)), hl.Var("across")
    out.tile(x, y, xi, yi, lanes * vector, height, tail).gpu_blocks(x, y).gpu_threads(yi)
    near.compute_at(out, level).store_in(hl.MemoryType.Register)
    if vector > 1:
        out.split(xi, xi, across, vector).vectorize(across)
        near.split(x, x, across, vector, Tail.RoundUp).vectorize(across)
    out.gpu_lanes(xi)
    near.split(x, xo, xi, lanes, Tail.GuardWithIf).gpu_lanes(xi).unroll(xo)
    if level is x:
        near.gpu_threads(y)
    return out, read(lambda at: data[:HEIGHT, at], np.arange(WIDTH))


def neighbours(near, x):
    return near(x) + near(x + 1) + near(x + 5)


def sum_of_a_window():
    r, data = hl.RDom([(0, 9)]), noise(WIDTH + 8)
    near, out = define("near", x, hl.Buffer(data)[x]), define("out", x, 0)
    out[x] += near[x + r] * (r + 1)
    out.update().split(x, xo, xi, 24, Tail.GuardWithIf).reorder(r.x, xi).gpu_blocks(xo).gpu_lanes(xi)
    near.compute_at(out, xo).split(x, xo, xi, 24, Tail.GuardWithIf).gpu_lanes(xi).unroll(xo)
    return out, np.correlate(data, np.arange(1, 10))


def butterfly():
    """The sum of each row, folded in halves."""
    data, lane = noise((HEIGHT, 32)), hl.Var("lane")
    stages = [define("half", (x, y), hl.Buffer(data)[x, y])]
    for half in (16, 8, 4, 2, 1):
        stages.append(define("half", (x, y), stages[-1][x, y] + stages[-1][x + half, y]))
    out = define("out", y, stages[-1][0, y]).split(y, y, lane, 1).gpu_blocks(y).gpu_lanes(lane)
    for stage in stages:
        stage.compute_at(out, y).gpu_lanes(x)
    return out, data.sum(1)


def updated_in_place():
    r, data = hl.RDom([(0, 16)]), noise((HEIGHT, 32))
    near = define("near", (x, y), hl.Buffer(data)[x, y])
    near[r, y] += near[r + 16, y]
    out = define("out", (x, y), near[15 - x, y]).bound(x, 0, 16).gpu_blocks(y).gpu_lanes(x)
    near.compute_at(out, y).gpu_lanes(x).update().allow_race_conditions().gpu_lanes(r.x)
    return out, (data[:, :16] + data[:, 16:])[:, ::-1]


def table(memory):
    """Read where the data says, and filled by a scan in one lane."""
    keys, r = noise(WIDTH) % 32, hl.RDom([(1, 31)])
    sums = define("sums", x, x)
    sums[r] += sums[r - 1]
    out = define("out", x, sums[hl.clamp(hl.Buffer(keys)[x], 0, 31)])
    out.split(x, xo, xi, 32, Tail.GuardWithIf).gpu_blocks(xo).gpu_lanes(xi)
    sums.compute_at(out, xo).store_in(memory).gpu_lanes(x).update().unscheduled()
    return out, keys * (keys + 1) // 2


def across_rows():
    near = define("near", (x, y), x * 100 + y)
    out = define("out", (x, y), near[x, y + 1] - near[x, y] * 2)
    out.tile(x, y, xi, yi, 8, 2).gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi)
    near.compute_at(out, x).gpu_threads(y).gpu_lanes(x)
    return out, 1 - np.add.outer(range(HEIGHT), np.arange(WIDTH) * 100)


SHUFFLED = {
    "a whole warp": lambda: rows(32, neighbours),
    "four rows in a warp, and one left over": lambda: rows(8, neighbours, height=5),
    "an odd number of lanes": lambda: rows(12, neighbours, height=1),
    "shifted tails": lambda: rows(16, neighbours, tail=Tail.ShiftInwards),
    "stored for the block": lambda: rows(16, neighbours, level=x),
    "vectors": lambda: rows(8, neighbours, vector=4),
    "strided": lambda: rows(16, lambda near, x: near(2 * x) - near(2 * x + 1)),
    "reversed": lambda: rows(32, lambda near, x: near(200 - x), tail=Tail.ShiftInwards),
    **{f"of {t}": lambda t=t: rows(32, neighbours, t) for t in ("uint8", "int16", "float16", "float32", "uint64")},
    "in a loop": sum_of_a_window,
    "folded": butterfly,
    "updated": updated_in_place,
}
SHARED = {
    "rows that lie in two warps": lambda: rows(12, neighbours, height=4),
    "more lanes than a warp": lambda: rows(64, neighbours),
    "written by one lane": lambda: table(hl.MemoryType.Register),
    "asked for": lambda: table(hl.MemoryType.GPUShared),
    "read across rows": across_rows,
}


@pytest.mark.parametrize("name", [*SHUFFLED, *SHARED])
def test_where_the_values_are_on_cuda(name, tmp_path):
    kernel = kernels((SHUFFLED | SHARED)[name]()[0], tmp_path)[1]
    assert ["in_thread" in kernel, "barrier" not in kernel, "shared" not in kernel] == [name in SHUFFLED] * 3


# Other APIs always use shared memory, so need fewer cases.
ON_CUDA = hl.get_jit_target_from_environment().has_feature(hl.TargetFeature.CUDA)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [*SHUFFLED, *SHARED] if ON_CUDA else ["in a loop", "folded", "updated"])
def test_values(name):
    out, want = (SHUFFLED | SHARED)[name]()
    same(computed(out, *want.shape[::-1]), want)
