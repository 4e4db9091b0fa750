"""Automatic differentiation."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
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


def propagate_tangents(outputs: Func | Sequence[Func], tangents: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> Any:
    """How fast an output changes as inputs move in one direction, as a Func like it. Halide has no such function.

    `tangents` gives the rate of each input that moves: a Func, ImageParam, Buffer or array for an ImageParam or
    Buffer, and a number or Expr for a Param. A list of outputs gives a list of Funcs, which share their work.
    """
    inputs, params = [], []
    for subject, tangent in tangents.items() if isinstance(tangents, Mapping) else tangents:
        if isinstance(subject, Param):
            params.append((subject._handle, term(tangent)))
        elif isinstance(subject, Buffer | ImageParam):
            if not isinstance(tangent, Func):
                tangent = Func(tangent if isinstance(tangent, ImageParam) else as_buffer(tangent))
            inputs.append((subject._input(), tangent._handle))
        else:
            raise TypeError(f"a tangent is that of a Buffer, ImageParam or Param, not of {subject!r}")
    listed = [outputs] if isinstance(outputs, Func) else outputs
    found = _native.tangents([checked(each, Func)._handle for each in listed], inputs, params)
    return func_of(found[0]) if isinstance(outputs, Func) else [func_of(each) for each in found]
