"""A hundred steps of the heat equation on a plate whose edge is held fixed."""

import numba
import numpy as np

TOLERANCE = 1e-4
STEPS = 100


def inputs(rng):
    return {"plate": rng.random((1024, 1024), np.float32)}


def algorithm(hl, plate):
    x, y, t = hl.Var("x"), hl.Var("y"), hl.Var("t")
    heat, out = hl.Func("heat"), hl.Func("out")
    r = hl.RDom([(1, plate.width() - 2), (1, plate.height() - 2), (1, STEPS)])
    heat[x, y, t] = plate[x, y]
    around = sum(heat[r.x + i, r.y + j, r.z - 1] for i, j in ((-1, 0), (1, 0), (0, -1), (0, 1)))
    heat[r.x, r.y, r.z] = 0.5 * heat[r.x, r.y, r.z - 1] + 0.125 * around
    out[x, y] = heat[x, y, STEPS]
    return out


def rewritten(hl, plate):
    (x, y, t), heat = hl.vars("x y t"), hl.Func("heat")
    is_fixed = (t <= 0) | (x <= 0) | (y <= 0) | (x >= plate.width() - 1) | (y >= plate.height() - 1)
    around = heat[x - 1, y, t - 1] + heat[x + 1, y, t - 1] + heat[x, y - 1, t - 1] + heat[x, y + 1, t - 1]
    heat[x, y, t] = hl.select(is_fixed, plate[x, y], 0.5 * heat[x, y, t - 1] + 0.125 * around)
    return hl.lambda_func(x, y, heat[x, y, STEPS])


@numba.njit(parallel=True, fastmath=True)
def loops(plate):
    old, new = plate.copy(), plate.copy()
    for _ in range(STEPS):
        for y in numba.prange(1, plate.shape[0] - 1):
            above, row, below, out = old[y - 1], old[y], old[y + 1], new[y]
            for x in range(plate.shape[1] - 2):
                around = row[x] + row[x + 2] + above[x + 1] + below[x + 1]
                out[x + 1] = np.float32(0.5) * row[x + 1] + np.float32(0.125) * around
        old, new = new, old
    return old


RIVALS = {"numba": loops}
