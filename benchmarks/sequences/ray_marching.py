"""The depth of a ball above a floor, found by stepping along each ray."""

import numba
import numpy as np

TOLERANCE = 1e-3
OUTLIERS = 0.01  # At the rim, the last bit decides.
LIMIT = 128


def inputs(rng):
    return {"across": np.linspace(-1, 1, 800, dtype=np.float32), "up": np.linspace(-1, 1, 600, dtype=np.float32)}


def algorithm(hl, across, up):
    (x, y), depth, r = hl.vars("x y"), hl.Func("depth"), hl.RDom([(0, LIMIT)])
    depth[x, y] = hl.f32(0)
    a, b, c = across[x] * depth[x, y], up[y] * depth[x, y], depth[x, y] - 4
    step = 0.6 * hl.min(hl.sqrt(a * a + b * b + c * c) - 1.5, b + 2)
    depth[x, y] = hl.select((step > 0.001) & (depth[x, y] < 30), depth[x, y] + step + 0 * r.x, depth[x, y])
    return depth


@numba.njit(parallel=True, fastmath=True)
def loops(across, up):
    out = np.empty((len(up), len(across)), np.float32)
    for y in numba.prange(len(up)):
        for x in range(len(across)):
            depth = np.float32(0)
            for _ in range(LIMIT):
                a, b, c = across[x] * depth, up[y] * depth, depth - np.float32(4)
                step = np.float32(0.6) * min(np.sqrt(a * a + b * b + c * c) - np.float32(1.5), b + np.float32(2))
                if step <= np.float32(0.001) or depth >= 30:
                    break
                depth += step
            out[y, x] = depth
    return out


RIVALS = {"numba": loops}
