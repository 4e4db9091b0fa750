"""Attention in which no token sees a later one, with its softmax first: 32 heads of 1500 by 128, in float16."""

import torch

TOLERANCE = 0.004
MATRIX_OPERATIONS = 2 * 32 * 1500 * 1500 * 128


def inputs(rng):
    shapes = {"q": (2, 16, 1500, 128), "k": (2, 16, 1500, 128), "v": (2, 16, 1500, 128)}
    return {name: torch.randn(shape, generator=rng).half() for name, shape in shapes.items()}


def algorithm(hl, q, k, v):
    d, i, j, h, n = (hl.Var(name) for name in "dijhn")
    depth, key = hl.RDom([(0, q.width())]), hl.RDom([(0, k.height())])
    score, peak, weight, total, out = (hl.Func(name) for name in ("score", "peak", "weight", "total", "out"))
    scaled = hl.sum(hl.f32(q[depth.x, i, h, n]) * hl.f32(k[depth.x, j, h, n])) * hl.f32(128**-0.5)
    score[j, i, h, n] = hl.select(j <= i, scaled, hl.f32(float("-inf")))
    peak[i, h, n] = hl.maximum(score[key.x, i, h, n])
    weight[j, i, h, n] = hl.exp(score[j, i, h, n] - peak[i, h, n])
    total[i, h, n] = hl.sum(weight[key.x, i, h, n])
    share = hl.cast(v.type(), weight[key.x, i, h, n] / total[i, h, n])
    out[d, i, h, n] = hl.cast(v.type(), hl.sum(hl.f32(share) * hl.f32(v[d, key.x, h, n])))
    return out


RIVALS = {"torch": lambda q, k, v: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)}
