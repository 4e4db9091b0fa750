"""The 8 by 8 cosine transform of JPEG in 16-bit fixed point, with quantisation by a table."""

import numpy as np

FULL = (2560, 1536)
SMALL = (208, 136)
TOLERANCE = 0

BASIS = np.round(64 * np.cos((2 * np.arange(8) + 1) * np.arange(8)[:, None] * np.pi / 16)).astype(int)


def inputs(rng, size):
    width, height = size
    return {
        "image": rng.integers(0, 256, (height, width), np.uint8),
        "gains": rng.integers(300, 4000, (8, 8), np.int16),
    }


def output(size):
    width, height = size
    return (height, width), np.int16


def reference(image, gains):
    blocks = image.reshape(image.shape[0] // 8, 8, -1, 8).astype(int) - 128
    down = (np.einsum("vj,ajbi->avbi", BASIS, blocks) + 32) >> 6
    both = (np.einsum("ui,avbi->avbu", BASIS, down) + 64) >> 7
    return ((both * gains[:, None, :] + (1 << 14)) >> 15).reshape(image.shape)


def build(hl, schedule, target):
    x, y, u, v, xi, yi = (hl.Var(n) for n in ("x", "y", "u", "v", "xi", "yi"))
    image, gains = hl.ImageParam(hl.UInt(8), 2, "image"), hl.ImageParam(hl.Int(16), 2, "gains")
    down, both, out = hl.Func("down"), hl.Func("both"), hl.Func("out")

    def transformed(samples, frequency, shift):
        sums = [sum(hl.i32(sample) * int(weight) for sample, weight in zip(samples, row)) for row in BASIS]
        return hl.i16((hl.mux(frequency, sums) + (1 << shift - 1)) >> shift)

    down[x, v, y] = transformed([hl.i16(image[x, 8 * y + j]) - 128 for j in range(8)], v, 6)
    both[x, u, v, y] = transformed([down[8 * x + i, v, y] for i in range(8)], u, 7)
    out[x, y] = hl.rounding_mul_shift_right(both[x / 8, x % 8, y % 8, y / 8], gains[x % 8, y % 8], 15)
    frame = out.output_buffer()
    frame.dim(0).set_bounds(0, frame.width() // 8 * 8).dim(1).set_bounds(0, frame.height() // 8 * 8)

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.Int(32))
        out.split(y, y, yi, 8).split(x, x, xi, 8).unroll(xi).vectorize(x, lanes).parallel(y, 4)
        both.compute_at(out, x).reorder(u, x).unroll(u).vectorize(x, lanes)
        down.compute_at(out, y).reorder(v, x).unroll(v).vectorize(x, 2 * lanes)
    elif schedule == "gpu":
        out.tile(x, y, xi, yi, 256, 8, hl.TailStrategy.GuardWithIf).reorder(yi, xi).unroll(yi).gpu_blocks(
            x, y
        ).gpu_threads(xi)
        both.compute_at(out, x).reorder(u, x).unroll(u).fuse(x, v, xi).gpu_threads(xi)
        down.compute_at(out, x).reorder(v, x).unroll(v).gpu_threads(x)
    return out, {"image": image, "gains": gains}
