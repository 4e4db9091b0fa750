"""A 16-bit grey image, stretched from its least and greatest values to 8 bits."""

import cv2
import numpy as np

TOLERANCE = 1


def inputs(rng):
    return {"image": rng.integers(900, 40000, (1536, 2560), np.uint16)}


def algorithm(hl, image):
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    r, ends = hl.RDom([(0, image.width()), (0, image.height())]), hl.Func("ends")
    ends[()] = (hl.u16(65535), hl.u16(0))
    ends[()] = (hl.min(ends[()][0], image[r.x, r.y]), hl.max(ends[()][1], image[r.x, r.y]))
    least, most = ends[()][0], ends[()][1]
    out[x, y] = hl.u8(hl.f32(image[x, y] - least) * (255 / hl.f32(most - least)) + 0.5)
    return out


RIVALS = {"opencv": lambda image: cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)}
