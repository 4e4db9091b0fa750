"""Everyday calls of OpenCV, beside the same written for `jit` with no schedule."""

import argparse
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .harness import OURS, ROOT, Figures, Table, best_in_turns, best_seconds, chosen, load, seconds, summary
from .speed import require_close

TURNS = 3
SPINNING_SECONDS = 0.05
"""How long the threads of one side may stay busy after its last call."""


def best_of_sides(sides: Mapping[str, Callable[[], object]], seconds_each: float) -> Figures:
    """In milliseconds. The sides take turns."""
    figures = dict.fromkeys(sides, float("inf"))
    for side, work in [*sides.items()] * TURNS:
        time.sleep(SPINNING_SECONDS)
        figures[side] = min(figures[side], best_seconds(work, seconds_each / TURNS) * 1e3)
    return figures


def times(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    job = load("jobs", name)
    inputs = job.inputs(np.random.default_rng(7))
    rival = job.RIVALS["opencv"]
    wanted = rival(**inputs)
    result = np.zeros_like(wanted)
    # The algorithms list the innermost axis first, as Halide's do.
    reversed_inputs = [array.T for array in inputs.values()]
    function = hl.jit(lambda *arrays: job.algorithm(hl, **dict(zip(inputs, arrays))), target=args.target)
    sides = {"ours": lambda: function(*reversed_inputs, out=result.T), "opencv": lambda: rival(**inputs)}
    ready = seconds(sides["ours"]) * 1e3
    require_close(result, wanted, job)
    return {"ready": ready} | best_of_sides(sides, args.seconds)


def jobs(args: argparse.Namespace) -> None:
    """Run time of `jit` on everyday jobs, beside OpenCV's."""
    names, ratios = chosen(args, sorted(path.stem for path in (ROOT / "jobs").glob("*.py"))), []
    table = Table("Job", "`jit`, ms", "OpenCV", "Speed-up", "First call, ms")
    for name in names:
        [best] = best_in_turns(args, times, {"module": OURS, "name": name})
        ratios.append(best["opencv"] / best["ours"])
        table.row(f"`{name}`", best["ours"], best["opencv"], ratios[-1], best["ready"])
    print("\n" + summary("Speed-up", ratios, min))
