"""A padded 3 by 3 convolution of 96 channels, in float16, with channels first as PyTorch has them by default."""

import torch

TOLERANCE = 0.004
MATRIX_OPERATIONS = 2 * 12 * 80 * 100 * 96 * 9 * 96


def inputs(rng):
    shapes = {"images": (12, 96, 80, 100), "filters": (96, 96, 3, 3)}
    return {name: (torch.randn(shape, generator=rng) / 6).half() for name, shape in shapes.items()}


def algorithm(hl, images, filters):
    x, y, c, n, out = hl.Var("x"), hl.Var("y"), hl.Var("c"), hl.Var("n"), hl.Func("out")
    r = hl.RDom([(0, 3), (0, 3), (0, images.channels())])
    padded = hl.BoundaryConditions.constant_exterior(images, hl.cast(images.type(), 0))
    tap = padded[x + r.x - 1, y + r.y - 1, r.z, n]
    out[x, y, c, n] = hl.cast(images.type(), hl.sum(hl.f32(tap) * hl.f32(filters[r.x, r.y, r.z, c])))
    return out


RIVALS = {"torch": lambda images, filters: torch.nn.functional.conv2d(images, filters, padding=1)}
