"""A 16-bit colour photo, sharpened against its 9 by 9 Gaussian blur with a mirrored border."""

import cv2
import numpy as np

TOLERANCE = 2
TAPS = cv2.getGaussianKernel(9, 2).ravel()


def inputs(rng):
    return {"image": rng.integers(0, 1 << 16, (1080, 1920, 3), np.uint16)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    padded, down = hl.BoundaryConditions.mirror_interior(image), hl.Func("down")
    down[c, x, y] = sum(hl.f32(float(w)) * padded[c, x, y + i] for i, w in enumerate(TAPS, -4))
    blurred = sum(hl.f32(float(w)) * down[c, x + i, y] for i, w in enumerate(TAPS, -4))
    out[c, x, y] = hl.u16_sat(1.5 * image[c, x, y] - 0.5 * blurred + 0.5)
    return out


RIVALS = {"opencv": lambda image: cv2.addWeighted(image, 1.5, cv2.GaussianBlur(image, (9, 9), 2), -0.5, 0)}
