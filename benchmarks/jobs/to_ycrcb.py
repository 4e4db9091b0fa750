"""An 8-bit RGB photo to luma and chroma, in fixed point."""

import cv2
import numpy as np

TOLERANCE = 1


def inputs(rng):
    return {"image": rng.integers(0, 256, (1536, 2560, 3), np.uint8)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    red, green, blue = (hl.i32(image[i, x, y]) for i in range(3))
    luma = (4899 * red + 9617 * green + 1868 * blue + 8192) >> 14
    chroma = [(((side - luma) * gain + 8192) >> 14) + 128 for side, gain in ((red, 11682), (blue, 9241))]
    out[c, x, y] = hl.u8_sat(hl.mux(c, [luma, *chroma]))
    return out


RIVALS = {"opencv": lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)}
