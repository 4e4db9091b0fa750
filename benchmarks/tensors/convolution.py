"""A padded 3 by 3 convolution of 64 channels and its ReLU, in bfloat16, with channels last."""

import torch

TOLERANCE = 0.01
MATRIX_OPERATIONS = 2 * 8 * 128 * 128 * 64 * 9 * 64


def inputs(rng):
    shapes = {"images": (8, 128, 128, 64), "filters": (64, 3, 3, 64)}
    return {name: (torch.randn(shape, generator=rng) / 5).bfloat16() for name, shape in shapes.items()}


def algorithm(hl, images, filters):
    c, x, y, n, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Var("n"), hl.Func("out")
    r = hl.RDom([(0, 64), (0, 3), (0, 3)])
    padded = hl.BoundaryConditions.constant_exterior(images, hl.cast(images.type(), 0))
    total = hl.sum(hl.f32(padded[r.x, x + r.y - 1, y + r.z - 1, n]) * hl.f32(filters[r.x, r.y, r.z, c]))
    out[c, x, y, n] = hl.cast(images.type(), hl.max(total, 0))
    return out


def cudnn(images, filters):
    convolved = torch.nn.functional.conv2d(images.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2), padding=1)
    return convolved.relu().permute(0, 2, 3, 1)


RIVALS = {"torch": cudnn}
