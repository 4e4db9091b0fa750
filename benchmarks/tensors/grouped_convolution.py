"""A padded 3 by 3 convolution of 8 groups of 64 channels, in bfloat16, with channels last."""

import torch

TOLERANCE = 0.01
MATRIX_OPERATIONS = 2 * 32 * 28 * 28 * 512 * 9 * 64


def inputs(rng):
    shapes = {"images": (32, 28, 28, 512), "filters": (512, 3, 3, 64)}
    return {name: (torch.randn(shape, generator=rng) / 5).bfloat16() for name, shape in shapes.items()}


def algorithm(hl, images, filters):
    c, x, y, n, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Var("n"), hl.Func("out")
    r = hl.RDom([(0, 64), (0, 3), (0, 3)])
    padded = hl.BoundaryConditions.constant_exterior(images, hl.cast(images.type(), 0))
    tap = padded[c / 64 * 64 + r.x, x + r.y - 1, y + r.z - 1, n]
    out[c, x, y, n] = hl.cast(images.type(), hl.sum(hl.f32(tap) * hl.f32(filters[r.x, r.y, r.z, c])))
    return out


def cudnn(images, filters):
    planar = [each.permute(0, 3, 1, 2) for each in (images, filters)]
    return torch.nn.functional.conv2d(*planar, padding=1, groups=8).permute(0, 2, 3, 1)


RIVALS = {"torch": cudnn}
