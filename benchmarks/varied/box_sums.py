"""A 31 by 31 mean of bytes by running sums: down the columns, and then along transposed rows."""

import numpy as np
from scipy import ndimage

FULL = (2560, 1536)
SMALL = (203, 131)
TOLERANCE = 0

RADIUS = 15
AREA = (2 * RADIUS + 1) ** 2


def inputs(rng, size):
    width, height = size
    return {"image": rng.integers(0, 256, (height, width), np.uint8)}


def output(size):
    width, height = size
    return (height, width), np.uint8


def reference(image):
    return ndimage.correlate(image.astype(int), np.ones((2 * RADIUS + 1,) * 2, int), mode="nearest") // AREA


def build(hl, schedule, target):
    x, y, xi, yi = (hl.Var(n) for n in ("x", "y", "xi", "yi"))
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    padded = hl.BoundaryConditions.repeat_edge(image)
    window = hl.RDom([(-RADIUS, 2 * RADIUS + 1)], "window").x

    def running(name, source, ty, length):
        sums, step = hl.Func(name), hl.RDom([(1, length - 1)]).x
        sums[x, y] = hl.undef(ty)
        sums[x, 0] = hl.sum(hl.cast(ty, source[x, window]))
        sums[x, step] = sums[x, step - 1] + source[x, step + RADIUS] - source[x, step - RADIUS - 1]
        return sums, step

    tall, down = running("tall", padded, hl.UInt(16), image.height())
    turned, out = hl.Func("turned"), hl.Func("out")
    turned[x, y] = tall[y, x]
    square, across = running("square", turned, hl.UInt(32), image.width())
    out[x, y] = hl.u8(square[y, x] / AREA)

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.UInt(32))
        tall.compute_root()
        tall.update(0).vectorize(x, 4 * lanes)
        tall.update(1).split(x, x, xi, 16 * lanes).reorder(xi, down, x).vectorize(xi, 4 * lanes).parallel(x)
        out.tile(x, y, xi, yi, lanes, lanes).vectorize(xi).unroll(yi).parallel(y)
        square.compute_at(out, y).update(0).vectorize(x)
        square.update(1).reorder(x, across).vectorize(x)
        turned.compute_at(out, y).tile(x, y, xi, yi, lanes, lanes).vectorize(xi).unroll(yi)
    elif schedule == "gpu":
        tall.compute_root().update(0).gpu_tile(x, xi, 32)
        tall.update(1).gpu_tile(x, xi, 32).unroll(down, 8)
        square.compute_root().update(0).gpu_tile(x, xi, 32)
        square.update(1).gpu_tile(x, xi, 32).unroll(across, 8)
        turned.compute_root().gpu_tile(x, y, xi, yi, 16, 16)
        out.gpu_tile(x, y, xi, yi, 16, 16)
    return out, {"image": image}
