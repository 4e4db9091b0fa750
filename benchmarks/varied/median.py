"""3x3 median of uint8, as a network of minima and maxima over sorted columns."""

import numpy as np
from scipy import ndimage

FULL = (3840, 2160)
SMALL = (203, 131)
TOLERANCE = 0


def inputs(rng, size):
    width, height = size
    return {"image": rng.integers(0, 256, (height, width), np.uint8)}


def output(size):
    width, height = size
    return (height, width), np.uint8


def reference(image):
    return ndimage.median_filter(image, 3, mode="nearest")


def build(hl, schedule, target):
    x, y = hl.Var("x"), hl.Var("y")
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    padded = hl.BoundaryConditions.repeat_edge(image)

    def middle(a, b, c):
        return hl.max(hl.min(hl.max(a, b), c), hl.min(a, b))

    column, out = hl.Func("column"), hl.Func("out")
    taps = [padded[x, y + i] for i in (-1, 0, 1)]
    column[x, y] = (hl.min(*taps), middle(*taps), hl.max(*taps))
    low, mid, high = ([column[x + i, y][rank] for i in (-1, 0, 1)] for rank in range(3))
    out[x, y] = middle(hl.max(*low), middle(*mid), hl.min(*high))

    if schedule == "cpu":
        out.vectorize(x, target.natural_vector_size(hl.UInt(8))).parallel(y, 16)
    elif schedule == "gpu":
        xi, yi, xu = hl.Var("xi"), hl.Var("yi"), hl.Var("xu")
        out.split(x, x, xu, 4).unroll(xu).gpu_tile(x, y, xi, yi, 32, 8)
        column.compute_at(out, xi).unroll(x)
    return out, {"image": image}
