"""An 8-bit grey image, compared with the mean of the 15 by 15 pixels around each."""

import cv2
import numpy as np

TOLERANCE = 0
OUTLIERS = 1e-3  # OpenCV divides in fixed point.


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560), np.uint8)}


def algorithm(hl, image):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    padded = hl.BoundaryConditions.repeat_edge(image)
    r, down = hl.RDom([(-7, 15)]), hl.Func("down")
    down[x, y] = hl.sum(hl.u16(padded[x, y + r.x]))
    mean = (hl.sum(down[x + r.x, y]) + 112) / 225
    out[x, y] = hl.select(hl.u16(image[x, y]) + 3 > mean, hl.u8(255), hl.u8(0))
    return out


RIVALS = {
    "opencv": lambda image: cv2.adaptiveThreshold(image, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 15, 3)
}
