"""The shapes of inputs and outputs, and what must hold of them."""

from __future__ import annotations

from typing import Self

from . import _native
from ._enums import Field, MemoryType
from ._errors import error
from ._expr import Expr, Region, Type, Value, bounds_of, expr_of, optional_term, term
from ._parameter import PipelineArgument


class Dimension:
    """One dimension of an input or output. A setter says what a buffer must have, and `Expr()` allows anything."""

    __slots__ = ("_handle",)

    def __init__(self, shape: _native.Shape, index: int) -> None:
        self._handle = shape.dim(index)

    def dim(self, dimension: int) -> Dimension:
        """Another dimension of the same buffer."""
        return Dimension(self._handle.shape, dimension)

    def min(self) -> Expr:
        return expr_of(self._handle.field(Field.Min))

    def extent(self) -> Expr:
        return expr_of(self._handle.field(Field.Extent))

    def stride(self) -> Expr:
        return expr_of(self._handle.field(Field.Stride))

    def max(self) -> Expr:
        return expr_of(self._handle.max())

    def _constrain(self, field: Field, value: Value | None) -> Self:
        self._handle.constrain(field, optional_term(value))
        return self

    def set_min(self, min: Value | None) -> Self:
        return self._constrain(Field.Min, min)

    def set_extent(self, extent: Value | None) -> Self:
        return self._constrain(Field.Extent, extent)

    def set_stride(self, stride: Value | None) -> Self:
        return self._constrain(Field.Stride, stride)

    def set_bounds(self, min: Value | None, extent: Value | None) -> Self:
        return self.set_min(min).set_extent(extent)

    def set_estimate(self, min: Value, extent: Value) -> Self:
        self._handle.set_estimate(term(min), term(extent))
        return self


class OutputImageParam(PipelineArgument):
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
        return self._shape.ty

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
        return self._shape.host_alignment

    def set_host_alignment(self, bytes: int, /) -> Self:
        self._shape.set_host_alignment(bytes)
        return self

    def set_estimates(self, estimates: Region) -> Self:
        self._shape.set_estimates(bounds_of(estimates))
        return self

    def store_in(self, memory_type: MemoryType) -> Self:
        """Only `Auto` and `Heap` say what is so: an argument is in ordinary memory."""
        self._shape.store_in(memory_type)
        return self

    def _parameter(self) -> _native.Parameter:
        return self._shape.parameter

    def __repr__(self) -> str:
        kind = type(self).__name__
        if not self.defined():
            return f"<halide.{kind} {kind}()>"
        return f"<halide.{kind} '{self.name()}', dims: {self.dimensions()}, type: {self.type()}>"


def output_of(shape: _native.Shape) -> OutputImageParam:
    made = OutputImageParam()
    made._given = shape
    return made
