"""Scans, time steps and loops that data decides, with automatic schedules, beside Numba, OpenCV or SciPy."""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .harness import OURS, ROOT, Figures, Table, best_in_turns, chosen, load, summary
from .jobs import best_of_sides
from .speed import require_close


def runner(hl: Any, target: Any, algorithm: Any, job: Any, inputs: Any, wanted: Any) -> Callable[[], None]:
    """Its Buffers own their memory, so on a GPU they stay on the device."""
    params = {}
    for name, array in inputs.items():
        buffer = hl.Buffer(array).copy()
        params[name] = hl.ImageParam(buffer.type(), array.ndim, name)
        params[name].set(buffer)
    pipeline, result = hl.Pipeline(algorithm(hl, **params)), hl.Buffer(np.zeros_like(wanted)).copy()
    pipeline.autoschedule(target, sizes=wanted.shape[::-1])

    def run() -> None:
        pipeline.realize(result, target)
        result.device_sync()

    run()
    result.copy_to_host()
    require_close(np.array(result), wanted, job)
    return run


def times(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    job = load("sequences", name)
    inputs = job.inputs(np.random.default_rng(7))
    [rival] = job.RIVALS.values()
    sides: dict[str, Callable[[], object]] = {"rival": functools.partial(rival, **inputs)}
    for form in vars(job).keys() & {"algorithm", "rewritten"}:
        sides[form] = runner(hl, hl.Target(args.target), getattr(job, form), job, inputs, rival(**inputs))
    return best_of_sides(sides, args.seconds)


def sequences(args: argparse.Namespace) -> None:
    """Run time of scans, time steps and loops that data decides, beside their rivals'."""
    names, ratios = chosen(args, sorted(path.stem for path in (ROOT / "sequences").glob("*.py"))), []
    table = Table("Job", "Kallitype, ms", "Rewritten", "Rival", "Speed-up")
    for name in names:
        [best] = best_in_turns(args, times, {"module": OURS, "name": name})
        ratios.append(best["rival"] / best["algorithm"])
        table.row(f"`{name}`", best["algorithm"], best.get("rewritten", ""), best["rival"], ratios[-1])
    print("\n" + summary("Speed-up", ratios, min))
