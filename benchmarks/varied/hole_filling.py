"""Fills the transparent parts of an image from a pyramid of its opaque parts: down six levels, and up again."""

import numpy as np

FULL = (1536, 1280)
SMALL = (203, 131)
TOLERANCE = 1e-3

LEVELS = 6
MARGIN = 4 << LEVELS


def inputs(rng, size):
    width, height = size
    image = rng.random((4, height, width), np.float32)
    image[3] = np.where(image[3] < 0.7, 0.01, image[3])
    return {"image": image}


def output(size):
    width, height = size
    return (3, height, width), np.float32


def reference(image):
    def filled(level, depth):
        if depth == LEVELS - 1:
            return level
        coarse = level
        for axis in (1, 2):
            blurred = (np.roll(coarse, 1, axis) + 2 * coarse + np.roll(coarse, -1, axis)) / 4
            coarse = blurred.take(range(0, blurred.shape[axis], 2), axis)
        fine = filled(coarse, depth + 1)
        for axis in (1, 2):
            at = np.arange(level.shape[axis])
            fine = (fine.take(at // 2, axis) + fine.take((at + 1) // 2, axis, mode="clip")) / 2
        return level + (1 - level[3]) * fine

    padded = np.pad(image.astype(np.float64), ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)), "edge")
    padded[:3] *= padded[3]
    whole = filled(padded, 0)[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    return whole[:3] / whole[3]


def build(hl, schedule, target):
    x, y, c, xi, yi = (hl.Var(n) for n in ("x", "y", "c", "xi", "yi"))
    image = hl.ImageParam(hl.Float(32), 3, "image")
    padded = hl.BoundaryConditions.repeat_edge(image)
    names = ("level", "squat", "wide", "filled")
    level, squat, wide, filled = ([hl.Func(f"{name}{n}") for n in range(LEVELS)] for name in names)
    level[0][x, y, c] = hl.select(c < 3, padded[x, y, c] * padded[x, y, 3], padded[x, y, 3])
    for n in range(1, LEVELS):
        above = level[n - 1]
        squat[n][x, y, c] = (above[x, 2 * y - 1, c] + 2 * above[x, 2 * y, c] + above[x, 2 * y + 1, c]) / 4
        level[n][x, y, c] = (squat[n][2 * x - 1, y, c] + 2 * squat[n][2 * x, y, c] + squat[n][2 * x + 1, y, c]) / 4
    filled[-1] = level[-1]
    for n in reversed(range(LEVELS - 1)):
        wide[n][x, y, c] = (filled[n + 1][x / 2, y, c] + filled[n + 1][(x + 1) / 2, y, c]) / 2
        fine = (wide[n][x, y / 2, c] + wide[n][x, (y + 1) / 2, c]) / 2
        filled[n][x, y, c] = level[n][x, y, c] + (1 - level[n][x, y, 3]) * fine
    out = hl.Func("out")
    out[x, y, c] = filled[0][x, y, c] / filled[0][x, y, 3]
    out.bound(c, 0, 3)
    image.dim(2).set_bounds(0, 4)

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.Float(32))
        out.split(y, y, yi, 32).reorder(c, x, yi, y).unroll(c).vectorize(x, lanes).parallel(y)
        for n in range(1, LEVELS):
            level[n].compute_root().split(y, y, yi, 8).reorder(x, c, yi, y).vectorize(x, lanes).parallel(y)
            squat[n].compute_at(level[n], yi).reorder(c, x).unroll(c).vectorize(x, lanes)
        for n in range(1, LEVELS - 1):
            filled[n].store_at(out, y).compute_at(out, yi).reorder(c, x).unroll(c)
            filled[n].split(x, x, xi, 2, hl.TailStrategy.RoundUp).unroll(xi).vectorize(x, lanes)
    elif schedule == "gpu":
        for f in (out, *level[1:], *filled[1:-1]):
            f.compute_root().reorder(c, x, y).unroll(c).gpu_tile(x, y, xi, yi, 16, 8, hl.TailStrategy.GuardWithIf)
    return out, {"image": image}
