"""A linear layer with its bias and GELU, in float16, on sizes that no tile divides."""

import torch

TOLERANCE = 0.004
MATRIX_OPERATIONS = 2 * 5000 * 776 * 3000


def inputs(rng):
    shapes = {"rows": (5000, 776), "weights": (3000, 776), "bias": (3000,)}
    return {name: (torch.randn(shape, generator=rng) / 5).half() for name, shape in shapes.items()}


def algorithm(hl, rows, weights, bias):
    n, m, k = hl.Var("n"), hl.Var("m"), hl.RDom([(0, rows.width())])
    linear, out = hl.Func("linear"), hl.Func("out")
    linear[n, m] = hl.f32(bias[n]) + hl.sum(hl.f32(rows[k.x, m]) * hl.f32(weights[k.x, n]))
    out[n, m] = hl.cast(rows.type(), linear[n, m] / 2 * (1 + hl.erf(linear[n, m] * hl.f32(0.5**0.5))))
    return out


RIVALS = {
    "torch": lambda rows, weights, bias: torch.nn.functional.gelu(torch.nn.functional.linear(rows, weights, bias))
}
