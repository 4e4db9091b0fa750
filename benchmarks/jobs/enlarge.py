"""A bicubic resize of an 8-bit colour photo to one and a half times its size."""

import cv2
import numpy as np

TOLERANCE = 1


def inputs(rng):
    return {"image": rng.integers(0, 256, (1080, 1920, 3), np.uint8)}


def algorithm(hl, image):
    c, x, y, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Func("out")
    padded = hl.BoundaryConditions.repeat_edge(image)
    across = hl.Func("across")

    def cubic(sample, at):
        source = (at + 0.5) / hl.f32(1.5) - 0.5
        first = hl.i32(hl.floor(source))
        t = source - first
        near = [(1.25 * d - 2.25) * d * d + 1 for d in (t, 1 - t)]
        far = [((3.75 - 0.75 * d) * d - 6) * d + 3 for d in (1 + t, 2 - t)]
        return sum(w * sample(first + i) for i, w in enumerate((far[0], *near, far[1]), -1))

    across[c, x, y] = cubic(lambda i: padded[c, i, y], x)
    out[c, x, y] = hl.u8_sat(cubic(lambda j: across[c, x, j], y) + 0.5)
    return out


RIVALS = {"opencv": lambda image: cv2.resize(image, (2880, 1620), interpolation=cv2.INTER_CUBIC)}
