"""Each pixel's city-block distance to the nearest zero, in four scans."""

import cv2
import numpy as np

TOLERANCE = 0


def inputs(rng):
    return {"mask": (rng.random((1536, 2560)) > 0.002).astype(np.uint8)}


def algorithm(hl, mask):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    across, down = hl.RDom([(1, mask.width() - 1)]), hl.RDom([(1, mask.height() - 1)])
    back, up = mask.width() - 1 - across.x, mask.height() - 1 - down.x
    out[x, y] = hl.select(mask[x, y] == 0, hl.f32(0), hl.f32(65536))
    out[across.x, y] = hl.min(out[across.x, y], out[across.x - 1, y] + 1)
    out[back, y] = hl.min(out[back, y], out[back + 1, y] + 1)
    out[x, down.x] = hl.min(out[x, down.x], out[x, down.x - 1] + 1)
    out[x, up] = hl.min(out[x, up], out[x, up + 1] + 1)
    return out


def rewritten(hl, mask):
    x, y = hl.vars("x y")
    right, left, down, up = (hl.Func(name) for name in ("right", "left", "down", "up"))
    right[x, y] = hl.min(hl.f32(mask[x, y]) * 65536, hl.select(x <= 0, 65536.0, right[x - 1, y] + 1))
    left[x, y] = hl.select(x >= mask.width() - 1, right[x, y], hl.min(right[x, y], left[x + 1, y] + 1))
    down[x, y] = hl.select(y <= 0, left[x, y], hl.min(left[x, y], down[x, y - 1] + 1))
    up[x, y] = hl.select(y >= mask.height() - 1, down[x, y], hl.min(down[x, y], up[x, y + 1] + 1))
    return up


RIVALS = {"opencv": lambda mask: cv2.distanceTransform(mask, cv2.DIST_L1, 3)}
