"""An 8-bit RGB photo to hue, saturation and value."""

import cv2
import numpy as np

TOLERANCE = 1
OUTLIERS = 1e-3  # A hue can round to either side of zero.


def inputs(rng):
    return {"image": rng.integers(0, 256, (1080, 1920, 3), np.uint8)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    red, green, blue = (hl.f32(image[i, x, y]) for i in range(3))
    value = hl.max(red, green, blue)
    spread = value - hl.min(red, green, blue)
    turn = hl.select(value == red, green - blue, value == green, blue - red + 2 * spread, red - green + 4 * spread)
    hue = hl.round(30 * turn / hl.max(spread, 1))
    saturation = 255 * spread / hl.max(value, 1) + 0.5
    out[c, x, y] = hl.u8(hl.mux(c, [hl.select(hue < 0, hue + 180, hue), saturation, value]))
    return out


RIVALS = {"opencv": lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2HSV)}
