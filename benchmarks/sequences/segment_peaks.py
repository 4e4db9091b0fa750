"""The greatest value in each of many runs of uneven length."""

import numba
import numpy as np

TOLERANCE = 0
LONGEST = 1000


def inputs(rng):
    lengths = np.minimum(rng.geometric(1 / 60, 50_000), LONGEST)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return {"starts": starts, "values": rng.random(starts[-1], np.float32)}


def algorithm(hl, starts, values):
    run, r = hl.Var("run"), hl.RDom([(0, LONGEST)])
    r.where(starts[run] + r.x < starts[run + 1])
    return hl.lambda_func(run, hl.maximum(values[hl.clamp(starts[run] + r.x, 0, values.width() - 1)]))


@numba.njit(parallel=True, fastmath=True)
def loops(starts, values):
    out = np.empty(len(starts) - 1, np.float32)
    for run in numba.prange(len(out)):
        peak = np.float32(-1)
        for entry in range(starts[run], starts[run + 1]):
            peak = max(peak, values[entry])
        out[run] = peak
    return out


RIVALS = {"numba": loops}
