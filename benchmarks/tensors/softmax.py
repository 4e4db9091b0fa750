"""The softmax of 8192 rows of 4096, in float16."""

import torch

TOLERANCE = 0.002


def inputs(rng):
    shapes = {"rows": (8192, 4096)}
    return {name: torch.randn(shape, generator=rng).half() for name, shape in shapes.items()}


def algorithm(hl, rows):
    i, row, r = hl.Var("i"), hl.Var("row"), hl.RDom([(0, rows.width())])
    peak, weight, total, out = (hl.Func(name) for name in ("peak", "weight", "total", "out"))
    peak[row] = hl.maximum(hl.f32(rows[r.x, row]))
    weight[i, row] = hl.exp(hl.f32(rows[i, row]) - peak[row])
    total[row] = hl.sum(weight[r.x, row])
    out[i, row] = hl.cast(rows.type(), weight[i, row] / total[row])
    return out


RIVALS = {"torch": lambda rows: rows.softmax(-1)}
