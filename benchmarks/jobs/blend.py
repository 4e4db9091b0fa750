"""A weighted sum of two 8-bit colour photos."""

import cv2
import numpy as np

TOLERANCE = 1


def inputs(rng):
    return {
        "first": rng.integers(0, 256, (1536, 2560, 3), np.uint8),
        "second": rng.integers(0, 256, (1536, 2560, 3), np.uint8),
    }


def algorithm(hl, first, second):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    out[c, x, y] = hl.u8_sat(first[c, x, y] * hl.f32(0.7) + second[c, x, y] * hl.f32(0.3) + 5.5)
    return out


RIVALS = {"opencv": lambda first, second: cv2.addWeighted(first, 0.7, second, 0.3, 5)}
