"""Loops in an algorithm: over whole Funcs, and at each point by itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._expr import Expr, Region, Source, Value, bounds_of, expr_of, is_sequence, term, terms
from ._func import Func, func_handles, func_of


def own_region(source: Source) -> Region | None:
    """That of a Buffer, or of an array in `jit`, whose numbers are known already."""
    if isinstance(source, Func):
        return [(0, extent) for extent in source.shape] if hasattr(source, "shape") else None
    found: Any = source
    return [(found.dim(dim).min(), found.dim(dim).extent()) for dim in range(found.dimensions())]


def iterate(
    step: Callable[[Any, Expr], Any],
    start: Source | Sequence[Source],
    count: Value,
    region: Region | None = None,
    *,
    regions: Sequence[Region | None] | None = None,
    until: Callable[[Any, Any], Value] | None = None,
) -> Any:
    """What `count` steps make of `start`. `step(state, t)` gives the Func that follows `state` in the step number `t`.

    A state is kept over `region`, by default that of an input, and beyond that repeats its edge. `start` may be several
    states, which `step` then takes and gives as a tuple, and which may each have one of `regions`.

    The first step for which `until(before, after)` holds is the last. With it, the result is a pair: the state, and a
    Func of no dimensions that counts the steps.
    """
    starts = [start] if isinstance(start, Source) else list(start)
    if not all(isinstance(each, Source) for each in starts):
        raise TypeError("iterate starts from a Func, a Buffer or an ImageParam, or from a tuple of them")
    steps = _native.Steps(term(count))
    states = []
    for source, own in zip(starts, regions or [region] * len(starts), strict=True):
        own = own_region(source) if own is None else own
        states.append(func_of(steps.carry(source._source(), None if own is None else bounds_of(own))))

    def packed(funcs: Sequence[Func]) -> Any:
        return funcs[0] if isinstance(start, Source) else tuple(funcs)

    after = step(packed(states), expr_of(steps.index))
    ends = None if until is None else term(until(packed(states), after))
    results = [func_of(handle) for handle in steps.finish(func_handles(after), ends)]
    return packed(results) if until is None else (packed(results[:-1]), results[-1])


def while_loop(condition: Callable[..., Value], step: Callable[..., Any], start: Any, limit: Value) -> Any:
    """Replaces the values `start` by `step(*values)` while `condition(*values)` holds, at most `limit` times."""
    loop = _native.WhileLoop(terms(start))
    values = [expr_of(node) for node in loop.values]
    ends = loop.finish(term(condition(*values)), terms(step(*values)), term(limit))
    return tuple(map(expr_of, ends)) if len(ends) > 1 or is_sequence(start) else expr_of(ends[0])
