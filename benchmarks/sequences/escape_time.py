"""The Mandelbrot set: a loop that most points leave early."""

import numba
import numpy as np

TOLERANCE = 0
OUTLIERS = 0.01  # Near the set's edge, the last bit decides.
LIMIT = 500


def inputs(rng):
    return {"real": np.linspace(-2.2, 1, 1024, dtype=np.float32), "imag": np.linspace(-1.3, 1.3, 768, dtype=np.float32)}


def algorithm(hl, real, imag):
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(0, LIMIT)])
    orbit, out = hl.Func("orbit"), hl.Func("out")
    orbit[x, y] = (hl.f32(0), hl.f32(0), 0)
    a, b, count = (orbit[x, y][i] for i in range(3))
    r.where(a * a + b * b < 4)
    orbit[x, y] = (a * a - b * b + real[x], 2 * a * b + imag[y], r.x + 1)
    out[x, y] = count
    return out


def rewritten(hl, real, imag):
    x, y = hl.vars("x y")

    def step(a, b, count):
        return a * a - b * b + real[x], 2 * a * b + imag[y], count + 1

    return hl.lambda_func(x, y, hl.while_loop(lambda a, b, _: a * a + b * b < 4, step, (0.0, 0.0, 0), LIMIT)[2])


@numba.njit(parallel=True, fastmath=True)
def loops(real, imag):
    out = np.empty((len(imag), len(real)), np.int32)
    for y in numba.prange(len(imag)):
        for x in range(len(real)):
            a, b, count = np.float32(0), np.float32(0), 0
            while count < LIMIT and a * a + b * b < 4:
                a, b, count = a * a - b * b + real[x], np.float32(2) * a * b + imag[y], count + 1
            out[y, x] = count
    return out


RIVALS = {"numba": loops}
