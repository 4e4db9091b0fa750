"""Instructions that each workload runs on 64-bit ARM, counted in QEMU."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .ahead import build_caller, caller_arguments
from .harness import OURS, PEER, Figures, Table, Trial, in_child, load, summary, workload_names
from .speed import require_close

TARGET = "arm-64-linux-arm_dot_prod-arm_fp16"
# What the caller makes when it is given no time.
CALLS = 3
# Emulation is slow, so each side of the image is cut by this.
SHRINK = 4


def count(hl: Any, args: argparse.Namespace, name: str, save: str) -> Figures:
    workload = load(args.suite, name)
    size = [max(full // SHRINK, small) for full, small in zip(workload.FULL, workload.SMALL)]
    trial = Trial(hl, argparse.Namespace(target=TARGET), workload, size)
    with tempfile.TemporaryDirectory() as folder:
        plugin = f"{folder}/counter.so"
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("counter.c"), "-o", plugin], check=True
        )
        caller = build_caller(trial, folder, ["aarch64-linux-gnu-gcc", "-static"])
        words, output = caller_arguments(trial, folder, 0)
        one_thread = os.environ | {"HL_NUM_THREADS": "1"}
        command = ["qemu-aarch64", "-plugin", plugin, caller, *words]
        done = subprocess.run(command, check=True, capture_output=True, env=one_thread)
        np.save(save, np.fromfile(output, trial.result.dtype))
    return {"millions": int(done.stderr) / CALLS / 1e6}


def arm(args: argparse.Namespace) -> None:
    """Instructions run on 64-bit ARM, beside Halide's."""
    table, ratios = Table("Workload", "Millions of instructions", "Halide", "Ratio"), []
    for name in workload_names(args):
        with tempfile.TemporaryDirectory() as scratch:
            saved = {module: f"{scratch}/{module}.npy" for module in (OURS, PEER)}
            ours, peer = (in_child(args, count, module, name=name, save=path) for module, path in saved.items())
            require_close(np.load(saved[OURS]), np.load(saved[PEER]), load(args.suite, name))
        ratios.append(peer["millions"] / ours["millions"])
        table.row(f"`{name}`", ours["millions"], peer["millions"], ratios[-1])
    print("\n" + summary("Ratio", ratios, min))
