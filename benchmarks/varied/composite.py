"""Lays an interleaved 8-bit RGBA layer over an interleaved RGB photo."""

import numpy as np

FULL = (1920, 1080)
SMALL = (203, 131)
TOLERANCE = 0


def inputs(rng, size):
    width, height = size
    photo, layer = (rng.integers(0, 256, (height, width, channels), np.uint8) for channels in (3, 4))
    return {"photo": photo, "layer": layer}


def output(size):
    width, height = size
    return (height, width, 3), np.uint8


def reference(photo, layer):
    alpha = layer[..., 3:].astype(int)
    return (layer[..., :3] * alpha + photo * (255 - alpha) + 127) // 255


def build(hl, schedule, target):
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")
    photo, layer = hl.ImageParam(hl.UInt(8), 3, "photo"), hl.ImageParam(hl.UInt(8), 3, "layer")
    out = hl.Func("out")
    alpha = hl.u16(layer[3, x, y])
    out[c, x, y] = hl.u8((layer[c, x, y] * alpha + photo[c, x, y] * (255 - alpha) + 127) / 255)
    for buffer, channels in ((photo, 3), (layer, 4), (out.output_buffer(), 3)):
        buffer.dim(0).set_bounds(0, channels).dim(1).set_stride(channels)

    if schedule == "cpu":
        out.unroll(c).vectorize(x, target.natural_vector_size(hl.UInt(8))).parallel(y, 16)
    elif schedule == "gpu":
        out.unroll(c).gpu_tile(x, y, hl.Var("xi"), hl.Var("yi"), 64, 4)
    return out, {"photo": photo, "layer": layer}
