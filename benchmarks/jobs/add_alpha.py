"""An 8-bit BGR photo to opaque RGBA."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560, 3), np.uint8)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    out[c, x, y] = hl.select(c == 3, hl.u8(255), image[hl.clamp(2 - c, 0, 2), x, y])
    return out


RIVALS = {"opencv": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2RGBA)}
