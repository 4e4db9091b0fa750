"""Run time and compile time, of results that have been checked."""

import argparse
import math
import tempfile
from typing import Any

import numpy as np

from .harness import (
    OURS,
    PEER,
    Failed,
    Figures,
    Table,
    Trial,
    best_in_turns,
    best_seconds,
    in_child,
    load,
    seconds,
    summary,
    workload_names,
)

TEN_TIMES = (2, 5)


def require_close(got: np.ndarray, want: np.ndarray, workload: Any) -> None:
    is_float = np.issubdtype(got.dtype, np.floating)
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    if got.shape != want.shape:
        raise Failed(f"{workload.__name__} has the shape {got.shape}, not {want.shape}")
    wrong = ~(np.abs(got - want) <= workload.TOLERANCE * (np.maximum(1, np.abs(want)) if is_float else 1))
    if wrong.mean() > getattr(workload, "OUTLIERS", 0):
        raise Failed(f"{wrong.sum()} of the {wrong.size} values of {workload.__name__} are wrong")


def check(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    workload = load(args.suite, name)
    trial = Trial(hl, args, workload, workload.SMALL)
    trial.define()
    trial.bind()
    trial.run()
    require_close(trial.fetch(), workload.reference(**trial.arrays), workload)
    return {}


def times(
    hl: Any, args: argparse.Namespace, name: str, larger: bool = False, save: str = "", by_hand: bool = True
) -> Figures:
    workload = load(args.suite, name)
    size = list(workload.FULL)
    if larger:
        size[:2] = (extent * factor for extent, factor in zip(size, TEN_TIMES))
    trial = Trial(hl, args, workload, size)
    compiling = seconds(lambda: trial.define(by_hand))
    scheduling = 0 if by_hand else seconds(trial.autoschedule)
    compiling += seconds(trial.compile)
    trial.bind()
    first = seconds(trial.run)
    if save:
        np.save(save, trial.fetch())
    batch = 20 if trial.target.has_gpu_feature() else 1
    run = best_seconds(lambda: trial.run(batch), args.seconds) / batch
    # Whatever is put off until the first run counts as compiling.
    compiling += max(0, first - run)
    return {"run": run * 1e3, "compile": compiling * 1e3, "schedule": scheduling * 1e3, "pixels": math.prod(size)}


def speed(args: argparse.Namespace) -> None:
    """Run time and compile time beside Halide's, under the same schedule."""
    names, ratios = workload_names(args), {"run": [], "compile": []}
    table = Table("Workload", "Run, ms", "Halide", "Speed-up", "Compile, ms", "Halide", "Speed-up")
    for name in names:
        in_child(args, check, OURS, name=name)
        with tempfile.TemporaryDirectory() as scratch:
            sides = [{"module": module, "name": name, "save": f"{scratch}/{module}.npy"} for module in (OURS, PEER)]
            ours, peer = best_in_turns(args, times, *sides)
            require_close(np.load(sides[0]["save"]), np.load(sides[1]["save"]), load(args.suite, name))
        for key, values in ratios.items():
            values.append(peer[key] / ours[key])
        table.row(f"`{name}`", *(cell for key in ratios for cell in (ours[key], peer[key], ratios[key][-1])))
    print("\n" + " ".join(summary(f"Speed-up in {key} time", values, min) for key, values in ratios.items()))


def auto(args: argparse.Namespace) -> None:
    """Run time of the automatic schedule, beside Halide's with the hand schedule."""
    names, ratios = workload_names(args), []
    table = Table("Workload", "Automatic, ms", "Halide by hand", "Speed-up", "Scheduling, ms")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            files = {module: f"{scratch}/{module}.npy" for module in (OURS, PEER)}
            sides = [{"module": key, "name": name, "save": file, "by_hand": key == PEER} for key, file in files.items()]
            ours, peer = best_in_turns(args, times, *sides)
            require_close(np.load(files[OURS]), np.load(files[PEER]), load(args.suite, name))
        ratios.append(peer["run"] / ours["run"])
        table.row(f"`{name}`", ours["run"], peer["run"], ratios[-1], ours["schedule"])
    print("\n" + summary("Speed-up", ratios, min))


def growth(args: argparse.Namespace) -> None:
    """Time per pixel at ten times the pixels: twice the width, and five times the height."""
    names, ratios = workload_names(args), []
    table = Table("Workload", "ns per pixel", "At ten times the pixels", "Ratio")
    for name in names:
        sides = [{"module": OURS, "name": name, "larger": larger} for larger in (False, True)]
        usual, larger = (side["run"] * 1e6 / side["pixels"] for side in best_in_turns(args, times, *sides))
        ratios.append(larger / usual)
        table.row(f"`{name}`", usual, larger, ratios[-1])
    print("\n" + summary("Ratio", ratios, max))
