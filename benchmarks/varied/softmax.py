"""A tanh activation and then a softmax along each row, with both row reductions factored into vectors."""

import numpy as np
from scipy import special

FULL = (2000, 2000)
SMALL = (203, 131)
TOLERANCE = 1e-5


def inputs(rng, size):
    width, height = size
    return {"scores": rng.normal(0, 2, (height, width)).astype(np.float32)}


def output(size):
    width, height = size
    return (height, width), np.float32


def reference(scores):
    return special.softmax(5 * np.tanh(scores.astype(np.float64)), axis=1)


def build(hl, schedule, target):
    x, y, lane = hl.Var("x"), hl.Var("y"), hl.Var("lane")
    scores = hl.ImageParam(hl.Float(32), 2, "scores")
    r = hl.RDom([(0, scores.width())], "r").x

    level, peak, power, total, out = (hl.Func(n) for n in ("level", "peak", "power", "total", "out"))
    level[x, y] = 5 * hl.tanh(scores[x, y])
    peak[y] = hl.f32(-5)
    peak[y] = hl.max(peak[y], level[r, y])
    power[x, y] = hl.exp(level[x, y] - peak[y])
    total[y] = hl.f32(0)
    total[y] += power[r, y]
    out[x, y] = power[x, y] / total[y]

    if schedule == "cpu":
        lanes, ro, ri = target.natural_vector_size(hl.Float(32)), hl.RVar("ro"), hl.RVar("ri")
        out.vectorize(x, lanes).parallel(y)
        for f in (level, power):
            f.compute_at(out, y).vectorize(x, lanes)
        for f in (peak, total):
            partial = f.compute_at(out, y).update().split(r, ro, ri, 4 * lanes).rfactor(ri, lane)
            partial.compute_at(out, y).vectorize(lane).update().vectorize(lane)
    elif schedule == "gpu":
        ro, ri, guard = hl.RVar("ro"), hl.RVar("ri"), hl.TailStrategy.GuardWithIf
        out.split(x, x, lane, 128, guard).reorder(x, lane).gpu_threads(lane).gpu_blocks(y)
        for f in (level, power):
            f.compute_at(out, y).split(x, x, lane, 128, guard).reorder(x, lane).gpu_threads(lane)
        for f in (peak, total):
            partial = f.compute_at(out, y).update().split(r, ro, ri, 128).rfactor(ri, lane)
            partial.compute_at(out, y).gpu_threads(lane).update().reorder(ro, lane).gpu_threads(lane)
    return out, {"scores": scores}
