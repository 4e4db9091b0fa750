"""Cubic downscale of planar float RGB by 0.6, with the filter taps of each row and column in tables."""

import numpy as np

FULL = (1536, 922)
SMALL = (203, 131)
TOLERANCE = 1e-4

STEP = 1.65625  # exact in binary, so the first tap is the same however the arithmetic is fused
TAPS = 7


def inputs(rng, size):
    width, height = size
    return {"image": rng.random((3, round(height * STEP), round(width * STEP)), np.float32)}


def output(size):
    width, height = size
    return (3, height, width), np.float32


def reference(image):
    for axis in (1, 2):
        length = image.shape[axis]
        centre = (np.arange(round(length / STEP)) + 0.5) * STEP - 0.5
        taps = np.ceil(centre - 2 * STEP)[:, None] + np.arange(TAPS)
        t = np.abs(taps - centre[:, None]) / STEP
        weights = np.where(t < 1, (1.5 * t - 2.5) * t * t + 1, np.where(t < 2, ((2.5 - 0.5 * t) * t - 4) * t + 2, 0))
        matrix = np.zeros((len(centre), length))
        where = (np.arange(len(centre))[:, None], np.clip(taps, 0, length - 1).astype(int))
        np.add.at(matrix, where, weights / weights.sum(1, keepdims=True))
        image = np.moveaxis(np.tensordot(matrix, image, (1, axis)), 0, axis)
    return image


def build(hl, schedule, target):
    x, y, c, k, yo, yi = (hl.Var(n) for n in ("x", "y", "c", "k", "yo", "yi"))
    image = hl.ImageParam(hl.Float(32), 3, "image")
    padded = hl.BoundaryConditions.repeat_edge(image)
    r = hl.RDom([(0, TAPS)], "r").x

    def centre(i):
        return (i + 0.5) * STEP - 0.5

    def first(i):
        return hl.i32(hl.ceil(centre(i) - 2 * STEP))

    def table(name):
        raw, weights = hl.Func(f"raw_{name}"), hl.Func(name)
        t = hl.abs(first(x) + k - centre(x)) / STEP
        raw[x, k] = hl.select(t < 1, (1.5 * t - 2.5) * t * t + 1, t < 2, ((2.5 - 0.5 * t) * t - 4) * t + 2, 0)
        weights[x, k] = raw[x, k] / hl.sum(raw[x, r])
        return weights

    down, across, rows, out = table("down"), table("across"), hl.Func("rows"), hl.Func("out")
    rows[x, y, c] = hl.sum(down[y, r] * padded[x, first(y) + r, c])
    out[x, y, c] = sum(across[x, i] * rows[first(x) + i, y, c] for i in range(TAPS))
    out.bound(c, 0, 3)

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.Float(32))
        down.compute_root().reorder(k, x)
        across.compute_root().vectorize(x, lanes)
        out.split(y, yo, yi, 8).reorder(c, x, yi, yo).unroll(c).vectorize(x, lanes).parallel(yo)
        rows.compute_at(out, yi).vectorize(x, 2 * lanes)
    elif schedule == "gpu":
        xi = hl.Var("xi")
        for weights in (down, across):
            weights.compute_root().reorder(k, x).gpu_tile(x, xi, 32)
        rows.compute_root().reorder(c, x, y).unroll(c).gpu_tile(x, y, xi, yi, 64, 4)
        out.reorder(c, x, y).unroll(c).gpu_tile(x, y, xi, yi, 32, 8)
    return out, {"image": image}
