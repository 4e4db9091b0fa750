"""The greatest worth that each capacity can hold of a thousand items."""

import numba
import numpy as np

TOLERANCE = 0
CAPACITIES = 20_000


def inputs(rng):
    return {"weights": rng.integers(1, 200, 1000, np.int32), "worths": rng.integers(1, 999, 1000, np.int32)}


def algorithm(hl, weights, worths):
    (room, item), best = hl.vars("room item"), hl.Func("best")
    r = hl.RDom([(0, CAPACITIES), (1, weights.width())])
    best[room, item] = 0
    taken = best[hl.clamp(r.x - weights[r.y - 1], 0, CAPACITIES - 1), r.y - 1] + worths[r.y - 1]
    best[r.x, r.y] = hl.max(best[r.x, r.y - 1], hl.select(weights[r.y - 1] <= r.x, taken, 0))
    return hl.lambda_func(room, best[room, weights.width()])


@numba.njit(fastmath=True)
def loops(weights, worths):
    old, new = np.zeros(CAPACITIES, np.int32), np.zeros(CAPACITIES, np.int32)
    for weight, worth in zip(weights, worths):
        without, out = old[weight:], new[weight:]
        for room in range(weight):
            new[room] = old[room]
        for room in range(len(out)):
            out[room] = max(without[room], old[room] + worth)
        old, new = new, old
    return old


RIVALS = {"numba": loops}
