"""What every command needs: fresh processes to measure in, workloads to measure, and tables."""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
OURS, PEER = "kallitype", "halide"
Figures = dict[str, float]


class Failed(Exception):
    """A measurement crashed, ran out of time or gave a wrong result."""


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", help="the workloads or cases to measure (default: all)")
    parser.add_argument("--suite", choices=["workloads", "varied"], default="workloads")
    parser.add_argument("--target", default="host", help="a GPU feature selects the GPU schedules")
    parser.add_argument("--rounds", type=int, default=2, help="processes for each figure; the best counts")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long each process keeps timing")
    parser.add_argument("--timeout", type=int, default=300, help="the limit for one process, in seconds")


def chosen(args: argparse.Namespace, known: Iterable[str]) -> list[str]:
    known = list(known)
    if unknown := set(args.names) - set(known):
        raise Failed(f"there is no {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    return args.names or known


def workload_names(args: argparse.Namespace) -> list[str]:
    return chosen(args, sorted(path.stem for path in (ROOT / args.suite).glob("*.py")))


def load(suite: str, name: str) -> Any:
    return importlib.import_module(f"{suite}.{name}")


def in_child(
    args: argparse.Namespace, job: Callable[..., Figures], module: str, cache: str = "", **rest: Any
) -> Figures:
    """Calls `job(hl, args, **rest)` in a new process. The compile cache is empty unless a folder is named."""
    options = {key: value for key, value in vars(args).items() if key != "command"}
    request = json.dumps([job.__module__, job.__name__, module, options, rest])
    command = [sys.executable, "-c", f"import {__name__} as harness; harness.serve()", request]
    what = f"{job.__name__} {rest} on {module}"
    with tempfile.TemporaryDirectory() as empty:
        env = os.environ | {"KALLITYPE_CACHE_DIR": cache or empty, "CUDA_CACHE_DISABLE": "1"}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), env.get("PYTHONPATH")]))
        try:
            done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=args.timeout)
        except subprocess.TimeoutExpired:
            raise Failed(f"{what} gave no answer in {args.timeout} s") from None
    if done.returncode != 0:
        raise Failed(f"{what} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def serve() -> None:
    """The other end of `in_child`. A trivial pipeline runs first, to keep one-time start-up out of the figures."""
    home, job, module, options, rest = json.loads(sys.argv[1])
    hl, args = importlib.import_module(module), argparse.Namespace(**options)
    target, x, f = hl.Target(args.target), hl.Var("x"), hl.Func("warm_up")
    f[x] = x
    if target.has_gpu_feature():
        f.gpu_tile(x, hl.Var("xi"), 32)
    f.realize([64], target)
    print(json.dumps(getattr(importlib.import_module(home), job)(hl, args, **rest)))


def best_in_turns(args: argparse.Namespace, job: Callable[..., Figures], *sides: dict[str, Any]) -> list[Figures]:
    """For each side's arguments to `in_child`, the least of each figure. The sides take turns."""
    rounds = [[in_child(args, job, **side) for side in sides] for _ in range(args.rounds)]
    return [{key: min(run[key] for run in runs) for key in runs[0]} for runs in zip(*rounds)]


def both(args: argparse.Namespace, job: Callable[..., Figures], **rest: Any) -> list[Figures]:
    """Our figures, and Halide's."""
    return best_in_turns(args, job, {"module": OURS, **rest}, {"module": PEER, **rest})


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_seconds(work: Callable[[], object], budget: float) -> float:
    samples, deadline = [], time.perf_counter() + budget
    while len(samples) < 3 or time.perf_counter() < deadline:
        samples.append(seconds(work))
    return min(samples)


def memory_mib(field: str) -> float:
    """`VmRSS` or its peak, `VmHWM`. Only Linux has them."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def reset_peak_memory() -> float:
    """Makes the peak what is in use now, and gives that."""
    Path("/proc/self/clear_refs").write_text("5")
    return memory_mib("VmRSS")


class Trial:
    """One workload with its data, at one size."""

    def __init__(self, hl: Any, args: argparse.Namespace, workload: Any, size: Sequence[int]) -> None:
        self.hl, self.workload, self.target = hl, workload, hl.Target(args.target)
        self.arrays = workload.inputs(np.random.default_rng(7), size)
        shape, dtype = workload.output(size)
        self.result = np.full(shape, 77, dtype)

    def define(self, by_hand: bool = True) -> None:
        schedule = "gpu" if self.target.has_gpu_feature() else "cpu"
        out, self.params = self.workload.build(self.hl, schedule if by_hand else "none", self.target)
        self.pipeline = self.hl.Pipeline(out)

    def autoschedule(self) -> None:
        for key, param in self.params.items():
            param.set_estimates([(0, extent) for extent in reversed(self.arrays[key].shape)])
        self.pipeline.autoschedule(self.target, list(reversed(self.result.shape)))

    def compile(self) -> None:
        self.pipeline.compile_jit(self.target)

    def bind(self) -> None:
        for key, param in self.params.items():
            source = self.buffer(self.arrays[key])
            source.set_host_dirty()
            param.set(source)
        self.sink = self.buffer(self.result)

    def buffer(self, array: np.ndarray) -> Any:
        """On a GPU it has memory of its own, so that its values stay on the device between runs."""
        return self.hl.Buffer(array).copy() if self.target.has_gpu_feature() else self.hl.Buffer(array)

    def run(self, times: int = 1) -> None:
        # realize() leaves data on the device between calls; Halide's Callable would copy it each time.
        for _ in range(times):
            self.pipeline.realize(self.sink, self.target)
        self.sink.device_sync()

    def fetch(self) -> np.ndarray:
        self.sink.copy_to_host()
        return np.array(self.sink)


class Table:
    """A Markdown table that is printed as it is filled."""

    def __init__(self, *headings: str) -> None:
        print()
        self.row(*headings)
        print("|" + "---|" * len(headings))

    def row(self, *cells: str | float) -> None:
        def text(cell: str | float) -> str:
            return cell if isinstance(cell, str) else f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}"

        print("| " + " | ".join(map(text, cells)) + " |", flush=True)


def summary(what: str, ratios: Sequence[float], worst: Callable[[Sequence[float]], float]) -> str:
    return f"{what}: geometric mean {statistics.geometric_mean(ratios):.3g}, worst {worst(ratios):.3g}."
