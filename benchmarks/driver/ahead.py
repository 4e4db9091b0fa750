"""Run time of libraries that were compiled ahead of time and are called from C."""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .harness import OURS, Figures, Table, Trial, best_in_turns, in_child, load, summary, workload_names
from .speed import require_close, times


def build_caller(trial: Trial, folder: str, compiler: list[str]) -> str:
    """Compiles the workload into a library in `folder`, and gives the path of a program that calls it."""
    trial.define()
    prefix = f"{folder}/workload"
    trial.pipeline.compile_to_static_library(prefix, list(trial.params.values()), "workload", trial.target)
    sources = [Path(__file__).with_name("caller.c"), f"{prefix}.a"]
    subprocess.run([*compiler, f"-I{folder}", *sources, "-lm", "-lpthread", "-o", prefix], check=True)
    return prefix


def caller_arguments(trial: Trial, folder: str, budget: float) -> tuple[list[str], str]:
    """Saves the arrays in `folder`. Gives that program's arguments, and the file that it leaves its output in."""
    words = [str(budget)]
    for place, array in enumerate([*(trial.arrays[key] for key in trial.params), trial.result]):
        path = f"{folder}/{place}.raw"
        array.tofile(path)
        words += [path, *map(str, array.shape[::-1])]
    return words, path


def call_from_c(trial: Trial, budget: float) -> float:
    """Fills `trial.result` by way of a C program, and gives the best time of a call, in seconds."""
    with tempfile.TemporaryDirectory() as folder:
        caller = build_caller(trial, folder, ["cc"])
        words, output = caller_arguments(trial, folder, budget)
        best = float(subprocess.run([caller, *words], check=True, stdout=subprocess.PIPE).stdout)
        trial.result.flat = np.fromfile(output, trial.result.dtype)
    return best


def check(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    workload = load(args.suite, name)
    trial = Trial(hl, args, workload, workload.SMALL)
    call_from_c(trial, 0)
    require_close(trial.result, workload.reference(**trial.arrays), workload)
    return {}


def run_time(hl: Any, args: argparse.Namespace, name: str, from_c: bool, save: str) -> Figures:
    if not from_c:
        return times(hl, args, name, save=save)
    workload = load(args.suite, name)
    trial = Trial(hl, args, workload, workload.FULL)
    best = call_from_c(trial, args.seconds)
    np.save(save, trial.result)
    return {"run": best * 1e3}


def ahead(args: argparse.Namespace) -> None:
    """Run time of a static library that C calls, beside the JIT's."""
    table, ratios = Table("Workload", "From C, ms", "JIT", "Ratio"), []
    for name in workload_names(args):
        in_child(args, check, OURS, name=name)
        with tempfile.TemporaryDirectory() as scratch:
            sides = [
                {"module": OURS, "name": name, "from_c": from_c, "save": f"{scratch}/{from_c}.npy"}
                for from_c in (True, False)
            ]
            library, jit = (side["run"] for side in best_in_turns(args, run_time, *sides))
            require_close(np.load(sides[0]["save"]), np.load(sides[1]["save"]), load(args.suite, name))
        ratios.append(library / jit)
        table.row(f"`{name}`", library, jit, ratios[-1])
    print("\n" + summary("Ratio", ratios, max))
