"""Scalars that are given when a pipeline runs, and descriptions of its arguments."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import _native
from ._buffer import Buffer, as_buffer, bound_to
from ._enums import ArgumentKind, Field, MemoryType
from ._errors import error
from ._expr import Expr, Operand, Range, Type, Value, expr_of, optional_term, term


class PipelineArgument:
    """A Param, an ImageParam or the shape of an output."""

    __slots__ = ()

    def _parameter(self) -> _native.Parameter:
        raise NotImplementedError

    def parameter(self) -> Parameter:
        return Parameter(self)


class Param(Operand, PipelineArgument):
    """`Param(type[, name][, value])`: a scalar that can change between runs with no compiling."""

    __slots__ = ("_handle", "_node")

    # So that it can be a key of the inputs of `kallitype.dask.realize`. Keys with different hashes are never compared.
    __hash__ = object.__hash__

    def __init__(self, type: Type, name: Any = "", value: float | None = None) -> None:
        if not isinstance(name, str) and value is None:
            value = name
            name = ""
        self._adopt(_native.Param(name or "", type))
        if value is not None:
            self.set(value)

    def _adopt(self, handle: _native.Param) -> None:
        self._handle = handle
        self._node = handle.node

    def _parameter(self) -> _native.Parameter:
        return self._handle.parameter

    def name(self) -> str:
        return self._handle.node.name

    def type(self) -> Type:
        return self._node.ty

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

    def min_value(self) -> Expr:
        return expr_of(self._handle.min)

    def max_value(self) -> Expr:
        return expr_of(self._handle.max)

    def __repr__(self) -> str:
        return f"<halide.Param '{self.name()}' type {self.type()}>"


def param_of(handle: _native.Param) -> Param:
    made = object.__new__(Param)
    made._adopt(handle)
    return made


def user_context_value() -> Expr:
    """The first argument of a function that is compiled with the feature `user_context`. Otherwise it is null."""
    return expr_of(_native.Param.user_context().node)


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

    __slots__ = ("_default", "_given")

    def __init__(self, p: Any = None, is_buffer: bool = False, dimensions: int = 0, name: str = "") -> None:
        if isinstance(p, Type):
            p = (_native.Input(name, p, dimensions) if is_buffer else _native.Param(name, p)).parameter
        self._given = _optional_handle(p)
        self._default = Expr()

    @property
    def _handle(self) -> _native.Parameter:
        if self._given is None:
            raise error(f"{self!r} is not defined")
        return self._given

    @property
    def _scalar(self) -> Param:
        return param_of(self._handle.scalar())

    def _dim(self, dim: int) -> _native.Dimension:
        return self._handle.shape().dim(dim)

    def defined(self) -> bool:
        return self._given is not None

    def name(self) -> str:
        return self._handle.name

    def type(self) -> Type:
        return self._handle.ty

    def is_buffer(self) -> bool:
        return self._handle.kind is not ArgumentKind.InputScalar

    def dimensions(self) -> int:
        return self._handle.rank

    def _identity(self) -> int | None:
        return None if self._given is None else self._given.id

    def same_as(self, other: Parameter) -> bool:
        return self._identity() == other._identity()

    def scalar_expr(self) -> Expr:
        return expr_of(self._handle.value())

    def scalar(self) -> float | None:
        return self._handle.value().number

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
        return expr_of(self._handle.scalar().estimate)

    def set_estimate(self, expr: Value) -> None:
        self._scalar.set_estimate(expr)

    def default_value(self) -> Expr:
        return self._default

    def set_default_value(self, expr: Value) -> None:
        """A note for `get_argument_estimates`. A run uses only the value that was set."""
        self._default = Expr(expr)

    def buffer(self) -> Buffer:
        return bound_to(self._handle.input())

    def set_buffer(self, buffer: Buffer) -> None:
        self._handle.input().bind(as_buffer(buffer))

    def host_alignment(self) -> int:
        return self._handle.shape().host_alignment

    def set_host_alignment(self, bytes: int) -> None:
        self._handle.shape().set_host_alignment(bytes)

    def memory_type(self) -> MemoryType:
        return MemoryType.Auto

    def store_in(self, memory_type: MemoryType) -> None:
        self._handle.shape().store_in(memory_type)

    def min_constraint(self, dim: int) -> Expr:
        return expr_of(self._dim(dim).constraint(Field.Min))

    def extent_constraint(self, dim: int) -> Expr:
        return expr_of(self._dim(dim).constraint(Field.Extent))

    def stride_constraint(self, dim: int) -> Expr:
        return expr_of(self._dim(dim).constraint(Field.Stride))

    def set_min_constraint(self, dim: int, expr: Value | None) -> None:
        self._dim(dim).constrain(Field.Min, optional_term(expr))

    def set_extent_constraint(self, dim: int, expr: Value | None) -> None:
        self._dim(dim).constrain(Field.Extent, optional_term(expr))

    def set_stride_constraint(self, dim: int, expr: Value | None) -> None:
        self._dim(dim).constrain(Field.Stride, optional_term(expr))

    def _estimate(self, dim: int) -> Range:
        return Range(self._dim(dim).estimate or ())

    def min_constraint_estimate(self, dim: int) -> Expr:
        return self._estimate(dim).min

    def extent_constraint_estimate(self, dim: int) -> Expr:
        return self._estimate(dim).extent

    def set_min_constraint_estimate(self, dim: int, expr: Value) -> None:
        self._dim(dim).set_estimate(term(expr), None)

    def set_extent_constraint_estimate(self, dim: int, expr: Value) -> None:
        self._dim(dim).set_estimate(None, term(expr))

    def buffer_constraints(self) -> list[BufferConstraint]:
        constraints = []
        for dim in range(self._handle.shape().rank):
            fields = (self.min_constraint(dim), self.extent_constraint(dim), self.stride_constraint(dim))
            constraints.append(BufferConstraint(*fields, *self._estimate(dim)))
        return constraints

    def get_argument_estimates(self) -> ArgumentEstimates:
        if self.is_buffer():
            return ArgumentEstimates(buffer_estimates=[self._estimate(dim) for dim in range(self.dimensions())])
        return ArgumentEstimates(self._default, self.min_value(), self.max_value(), self.estimate())

    def _to_argument(self) -> Argument:
        return Argument(self._handle)

    def __repr__(self) -> str:
        if not self.defined():
            return "<halide.Parameter (undefined)>"
        return f"<halide.Parameter '{self.name()}' type {self.type()}>"


class Argument:
    """A description of a Param, an ImageParam, a Buffer or an output. Each of those serves wherever this does."""

    def __init__(self, subject: Any = None, /, **named: Any) -> None:
        (subject,) = named.values() or [subject]
        handle = _optional_handle(subject)
        self._given = handle
        self.name = handle.name if handle else ""
        self.kind = handle.kind if handle else ArgumentKind.InputScalar
        self.dimensions = handle.rank if handle else 0
        self.type = handle.ty if handle else Type()
        self.argument_estimates = Parameter(handle).get_argument_estimates() if handle else ArgumentEstimates()


def _optional_handle(subject: object) -> _native.Parameter | None:
    if isinstance(subject, _native.Parameter | None):
        return subject
    if isinstance(subject, Argument | Parameter):
        return subject._given
    if isinstance(subject, Buffer):
        return subject._source().parameter
    if isinstance(subject, PipelineArgument):
        return subject._parameter()
    raise TypeError(f"an argument is a Param, an ImageParam or a Buffer, not {subject!r}")


def argument_handle(subject: object) -> _native.Parameter:
    """An item of a list of arguments."""
    return Parameter(_optional_handle(subject))._handle
