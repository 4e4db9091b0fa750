"""The cost of calling a pipeline that has next to nothing to do."""

import argparse
import subprocess
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

from .harness import ROOT, Figures, Table, best_seconds, both

BATCH = 1000
RUST = "cargo run --quiet --release --package kallitype --no-default-features --example call_cost"


def library_call(hl: Any, out: Any, arguments: list[Any]) -> float:
    """The microseconds that a C program takes to call `out` in a static library."""
    with tempfile.TemporaryDirectory() as folder:
        prefix = f"{folder}/scaled"
        out.compile_to_static_library(prefix, arguments, "scaled", hl.get_host_target())
        sources = [Path(__file__).with_name("repeater.c"), f"{prefix}.a"]
        subprocess.run(["cc", "-O2", f"-I{folder}", *sources, "-lm", "-lpthread", "-o", prefix], check=True)
        return float(subprocess.check_output([prefix]))


def python_calls(hl: Any, args: argparse.Namespace) -> Figures:
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    image, gain = hl.ImageParam(hl.Float(32), 2, "image"), hl.Param(hl.Float(32), "gain", 2.0)
    out[x, y] = image[x, y] * gain
    function = out.compile_to_callable([image, gain])
    values, results = np.ones((4, 4), np.float32), np.zeros((4, 4), np.float32)
    source, sink = hl.Buffer(values), hl.Buffer(results)
    image.set(source)
    ways = {
        "Python: `Callable` on `Buffer`s": lambda: function(source, 2.0, sink),
        "Python: `Callable` on NumPy arrays": lambda: function(values, 2.0, results),
        "Python: `realize` into a `Buffer`": lambda: out.realize(sink),
    }

    def microseconds(call: Any) -> float:
        results[:] = 0
        timer = timeit.Timer(call)
        best = best_seconds(lambda: timer.timeit(BATCH), args.seconds)
        np.testing.assert_array_equal(results, 2)
        return best / BATCH * 1e6

    figures = {way: microseconds(call) for way, call in ways.items()}
    return figures | {"C: a static library": library_call(hl, out, [image, gain])}


def calls(args: argparse.Namespace) -> None:
    """The cost of one call on a 4 by 4 buffer, from Python and C beside Halide's, and from Rust."""
    ours, peer = both(args, python_calls)
    table = Table("Call", "Microseconds", "Halide")
    for way in ours:
        table.row(way, ours[way], peer[way])
    command = [args.rust] if args.rust else RUST.split()
    for line in subprocess.check_output(command, text=True, cwd=None if args.rust else ROOT).splitlines():
        way, nanoseconds = line.rsplit(": ", 1)
        table.row(f"Rust: {way}", float(nanoseconds) / 1e3, "")
