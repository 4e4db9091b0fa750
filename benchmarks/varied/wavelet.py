"""One level of the Daubechies-4 wavelet transform in both directions, with a mirror boundary."""

import numpy as np

FULL = (1024, 768)
SMALL = (101, 67)
TOLERANCE = 1e-5

LOW = (0.4829629, 0.8365163, 0.2241439, -0.1294095)
HIGH = (LOW[3], -LOW[2], LOW[1], -LOW[0])


def inputs(rng, size):
    width, height = size
    return {"image": rng.random((2 * height, 2 * width), np.float32)}


def output(size):
    width, height = size
    return (4, height, width), np.float32


def reference(image):
    def halved(rows, taps):
        padded = np.pad(rows, ((1, 2), (0, 0)), "reflect")
        return sum(tap * padded[i : i + len(rows) : 2] for i, tap in enumerate(taps))

    return [halved(halved(image, down).T, across).T for down in (LOW, HIGH) for across in (LOW, HIGH)]


def build(hl, schedule, target):
    x, y, band, yi = (hl.Var(n) for n in ("x", "y", "band", "yi"))
    image = hl.ImageParam(hl.Float(32), 2, "image")
    padded = hl.BoundaryConditions.mirror_interior(image)
    rows, out = hl.Func("rows"), hl.Func("out")

    def halved(at, i, taps):
        return sum(hl.f32(tap) * at(2 * i + k - 1) for k, tap in enumerate(taps))

    rows[x, y] = tuple(halved(lambda j: padded[x, j], y, taps) for taps in (LOW, HIGH))
    bands = [halved(lambda i, half=half: rows[i, y][half], x, taps) for half in (0, 1) for taps in (LOW, HIGH)]
    out[x, y, band] = hl.mux(band, bands)
    out.bound(band, 0, 4)

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.Float(32))
        out.reorder(band, x, y).unroll(band).vectorize(x, lanes).split(y, y, yi, 16).parallel(y)
        rows.compute_at(out, yi).vectorize(x, lanes)
    elif schedule == "gpu":
        out.reorder(band, x, y).unroll(band).gpu_tile(x, y, hl.Var("xi"), yi, 32, 8)
    return out, {"image": image}
