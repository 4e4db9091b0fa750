"""The pull of all bodies on each, in three dimensions: a long reduction with a root and a division in it."""

import numpy as np

FULL = (4099, 1)
SMALL = (203, 1)
TOLERANCE = 2e-3

SOFTENING = 0.05


def inputs(rng, size):
    return {"bodies": rng.random((4, size[0]), np.float32)}


def output(size):
    return (3, size[0]), np.float32


def reference(bodies):
    apart = bodies[:3, None, :].astype(np.float64) - bodies[:3, :, None]
    return (bodies[3] * apart / ((apart**2).sum(0) + SOFTENING) ** 1.5).sum(2) / bodies.shape[1]


def build(hl, schedule, target):
    i, axis, inner = hl.Var("i"), hl.Var("axis"), hl.Var("inner")
    bodies = hl.ImageParam(hl.Float(32), 2, "bodies")
    other = hl.RDom([(0, bodies.width())], "other").x
    pull, out = hl.Func("pull"), hl.Func("out")
    apart = [bodies[other, k] - bodies[i, k] for k in range(3)]
    square = sum(each * each for each in apart) + hl.f32(SOFTENING)
    strength = bodies[other, 3] / (square * hl.sqrt(square))
    pull[i] = (hl.f32(0),) * 3
    pull[i] = tuple(pull[i][k] + strength * apart[k] for k in range(3))
    out[i, axis] = hl.mux(axis, [pull[i][k] for k in range(3)]) / bodies.width()
    out.bound(axis, 0, 3)

    if schedule == "cpu":
        lanes = 2 * target.natural_vector_size(hl.Float(32))
        out.split(i, i, inner, lanes).reorder(inner, axis, i).vectorize(inner).unroll(axis).parallel(i, 4)
        pull.compute_at(out, i).vectorize(i).update().reorder(i, other).vectorize(i)
    elif schedule == "gpu":
        out.reorder(axis, i).unroll(axis).gpu_tile(i, inner, 32)
        pull.compute_at(out, inner).update().unroll(other, 4)
    return out, {"bodies": bodies}
