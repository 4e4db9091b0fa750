"""The spectrum of a 1024 by 1024 real image, in NumPy's layout."""

import numpy as np
import scipy.fft

TOLERANCE = 2e-3


def inputs(rng):
    return {"image": rng.random((1024, 1024), np.float32) - np.float32(0.5)}


def algorithm(hl, image):
    part, x, y = hl.vars("part x y")
    spectrum = hl.fft.rfft(image, (1024, 1024))
    return hl.lambda_func(part, x, y, hl.mux(part, list(spectrum[x, y]))).bound(part, 0, 2)


RIVALS = {"scipy": lambda image: scipy.fft.rfft2(image, workers=-1).view(np.float32).reshape(1024, 513, 2)}
