"""Automatic differentiation."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from . import _native
from ._buffer import Buffer, as_buffer
from ._errors import error
from ._expr import Region, ranges, term
from ._func import Func, func_of
from ._image import ImageParam
from ._parameter import Param
from ._stage import checked


class Derivative:
    """The gradients that `propagate_adjoints` found, each a Func with the dimensions and types of its subject.

    `d[buffer]`, `d[image_param]` and `d[param]` are those of inputs. `d[func]` is that of a Func's pure definition,
    and `d[func, n]` that of the Func as update `n` leaves it. What holds no floats, or is no part of the pipeline,
    gives an undefined Func.
    """

    __slots__ = ("_handle",)

    def __init__(self, handle: _native.Derivative) -> None:
        self._handle = checked(handle, _native.Derivative)

    def __getitem__(self, key: Func | Buffer | ImageParam | Param | tuple[Func, int]) -> Func:
        subject, update = (checked(key[0], Func), *key[1:]) if isinstance(key, tuple) else (key, -1)
        if not isinstance(subject, Func | Buffer | ImageParam | Param):
            raise TypeError(f"a gradient is that of a Func, Buffer, ImageParam or Param, not of {subject!r}")
        handle = subject._input() if isinstance(subject, Buffer | ImageParam) else subject._handle
        found = self._handle.adjoint(handle, update + 1) if operator.index(update) >= -1 else None
        return Func() if found is None else func_of(found)

    # Without this, iteration would go through __getitem__.
    __iter__ = None


def propagate_adjoints(output: Func, adjoint: Any = None, output_bounds: Region | None = None) -> Derivative:
    """The gradients of a loss with respect to all that `output` depends on.

    `propagate_adjoints(loss)` takes a Func of one element. Otherwise `adjoint` is the gradient of the loss with
    respect to `output`: a Buffer, array or ImageParam, or a Func together with the `output_bounds` that it covers.
    """
    checked(output, Func)
    if adjoint is None and output_bounds is None:
        return Derivative(_native.Derivative.of_loss(output._handle))
    if isinstance(adjoint, Func):
        if output_bounds is None:
            raise error(f"the adjoint {adjoint.name()} is a Func, so it needs a (min, extent) for each dimension")
        return differentiate([(output, adjoint, output_bounds)])
    given = adjoint if isinstance(adjoint, ImageParam) else as_buffer(adjoint)
    whole = [(given.dim(dim).min(), given.dim(dim).extent()) for dim in range(given.dimensions())]
    return differentiate([(output, Func(given), whole if output_bounds is None else output_bounds)])


def differentiate(seeds: Iterable[tuple[Func, Func, Region]]) -> Derivative:
    """As `propagate_adjoints`, for several outputs."""
    handles = [
        (output._handle, adjoint._handle, [(term(each.min), term(each.extent)) for each in ranges(region)])
        for output, adjoint, region in seeds
    ]
    return Derivative(_native.Derivative(handles))
