"""An envelope follower on each row: a scan whose steps do not compose."""

import numba
import numpy as np

TOLERANCE = 1e-4


def inputs(rng):
    return {"signals": rng.random((256, 16384), np.float32)}


def algorithm(hl, signals):
    (t, row), out, r = hl.vars("t row"), hl.Func("out"), hl.RDom([(1, signals.width() - 1)])
    out[t, row] = signals[t, row]
    rise = signals[r.x, row] - out[r.x - 1, row]
    out[r.x, row] = out[r.x - 1, row] + hl.select(rise > 0, 0.5, 0.01) * rise
    return out


@numba.njit(parallel=True, fastmath=True)
def loops(signals):
    out = np.empty_like(signals)
    for row in numba.prange(len(signals)):
        level = signals[row, 0]
        for t in range(signals.shape[1]):
            rise = signals[row, t] - level
            level += (np.float32(0.5) if rise > 0 else np.float32(0.01)) * rise
            out[row, t] = level
    return out


RIVALS = {"numba": loops}
