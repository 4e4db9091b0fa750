"""What `f[x, y]` gives: a Func at a point, to be read or, through `+=` and the like, updated."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._enums import Accumulate
from ._errors import error
from ._expr import Expr, Operand, Term, Tuple, Type, Value, expr_of, term, terms
from ._native import Node


def _accumulating(operator: Accumulate, plain: Callable[[Any, Value], Expr]) -> Callable[[FuncRef, Any], Any]:
    """Python turns `f[x] += e` into `f[x] = f[x] + e`, so the plain operator has to serve tuples and new Funcs too."""

    def method(self: FuncRef, other: Any) -> Any:
        if not self._handle.func.defined:
            return Accumulation(self._handle, operator, terms(other))
        if len(self) == 1 and not isinstance(other, tuple | list | Tuple):
            return plain(self, other)
        return tuple(map(expr_of, self._handle.combined(operator, terms(other))))

    return method


class FuncRef(Operand):
    """A Func at a point. If it has several values, index or unpack it."""

    __slots__ = ("_handle",)

    def __init__(self, func: _native.Func, site: list[Term]) -> None:
        self._handle = _native.FuncRef(func, site)

    def _terms(self) -> list[Term]:
        return [self._node] if self._handle.is_untyped else list(self._handle.values())

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return self._handle.value()

    __add__ = _accumulating(Accumulate.Add, Operand.__add__)
    __sub__ = _accumulating(Accumulate.Sub, Operand.__sub__)
    __mul__ = _accumulating(Accumulate.Mul, Operand.__mul__)
    __truediv__ = _accumulating(Accumulate.Div, Operand.__truediv__)

    def type(self) -> Type:
        return self._node.ty

    def size(self) -> int:
        return len(self._handle.values())

    __len__ = size

    def __getitem__(self, index: int) -> FuncTupleElementRef:
        return FuncTupleElementRef(self._handle.element(index), index)

    def __setitem__(self, index: int, value: Value) -> None:
        """Updates one of the values, and leaves the others."""
        self._handle.set_element(index, term(value))

    def __iter__(self) -> Iterator[FuncTupleElementRef]:
        return map(FuncTupleElementRef, self._handle.values(), range(len(self)))

    def __repr__(self) -> str:
        return f"<halide.FuncRef {self._handle.func.name}({', '.join(map(str, self._handle.site))})>"


class FuncTupleElementRef(Expr):
    """One of the values of a Func at a point."""

    __slots__ = ("_index",)

    def __init__(self, node: Node, index: int) -> None:
        self._node = node
        self._index = index

    def index(self) -> int:
        return self._index


class Accumulation(Operand):
    """`f[x] + e` where `f` has no definition. Assigned to `f[x]`, it starts from zero, or one. Otherwise it is part of
    a recurrence."""

    __slots__ = ("_operator", "_reference", "_values")

    def __init__(self, reference: _native.FuncRef, operator: Accumulate, values: list[Term]) -> None:
        self._reference = reference
        self._operator = operator
        self._values = values

    def _terms(self) -> list[Term]:
        return list(self._reference.combined(self._operator, self._values))

    @property
    def _node(self) -> Node:  # type: ignore[override]
        [value] = self._reference.combined(self._operator, self._values)
        return value

    def type(self) -> Type:
        return self._node.ty

    def assign(self, func: _native.Func, site: list[Term]) -> None:
        if not self._reference.is_at(func, site):
            return func.define(site, self._terms())
        if func.defined:
            raise error(f"{func.name} had no definition when this value was made from it; make the value again")
        self._reference.accumulate(self._operator, self._values)
