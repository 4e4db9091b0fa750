"""Attention, by its plain definition: 32 heads of 2048 tokens by 64, in bfloat16."""

import torch

TOLERANCE = 0.01
MATRIX_OPERATIONS = 4 * 32 * 2048 * 2048 * 64


def inputs(rng):
    return {name: torch.randn(1, 32, 2048, 64, generator=rng).bfloat16() for name in "qkv"}


def algorithm(hl, q, k, v):
    d, i, j, h, n = (hl.Var(name) for name in "dijhn")
    depth, key = hl.RDom([(0, 64)]), hl.RDom([(0, k.dim(1).extent())])
    score, peak, weight, out = (hl.Func(name) for name in ("score", "peak", "weight", "out"))
    score[j, i, h, n] = hl.sum(hl.f32(q[depth.x, i, h, n]) * hl.f32(k[depth.x, j, h, n])) / 8
    peak[i, h, n] = hl.maximum(score[key.x, i, h, n])
    weight[j, i, h, n] = hl.exp(score[j, i, h, n] - peak[i, h, n])
    mixed = hl.sum(hl.f32(hl.cast(v.type(), weight[key.x, i, h, n])) * hl.f32(v[d, key.x, h, n]))
    out[d, i, h, n] = hl.cast(v.type(), mixed / hl.sum(weight[key.x, i, h, n]))
    return out


RIVALS = {"torch": lambda q, k, v: torch.nn.functional.scaled_dot_product_attention(q, k, v)}
