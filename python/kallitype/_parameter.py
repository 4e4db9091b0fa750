"""Scalars that are given when a pipeline runs, and descriptions of its arguments."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import _native
from ._buffer import Buffer
from ._enums import ArgumentKind, MemoryType
from ._errors import error
from ._expr import Expr, Operand, Range, Value, expr_of, optional_term, term
from ._image import EXTENT, MIN, STRIDE, ImageParam, OutputImageParam
from ._names import name_or_fresh
from ._types import Handle, Type, type_of

_VALUE, _LEAST, _GREATEST, _ESTIMATE = range(4)


class Param(Operand):
    """`Param(type[, name][, value])`: a scalar that can change between runs with no compiling."""

    __slots__ = ("_handle", "_node")

    # So that it can be a key of the inputs of `kallitype.dask.realize`. Keys with different hashes are never compared.
    __hash__ = object.__hash__

    def __init__(self, type: Type, name: Any = "", value: float | None = None) -> None:
        if not isinstance(name, str) and value is None:
            name, value = "", name
        self._handle = _native.Param(name_or_fresh(name, "p"), type)
        self._node = self._handle.node
        if value is not None:
            self.set(value)

    @staticmethod
    def _of(handle: _native.Param) -> Param:
        made = object.__new__(Param)
        made._handle, made._node = handle, handle.node
        return made

    def name(self) -> str:
        return self._node.name

    def type(self) -> Type:
        return type_of(self._node.ty)

    def set(self, value: float) -> None:
        self._handle.set(value)

    def set_estimate(self, value: Value) -> None:
        self._handle.set_estimate(term(value))

    def set_min_value(self, min: Value | None, /) -> None:
        self._handle.set_min(optional_term(min))

    def set_max_value(self, max: Value | None, /) -> None:
        self._handle.set_max(optional_term(max))

    def set_range(self, min: Value | None, max: Value | None, /) -> None:
        """The values allowed, both included. Bounds analysis relies on them, and a run checks them."""
        self.set_min_value(min)
        self.set_max_value(max)

    def _setting(self, which: int) -> Expr:
        return expr_of(self._handle.settings[which])

    def min_value(self) -> Expr:
        return self._setting(_LEAST)

    def max_value(self) -> Expr:
        return self._setting(_GREATEST)

    def parameter(self) -> Parameter:
        return Parameter(self)

    def __repr__(self) -> str:
        return f"<halide.Param '{self.name()}' type {self.type()}>"


USER_CONTEXT = Param(Handle(), "__user_context", 0)


def user_context_value() -> Expr:
    """The first argument of a function that is compiled with the feature `user_context`. Otherwise it is null."""
    return Expr(USER_CONTEXT)


@dataclass
class ArgumentEstimates:
    scalar_def: Expr = field(default_factory=Expr)
    scalar_min: Expr = field(default_factory=Expr)
    scalar_max: Expr = field(default_factory=Expr)
    scalar_estimate: Expr = field(default_factory=Expr)
    buffer_estimates: list[Range] = field(default_factory=list)


class BufferConstraint(NamedTuple):
    min: Expr
    extent: Expr
    stride: Expr
    min_estimate: Expr
    extent_estimate: Expr


class Parameter:
    """A Param, an ImageParam or an output, behind one interface: `Parameter(type, is_buffer, dimensions[, name])`."""

    __slots__ = ("_default", "_subject")

    def __init__(self, p: Any = None, is_buffer: bool = False, dimensions: int = 0, name: str = "") -> None:
        if isinstance(p, Type):
            p = ImageParam(p, dimensions, name) if is_buffer else Param(p, name)
        self._subject: Any = p._subject if isinstance(p, Parameter | Argument) else p
        self._default = Expr()

    def _as(self, kind: Any, description: str) -> Any:
        if not isinstance(self._subject, kind):
            raise error(f"{self!r} is not {description}")
        return self._subject

    @property
    def _any(self) -> Param | OutputImageParam:
        return self._as(Param | OutputImageParam, "defined")  # type: ignore[no-any-return]

    @property
    def _scalar(self) -> Param:
        return self._as(Param, "a scalar")  # type: ignore[no-any-return]

    @property
    def _image(self) -> OutputImageParam:
        return self._as(OutputImageParam, "a buffer")  # type: ignore[no-any-return]

    @property
    def _input(self) -> ImageParam:
        return self._as(ImageParam, "an input buffer")  # type: ignore[no-any-return]

    def defined(self) -> bool:
        return self._subject is not None

    def name(self) -> str:
        return self._any.name()

    def type(self) -> Type:
        return self._any.type()

    def is_buffer(self) -> bool:
        return isinstance(self._any, OutputImageParam)

    def dimensions(self) -> int:
        return self._image.dimensions() if self.is_buffer() else 0

    def _identity(self) -> object:
        return self.defined() and (self._image._shape.id if self.is_buffer() else self._scalar._node)

    def same_as(self, other: Parameter) -> bool:
        return self._identity() == other._identity()

    def scalar_expr(self) -> Expr:
        value = self._scalar._setting(_VALUE)
        if not value.defined():
            raise error(f"the parameter {self.name()} has no value; set it")
        return value

    def scalar(self) -> float | None:
        return self.scalar_expr()._node.number

    def set_scalar(self, value: float) -> None:
        self._scalar.set(value)

    def min_value(self) -> Expr:
        return self._scalar.min_value()

    def max_value(self) -> Expr:
        return self._scalar.max_value()

    def set_min_value(self, expr: Value | None) -> None:
        self._scalar.set_min_value(expr)

    def set_max_value(self, expr: Value | None) -> None:
        self._scalar.set_max_value(expr)

    def estimate(self) -> Expr:
        return self._scalar._setting(_ESTIMATE)

    def set_estimate(self, expr: Value) -> None:
        self._scalar.set_estimate(expr)

    def default_value(self) -> Expr:
        return self._default

    def set_default_value(self, expr: Value) -> None:
        """A note for `get_argument_estimates`. A run uses only the value that was set."""
        self._default = Expr(expr)

    def buffer(self) -> Buffer:
        return self._input.get()

    def set_buffer(self, buffer: Buffer) -> None:
        self._input.set(buffer)

    def host_alignment(self) -> int:
        return self._image.host_alignment()

    def set_host_alignment(self, bytes: int) -> None:
        self._image.set_host_alignment(bytes)

    def memory_type(self) -> MemoryType:
        return MemoryType.Auto

    def store_in(self, memory_type: MemoryType) -> None:
        self._image.store_in(memory_type)

    def _constraint(self, dim: int, field: int) -> Expr:
        return expr_of(self._image.dim(dim)._shape.constraint(dim, field))

    def min_constraint(self, dim: int) -> Expr:
        return self._constraint(dim, MIN)

    def extent_constraint(self, dim: int) -> Expr:
        return self._constraint(dim, EXTENT)

    def stride_constraint(self, dim: int) -> Expr:
        return self._constraint(dim, STRIDE)

    def set_min_constraint(self, dim: int, expr: Value | None) -> None:
        self._image.dim(dim).set_min(expr)

    def set_extent_constraint(self, dim: int, expr: Value | None) -> None:
        self._image.dim(dim).set_extent(expr)

    def set_stride_constraint(self, dim: int, expr: Value | None) -> None:
        self._image.dim(dim).set_stride(expr)

    def _estimate(self, dim: int) -> tuple[int, int] | None:
        return self._image.dim(dim)._shape.estimates[dim]

    def min_constraint_estimate(self, dim: int) -> Expr:
        return Range(self._estimate(dim) or ()).min

    def extent_constraint_estimate(self, dim: int) -> Expr:
        return Range(self._estimate(dim) or ()).extent

    def set_min_constraint_estimate(self, dim: int, expr: Value) -> None:
        self._image.dim(dim).set_estimate(expr, (self._estimate(dim) or (0, 1))[1])

    def set_extent_constraint_estimate(self, dim: int, expr: Value) -> None:
        self._image.dim(dim).set_estimate((self._estimate(dim) or (0, 1))[0], expr)

    def buffer_constraints(self) -> list[BufferConstraint]:
        return [
            BufferConstraint(*(self._constraint(d, each) for each in (MIN, EXTENT, STRIDE)), *Range(estimate or ()))
            for d, estimate in enumerate(self._image._shape.estimates)
        ]

    def get_argument_estimates(self) -> ArgumentEstimates:
        if self.is_buffer():
            return ArgumentEstimates(buffer_estimates=[Range(each or ()) for each in self._image._shape.estimates])
        return ArgumentEstimates(self._default, self.min_value(), self.max_value(), self.estimate())

    def _to_argument(self) -> Argument:
        return Argument(self._any)

    def __repr__(self) -> str:
        return (
            f"<halide.Parameter '{self.name()}' type {self.type()}>"
            if self.defined()
            else "<halide.Parameter (undefined)>"
        )


class Argument:
    """A description of a Param, an ImageParam, a Buffer or an output. Each of those serves wherever this does."""

    def __init__(self, subject: Any = None, /, **named: Any) -> None:
        (subject,) = named.values() or [subject]
        if isinstance(subject, Argument | Parameter):
            subject = subject._subject
        if isinstance(subject, Buffer):
            subject = ImageParam()._adopt(subject._input())
        if not isinstance(subject, Param | OutputImageParam | None):
            raise TypeError(f"an argument is a Param, an ImageParam or a Buffer, not {subject!r}")
        self._subject: Param | OutputImageParam | None = subject
        self.name, self.kind, self.dimensions, self.type = "", ArgumentKind.InputScalar, 0, Type()
        self.argument_estimates = ArgumentEstimates()
        if subject is not None:
            parameter = subject.parameter()
            self.name, self.dimensions, self.type = parameter.name(), parameter.dimensions(), parameter.type()
            self.argument_estimates = parameter.get_argument_estimates()
            if parameter.is_buffer():
                self.kind = ArgumentKind.InputBuffer if isinstance(subject, ImageParam) else ArgumentKind.OutputBuffer

    def _handle(self) -> _native.Param | _native.Input:
        if not isinstance(self._subject, Param | ImageParam):
            raise error("list only the Params and ImageParams as arguments; the outputs follow them by themselves")
        return self._subject._handle
