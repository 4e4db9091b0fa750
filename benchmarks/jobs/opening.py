"""A 5 by 5 erosion and then dilation of an 8-bit colour photo."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"image": rng.integers(0, 256, (1080, 1920, 3), np.uint8)}


def algorithm(hl, image):
    c, x, y, r = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.RDom([(-2, 5)])
    whole = [(0, image.dim(dim).extent()) for dim in range(3)]
    out = image
    for extreme in (hl.minimum, hl.maximum):
        padded, down, out = hl.BoundaryConditions.repeat_edge(out, whole), hl.Func("down"), hl.Func("out")
        down[c, x, y] = extreme(padded[c, x, y + r.x])
        out[c, x, y] = extreme(down[c, x + r.x, y])
    return out


RIVALS = {"opencv": lambda image: cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))}
