"""One level of a Gaussian pyramid of an 8-bit colour photo."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560, 3), np.uint8)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    padded = hl.BoundaryConditions.repeat_edge(image)
    down, taps = hl.Func("down"), list(enumerate((1, 4, 6, 4, 1), -2))
    down[c, x, y] = sum(w * hl.u16(padded[c, x, 2 * y + i]) for i, w in taps)
    out[c, x, y] = hl.u8((sum(w * down[c, 2 * x + i, y] for i, w in taps) + 128) >> 8)
    return out


RIVALS = {"opencv": lambda image: cv2.pyrDown(image, borderType=cv2.BORDER_REPLICATE)}
