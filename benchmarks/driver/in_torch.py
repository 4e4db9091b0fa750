"""Two workloads as PyTorch programs. Each has a form made of slices and one made of library operators, since eager
and compiled PyTorch do best on different ones."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from workloads.bilateral_grid import BINS, CELL, TAPS
from workloads.harris import KAPPA, LUMA


def filtered(values: Tensor, dim: int, taps: Sequence[int]) -> Tensor:
    size = values.shape[dim] - len(taps) + 1
    parts = [(tap, values.narrow(dim, at, size)) for at, tap in enumerate(taps) if tap]
    total = parts[0][1] if parts[0][0] == 1 else parts[0][0] * parts[0][1]
    for tap, part in parts[1:]:
        total = torch.add(total, part, alpha=tap)
    return total


def harris(image: Tensor, library: bool) -> Tensor:
    red, green, blue = image.unbind()
    luma = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    dx = filtered(filtered(luma, 1, (-1, 0, 1)), 0, (1, 2, 1))
    dy = filtered(filtered(luma, 0, (-1, 0, 1)), 1, (1, 2, 1))
    products = [dx * dx, dx * dy, dy * dy]
    if library:
        xx, xy, yy = F.avg_pool2d(torch.stack(products), 3, stride=1, divisor_override=1).unbind()
    else:
        xx, xy, yy = (filtered(filtered(each, 1, (1, 1, 1)), 0, (1, 1, 1)) for each in products)
    return xx * yy - xy * xy - KAPPA * (xx + yy) ** 2


def bilateral_grid(image: Tensor, library: bool) -> Tensor:
    (height, width), device = image.shape, image.device
    rows, columns, planes = (height - 1) // CELL + 6, (width - 1) // CELL + 6, BINS + 6
    margin = 2 * CELL + CELL // 2
    clamped = image.clamp(0, 1)
    padding = margin, columns * CELL - margin - width, margin, rows * CELL - margin - height
    samples = F.pad(clamped[None], padding, mode="replicate")[0]
    row, column = (torch.arange(cells * CELL, device=device) // CELL for cells in (rows, columns))
    cell = ((((samples * BINS + 0.5).long() + 2) * rows + row[:, None]) * columns + column).flatten()
    empty = image.new_zeros(planes * rows * columns)
    sums = [empty.index_add(0, cell, each.flatten()) for each in (samples, torch.ones_like(samples))]
    grid = torch.stack(sums).view(2, planes, rows, columns)
    for dim in (1, 2, 3):
        grid = filtered(grid, dim, TAPS)

    _, planes, rows, columns = grid.shape
    x, y = (torch.arange(size, device=device) / CELL for size in (width, height))
    point = torch.broadcast_tensors(x, y[:, None], clamped * BINS)
    if library:
        scaled = [2 * along / (size - 1) - 1 for along, size in zip(point, (columns, rows, planes))]
        sliced = F.grid_sample(grid[None], torch.stack(scaled, -1)[None, None], align_corners=True)[0, :, 0]
    else:
        low = [along.long() for along in point]
        first, steps = ((low[2] * rows + low[1]) * columns + low[0]).flatten(), (1, columns, rows * columns)

        def blend(at: Tensor, dim: int) -> Tensor:
            if dim == 3:
                return grid.flatten(1).index_select(1, at).view(2, height, width)
            return torch.lerp(blend(at, dim + 1), blend(at + steps[dim], dim + 1), point[dim] - low[dim])

        sliced = blend(first, 0)
    total, count = sliced.unbind()
    return total / count
