"""The product of a matrix of bytes and one of signed bytes, in groups of four, requantised to bytes."""

import numpy as np

FULL = (512, 1020)
SMALL = (128, 30)
TOLERANCE = 0

DEPTH = 512


def inputs(rng, size):
    width, height = size
    return {
        "left": rng.integers(0, 256, (height, DEPTH), np.uint8),
        "right": rng.integers(-128, 128, (DEPTH // 4, width, 4), np.int8),
    }


def output(size):
    width, height = size
    return (height, width), np.uint8


def reference(left, right):
    product = left.astype(int) @ right.transpose(0, 2, 1).reshape(DEPTH, -1).astype(int)
    return np.clip((product >> 12) + 128, 0, 255)


def build(hl, schedule, target):
    x, y, xi, yi = (hl.Var(n) for n in ("x", "y", "xi", "yi"))
    left, right = hl.ImageParam(hl.UInt(8), 2, "left"), hl.ImageParam(hl.Int(8), 3, "right")
    r = hl.RDom([(0, 4), (0, DEPTH // 4)], "r")
    total, out = hl.Func("total"), hl.Func("out")
    total[x, y] = 0
    total[x, y] += hl.i32(left[4 * r.y + r.x, y]) * hl.i32(right[r.x, x, r.y])
    out[x, y] = hl.u8_sat((total[x, y] >> 12) + 128)
    right.dim(0).set_bounds(0, 4).dim(1).set_stride(4)

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.Int(32))
        out.tile(x, y, xi, yi, 4 * lanes, 5).vectorize(xi).unroll(yi).parallel(y, 2)
        total.compute_at(out, x).vectorize(x, lanes).unroll(x).unroll(y)
        total.update().reorder(r.x, x, y, r.y).atomic().vectorize(r.x).vectorize(x, lanes).unroll(x).unroll(y)
    elif schedule == "gpu":
        xu, yu = hl.Var("xu"), hl.Var("yu")
        out.tile(x, y, xu, yu, 4, 4).unroll(xu).unroll(yu).gpu_tile(x, y, xi, yi, 16, 4)
        total.compute_at(out, xi).unroll(x).unroll(y).update().reorder(r.x, x, y, r.y).unroll(r.x).unroll(x).unroll(y)
    return out, {"left": left, "right": right}
