"""A 4096-cubed product in bfloat16, summed in float32. Its rival is cuBLAS."""

import torch

TOLERANCE = 0.01
MATRIX_OPERATIONS = 2 * 4096**3


def inputs(rng):
    return {name: (torch.randn(4096, 4096, generator=rng) / 8).bfloat16() for name in "ab"}


def algorithm(hl, a, b):
    n, m, k, out = hl.Var("n"), hl.Var("m"), hl.RDom([(0, a.width())]), hl.Func("out")
    out[n, m] = hl.cast(a.type(), hl.sum(hl.f32(a[k.x, m]) * hl.f32(b[n, k.x])))
    return out


RIVALS = {"torch": lambda a, b: a @ b}
