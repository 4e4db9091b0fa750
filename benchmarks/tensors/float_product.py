"""A 2048-cubed product in float32."""

import torch

TOLERANCE = 0.0001
MATRIX_OPERATIONS = 2 * 2048**3


def inputs(rng):
    shapes = {"a": (2048, 2048), "b": (2048, 2048)}
    return {name: (torch.randn(shape, generator=rng) / 8) for name, shape in shapes.items()}


def algorithm(hl, a, b):
    n, m, k, out = hl.Var("n"), hl.Var("m"), hl.RDom([(0, a.width())]), hl.Func("out")
    out[n, m] = hl.sum(a[k.x, m] * b[n, k.x])
    return out


RIVALS = {"torch": lambda a, b: a @ b}
