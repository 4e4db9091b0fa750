"""The dynamic time warping distance of each of 32 pairs of series."""

import numba
import numpy as np

TOLERANCE = 1e-4


def inputs(rng):
    return {name: rng.random((32, 700), np.float32) for name in ("first", "second")}


def algorithm(hl, first, second):
    (i, j, pair), cost = hl.vars("i j pair"), hl.Func("cost")
    r = hl.RDom([(1, first.width()), (1, second.width())])
    cost[i, j, pair] = hl.select((i == 0) & (j == 0), 0.0, 1e30)
    best = hl.min(cost[r.x - 1, r.y, pair], cost[r.x, r.y - 1, pair], cost[r.x - 1, r.y - 1, pair])
    cost[r.x, r.y, pair] = hl.abs(first[r.x - 1, pair] - second[r.y - 1, pair]) + best
    return hl.lambda_func(pair, cost[first.width(), second.width(), pair])


@numba.njit(parallel=True, fastmath=True)
def loops(first, second):
    out = np.empty(len(first), np.float32)
    for pair in numba.prange(len(first)):
        row = np.full(first.shape[1] + 1, 1e30, np.float32)
        row[0] = 0
        for j in range(second.shape[1]):
            diagonal, left = row[0], np.float32(1e30)
            row[0] = left
            for i in range(first.shape[1]):
                left = abs(first[pair, i] - second[pair, j]) + min(diagonal, row[i + 1], left)
                diagonal, row[i + 1] = row[i + 1], left
        out[pair] = row[-1]
    return out


RIVALS = {"numba": loops}
