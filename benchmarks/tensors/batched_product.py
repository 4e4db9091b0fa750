"""48 products of 512 by 256 matrices, the left ones transposed, in float16."""

import torch

TOLERANCE = 0.004
MATRIX_OPERATIONS = 2 * 48 * 512 * 256 * 512


def inputs(rng):
    shapes = {"a": (48, 256, 512), "b": (48, 256, 512)}
    return {name: (torch.randn(shape, generator=rng) / 4).half() for name, shape in shapes.items()}


def algorithm(hl, a, b):
    n, m, batch, k, out = hl.Var("n"), hl.Var("m"), hl.Var("batch"), hl.RDom([(0, a.height())]), hl.Func("out")
    out[n, m, batch] = hl.cast(a.type(), hl.sum(hl.f32(a[m, k.x, batch]) * hl.f32(b[n, k.x, batch])))
    return out


RIVALS = {"torch": lambda a, b: a.mT @ b}
