"""Tensor jobs with automatic schedules, beside PyTorch and beside what the card or the processor could do at best."""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

from .harness import OURS, ROOT, Failed, Figures, Table, best_in_turns, chosen, load, summary
from .jobs import best_of_sides
from .speed import require_close

DEVICES = {"host": "cpu", "host-cuda": "cuda"}
# Calls are timed in runs of so many, so that the host's part of one overlaps the card's part of another.
CALLS = {"cpu": 1, "cuda": 10}
COPIED_BYTES = 1 << 30
PRODUCT_SIDE = {"cpu": 2048, "cuda": 8192}


def device_of(args: argparse.Namespace) -> str:
    device = DEVICES.get("-".join(args.target.split("-")[:2]))
    if device is None:
        raise Failed("tensor jobs are measured with --target host or --target host-cuda")
    return device


def in_runs(sides: dict[str, Callable[[], object]], args: argparse.Namespace) -> Figures:
    import torch

    device = device_of(args)

    def run(side: Callable[[], object]) -> None:
        for _ in range(CALLS[device]):
            side()
        torch.get_device_module(device).synchronize()

    best = best_of_sides({name: functools.partial(run, side) for name, side in sides.items()}, args.seconds)
    return {name: taken / CALLS[device] for name, taken in best.items()}


def peaks(hl: Any, args: argparse.Namespace) -> Figures:
    """Milliseconds for each byte of a copy, and for each operation of a product, by the bytes of a factor."""
    import torch

    device = device_of(args)
    side = PRODUCT_SIDE[device]
    source, copy = torch.ones(2, COPIED_BYTES, dtype=torch.uint8, device=device)
    wide = torch.randn(side, side, device=device)
    narrow, whole = wide.bfloat16(), wide.to(torch.int8)
    products = {"1": lambda: torch._int_mm(whole, whole.T), "2": lambda: narrow @ narrow, "4": lambda: wide @ wide}
    best = in_runs({"byte": lambda: copy.copy_(source), **products}, args)
    return {name: taken / (2 * COPIED_BYTES if name == "byte" else 2 * side**3) for name, taken in best.items()}


def times(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    import torch

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    job, target = load("tensors", name), hl.Target(args.target)
    inputs = {key: tensor.to(device_of(args)) for key, tensor in job.inputs(torch.Generator().manual_seed(7)).items()}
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
    tensors = [result, *inputs.values()]
    sizes = {"bytes": sum(each.nbytes for each in tensors), "width": min(each.itemsize for each in tensors)}
    return in_runs(calls, args) | sizes | {"ready": ready, "operations": getattr(job, "MATRIX_OPERATIONS", 0)}


def tensors(args: argparse.Namespace) -> None:
    """Run time of products, attention and normalisations, beside PyTorch's and beside each job's floor."""
    table = Table(f"This {device_of(args)} device", "Trillions a second")
    names, ratios = chosen(args, sorted(path.stem for path in (ROOT / "tensors").glob("*.py"))), []
    [cost] = best_in_turns(args, peaks, {"module": OURS})
    table.row("Bytes copied", 1e-9 / cost["byte"])
    for width in (1, 2, 4):
        table.row(f"{8 * width}-bit operations", 1e-9 / cost[str(width)])
    table = Table("Job", "Kallitype, ms", "Eager", "Compiled", "Speed-up", "Floor", "Ready")
    for name in names:
        [best] = best_in_turns(args, times, {"module": OURS, "name": name})
        floor = max(best["bytes"] * cost["byte"], best["operations"] * cost[str(int(best["width"]))])
        ratios.append(min(best["eager"], best["compiled"]) / best["ours"])
        table.row(f"`{name}`", best["ours"], best["eager"], best["compiled"], ratios[-1], floor, best["ready"])
    print("\n" + summary("Speed-up", ratios, min))
