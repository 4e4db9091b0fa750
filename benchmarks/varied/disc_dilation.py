"""Dilates 16-bit data by a disc, which a where clause cuts out of a square, in guarded tiles of an awkward size."""

import numpy as np
from scipy import ndimage

FULL = (1900, 1070)
SMALL = (203, 131)
TOLERANCE = 0

RADIUS = 5


def inputs(rng, size):
    width, height = size
    return {"image": rng.integers(0, 1 << 16, (height, width), np.uint16)}


def output(size):
    width, height = size
    return (height, width), np.uint16


def reference(image):
    j, i = np.ogrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    return ndimage.maximum_filter(image, footprint=i * i + j * j <= RADIUS**2, mode="constant")


def build(hl, schedule, target):
    x, y, xi, yi = (hl.Var(n) for n in ("x", "y", "xi", "yi"))
    image = hl.ImageParam(hl.UInt(16), 2, "image")
    r = hl.RDom([(-RADIUS, 2 * RADIUS + 1)] * 2, "r")
    r.where(r.x * r.x + r.y * r.y <= RADIUS**2)
    padded, out = hl.Func("padded"), hl.Func("out")
    padded[x, y] = hl.BoundaryConditions.constant_exterior(image, 0)[x, y]
    most = hl.Func("most")
    most[x, y] = hl.u16(0)
    most[x, y] = hl.max(most[x, y], padded[x + r.x, y + r.y])
    out[x, y] = most[x, y]

    if schedule == "cpu":
        lanes, guard = target.natural_vector_size(hl.UInt(16)), hl.TailStrategy.GuardWithIf
        out.split(y, y, yi, 32, guard).split(x, x, xi, 2 * lanes, guard).vectorize(xi).parallel(y)
        most.compute_at(out, x).vectorize(x, 2 * lanes, guard)
        most.update().reorder(x, r.x, r.y).vectorize(x, 2 * lanes, guard).unroll(r.x).unroll(r.y)
        padded.compute_at(out, y).vectorize(x, lanes)
    elif schedule == "gpu":
        guard = hl.TailStrategy.GuardWithIf
        out.gpu_tile(x, y, xi, yi, 32, 16, guard)
        most.compute_at(out, xi).update().unroll(r.x).unroll(r.y)
        padded.compute_at(out, x).tile(x, y, xi, yi, 32, 16, guard).reorder(x, y, xi, yi).gpu_threads(xi, yi)
    return out, {"image": image}
