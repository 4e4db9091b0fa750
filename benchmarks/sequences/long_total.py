"""The running total of eight million integers."""

import numba
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"values": rng.integers(0, 9, 8_000_000, np.int32)}


def algorithm(hl, values):
    x, out, r = hl.Var("x"), hl.Func("out"), hl.RDom([(1, values.width() - 1)])
    out[x] = values[x]
    out[r.x] += out[r.x - 1]
    return out


@numba.njit(fastmath=True)
def loops(values):
    out, total = np.empty_like(values), np.int32(0)
    for x in range(len(values)):
        total += values[x]
        out[x] = total
    return out


RIVALS = {"numba": loops}
