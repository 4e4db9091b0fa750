"""Tensor jobs on a CUDA card, with automatic schedules, beside PyTorch and beside what the card could do at best."""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

from .harness import OURS, ROOT, Failed, Figures, Table, best_in_turns, chosen, load, summary
from .jobs import best_of_sides
from .speed import require_close

# Calls are timed in runs of so many, so that the host's part of one overlaps the card's part of another.
CALLS = 10
COPIED_BYTES = 1 << 30
PRODUCT_SIDE = 8192


def in_runs(sides: dict[str, Callable[[], object]], seconds: float) -> Figures:
    import torch

    def run(side: Callable[[], object]) -> None:
        for _ in range(CALLS):
            side()
        torch.cuda.synchronize()

    best = best_of_sides({name: functools.partial(run, side) for name, side in sides.items()}, seconds)
    return {name: taken / CALLS for name, taken in best.items()}


def peaks(hl: Any, args: argparse.Namespace) -> Figures:
    """Milliseconds for each byte of a copy, and for each operation of a product, by the bytes of a factor."""
    import torch

    values = torch.zeros(COPIED_BYTES, dtype=torch.uint8, device="cuda")
    wide = torch.randn(PRODUCT_SIDE, PRODUCT_SIDE, device="cuda")
    narrow = wide.bfloat16()
    best = in_runs({"byte": values.clone, "2": lambda: narrow @ narrow, "4": lambda: wide @ wide}, args.seconds)
    return {name: taken / (2 * COPIED_BYTES if name == "byte" else 2 * PRODUCT_SIDE**3) for name, taken in best.items()}


def times(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    import torch

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    job, target = load("tensors", name), hl.Target(args.target)
    inputs = {key: tensor.cuda() for key, tensor in job.inputs(torch.Generator().manual_seed(7)).items()}
    [rival] = job.RIVALS.values()
    result = torch.empty_like(rival(**inputs))
    start = time.perf_counter()
    params = {}
    for key, tensor in inputs.items():
        buffer = hl.Buffer(tensor)
        params[key] = hl.ImageParam(buffer.type(), tensor.ndim, key)
        params[key].set(buffer)
    pipeline, sink = hl.Pipeline(job.algorithm(hl, **params)), hl.Buffer(result)
    pipeline.autoschedule(target, sizes=result.shape[::-1])
    pipeline.realize(sink, target)
    ready = 1e3 * (time.perf_counter() - start)
    wanted = rival(**{key: each.float() if each.is_floating_point() else each for key, each in inputs.items()})
    require_close(result.float().cpu().numpy(), wanted.cpu().numpy(), job)

    sides = {"eager": rival, "compiled": torch.compile(rival)}
    calls: dict[str, Callable[[], object]] = {key: functools.partial(side, **inputs) for key, side in sides.items()}
    calls["ours"] = lambda: pipeline.realize(sink, target)
    calls["compiled"]()
    sizes = {"bytes": sum(each.nbytes for each in [result, *inputs.values()]), "width": result.itemsize}
    return in_runs(calls, args.seconds) | sizes | {"ready": ready, "operations": getattr(job, "MATRIX_OPERATIONS", 0)}


def tensors(args: argparse.Namespace) -> None:
    """Run time of products, attention and normalisations on CUDA, beside PyTorch's and beside each job's floor."""
    if "cuda" not in args.target:
        raise Failed("tensor jobs are measured with --target host-cuda")
    names, ratios = chosen(args, sorted(path.stem for path in (ROOT / "tensors").glob("*.py"))), []
    [cost] = best_in_turns(args, peaks, {"module": OURS})
    table = Table("This card", "Trillions a second")
    for label, key in [("Bytes copied", "byte"), ("16-bit operations", "2"), ("float32 operations", "4")]:
        table.row(label, 1e-9 / cost[key])
    table = Table("Job", "Kallitype, ms", "Eager", "Compiled", "Speed-up", "Floor", "Ready")
    for name in names:
        [best] = best_in_turns(args, times, {"module": OURS, "name": name})
        floor = max(best["bytes"] * cost["byte"], best["operations"] * cost[str(int(best["width"]))])
        ratios.append(min(best["eager"], best["compiled"]) / best["ours"])
        table.row(f"`{name}`", best["ours"], best["eager"], best["compiled"], ratios[-1], floor, best["ready"])
    print("\n" + summary("Speed-up", ratios, min))
