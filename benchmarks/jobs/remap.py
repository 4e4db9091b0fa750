"""An 8-bit colour photo, sampled bilinearly where two maps say."""

import cv2
import numpy as np

TOLERANCE = 3
Y, X = np.mgrid[:1080, :1920].astype(np.float32)
US, VS = X + 9 * np.sin(Y / 31), Y + 7 * np.cos(X / 43)


def inputs(rng):
    return {"image": cv2.GaussianBlur(rng.integers(0, 256, (1080, 1920, 3), np.uint8), (5, 5), 1), "us": US, "vs": VS}


def algorithm(hl, image, us, vs):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    padded = hl.BoundaryConditions.repeat_edge(image)
    u, v = us[x, y], vs[x, y]
    left, top = hl.i32(hl.floor(u)), hl.i32(hl.floor(v))
    rows = (hl.lerp(hl.f32(padded[c, left, j]), hl.f32(padded[c, left + 1, j]), u - left) for j in (top, top + 1))
    out[c, x, y] = hl.u8(hl.lerp(*rows, v - top) + 0.5)
    return out


RIVALS = {"opencv": lambda image, us, vs: cv2.remap(image, us, vs, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)}
