"""Funcs that extend a source past its edges.

The source is a Buffer or an ImageParam, whose own bounds serve by default, or a Func. `bounds` has a min and an extent
for each of the first dimensions; a pair of `Expr()` or of None leaves a dimension unbounded.
"""

from __future__ import annotations

from collections.abc import Iterable

from . import _native
from ._buffer import Buffer
from ._enums import BoundaryCondition
from ._errors import error
from ._expr import Range, Region, Source, Term, Value, ranges, terms
from ._func import Func, func_of
from ._image import ImageParam

__all__ = ["constant_exterior", "mirror_image", "mirror_interior", "repeat_edge", "repeat_image"]


def _bound(each: Range) -> tuple[Term, Term] | None:
    if each.min.defined() != each.extent.defined():
        raise error("a dimension's bounds need both a min and an extent, or neither")
    return (each.min._node, each.extent._node) if each.min.defined() else None


def _extend(condition: BoundaryCondition, f: Source, bounds: Region | None, exterior: list[Term]) -> Func:
    if not isinstance(f, Source):
        raise TypeError(f"{condition.name} extends a Func, a Buffer or an ImageParam, not {type(f).__name__}")
    if bounds is None and isinstance(f, Func) and hasattr(f, "shape"):
        bounds = [(0, extent) for extent in f.shape]
    if bounds is None and isinstance(f, Func):
        raise TypeError(f"{condition.name} needs bounds for a Func: a list of (min, extent) pairs")
    if bounds is None and isinstance(f, Buffer):
        bounds = [(f.dim(d).min(), f.dim(d).extent()) for d in range(f.dimensions())]
    region = None if bounds is None else [_bound(each) for each in ranges(bounds)]
    return func_of(_native.Func.extended(f._source(), condition, exterior, region))


def constant_exterior(
    f: Func | Buffer | ImageParam, exterior: Value | Iterable[Value], bounds: Region | None = None
) -> Func:
    """Outside is `exterior`."""
    return _extend(BoundaryCondition.constant_exterior, f, bounds, terms(exterior))


def repeat_edge(f: Func | Buffer | ImageParam, bounds: Region | None = None) -> Func:
    """Outside is the nearest element."""
    return _extend(BoundaryCondition.repeat_edge, f, bounds, [])


def repeat_image(f: Func | Buffer | ImageParam, bounds: Region | None = None) -> Func:
    """The source tiles all of space."""
    return _extend(BoundaryCondition.repeat_image, f, bounds, [])


def mirror_image(f: Func | Buffer | ImageParam, bounds: Region | None = None) -> Func:
    """The source is reflected about its edges, so that the outermost elements appear twice."""
    return _extend(BoundaryCondition.mirror_image, f, bounds, [])


def mirror_interior(f: Func | Buffer | ImageParam, bounds: Region | None = None) -> Func:
    """The source is reflected about its outermost elements, which appear once."""
    return _extend(BoundaryCondition.mirror_interior, f, bounds, [])
