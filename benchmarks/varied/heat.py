"""Two steps of a seven-point heat equation on a float volume, with zeros outside."""

import numpy as np
from scipy import ndimage

FULL = (256, 256, 128)
SMALL = (37, 35, 19)
TOLERANCE = 1e-5

RATE = 0.125


def inputs(rng, size):
    return {"volume": rng.random(size[::-1], np.float32)}


def output(size):
    return size[::-1], np.float32


def reference(volume):
    volume = np.pad(volume.astype(np.float64), 2)
    for _ in range(2):
        volume = volume + RATE * ndimage.laplace(volume, mode="constant")
    return volume[2:-2, 2:-2, 2:-2]


def build(hl, schedule, target):
    x, y, z, yi = (hl.Var(n) for n in ("x", "y", "z", "yi"))
    volume = hl.ImageParam(hl.Float(32), 3, "volume")

    def step(f, name):
        around = sum(f[x + i, y, z] + f[x, y + i, z] + f[x, y, z + i] for i in (-1, 1))
        result = hl.Func(name)
        result[x, y, z] = f[x, y, z] + RATE * (around - 6 * f[x, y, z])
        return result

    half = step(hl.BoundaryConditions.constant_exterior(volume, 0), "half")
    out = step(half, "out")

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.Float(32))
        out.split(y, y, yi, 32).reorder(x, yi, z, y).vectorize(x, lanes).parallel(y)
        half.store_at(out, y).compute_at(out, z).vectorize(x, lanes)
    elif schedule == "gpu":
        xi, zi = hl.Var("xi"), hl.Var("zi")
        for f in (half.compute_root(), out):
            f.split(z, z, zi, 4).reorder(zi, x, y, z).unroll(zi).gpu_tile(x, y, xi, yi, 32, 8).gpu_blocks(x, y, z)
    return out, {"volume": volume}
