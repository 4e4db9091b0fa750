"""A 16-bit Bayer mosaic to RGB, by bilinear interpolation."""

import cv2
import numpy as np

TOLERANCE = 1
OUTLIERS = 0.003  # OpenCV copies the outermost pixels from their neighbours.


def inputs(rng):
    return {"image": rng.integers(0, 1 << 16, (1536, 2560), np.uint16)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    padded = hl.BoundaryConditions.repeat_edge(image)

    def mean(*taps):
        return hl.u16((sum(hl.u32(padded[x + i, y + j]) for i, j in taps) + len(taps) // 2) / len(taps))

    own, across, down = image[x, y], mean((-1, 0), (1, 0)), mean((0, -1), (0, 1))
    plus, cross = mean((-1, 0), (1, 0), (0, -1), (0, 1)), mean((-1, -1), (1, -1), (-1, 1), (1, 1))
    left, upper = x % 2 == 0, y % 2 == 0
    red = hl.select(upper, hl.select(left, own, across), hl.select(left, down, cross))
    blue = hl.select(upper, hl.select(left, cross, down), hl.select(left, across, own))
    out[c, x, y] = hl.mux(c, [red, hl.select(left == upper, plus, own), blue])
    return out


RIVALS = {"opencv": lambda image: cv2.cvtColor(image, cv2.COLOR_BayerRGGB2RGB)}
