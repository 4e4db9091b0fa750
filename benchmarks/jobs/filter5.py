"""A general 5 by 5 filter of an 8-bit colour photo, with its weights in an array."""

import cv2
import numpy as np

TOLERANCE = 1


def inputs(rng):
    return {
        "image": rng.integers(0, 256, (1080, 1920, 3), np.uint8),
        "weights": rng.normal(0.04, 0.05, (5, 5)).astype(np.float32),
    }


def algorithm(hl, image, weights):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    padded = hl.BoundaryConditions.repeat_edge(image)
    r = hl.RDom([(0, 5), (0, 5)])
    out[c, x, y] = hl.u8_sat(hl.sum(weights[r.x, r.y] * padded[c, x + r.x - 2, y + r.y - 2]) + 0.5)
    return out


RIVALS = {"opencv": lambda image, weights: cv2.filter2D(image, -1, weights, borderType=cv2.BORDER_REPLICATE)}
