"""How fast this machine could run each workload: the longer of moving its bytes and doing its arithmetic."""

import argparse
import math
import os
from typing import Any, NamedTuple

import numpy as np

from .harness import OURS, Failed, Figures, Table, best_in_turns, best_seconds, both, load, workload_names
from .speed import times

FLOAT, SHORT = "float32", "int16"


class Work(NamedTuple):
    """The essential operations for one pixel. A fused multiply-add is one; loads, stores and look-ups are free."""

    kind: str
    operations: int
    reasoning: str
    input_passes: int = 1


WORK = {
    "bilateral_grid": Work(FLOAT, 33, "splat 6, three blurs of the grid 4, position 5, interpolation 17, division 1"),
    "blur": Work(SHORT, 6, "two passes of 2 additions and a multiplication"),
    "camera_raw": Work(SHORT, 43, "hot pixels 8, green 4, red and blue 4, 9 wide products 18, rounding and clamps 9"),
    "conv_layer": Work(FLOAT, 9 * 128 * 128, "9 taps from each of 128 channels to each of 128"),
    "harris": Work(FLOAT, 29, "luma 3, gradients 6, products 3, three separable windows 12, response 5"),
    "hist_equalize": Work(SHORT, 14, "luma 7, count 1, three channels 6; the input is read again after counting", 2),
    "iir_blur": Work(FLOAT, 15, "for each of 3 channels, 4 sweeps and one common scale"),
    "local_laplacian": Work(FLOAT, 89, "luma 5, tones 10, nine pyramids 27, blending and collapse 32, colour 15"),
    "matmul": Work(FLOAT, 1024, "one for each step of the depth"),
    "nl_means": Work(FLOAT, 49 * 22, "for each of 49 offsets: distance 6, running sums 4, exp 8, accumulation 4"),
    "stencil_chain": Work(SHORT, 16 * 48, "16 stages of 24 multiplications and 24 additions"),
    "unsharp": Work(FLOAT, 22, "luma 3, two passes of 7 taps, gain 2, three channels 3"),
}

ROW, ROWS = 1 << 16, 1 << 10  # 256 MiB of float32, which is past the caches
STEPS, CHAINS = 1 << 18, 12  # enough independent chains to hide latency, and few enough to stay in registers


def probes(hl: Any, args: argparse.Namespace) -> Figures:
    """Seconds for each byte read, each byte copied, and each operation, on all cores."""
    x, y, xi, target = hl.Var("x"), hl.Var("y"), hl.Var("xi"), hl.Target(args.target)
    lanes = target.natural_vector_size(hl.Float(32))
    values, image = np.ones((ROWS, ROW), np.float32), hl.ImageParam(hl.Float(32), 2, "image")
    image.set(hl.Buffer(values))

    def best(f: Any, result: np.ndarray) -> float:
        sink = hl.Buffer(result)
        return best_seconds(lambda: f.realize(sink, target), args.seconds)

    def reduction(dtype: type, width: int, rows: int, steps: int, step: Any) -> float:
        """Each row of `width` values stays in registers for all its steps."""
        total, out, r = hl.Func("total"), hl.Func("out"), hl.RDom([(0, steps)]).x
        ty = hl.Float(32) if dtype == np.float32 else hl.UInt(16)
        total[x, y] = hl.cast(ty, x + y)
        total[x, y] = hl.select(r >= 0, step(total[x, y], r), 0)  # The test only ties the update to r.
        out[x, y] = total[x, y]
        out.bound(x, 0, width).parallel(y)
        total.compute_at(out, y).update().split(x, x, xi, target.natural_vector_size(ty))
        total.update().reorder(xi, x, r).vectorize(xi).unroll(x)
        return best(out, np.zeros((rows, width), dtype))

    copy = hl.Func("copy")
    copy[x, y] = image[x, y]
    copy.vectorize(x, 2 * lanes).parallel(y, 8)
    width, rows = CHAINS * lanes, 4 * (os.cpu_count() or 1)
    half, odd = hl.Param(hl.Float(32), "half", 0.5), hl.Param(hl.UInt(16), "odd", 12345)
    reading = reduction(np.float32, 8 * lanes, ROWS, ROW // (8 * lanes), lambda v, r: v + image[r * 8 * lanes + x, y])
    floats = reduction(np.float32, width, rows, STEPS, lambda v, _: v * half + half)
    shorts = reduction(np.uint16, 2 * width, rows, STEPS, lambda v, _: v * odd + odd)
    return {
        "read": reading / values.nbytes,
        "copy": best(copy, np.ones_like(values)) / (2 * values.nbytes),
        FLOAT: floats / (width * rows * STEPS),
        SHORT: shorts / (2 * 2 * width * rows * STEPS),
    }


def floors(args: argparse.Namespace) -> None:
    """The processor's bandwidth and arithmetic rate, and from them a floor for each of the twelve workloads."""
    if args.suite != "workloads" or args.target != "host":
        raise Failed("floors are worked out only for the suite `workloads` on the target `host`")
    names, (ours, peer) = workload_names(args), both(args, probes)
    cost = {key: min(ours[key], peer[key]) for key in ours}
    table = Table("This machine", "Billions a second")
    table.row("Bytes read", 1e-9 / cost["read"])
    table.row("Bytes read and written, copying", 1e-9 / cost["copy"])
    table.row("float32 multiply-adds", 1e-9 / cost[FLOAT])
    table.row("int16 multiplications and additions", 1e-9 / cost[SHORT])

    table = Table("Workload", "MB", "ms to move", "ms to compute", "Floor, ms", "Run, ms", "Run / floor")
    for name in names:
        workload, work = load(args.suite, name), WORK[name]
        read = sum(array.nbytes for array in workload.inputs(np.random.default_rng(), workload.FULL).values())
        moved = work.input_passes * read + np.empty(*workload.output(workload.FULL)).nbytes
        moving = moved * min(cost["read"], cost["copy"]) * 1e3
        computing = work.operations * math.prod(workload.FULL) * cost[work.kind] * 1e3
        floor, run = max(moving, computing), best_in_turns(args, times, {"module": OURS, "name": name})[0]["run"]
        table.row(f"`{name}`", moved / 1e6, moving, computing, floor, run, run / floor)

    table = Table("Workload", "Operations per pixel", "Reasoning")
    for name in names:
        table.row(f"`{name}`", f"{WORK[name].operations:,} {WORK[name].kind}", WORK[name].reasoning)
