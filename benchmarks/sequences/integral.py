"""The summed-area table of an 8-bit image."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560), np.uint8)}


def algorithm(hl, image):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    across, down = hl.RDom([(1, image.width() - 1)]), hl.RDom([(1, image.height() - 1)])
    out[x, y] = hl.i32(image[x, y])
    out[across.x, y] += out[across.x - 1, y]
    out[x, down.x] += out[x, down.x - 1]
    return out


def rewritten(hl, image):
    return hl.cumsum(hl.cumsum(image, 0), 1)


RIVALS = {"opencv": lambda image: cv2.integral(image)[1:, 1:]}
