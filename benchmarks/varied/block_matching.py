"""Motion search: for each 16 by 16 block, the least sum of absolute differences among 81 displacements."""

import numpy as np

FULL = (118, 66)
SMALL = (9, 5)
TOLERANCE = 0

BLOCK = 16
REACH = 9


def inputs(rng, size):
    width, height = size
    shape = (height * BLOCK + REACH - 1, width * BLOCK + REACH - 1)
    return {name: rng.integers(0, 256, shape, np.uint8) for name in ("current", "previous")}


def output(size):
    width, height = size
    return (height, width), np.uint16


def reference(current, previous):
    rows, columns = (extent - REACH + 1 for extent in current.shape)
    blocks = (rows // BLOCK, BLOCK, columns // BLOCK, BLOCK)
    shifted = (previous[j : j + rows, i : i + columns].astype(int) for j in range(REACH) for i in range(REACH))
    return np.min([np.abs(each - current[:rows, :columns]).reshape(blocks).sum((1, 3)) for each in shifted], 0)


def build(hl, schedule, target):
    x, y, u, v = (hl.Var(n) for n in "xyuv")
    current, previous = hl.ImageParam(hl.UInt(8), 2, "current"), hl.ImageParam(hl.UInt(8), 2, "previous")
    r, s = hl.RDom([(0, BLOCK), (0, BLOCK)], "r"), hl.RDom([(0, REACH), (0, REACH)], "s")
    cost, out = hl.Func("cost"), hl.Func("out")
    at_x, at_y = BLOCK * x + r.x, BLOCK * y + r.y
    cost[u, v, x, y] = hl.u16(0)
    cost[u, v, x, y] += hl.u16(hl.absd(current[at_x, at_y], previous[at_x + u, at_y + v]))
    out[x, y] = hl.minimum(cost[s.x, s.y, x, y])

    if schedule == "cpu":
        out.parallel(y)
        cost.compute_at(out, x).update().atomic().vectorize(r.x).unroll(r.y)
    elif schedule == "gpu":
        xi = hl.Var("xi")
        out.split(x, x, xi, 1).gpu_blocks(x, y).gpu_threads(xi)
        cost.compute_at(out, x).gpu_threads(u, v).update().gpu_threads(u, v).unroll(r.x)
        for staged in (current.in_(), previous.in_()):
            column, row = staged.compute_at(out, x).args()
            staged.tile(column, row, u, v, REACH, REACH, hl.TailStrategy.GuardWithIf)
            staged.reorder(column, row, u, v).gpu_threads(u, v)
    return out, {"current": current, "previous": previous}
