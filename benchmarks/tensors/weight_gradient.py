"""A long sum with a small result, as in the gradient of a layer's weights: 256 by 32,768 by 512, in bfloat16."""

import torch

TOLERANCE = 0.01
MATRIX_OPERATIONS = 2 * 256 * 32768 * 512


def inputs(rng):
    shapes = {"a": (32768, 256), "b": (32768, 512)}
    return {name: (torch.randn(shape, generator=rng) / 12).bfloat16() for name, shape in shapes.items()}


def algorithm(hl, a, b):
    n, m, k, out = hl.Var("n"), hl.Var("m"), hl.RDom([(0, a.height())]), hl.Func("out")
    out[n, m] = hl.cast(a.type(), hl.sum(hl.f32(a[m, k.x]) * hl.f32(b[n, k.x])))
    return out


RIVALS = {"torch": lambda a, b: a.T @ b}
