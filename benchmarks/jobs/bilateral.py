"""A bilateral filter of an 8-bit grey image, over a disc that is five pixels wide."""

import cv2
import numpy as np

TOLERANCE = 1


def inputs(rng):
    return {"image": rng.integers(0, 256, (1080, 1920), np.uint8)}


def algorithm(hl, image):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    padded = hl.BoundaryConditions.repeat_edge(image)
    taps = [(i, j) for j in range(-2, 3) for i in range(-2, 3) if i * i + j * j <= 4]
    values = [hl.f32(padded[x + i, y + j]) for i, j in taps]
    apart = [value - padded[x, y] for value in values]
    weights = [hl.exp(d * d * hl.f32(-0.5 / 40**2) - hl.f32((i * i + j * j) / 8)) for d, (i, j) in zip(apart, taps)]
    out[x, y] = hl.u8(sum(w * value for w, value in zip(weights, values)) / sum(weights) + 0.5)
    return out


RIVALS = {"opencv": lambda image: cv2.bilateralFilter(image, 5, 40, 2, borderType=cv2.BORDER_REPLICATE)}
