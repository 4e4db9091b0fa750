"""Sixty steps of the wave equation, each of which needs the two before."""

import numba
import numpy as np

TOLERANCE = 1e-3
STEPS = 60


def inputs(rng):
    return {"start": rng.random((768, 1024), np.float32)}


def algorithm(hl, start):
    (x, y, t), wave = hl.vars("x y t"), hl.Func("wave")
    r = hl.RDom([(1, start.width() - 2), (1, start.height() - 2), (2, STEPS)])
    wave[x, y, t] = start[x, y]
    around = sum(wave[r.x + i, r.y + j, r.z - 1] for i, j in ((-1, 0), (1, 0), (0, -1), (0, 1)))
    wave[r.x, r.y, r.z] = 1.2 * wave[r.x, r.y, r.z - 1] - wave[r.x, r.y, r.z - 2] + 0.2 * around
    return hl.lambda_func(x, y, wave[x, y, STEPS + 1])


@numba.njit(parallel=True, fastmath=True)
def loops(start):
    old, now = start.copy(), start.copy()
    for _ in range(STEPS):
        for y in numba.prange(1, len(start) - 1):
            above, row, below, out = now[y - 1], now[y], now[y + 1], old[y]
            for x in range(len(row) - 2):
                around = row[x] + row[x + 2] + above[x + 1] + below[x + 1]
                out[x + 1] = np.float32(1.2) * row[x + 1] - out[x + 1] + np.float32(0.2) * around
        old, now = now, old
    return now


RIVALS = {"numba": loops}
