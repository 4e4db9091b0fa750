"""An 8-bit colour photo, turned clockwise."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560, 3), np.uint8)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    out[c, x, y] = image[c, y, image.dim(2).extent() - 1 - x]
    return out


RIVALS = {"opencv": lambda image: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE)}
