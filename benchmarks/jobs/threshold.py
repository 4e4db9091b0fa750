"""A binary threshold of an 8-bit grey image."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560), np.uint8)}


def algorithm(hl, image):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    out[x, y] = hl.select(image[x, y] > 127, hl.u8(255), hl.u8(0))
    return out


RIVALS = {"opencv": lambda image: cv2.threshold(image, 127, 255, cv2.THRESH_BINARY)[1]}
