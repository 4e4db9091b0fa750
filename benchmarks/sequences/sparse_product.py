"""A sparse matrix in compressed rows, of very uneven length, times a vector."""

import numba
import numpy as np

TOLERANCE = 1e-4
ROWS, LONGEST = 100_000, 500


def inputs(rng):
    lengths = np.minimum(rng.geometric(1 / 20, ROWS), LONGEST)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    columns, values = rng.integers(0, ROWS, starts[-1], np.int32), rng.random(starts[-1], np.float32)
    return {"starts": starts, "columns": columns, "values": values, "vector": rng.random(ROWS, np.float32)}


def algorithm(hl, starts, columns, values, vector):
    row, r, out = hl.Var("row"), hl.RDom([(0, LONGEST)]), hl.Func("out")
    r.where(r.x < starts[row + 1] - starts[row])
    entry = hl.clamp(starts[row] + r.x, 0, values.width() - 1)
    out[row] = hl.f32(0)
    out[row] += values[entry] * vector[hl.clamp(columns[entry], 0, vector.width() - 1)]
    return out


def rewritten(hl, starts, columns, values, vector):
    row = hl.Var("row")
    entry = hl.clamp(hl.RDom([(starts[row], starts[row + 1] - starts[row])]), 0, values.width() - 1)
    return hl.lambda_func(row, hl.sum(values[entry] * vector[hl.clamp(columns[entry], 0, vector.width() - 1)]))


@numba.njit(parallel=True, fastmath=True)
def loops(starts, columns, values, vector):
    out = np.empty(len(starts) - 1, np.float32)
    for row in numba.prange(len(out)):
        total = np.float32(0)
        for entry in range(starts[row], starts[row + 1]):
            total += values[entry] * vector[columns[entry]]
        out[row] = total
    return out


RIVALS = {"numba": loops}
