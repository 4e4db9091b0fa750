"""The cost of the cheapest seam from the top of an image to each pixel."""

import numba
import numpy as np

TOLERANCE = 1e-4


def inputs(rng):
    return {"energy": rng.random((1536, 2560), np.float32)}


def algorithm(hl, energy):
    (x, y), out = hl.vars("x y"), hl.Func("out")
    r = hl.RDom([(0, energy.width()), (1, energy.height() - 1)])
    out[x, y] = energy[x, y]
    out[r.x, r.y] += hl.min(*(out[hl.clamp(r.x + i, 0, energy.width() - 1), r.y - 1] for i in (-1, 0, 1)))
    return out


@numba.njit(fastmath=True)
def loops(energy):
    out = np.empty_like(energy)
    out[0] = energy[0]
    for y in range(1, len(energy)):
        above, row, own = out[y - 1], out[y], energy[y]
        row[0], row[-1] = own[0] + min(above[0], above[1]), own[-1] + min(above[-1], above[-2])
        for x in range(len(row) - 2):
            row[x + 1] = own[x + 1] + min(above[x], above[x + 1], above[x + 2])
    return out


RIVALS = {"numba": loops}
