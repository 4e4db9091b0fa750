"""4:2:0 luma and chroma to interleaved 8-bit RGB, in fixed point."""

import numpy as np

FULL = (3840, 2160)
SMALL = (202, 134)
TOLERANCE = 0

MATRIX = ((0, 102), (-25, -52), (129, 0))  # in 64ths


def inputs(rng, size):
    width, height = size
    return {
        "luma": rng.integers(0, 256, (height, width), np.uint8),
        "chroma": rng.integers(0, 256, (height // 2, width), np.uint8),
    }


def output(size):
    width, height = size
    return (height, width, 3), np.uint8


def reference(luma, chroma):
    u, v = (chroma[:, i::2].astype(int).repeat(2, 0).repeat(2, 1) - 128 for i in (0, 1))
    return np.stack([np.clip(((luma.astype(int) - 16) * 64 + a * u + b * v + 32) >> 6, 0, 255) for a, b in MATRIX], 2)


def build(hl, schedule, target):
    x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
    luma, chroma = hl.ImageParam(hl.UInt(8), 2, "luma"), hl.ImageParam(hl.UInt(8), 2, "chroma")
    u, v = (hl.i16(chroma[x // 2 * 2 + i, y // 2]) - 128 for i in (0, 1))
    level = (hl.i16(luma[x, y]) - 16) * 64 + 32
    out = hl.Func("out")
    out[c, x, y] = hl.u8_sat(hl.mux(c, [level + a * u + b * v for a, b in MATRIX]) >> 6)
    frame = out.output_buffer()
    frame.dim(0).set_bounds(0, 3).dim(1).set_stride(3).set_bounds(0, frame.dim(1).extent() // 2 * 2)

    if schedule == "cpu":
        out.unroll(c).vectorize(x, target.natural_vector_size(hl.UInt(8))).parallel(y, 16)
    elif schedule == "gpu":
        xu = hl.Var("xu")
        out.unroll(c).split(x, x, xu, 2).unroll(xu).gpu_tile(x, y, hl.Var("xi"), hl.Var("yi"), 32, 8)
    return out, {"luma": luma, "chroma": chroma}
