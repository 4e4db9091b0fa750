"""Bilinear warp of a float image along a field of displacements: four data-dependent reads for each pixel."""

import numpy as np
from scipy import ndimage

FULL = (2560, 1536)
SMALL = (203, 131)
TOLERANCE = 1e-3


def inputs(rng, size):
    width, height = size
    y, x = np.ogrid[:height, :width]
    flow = np.stack(np.broadcast_arrays(9 * np.sin(y / 31 + x / 97), 7 * np.cos(x / 43)))
    return {"image": rng.random((height, width), np.float32), "flow": flow.astype(np.float32)}


def output(size):
    width, height = size
    return (height, width), np.float32


def reference(image, flow):
    return ndimage.map_coordinates(
        image.astype(np.float64), np.indices(image.shape) + flow[::-1], order=1, mode="nearest"
    )


def build(hl, schedule, target):
    x, y = hl.Var("x"), hl.Var("y")
    image, flow = hl.ImageParam(hl.Float(32), 2, "image"), hl.ImageParam(hl.Float(32), 3, "flow")
    padded = hl.BoundaryConditions.repeat_edge(image)
    u, v = x + flow[x, y, 0], y + flow[x, y, 1]
    left, top = hl.i32(hl.floor(u)), hl.i32(hl.floor(v))
    rows = (hl.lerp(padded[left, top + j], padded[left + 1, top + j], u - left) for j in (0, 1))
    out = hl.Func("out")
    out[x, y] = hl.lerp(*rows, v - top)

    if schedule == "cpu":
        out.vectorize(x, target.natural_vector_size(hl.Float(32))).parallel(y, 16)
    elif schedule == "gpu":
        out.gpu_tile(x, y, hl.Var("xi"), hl.Var("yi"), 32, 8)
    return out, {"image": image, "flow": flow}
