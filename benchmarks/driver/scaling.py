"""How compiling grows with the size of a pipeline, and how soon one past a limit is refused."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from .harness import OURS, Failed, Figures, Table, best_in_turns, chosen, memory_mib, reset_peak_memory

STAGES, TERMS = (20, 200), (10_000, 100_000)


def chain(hl: Any, count: int, schedule: str) -> Any:
    """Stencils in a row. Inlined stages are pointwise, because inlining stencils multiplies the work itself."""
    x, y, image = hl.Var("x"), hl.Var("y"), hl.ImageParam(hl.Float(32), 2, "image")
    stages, f = [hl.Func(f"stage{n}") for n in range(count)], hl.BoundaryConditions.repeat_edge(image)
    for n, stage in enumerate(stages):
        near = f[x, y] * f[x, y] if schedule == "inlined" else f[x - 1, y - 1] + f[x + 1, y + 1]
        stage[x, y] = near * hl.f32(1 / (n + 2)) + f[x, y]
        f = stage
    f.vectorize(x, 8)
    for stage in stages[:-1]:
        if schedule == "compute_root":
            stage.compute_root().vectorize(x, 8).parallel(y)
        elif schedule == "sliding":
            stage.store_root().compute_at(f, y).vectorize(x, 8)
    return f


def long_expression(hl: Any, count: int, reads: bool) -> Any:
    x, image, out = hl.Var("x"), hl.ImageParam(hl.Float(32), 1, "image"), hl.Func("out")
    total = value = image[x]
    for n in range(1, count):
        weight = hl.f32(1 / (n + 2))
        total = total + image[x + n] * weight if reads else total * value + weight
    out[x] = total
    return out.vectorize(x, 8)


CASES: dict[str, tuple[Callable[..., Any], str, tuple[int, int]]] = {
    "inlined": (partial(chain, schedule="inlined"), "stages", STAGES),
    "compute_root": (partial(chain, schedule="compute_root"), "stages", STAGES),
    "sliding": (partial(chain, schedule="sliding"), "stages", STAGES),
    "convolution": (partial(long_expression, reads=True), "terms", TERMS),
    "polynomial": (partial(long_expression, reads=False), "terms", TERMS),
}


def compiling(hl: Any, args: argparse.Namespace, name: str, count: int) -> Figures:
    before, start = reset_peak_memory(), time.perf_counter()
    CASES[name][0](hl, count).compile_jit(hl.Target(args.target))
    return {"ms": (time.perf_counter() - start) * 1e3, "MiB": memory_mib("VmHWM") - before}


def refusals(hl: Any, args: argparse.Namespace) -> Figures:
    x, y, target = hl.Var("x"), hl.Var("y"), hl.Target(args.target)

    def define(variables: tuple[Any, ...], value: Any) -> Any:
        f = hl.Func("f")
        f[variables] = value
        return f

    def milliseconds(attempt: Callable[[], Any]) -> float:
        start = time.perf_counter()
        try:
            attempt().compile_jit(target)
        except hl.HalideError:
            return (time.perf_counter() - start) * 1e3
        raise Failed("a pipeline past a limit was compiled")

    def nested_unrolling() -> Any:
        inner = define((x, y), x * y)
        outer = define((x, y), inner[x, y] + inner[x + 4000, y]).unroll(x, 4000)
        inner.compute_at(outer, y).unroll(x, 4000)
        last = define((x, y), outer[x, y]).split(y, y, row := hl.Var("row"), 4000).unroll(row)
        outer.compute_at(last, row)
        return last

    vast = hl.f32(x)
    for _ in range(2_000_000):
        vast = hl.sqrt(vast)
    attempts = {
        "33 dimensions": lambda: define(tuple(hl.Var() for _ in range(33)), 0),
        "Over 2,000,000 operations in a definition": lambda: define((x,), vast),
        "Unrolling by 1,000,000": lambda: define((x,), x).unroll(x, 1_000_000),
        "Unrolling by 4,000 in three nested stages": nested_unrolling,
        "Vectors of 1,000,000 lanes": lambda: define((x,), x).vectorize(x, 1_000_000),
    }
    return {what: milliseconds(attempt) for what, attempt in attempts.items()}


def scaling(args: argparse.Namespace) -> None:
    """Time and memory to define and compile at two sizes, and time to refuse what is past a limit. Needs Linux."""
    names = chosen(args, [*CASES, "limits"])
    if cases := [name for name in names if name in CASES]:
        table = Table("Case", "Sizes", "Smaller, ms", "Larger, ms", "Ratio", "Smaller, MiB", "Larger, MiB")
        for name in cases:
            _, unit, counts = CASES[name]
            small, large = best_in_turns(args, compiling, *({"module": OURS, "name": name, "count": n} for n in counts))
            sizes = f"{counts[0]:,} and {counts[1]:,} {unit}"
            table.row(name, sizes, small["ms"], large["ms"], large["ms"] / small["ms"], small["MiB"], large["MiB"])
    if "limits" in names:
        table = Table("Past a limit", "Refused after, ms")
        for what, milliseconds in best_in_turns(args, refusals, {"module": OURS})[0].items():
            table.row(what, milliseconds)
