"""A 16-bit colour photo at half its size, by the mean of each four pixels."""

import cv2
import numpy as np

TOLERANCE = 1


def inputs(rng):
    return {"image": rng.integers(0, 1 << 16, (1080, 1920, 3), np.uint16)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    r = hl.RDom([(0, 2), (0, 2)])
    out[c, x, y] = hl.u16((hl.sum(hl.u32(image[c, 2 * x + r.x, 2 * y + r.y])) + 2) / 4)
    return out


RIVALS = {"opencv": lambda image: cv2.resize(image, (960, 540), interpolation=cv2.INTER_AREA)}
