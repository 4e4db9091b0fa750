"""Buffers that are given when a pipeline runs, and what must hold of their shapes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from . import _native
from ._buffer import Buffer, as_buffer
from ._enums import MemoryType
from ._errors import error
from ._expr import Expr, Region, Value, expr_of, optional_term, ranges, terms
from ._names import name_or_fresh
from ._types import Type, type_of

if TYPE_CHECKING:
    from ._func import Func
    from ._parameter import Parameter

MIN, EXTENT, STRIDE = range(3)


def whole_number(value: Value) -> int:
    """An estimate, which may be an expression of constants."""
    from ._math import evaluate

    known = Expr(value)._node.number
    return int(evaluate(value) if known is None else known)


class Dimension:
    """One dimension of an input or output. A setter says what a buffer must have, and `Expr()` allows anything."""

    __slots__ = ("_index", "_shape")

    def __init__(self, shape: _native.Shape, index: int) -> None:
        if not 0 <= index < shape.rank:
            raise error(f"{shape.name} has {shape.rank} dimensions, so none is number {index}")
        self._shape, self._index = shape, index

    def dim(self, dimension: int) -> Dimension:
        """Another dimension of the same buffer."""
        return Dimension(self._shape, dimension)

    def min(self) -> Expr:
        return expr_of(self._shape.field(self._index, MIN))

    def extent(self) -> Expr:
        return expr_of(self._shape.field(self._index, EXTENT))

    def stride(self) -> Expr:
        return expr_of(self._shape.field(self._index, STRIDE))

    def max(self) -> Expr:
        return self.min() + self.extent() - 1

    def _constrain(self, field: int, value: Value | None) -> Self:
        self._shape.constrain(self._index, field, optional_term(value))
        return self

    def set_min(self, min: Value | None) -> Self:
        return self._constrain(MIN, min)

    def set_extent(self, extent: Value | None) -> Self:
        return self._constrain(EXTENT, extent)

    def set_stride(self, stride: Value | None) -> Self:
        return self._constrain(STRIDE, stride)

    def set_bounds(self, min: Value | None, extent: Value | None) -> Self:
        return self.set_min(min).set_extent(extent)

    def set_estimate(self, min: Value, extent: Value) -> Self:
        self._shape.set_estimate(self._index, whole_number(min), whole_number(extent))
        return self


class OutputImageParam:
    """The shape of an output, from `Func.output_buffer()`."""

    __slots__ = ("_given",)

    def __init__(self) -> None:
        self._given: _native.Shape | None = None

    @property
    def _shape(self) -> _native.Shape:
        if self._given is None:
            raise error(f"{type(self).__name__}() is undefined; give it a type and a number of dimensions")
        return self._given

    def defined(self) -> bool:
        return self._given is not None

    def name(self) -> str:
        return self._shape.name

    def type(self) -> Type:
        return type_of(self._shape.ty)

    def dimensions(self) -> int:
        return self._shape.rank

    def dim(self, dimension: int) -> Dimension:
        return Dimension(self._shape, dimension)

    def width(self) -> Expr:
        return self.dim(0).extent()

    def height(self) -> Expr:
        return self.dim(1).extent()

    def channels(self) -> Expr:
        return self.dim(2).extent()

    def left(self) -> Expr:
        return self.dim(0).min()

    def right(self) -> Expr:
        return self.dim(0).max()

    def top(self) -> Expr:
        return self.dim(1).min()

    def bottom(self) -> Expr:
        return self.dim(1).max()

    def host_alignment(self) -> int:
        return self._shape.alignment or self.type().bytes()

    def set_host_alignment(self, bytes: int, /) -> Self:
        self._shape.set_alignment(bytes)
        return self

    def set_estimates(self, estimates: Region) -> Self:
        if len(estimates) != self.dimensions():
            raise error(f"{self.name()} has {self.dimensions()} dimensions, but was given {len(estimates)} estimates")
        for dim, each in enumerate(ranges(estimates)):
            self.dim(dim).set_estimate(*each)
        return self

    def store_in(self, memory_type: MemoryType) -> Self:
        """Only `Auto` and `Heap` say what is so: an argument is in ordinary memory."""
        if memory_type not in (MemoryType.Auto, MemoryType.Heap):
            raise error(f"{self.name()} cannot be stored in {memory_type}, which is not supported; remove store_in")
        return self

    def parameter(self) -> Parameter:
        from ._parameter import Parameter

        return Parameter(self)

    def __repr__(self) -> str:
        kind = type(self).__name__
        if not self.defined():
            return f"<halide.{kind} {kind}()>"
        return f"<halide.{kind} '{self.name()}', dims: {self.dimensions()}, type: {self.type()}>"


def output_of(shape: _native.Shape) -> OutputImageParam:
    made = OutputImageParam()
    made._given = shape
    return made


class ImageParam(OutputImageParam):
    """An input whose buffer is given later, by `set` or as an argument of a Callable."""

    __slots__ = ("_handle",)

    def __init__(self, type: Type | None = None, dimensions: int | None = None, name: str = "") -> None:
        super().__init__()
        if type is not None:
            if dimensions is None:
                raise TypeError("ImageParam takes a type, a number of dimensions and optionally a name")
            self._adopt(_native.Input(name_or_fresh(name, "p"), type, dimensions))

    def _adopt(self, handle: _native.Input) -> Self:
        self._handle, self._given = handle, handle.shape
        return self

    def _input(self) -> _native.Input:
        return self._shape and self._handle

    def set(self, buffer: Any, /) -> None:
        """Binds a Buffer or an array, and keeps it alive."""
        bound = as_buffer(buffer)
        self._input().bind(bound if bound.defined() else None)

    def get(self) -> Buffer:
        bound = self._input().bound
        return Buffer() if bound is None else Buffer(bound)

    def reset(self) -> None:
        self._input().bind(None)

    def __getitem__(self, index: Value | Iterable[Value]) -> Expr:
        return expr_of(self._input().call(terms(index)))

    # Without this, iteration would go on for ever through __getitem__.
    __iter__ = None

    def in_(self, consumers: Func | Sequence[Func] | None = None, /) -> Func:
        """A Func that copies this input, which `consumers` (by default, all) read in its place."""
        from ._func import wrapper

        return wrapper(self._input(), consumers)

    def trace_loads(self) -> None:
        _native.trace_input(self._input())
