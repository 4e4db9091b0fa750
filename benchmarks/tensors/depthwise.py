"""A 5 by 5 filter for each channel, then SiLU, in float16."""

import torch

TOLERANCE = 0.004


def inputs(rng):
    shapes = {"images": (16, 96, 116, 116), "filters": (96, 1, 5, 5)}
    return {name: (torch.randn(shape, generator=rng) / 2).half() for name, shape in shapes.items()}


def algorithm(hl, images, filters):
    x, y, c, n, r = hl.Var("x"), hl.Var("y"), hl.Var("c"), hl.Var("n"), hl.RDom([(0, 5), (0, 5)])
    filtered, out = hl.Func("filtered"), hl.Func("out")
    filtered[x, y, c, n] = hl.sum(hl.f32(images[x + r.x, y + r.y, c, n]) * hl.f32(filters[r.x, r.y, 0, c]))
    out[x, y, c, n] = hl.cast(images.type(), filtered[x, y, c, n] / (1 + hl.exp(-filtered[x, y, c, n])))
    return out


RIVALS = {
    "torch": lambda images, filters: torch.nn.functional.silu(torch.nn.functional.conv2d(images, filters, groups=96))
}
