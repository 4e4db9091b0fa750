"""An exponential moving average along each row: a scan on the innermost axis."""

import numba
import numpy as np

TOLERANCE = 1e-4


def inputs(rng):
    return {"signals": rng.random((512, 8192), np.float32)}


def algorithm(hl, signals):
    t, row, out = hl.Var("t"), hl.Var("row"), hl.Func("out")
    r = hl.RDom([(1, signals.width() - 1)])
    out[t, row] = signals[t, row]
    out[r.x, row] = 0.875 * out[r.x - 1, row] + 0.125 * signals[r.x, row]
    return out


def rewritten(hl, signals):
    (t, row), out = hl.vars("t row"), hl.Func("out")
    out[t, row] = hl.select(t <= 0, signals[t, row], 0.875 * out[t - 1, row] + 0.125 * signals[t, row])
    return out


@numba.njit(parallel=True, fastmath=True)
def loops(signals):
    out = np.empty_like(signals)
    for row in numba.prange(signals.shape[0]):
        level = signals[row, 0]
        for t in range(signals.shape[1]):
            level = np.float32(0.875) * level + np.float32(0.125) * signals[row, t]
            out[row, t] = level
    return out


RIVALS = {"numba": loops}
