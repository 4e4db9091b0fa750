"""The mask of the pixels of an 8-bit colour photo that lie in a box of colours."""

import cv2
import numpy as np

TOLERANCE = 0
LOW, HIGH = (30, 60, 10), (200, 220, 180)


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560, 3), np.uint8)}


def algorithm(hl, image):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    inside = [(image[c, x, y] >= LOW[c]) & (image[c, x, y] <= HIGH[c]) for c in range(3)]
    out[x, y] = hl.select(inside[0] & inside[1] & inside[2], hl.u8(255), hl.u8(0))
    return out


RIVALS = {"opencv": lambda image: cv2.inRange(image, LOW, HIGH)}
