"""The gated half of a feed-forward layer: two products of 2048 by 1024 by 2816, in bfloat16."""

import torch

TOLERANCE = 0.02
MATRIX_OPERATIONS = 4 * 2048 * 1024 * 2816


def inputs(rng):
    shapes = {"rows": (2048, 1024), "gate": (2816, 1024), "up": (2816, 1024)}
    return {name: (torch.randn(shape, generator=rng) / 6).bfloat16() for name, shape in shapes.items()}


def algorithm(hl, rows, gate, up):
    n, m, k = hl.Var("n"), hl.Var("m"), hl.RDom([(0, rows.width())])
    opening, out = hl.Func("opening"), hl.Func("out")
    opening[n, m] = hl.sum(hl.f32(rows[k.x, m]) * hl.f32(gate[k.x, n]))
    value = hl.sum(hl.f32(rows[k.x, m]) * hl.f32(up[k.x, n]))
    out[n, m] = hl.cast(rows.type(), value * opening[n, m] / (1 + hl.exp(-opening[n, m])))
    return out


RIVALS = {"torch": lambda rows, gate, up: torch.nn.functional.silu(rows @ gate.T) * (rows @ up.T)}
