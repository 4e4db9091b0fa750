"""Histogram equalisation of an 8-bit grey image."""

import cv2
import numpy as np

TOLERANCE = 1


def inputs(rng):
    return {"image": (rng.random((1536, 2560)) ** 2 * 255).astype(np.uint8)}


def algorithm(hl, image):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    counts, below = hl.Func("counts"), hl.Func("below")
    r, level = hl.RDom([(0, image.width()), (0, image.height())]), hl.RDom([(1, 255)])
    counts[x] = 0
    counts[hl.i32(image[r.x, r.y])] += 1
    below[x] = 0
    below[level] = below[level - 1] + counts[level]
    table = hl.Func("table")
    table[x] = hl.u8(hl.f32(below[x]) * 255 / below[255] + 0.5)
    out[x, y] = table[hl.i32(image[x, y])]
    return out


RIVALS = {"opencv": lambda image: cv2.equalizeHist(image)}
