"""Edge strength of interleaved 8-bit RGB: a fixed-point luma, then saturated Sobel gradients."""

import numpy as np
from scipy import ndimage

FULL = (3840, 2160)
SMALL = (203, 131)
TOLERANCE = 0

LUMA = (77, 150, 29)


def inputs(rng, size):
    width, height = size
    return {"image": rng.integers(0, 256, (height, width, 3), np.uint8)}


def output(size):
    width, height = size
    return (height, width), np.uint8


def reference(image):
    luma = (image.astype(int) @ LUMA + 128) >> 8
    return np.minimum(sum(np.abs(ndimage.sobel(luma, axis, mode="nearest")) for axis in (0, 1)), 255)


def build(hl, schedule, target):
    x, y, yo, yi = (hl.Var(n) for n in ("x", "y", "yo", "yi"))
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    image.dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    padded = hl.BoundaryConditions.repeat_edge(image)

    luma, out = hl.Func("luma"), hl.Func("out")
    luma[x, y] = hl.u8((sum(hl.u16(padded[i, x, y]) * w for i, w in enumerate(LUMA)) + 128) >> 8)

    def side(at):
        return hl.u16(at(-1)) + 2 * hl.u16(at(0)) + hl.u16(at(1))

    across = hl.absd(side(lambda i: luma[x - 1, y + i]), side(lambda i: luma[x + 1, y + i]))
    down = hl.absd(side(lambda i: luma[x + i, y - 1]), side(lambda i: luma[x + i, y + 1]))
    out[x, y] = hl.u8_sat(across + down)

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.UInt(8))
        out.split(y, yo, yi, 64).vectorize(x, lanes, hl.TailStrategy.GuardWithIf).parallel(yo)
        luma.store_at(out, yo).compute_at(out, yi).vectorize(x, lanes)
    elif schedule == "gpu":
        out.gpu_tile(x, y, hl.Var("xi"), yi, 30, 14)
        luma.compute_at(out, x).gpu_threads(x, y)
    return out, {"image": image}
