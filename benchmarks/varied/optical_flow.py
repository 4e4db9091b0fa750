"""Lucas-Kanade flow: five products of gradients, summed over a 7 by 7 window, and a 2 by 2 system at each pixel."""

import numpy as np
from scipy import ndimage

FULL = (1920, 1080)
SMALL = (203, 131)
TOLERANCE = 1e-3

RADIUS = 3


def inputs(rng, size):
    width, height = size
    return {name: rng.random((height, width), np.float32) for name in ("first", "second")}


def output(size):
    width, height = size
    return (2, height, width), np.float32


def products(dx, dy, dt):
    return dx * dx, dx * dy, dy * dy, dx * dt, dy * dt


def solved(xx, xy, yy, xt, yt):
    determinant = xx * yy - xy * xy + 1
    return [(xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant]


def reference(first, second):
    a, b = (np.pad(image.astype(np.float64), RADIUS + 1, "edge") for image in (first, second))
    terms = products(a[1:-1, 2:] - a[1:-1, :-2], a[2:, 1:-1] - a[:-2, 1:-1], (b - a)[1:-1, 1:-1])
    window = np.ones((2 * RADIUS + 1,) * 2)
    return solved(*(ndimage.correlate(term, window)[RADIUS:-RADIUS, RADIUS:-RADIUS] for term in terms))


def build(hl, schedule, target):
    x, y, c, xi, yi = (hl.Var(n) for n in ("x", "y", "c", "xi", "yi"))
    first, second = hl.ImageParam(hl.Float(32), 2, "first"), hl.ImageParam(hl.Float(32), 2, "second")
    a, b = hl.BoundaryConditions.repeat_edge(first), hl.BoundaryConditions.repeat_edge(second)
    terms, tall, out = hl.Func("terms"), hl.Func("tall"), hl.Func("out")
    taps = range(-RADIUS, RADIUS + 1)
    terms[x, y] = products(a[x + 1, y] - a[x - 1, y], a[x, y + 1] - a[x, y - 1], b[x, y] - a[x, y])
    tall[x, y] = tuple(sum(terms[x, y + j][k] for j in taps) for k in range(5))
    out[x, y, c] = hl.mux(c, solved(*(sum(tall[x + i, y][k] for i in taps) for k in range(5))))
    out.bound(c, 0, 2)

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.Float(32))
        out.tile(x, y, xi, yi, 10 * lanes, 64).reorder(c, xi, yi, x, y).unroll(c).vectorize(xi, lanes).parallel(y)
        tall.compute_at(out, yi).vectorize(x, lanes)
        terms.store_at(out, x).compute_at(out, yi).vectorize(x, lanes)
    elif schedule == "gpu":
        out.reorder(c, x, y).unroll(c).gpu_tile(x, y, xi, yi, 26, 16)
        tall.compute_at(out, x).gpu_threads(x, y)
        terms.compute_at(out, x).gpu_threads(x, y)
    return out, {"first": first, "second": second}
