"""A linear layer of 4096 by 1024 by 2048 with its ReLU, in float32."""

import torch

TOLERANCE = 0.0001
MATRIX_OPERATIONS = 2 * 4096 * 1024 * 2048


def inputs(rng):
    shapes = {"rows": (4096, 1024), "weights": (2048, 1024), "bias": (2048,)}
    return {name: (torch.randn(shape, generator=rng) / 5) for name, shape in shapes.items()}


def algorithm(hl, rows, weights, bias):
    n, m, k, out = hl.Var("n"), hl.Var("m"), hl.RDom([(0, rows.width())]), hl.Func("out")
    out[n, m] = hl.max(bias[n] + hl.sum(rows[k.x, m] * weights[k.x, n]), 0)
    return out


RIVALS = {"torch": lambda rows, weights, bias: torch.nn.functional.linear(rows, weights, bias).relu()}
