"""Grades a planar 8-bit photo through a 17 by 17 by 17 table, with trilinear interpolation."""

import numpy as np
from scipy import ndimage

FULL = (1920, 1080)
SMALL = (203, 131)
TOLERANCE = 1

SIDE = 17


def inputs(rng, size):
    width, height = size
    return {
        "image": rng.integers(0, 256, (3, height, width), np.uint8),
        "cube": rng.random((SIDE, SIDE, SIDE, 3), np.float32),
    }


def output(size):
    width, height = size
    return (3, height, width), np.uint8


def reference(image, cube):
    return [np.floor(255 * ndimage.map_coordinates(cube[..., c], image[::-1] / 16, order=1) + 0.5) for c in range(3)]


def build(hl, schedule, target):
    x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
    image, cube = hl.ImageParam(hl.UInt(8), 3, "image"), hl.ImageParam(hl.Float(32), 4, "cube")
    out = hl.Func("out")

    def blended(corner):
        if len(corner) == 3:
            return cube[(c, *corner)]
        level = image[x, y, len(corner)]
        low, high = (blended([*corner, hl.i32(level >> 4) + step]) for step in (0, 1))
        return hl.lerp(low, high, hl.f32(level & 15) / 16)

    out[x, y, c] = hl.u8_sat(255 * blended([]) + 0.5)
    out.bound(c, 0, 3)
    cube.dim(0).set_bounds(0, 3)
    for dim in (1, 2, 3):
        cube.dim(dim).set_bounds(0, SIDE).set_stride(3 * SIDE ** (dim - 1))

    if schedule == "cpu":
        out.reorder(c, x, y).unroll(c).vectorize(x, target.natural_vector_size(hl.Float(32))).parallel(y, 16)
    elif schedule == "gpu":
        out.reorder(c, x, y).unroll(c).gpu_tile(x, y, hl.Var("xi"), hl.Var("yi"), 64, 4)
    return out, {"image": image, "cube": cube}
