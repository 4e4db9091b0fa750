"""The attention of one new token to 3000 earlier ones: 256 heads of 128, in float16."""

import torch

TOLERANCE = 0.004


def inputs(rng):
    shapes = {"q": (8, 32, 1, 128), "k": (8, 32, 3000, 128), "v": (8, 32, 3000, 128)}
    return {name: torch.randn(shape, generator=rng).half() for name, shape in shapes.items()}


def algorithm(hl, q, k, v):
    d, i, j, h, n = (hl.Var(name) for name in "dijhn")
    depth, key = hl.RDom([(0, q.width())]), hl.RDom([(0, k.height())])
    score, peak, weight, out = (hl.Func(name) for name in ("score", "peak", "weight", "out"))
    score[j, i, h, n] = hl.sum(hl.f32(q[depth.x, i, h, n]) * hl.f32(k[depth.x, j, h, n])) * hl.f32(128**-0.5)
    peak[i, h, n] = hl.maximum(score[key.x, i, h, n])
    weight[j, i, h, n] = hl.exp(score[j, i, h, n] - peak[i, h, n])
    mixed = hl.sum(weight[key.x, i, h, n] * hl.f32(v[d, key.x, h, n]))
    out[d, i, h, n] = hl.cast(v.type(), mixed / hl.sum(weight[key.x, i, h, n]))
    return out


RIVALS = {"torch": lambda q, k, v: torch.nn.functional.scaled_dot_product_attention(q, k, v)}
