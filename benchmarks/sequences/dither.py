"""Floyd and Steinberg's error diffusion, in which each pixel needs its own row and the one above."""

import numba
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 256, (1024, 1536), np.uint8)}


def algorithm(hl, image):
    (x, y), error, r = hl.vars("x y"), hl.Func("error"), hl.RDom(image)

    def level(x, y):
        spread = 7 * error[x - 1, y] + error[x - 1, y - 1] + 5 * error[x, y - 1] + 3 * error[x + 1, y - 1]
        return hl.i32(image[x, y]) + (spread >> 4)

    error[x, y] = 0
    error[r.x, r.y] = level(r.x, r.y) - hl.select(level(r.x, r.y) > 127, 255, 0)
    return hl.lambda_func(x, y, hl.u8(level(x, y) > 127))


@numba.njit(fastmath=True)
def loops(image):
    out = np.empty_like(image)
    above, errors = np.zeros(image.shape[1] + 2, np.int32), np.zeros(image.shape[1] + 2, np.int32)
    for y in range(len(image)):
        left = 0
        for x in range(image.shape[1]):
            level = image[y, x] + ((7 * left + above[x] + 5 * above[x + 1] + 3 * above[x + 2]) >> 4)
            left = level - 255 * (level > 127)
            errors[x + 1], out[y, x] = left, level > 127
        above, errors = errors, above
    return out


RIVALS = {"numba": loops}
