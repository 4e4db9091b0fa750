"""A product of two matrices of 2048 by 2048 signed bytes, summed in 32 bits."""

import torch

TOLERANCE = 0
MATRIX_OPERATIONS = 2 * 2048**3


def inputs(rng):
    return {name: torch.randint(-128, 128, (2048, 2048), generator=rng, dtype=torch.int8) for name in "ab"}


def algorithm(hl, a, b):
    n, m, k, out = hl.Var("n"), hl.Var("m"), hl.RDom([(0, a.width())]), hl.Func("out")
    out[n, m] = hl.sum(hl.i32(a[k.x, m]) * hl.i32(b[n, k.x]))
    return out


RIVALS = {"torch": lambda a, b: torch._int_mm(a, b)}
