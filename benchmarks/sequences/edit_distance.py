"""The edit distance of each of 64 pairs of strings, 600 letters long."""

import numba
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {name: rng.integers(0, 4, (64, 600), np.uint8) for name in ("first", "second")}


def algorithm(hl, first, second):
    i, j, pair = hl.Var("i"), hl.Var("j"), hl.Var("pair")
    cost, out = hl.Func("cost"), hl.Func("out")
    r = hl.RDom([(1, first.width()), (1, second.width())])
    cost[i, j, pair] = i + j
    change = cost[r.x - 1, r.y - 1, pair] + hl.i32(first[r.x - 1, pair] != second[r.y - 1, pair])
    cost[r.x, r.y, pair] = hl.min(change, cost[r.x - 1, r.y, pair] + 1, cost[r.x, r.y - 1, pair] + 1)
    out[pair] = cost[first.width(), second.width(), pair]
    return out


def rewritten(hl, first, second):
    (i, j, pair), cost = hl.vars("i j pair"), hl.Func("cost")
    change = cost[i - 1, j - 1, pair] + hl.i32(first[i - 1, pair] != second[j - 1, pair])
    cheapest = hl.min(change, cost[i - 1, j, pair] + 1, cost[i, j - 1, pair] + 1)
    cost[i, j, pair] = hl.select((i <= 0) | (j <= 0), i + j, cheapest)
    return hl.lambda_func(pair, cost[first.width(), second.width(), pair])


@numba.njit(parallel=True)
def loops(first, second):
    out = np.empty(len(first), np.int32)
    for pair in numba.prange(len(first)):
        row = np.arange(first.shape[1] + 1).astype(np.int32)
        for j in range(second.shape[1]):
            diagonal, left = row[0], j + 1
            row[0] = left
            for i in range(first.shape[1]):
                left = min(diagonal + (first[pair, i] != second[pair, j]), row[i + 1] + 1, left + 1)
                diagonal, row[i + 1] = row[i + 1], left
        out[pair] = row[-1]
    return out


RIVALS = {"numba": loops}
