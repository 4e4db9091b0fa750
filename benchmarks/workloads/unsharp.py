"""Unsharp mask on planar float RGB: a separable Gaussian of the luma, then a per-pixel gain."""

import numpy as np
from scipy import ndimage

FULL = (2560, 1536)
SMALL = (203, 131)
TOLERANCE = 1e-4

SIGMA = 1.5
TAPS = np.exp(-(np.arange(-3, 4) ** 2) / (2 * SIGMA**2)).astype(np.float32)
TAPS /= TAPS.sum()
LUMA = (0.299, 0.587, 0.114)


def inputs(rng, size):
    width, height = size
    return {"image": rng.uniform(0.05, 1.0, (3, height, width)).astype(np.float32)}


def output(size):
    width, height = size
    return (3, height, width), np.float32


def reference(image):
    luma = sum(weight * plane.astype(np.float64) for weight, plane in zip(LUMA, image))
    soft = ndimage.correlate1d(luma, TAPS, axis=0, mode="nearest")
    soft = ndimage.correlate1d(soft, TAPS, axis=1, mode="nearest")
    return image * ((2 * luma - soft) / luma)


def build(hl, schedule, target):
    x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
    image = hl.ImageParam(hl.Float(32), 3, "image")
    padded = hl.BoundaryConditions.repeat_edge(image)

    luma, soft_y, soft, gain, out = (hl.Func(n) for n in ("luma", "soft_y", "soft", "gain", "out"))
    luma[x, y] = sum(hl.f32(weight) * padded[x, y, i] for i, weight in enumerate(LUMA))
    soft_y[x, y] = sum(hl.f32(float(w)) * luma[x, y + i - 3] for i, w in enumerate(TAPS))
    soft[x, y] = sum(hl.f32(float(w)) * soft_y[x + i - 3, y] for i, w in enumerate(TAPS))
    gain[x, y] = (2 * luma[x, y] - soft[x, y]) / luma[x, y]
    out[x, y, c] = gain[x, y] * image[x, y, c]
    out.bound(c, 0, 3)

    xi, yi, yo = hl.Var("xi"), hl.Var("yi"), hl.Var("yo")
    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.Float(32))
        out.split(y, yo, yi, 32).reorder(x, c, yi, yo).vectorize(x, lanes).parallel(yo)
        luma.store_at(out, yo).compute_at(out, yi).vectorize(x, lanes)
        soft_y.compute_at(out, yi).vectorize(x, lanes)
        gain.compute_at(out, yi).vectorize(x, lanes)
    elif schedule == "gpu":
        out.reorder(c, x, y).unroll(c).gpu_tile(x, y, xi, yi, 32, 16)
        luma.compute_at(out, x).gpu_threads(x, y)
        soft_y.compute_at(out, x).gpu_threads(x, y)
    return out, {"image": image}
