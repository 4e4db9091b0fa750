"""Buffers that are given when a pipeline runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from . import _native
from ._buffer import Buffer, as_buffer, bound_to
from ._expr import Expr, Source, Type, Value, expr_of, terms
from ._func import Func, wrapper
from ._shape import OutputImageParam


class ImageParam(OutputImageParam, Source):
    """An input whose buffer is given later, by `set` or as an argument of a Callable."""

    __slots__ = ("_handle",)

    def __init__(self, type: Type | None = None, dimensions: int | None = None, name: str = "") -> None:
        super().__init__()
        if type is not None:
            if dimensions is None:
                raise TypeError("ImageParam takes a type, a number of dimensions and optionally a name")
            self._adopt(_native.Input(name or "", type, dimensions))

    def _adopt(self, handle: _native.Input) -> None:
        self._handle = handle
        self._given = handle.shape

    def _source(self) -> _native.Input:
        # Asking for the shape refuses an ImageParam that is undefined.
        return self._shape and self._handle

    def _parameter(self) -> _native.Parameter:
        return self._source().parameter

    def set(self, buffer: Any, /) -> None:
        """Binds a Buffer or an array, and keeps it alive."""
        self._source().bind(as_buffer(buffer))

    def get(self) -> Buffer:
        return bound_to(self._source())

    def reset(self) -> None:
        self._source().bind(None)

    def __getitem__(self, index: Value | Iterable[Value]) -> Expr:
        return expr_of(self._source().call(terms(index)))

    # Without this, iteration would go on for ever through __getitem__.
    __iter__ = None

    def in_(self, consumers: Func | Sequence[Func] | None = None, /) -> Func:
        """A Func that copies this input, which `consumers` (by default, all) read in its place."""
        return wrapper(self, consumers)

    def trace_loads(self) -> None:
        self._source().trace_loads()


def image_of(handle: _native.Input) -> ImageParam:
    made = ImageParam()
    made._adopt(handle)
    return made


def as_source(given: Any) -> Source:
    """A Func, ImageParam or Buffer as it is, or a new Buffer for a bare array."""
    return given if isinstance(given, Source) else as_buffer(given)
