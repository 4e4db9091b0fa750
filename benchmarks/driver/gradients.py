"""Pipelines as PyTorch operators, beside the same written in PyTorch."""

import argparse
import fcntl
import functools
import importlib
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .harness import OURS, Figures, Table, best_seconds, chosen, in_child, load

WAYS = {"Kallitype": [False], "eager": [False, True], "compiled": [False, True]}
BATCH = 10


def time_way(hl: Any, args: argparse.Namespace, name: str, way: str, library: bool, room: str, count: int) -> Figures:
    """Warms up, waits until `count` processes have done so, and then measures while the others are idle."""
    try:
        passes = warmed_up(hl, args, name, way, library)
    finally:
        Path(room, f"{name} {way} {library}").touch()
    while len(list(Path(room).iterdir())) < count:
        time.sleep(0.1)
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return {what: best_seconds(work, args.seconds) / BATCH * 1e3 for what, work in passes.items()}


def warmed_up(hl: Any, args: argparse.Namespace, name: str, way: str, library: bool) -> dict[str, Any]:
    import torch

    from . import in_torch

    workload, target = load("workloads", name), hl.Target(args.target)
    device = "cuda" if target.has_gpu_feature() else "cpu"
    # Scaling moves the values off the edges of the grid's cells, where the gradient has two sides.
    image = torch.tensor(workload.inputs(np.random.default_rng(7), workload.FULL)["image"] * 0.999, device=device)
    image.requires_grad_()
    shape, plain = workload.output(workload.FULL)[0], getattr(in_torch, name)
    adjoint, function = torch.rand(shape, device=device), functools.partial(plain, library=library)
    if way == "compiled":
        function = torch.compile(function, fullgraph=True, dynamic=False)
    elif way == "Kallitype":
        out, inputs = workload.build(hl, "none", target)
        function = importlib.import_module("kallitype.torch").Operator(out, [inputs["image"]], lambda _: shape)

    def forward(function: Any) -> Any:
        with torch.no_grad():
            return function(image)

    def both(function: Any) -> Any:
        return torch.autograd.grad(function(image), image, adjoint)[0]

    def batch(work: Any) -> None:
        for _ in range(BATCH):
            work(function)
        if device == "cuda":
            torch.cuda.synchronize()

    for work in (forward, both):
        expected = work(functools.partial(plain, library=False))
        assert (work(function) - expected).abs().mean() < 1e-3 * expected.abs().mean(), "the results differ"
    return {"forward": lambda: batch(forward), "forward and backward": lambda: batch(both)}


def gradients(args: argparse.Namespace) -> None:
    """Forward and backward passes as a PyTorch operator, beside eager and compiled PyTorch."""
    names = chosen(args, ["harris", "bilateral_grid"])
    jobs = [{"name": name, "way": way, "library": form} for name in names for way in WAYS for form in WAYS[way]]
    with tempfile.TemporaryDirectory() as room, ThreadPoolExecutor(len(jobs)) as pool:
        figures = list(pool.map(lambda job: in_child(args, time_way, OURS, room=room, count=len(jobs), **job), jobs))
    table = Table("Workload", "Pass", *(f"{way}, ms" for way in WAYS), "Speed-up over the better")
    for name in names:
        for what in figures[0]:
            times = [(job["way"], each[what]) for job, each in zip(jobs, figures) if job["name"] == name]
            ours, *theirs = (min(ms for own, ms in times if own == way) for way in WAYS)
            table.row(f"`{name}`", what, ours, *theirs, min(theirs) / ours)
