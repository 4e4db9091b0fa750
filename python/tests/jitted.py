"""Functions under `jit` that the tests of several array libraries share, and the same in NumPy."""

import numpy as np

import kallitype as hl

y, x, c = hl.vars("y x c")


@hl.jit
def brighten(image, gain):
    out = hl.Func()
    out[y, x, c] = hl.u8_sat(image[y, x, c] * gain)
    return out


def brighten_in_numpy(image, gain):
    return np.clip(image * np.float32(gain), 0, 255).astype(np.uint8)


@hl.jit
def shear(image, gain):
    """Treats its axes differently, so that a mix-up shows."""
    padded = hl.BoundaryConditions.repeat_edge(image)
    out = hl.Func()
    out[y, x] = padded[y + 1, x] * padded[y, x - 2] * gain
    return out


def shear_in(library, image, gain):
    below = library.concatenate([image[1:], image[-1:]], 0)
    left = library.concatenate([image[:, :1], image[:, :1], image[:, :-2]], 1)
    return below * left * gain


@hl.jit(shape=lambda image: (image.shape[0] // 2, image.shape[1] // 2, image.shape[2]))
def halve(image):
    out = hl.Func()
    total = sum(image[2 * y + i, 2 * x + j, c].astype(np.uint16) for i in (0, 1) for j in (0, 1))
    out[y, x, c] = (total // 4).astype(image.dtype)
    return out


def halve_in_numpy(image):
    height, width = image.shape[0] // 2, image.shape[1] // 2
    blocks = image[: 2 * height, : 2 * width].reshape(height, 2, width, 2, -1)
    return (blocks.sum((1, 3)) // 4).astype(image.dtype)


def photo(height=70, width=90, channels=3):
    return np.random.default_rng(height).integers(0, 256, (height, width, channels), np.uint8)


def grid(height=20, width=33):
    return np.random.default_rng(width).random((height, width), np.float32)


def form_count(function):
    return sum(trace.program.native.form_count for traces in function._traces.values() for trace in traces)
