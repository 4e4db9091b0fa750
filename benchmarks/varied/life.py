"""Four generations of Conway's game of life on a torus, fused in strips: bytes, comparisons and a wrapping boundary."""

import numpy as np

FULL = (3840, 2160)
SMALL = (203, 131)
TOLERANCE = 0

GENERATIONS = 4
AROUND = [(i, j) for j in (-1, 0, 1) for i in (-1, 0, 1) if i or j]


def inputs(rng, size):
    width, height = size
    return {"cells": rng.integers(0, 2, (height, width), np.uint8)}


def output(size):
    width, height = size
    return (height, width), np.uint8


def reference(cells):
    for _ in range(GENERATIONS):
        count = sum(np.roll(cells, step, (0, 1)) for step in AROUND)
        cells = ((count == 3) | (count == 2) & (cells != 0)).astype(np.uint8)
    return cells


def build(hl, schedule, target):
    x, y, yi = hl.Var("x"), hl.Var("y"), hl.Var("yi")
    cells = hl.ImageParam(hl.UInt(8), 2, "cells")
    steps = [hl.Func(f"step{n}") for n in range(GENERATIONS + 1)]
    steps[0][x, y] = hl.BoundaryConditions.repeat_image(cells)[x, y]
    for old, new in zip(steps, steps[1:]):
        count = sum(old[x + i, y + j] for i, j in AROUND)
        new[x, y] = hl.u8((count == 3) | (count == 2) & (old[x, y] != 0))
    *inner, out = steps

    if schedule == "cpu":
        lanes = target.natural_vector_size(hl.UInt(8))
        out.split(y, y, yi, 64).vectorize(x, lanes).parallel(y)
        for step in inner:
            step.store_at(out, y).compute_at(out, yi).vectorize(x, lanes)
    elif schedule == "gpu":
        xi, yu = hl.Var("xi"), hl.Var("yu")
        for step in steps[1:]:
            step.compute_root().split(y, y, yu, 4).reorder(yu, x).unroll(yu).gpu_tile(x, y, xi, yi, 64, 4)
    return out, {"cells": cells}
