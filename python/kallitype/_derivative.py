"""Automatic differentiation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _native
from ._buffer import Buffer
from ._errors import checked
from ._expr import Region, Source, bounds_of, term
from ._func import Func, func_handles, func_of
from ._image import ImageParam, as_source
from ._parameter import Param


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
        if not isinstance(subject, Source | Param):
            raise TypeError(f"a gradient is that of a Func, Buffer, ImageParam or Param, not of {subject!r}")
        found = self._handle.gradient(subject._handle if isinstance(subject, Param) else subject._source(), update)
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
    return differentiate([(output, as_source(adjoint), output_bounds)])


def differentiate(seeds: Iterable[tuple[Func, Source, Region | None]]) -> Derivative:
    """As `propagate_adjoints`, for several outputs."""
    handles = []
    for output, adjoint, region in seeds:
        handles.append((output._handle, adjoint._source(), None if region is None else bounds_of(region)))
    return Derivative(_native.Derivative(handles))


def propagate_tangents(outputs: Func | Sequence[Func], tangents: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> Any:
    """How fast an output changes as inputs move in one direction, as a Func like it. Halide has no such function.

    `tangents` gives the rate of each input that moves: a Func, ImageParam, Buffer or array for an ImageParam or
    Buffer, and a number or Expr for a Param. A list of outputs gives a list of Funcs, which share their work.
    """
    inputs = []
    params = []
    for subject, tangent in tangents.items() if isinstance(tangents, Mapping) else tangents:
        if isinstance(subject, Param):
            params.append((subject._handle, term(tangent)))
        elif isinstance(subject, Buffer | ImageParam):
            inputs.append((subject._source(), as_source(tangent)._source()))
        else:
            raise TypeError(f"a tangent is that of a Buffer, ImageParam or Param, not of {subject!r}")
    found = _native.tangents(func_handles(outputs), inputs, params)
    return func_of(found[0]) if isinstance(outputs, Func) else [func_of(each) for each in found]
