"""The transpose of a 16-bit grey image."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 1 << 16, (1536, 2560), np.uint16)}


def algorithm(hl, image):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    out[x, y] = image[y, x]
    return out


RIVALS = {"opencv": lambda image: cv2.transpose(image)}
