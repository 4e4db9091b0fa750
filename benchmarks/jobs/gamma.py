"""A table look-up on an 8-bit colour photo."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560, 3), np.uint8), "table": rng.integers(0, 256, 256, np.uint8)}


def algorithm(hl, image, table):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    out[c, x, y] = table[hl.i32(image[c, x, y])]
    return out


RIVALS = {"opencv": lambda image, table: cv2.LUT(image, table)}
