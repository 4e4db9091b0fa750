"""Block matching on uint8: for each pixel, the shift with the least sum of absolute differences over 5x5."""

import numpy as np
from scipy import ndimage

FULL = (1280, 720)
SMALL = (203, 131)
TOLERANCE = 0

SHIFTS, SIDE = 32, 5


def inputs(rng, size):
    width, height = size
    return {
        name: rng.integers(0, 256, (height + SIDE - 1, width + SIDE + SHIFTS), np.uint8) for name in ("left", "right")
    }


def output(size):
    width, height = size
    return (height, width), np.uint8


def reference(left, right):
    errors = np.stack([np.abs(left.astype(int) - np.roll(right, -shift, 1)) for shift in range(SHIFTS)])
    best = ndimage.correlate(errors, np.ones((1, SIDE, SIDE), int)).argmin(0)
    return best[SIDE // 2 : -(SIDE // 2), SIDE // 2 : SIDE // 2 - SIDE - SHIFTS]


def build(hl, schedule, target):
    x, y, d, xi, yi = (hl.Var(n) for n in ("x", "y", "d", "xi", "yi"))
    left, right = hl.ImageParam(hl.UInt(8), 2, "left"), hl.ImageParam(hl.UInt(8), 2, "right")
    shift = hl.RDom([(0, SHIFTS)], "shift").x

    error, across, best, out = (hl.Func(n) for n in ("error", "across", "best", "out"))
    error[x, y, d] = hl.u16(hl.absd(left[x, y], right[x + d, y]))
    across[x, y, d] = sum(error[x + i, y, d] for i in range(SIDE))
    cost = sum(across[x, y + j, shift] for j in range(SIDE))
    best[x, y] = (hl.u16(65535), hl.u16(0))
    best[x, y] = (hl.min(cost, best[x, y][0]), hl.select(cost < best[x, y][0], hl.u16(shift), best[x, y][1]))
    out[x, y] = hl.u8(best[x, y][1])

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.UInt(16))
        out.tile(x, y, xi, yi, 64, 32).vectorize(xi, lanes).parallel(y)
        best.compute_at(out, x).vectorize(x, lanes).update().reorder(x, y, shift).vectorize(x, lanes)
        across.compute_at(best, shift).vectorize(x, lanes)
    elif schedule == "gpu":
        yu = hl.Var("yu")
        out.split(y, y, yu, 4).reorder(yu, x).unroll(yu).gpu_tile(x, y, xi, yi, 32, 4)
        best.compute_at(out, xi).unroll(y).update().reorder(y, shift).unroll(y)
        across.compute_at(best, shift).unroll(y)
    return out, {"left": left, "right": right}
