"""Fifty generations of Conway's Life, with dead cells all around."""

import numba
import numpy as np

TOLERANCE = 0
STEPS = 50


def inputs(rng):
    return {"cells": (rng.random((1024, 2048)) < 0.3).astype(np.uint8)}


def algorithm(hl, cells):
    (x, y, t), life = hl.vars("x y t"), hl.Func("life")
    r = hl.RDom([(0, cells.width()), (0, cells.height()), (1, STEPS)])
    life[x, y, t] = hl.BoundaryConditions.constant_exterior(cells, 0)[x, y]
    around = sum(life[r.x + i, r.y + j, r.z - 1] for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    life[r.x, r.y, r.z] = hl.u8((around | life[r.x, r.y, r.z - 1]) == 3)
    return hl.lambda_func(x, y, life[x, y, STEPS])


@numba.njit(parallel=True, fastmath=True)
def loops(cells):
    height, width = cells.shape
    now = np.zeros((height + 2, width + 2), np.uint8)
    now[1:-1, 1:-1] = cells
    new = now.copy()
    for _ in range(STEPS):
        for y in numba.prange(1, height + 1):
            above, row, below, out = now[y - 1], now[y], now[y + 1], new[y]
            for x in range(width):
                sides = above[x] + above[x + 2] + row[x] + row[x + 2] + below[x] + below[x + 2]
                out[x + 1] = np.uint8((sides + above[x + 1] + below[x + 1]) | row[x + 1]) == 3
        new, now = now, new
    return now[1:-1, 1:-1]


RIVALS = {"numba": loops}
