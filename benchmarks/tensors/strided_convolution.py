"""A padded 3 by 3 convolution with a stride of 2, from 128 channels to 256, in float16, with channels last."""

import torch

TOLERANCE = 0.004
MATRIX_OPERATIONS = 2 * 32 * 28 * 28 * 256 * 9 * 128


def inputs(rng):
    shapes = {"images": (32, 56, 56, 128), "filters": (256, 3, 3, 128)}
    return {name: (torch.randn(shape, generator=rng) / 6).half() for name, shape in shapes.items()}


def algorithm(hl, images, filters):
    c, x, y, n, out = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Var("n"), hl.Func("out")
    r = hl.RDom([(0, 128), (0, 3), (0, 3)])
    padded = hl.BoundaryConditions.constant_exterior(images, hl.cast(images.type(), 0))
    tap = padded[r.x, 2 * x + r.y - 1, 2 * y + r.z - 1, n]
    out[c, x, y, n] = hl.cast(images.type(), hl.sum(hl.f32(tap) * hl.f32(filters[r.x, r.y, r.z, c])))
    return out


def cudnn(images, filters):
    planar = [each.permute(0, 3, 1, 2) for each in (images, filters)]
    return torch.nn.functional.conv2d(*planar, stride=2, padding=1).permute(0, 2, 3, 1)


RIVALS = {"torch": cudnn}
