"""What a workload costs besides its run time: memory, starting up from the compile cache, and profiling."""

import argparse
import tempfile
from typing import Any

from .harness import (
    OURS,
    Figures,
    Table,
    Trial,
    best_in_turns,
    best_seconds,
    both,
    in_child,
    load,
    memory_mib,
    reset_peak_memory,
    seconds,
    summary,
    workload_names,
)


def peaks(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    workload = load(args.suite, name)
    trial = Trial(hl, args, workload, workload.FULL)
    reset_peak_memory()
    trial.define()
    trial.compile()
    trial.bind()
    compiling = memory_mib("VmHWM")
    before = reset_peak_memory()
    trial.run(5)
    running = memory_mib("VmHWM")
    return {"process": max(compiling, running), "running": running - before}


def memory(args: argparse.Namespace) -> None:
    """Peak resident memory beside Halide's. Needs Linux."""
    names, ratios = workload_names(args), []
    table = Table("Workload", "Process peak, MiB", "Halide", "Ratio", "Added by running, MiB", "Halide")
    for name in names:
        ours, peer = both(args, peaks, name=name)
        ratios.append(ours["process"] / peer["process"])
        added = (f"{side['running']:.1f}" for side in (ours, peer))
        table.row(f"`{name}`", ours["process"], peer["process"], ratios[-1], *added)
    print("\n" + summary("Ratio", ratios, max))


def start_up(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    workload = load(args.suite, name)
    trial = Trial(hl, args, workload, workload.SMALL)
    return {"define": seconds(trial.define) * 1e3, "compile": seconds(trial.compile) * 1e3}


def cache(args: argparse.Namespace) -> None:
    """`compile_jit` with an empty cache, and with one that another process filled."""
    names, shares = workload_names(args), []
    table = Table("Workload", "Defining, ms", "Compile, ms", "Hit, ms", "Hit / compile")
    for name in names:
        with tempfile.TemporaryDirectory() as filled:
            side = {"module": OURS, "name": name}
            in_child(args, start_up, cache=filled, **side)
            miss, hit = best_in_turns(args, start_up, side, side | {"cache": filled})
        shares.append(hit["compile"] / miss["compile"])
        table.row(f"`{name}`", hit["define"], miss["compile"], hit["compile"], shares[-1])
    print("\n" + summary("Hit / compile", shares, max))


def with_and_without(hl: Any, args: argparse.Namespace, name: str) -> Figures:
    workload = load(args.suite, name)
    trial = Trial(hl, args, workload, workload.FULL)
    trial.define()
    trial.bind()
    runs = {"plain": trial.run, "profiled": lambda: trial.pipeline.profile(trial.sink, trial.target)}
    return {key: best_seconds(run, args.seconds) * 1e3 for key, run in runs.items()}


def profiler(args: argparse.Namespace) -> None:
    """Run time with and without the target feature `profile`."""
    table, ratios = Table("Workload", "Plain, ms", "Profiled, ms", "Ratio"), []
    for name in workload_names(args):
        (times,) = best_in_turns(args, with_and_without, {"module": OURS, "name": name})
        ratios.append(times["profiled"] / times["plain"])
        table.row(f"`{name}`", times["plain"], times["profiled"], ratios[-1])
    print("\n" + summary("Ratio", ratios, max))
