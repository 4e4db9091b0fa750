"""What `f[x, y]` gives: a Func at a point, to be read or, through `+=` and the like, updated."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from . import _native
from ._errors import HalideError, error
from ._expr import Expr, Operand, Term, Tuple, Value, expr_of, term, terms
from ._native import Node, apply, apply_typed
from ._types import Type, type_of

_ACCUMULATORS = (operator.add, operator.sub, operator.mul, operator.truediv)


def _accumulating(index: int, name: str) -> Callable[[FuncRef, Any], Any]:
    plain = getattr(Operand, f"__{_ACCUMULATORS[index].__name__}__")

    def method(self: FuncRef, other: Any) -> Any:
        if not self._func.defined:
            return Accumulation(self, index, terms(other))
        if len(self) == 1 and not isinstance(other, tuple | list | Tuple):
            return plain(self, other)
        values = terms(other)
        if len(values) != len(self):
            raise error(f"{self._func.name} has {len(self)} values at each point, but meets {len(values)} here")
        return tuple(expr_of(apply(name, pair)) for pair in zip(self._terms(), values))

    return method


class FuncRef(Operand):
    """A Func at a point. If it has several values, index or unpack it."""

    __slots__ = ("_func", "_known", "_site")

    def __init__(self, func: _native.Func, site: list[Term]) -> None:
        self._func, self._site = func, site
        self._known = func.call(site) if func.defined else None

    def _nodes(self) -> list[Node]:
        return self._known or self._func.call(self._site)

    def _terms(self) -> list[Term]:
        return list(self._nodes())

    @property
    def _node(self) -> Node:  # type: ignore[override]
        nodes = self._nodes()
        if len(nodes) != 1:
            raise error(f"{self._func.name} has a tuple of {len(nodes)} values at each point; pick one by its index")
        return nodes[0]

    __add__ = _accumulating(0, "add")
    __sub__ = _accumulating(1, "sub")
    __mul__ = _accumulating(2, "mul")
    __truediv__ = _accumulating(3, "div")

    def type(self) -> Type:
        return type_of(self._node.ty)

    def size(self) -> int:
        return len(self._nodes())

    __len__ = size

    def _check(self, index: int) -> int:
        if len(self) == 1:
            raise error(f"{self._func.name} has one value at each point, not a tuple; use it with no index")
        if not 0 <= operator.index(index) < len(self):
            raise error(f"the index {index} is out of range: {self._func.name} has a tuple of {len(self)} values")
        return index

    def __getitem__(self, index: int) -> FuncTupleElementRef:
        return FuncTupleElementRef(self._nodes()[self._check(index)], index)

    def __setitem__(self, index: int, value: Value) -> None:
        """Updates one of the values, and leaves the others."""
        values: list[Term] = [apply_typed("undef", type_of(node.ty), ()) for node in self._nodes()]
        values[self._check(index)] = term(value)
        self._func.define(self._site, values)

    def __iter__(self) -> Iterator[FuncTupleElementRef]:
        return map(FuncTupleElementRef, self._nodes(), range(len(self)))

    def __repr__(self) -> str:
        return f"<halide.FuncRef {self._func.name}({', '.join(map(str, self._site))})>"


class FuncTupleElementRef(Expr):
    """One of the values of a Func at a point."""

    __slots__ = ("_index",)

    def __init__(self, node: Node, index: int) -> None:
        self._node, self._index = node, index

    def index(self) -> int:
        return self._index


class _NotAValue(HalideError, TypeError):
    """Using an Accumulation as an Expr, which in Halide is a TypeError."""


class Accumulation(Operand):
    """`f[x] + e` where `f` has no definition, which can only be assigned to `f[x]`: it starts from zero, or one."""

    __slots__ = ("_operator", "_reference", "_values")

    def __init__(self, reference: FuncRef, operator: int, values: list[Term]) -> None:
        self._reference, self._operator, self._values = reference, operator, values

    @property
    def _node(self) -> NoReturn:  # type: ignore[override]
        name = self._reference._func.name
        fault = error(f"{name} has no definition yet; define it before using it, or write {name}[...] += value")
        raise _NotAValue(*fault.args)

    def assign(self, func: _native.Func, site: list[Term]) -> None:
        if (func, site) != (self._reference._func, self._reference._site):
            self._node  # noqa: B018
        if func.defined:
            raise error(f"{func.name} had no definition when this value was made from it; make the value again")
        func.accumulate(site, self._operator, self._values)
