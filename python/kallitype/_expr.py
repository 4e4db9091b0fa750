"""Expressions, and the operators that everything usable in one shares."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias

from ._errors import error
from ._native import Node, apply, refuse_masked
from ._types import Type, type_of

Value: TypeAlias = "Operand | SupportsIndex | SupportsFloat"
"""What can stand for an expression: an Expr, Var, RVar, Param or call, or a Python or NumPy number."""

Term: TypeAlias = Node | int | float
"""A value as the native module takes it. A number has no type until it meets one."""

UNDEFINED = Node()


def term(value: Value) -> Term:
    if isinstance(value, Operand):
        return value._node
    if isinstance(value, int | float):
        return value
    # NumPy is not imported for this: whoever holds one of its scalars already has.
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray) and value.ndim == 0 and value.dtype.kind in "biuf":
        refuse_masked(value)
        number: int | float = value.item()
        return number
    if isinstance(value, SupportsIndex) and not hasattr(value, "__len__"):
        return operator.index(value)
    raise TypeError(f"expected an Expr or a number, not {type(value).__name__}")


def optional_term(value: Value | None) -> Term | None:
    """As `term`, but `Expr()` and None mean that there is no value."""
    found = None if value is None else term(value)
    return None if found is UNDEFINED else found


def typed(value: Value) -> Term:
    """As `term`, but an int is an int32 whatever it meets, as it is everywhere except beside an operator."""
    found = term(value)
    return Node(found) if isinstance(found, int) else found


def terms(values: Value | Iterable[Value]) -> list[Term]:
    """The coordinates in an index, or the values of a tuple. A single value counts as one."""
    if isinstance(values, tuple | list):
        return [term(value) for value in values]
    if isinstance(values, Operand | Tuple):
        return values._terms()
    found: Any = values
    return [term(value) for value in found] if is_sequence(found) else [term(found)]


def is_sequence(values: object) -> bool:
    """Whether something other than an Operand stands for several values, as a user's own complex number may."""
    has_items = hasattr(values, "__len__") or hasattr(values, "__next__")
    return has_items and getattr(values, "ndim", 1) != 0 and not isinstance(values, str | Operand)


def expr_of(node: Node | None) -> Expr:
    made = object.__new__(Expr)
    made._node = node or UNDEFINED
    return made


def constant(type: Type, number: float) -> Expr:
    return expr_of(Node.constant(type, number))


def _binary(name: str, reflected: bool = False) -> Callable[[Any, Value], Expr]:
    def method(self: Operand, other: Value) -> Any:
        try:
            found = term(other)
        except TypeError:
            if getattr(other, "ndim", 0):
                return _for_each(lambda element: method(self, element), other)
            return NotImplemented
        return expr_of(apply(name, (found, self._node) if reflected else (self._node, found)))

    return method


def _for_each(function: Callable[[Any], Any], array: Any) -> Any:
    """An array of Exprs, as NumPy would make had it not been told to leave the operator to us."""
    return sys.modules["numpy"].frompyfunc(function, 1, 1)(array)


def _unary(name: str) -> Callable[[Any], Expr]:
    return lambda self: expr_of(apply(name, (self._node,)))


class Operand:
    """Something that has a value at each point."""

    __slots__ = ()
    _node: Node

    # Makes a NumPy scalar on the left defer to the reflected operator here.
    __array_ufunc__ = None

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __floordiv__, __rfloordiv__ = _binary("floor_div"), _binary("floor_div", True)
    __mod__, __rmod__ = _binary("modulo"), _binary("modulo", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __lshift__, __rlshift__ = _binary("shl"), _binary("shl", True)
    __rshift__, __rrshift__ = _binary("shr"), _binary("shr", True)
    __and__, __rand__ = _binary("and"), _binary("and", True)
    __or__, __ror__ = _binary("or"), _binary("or", True)
    __xor__, __rxor__ = _binary("xor"), _binary("xor", True)
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    __neg__, __invert__, __abs__, logical_not = _unary("neg"), _unary("not"), _unary("abs"), _unary("logical_not")

    def __pos__(self) -> Expr:
        return expr_of(self._node)

    def _terms(self) -> list[Term]:
        return [self._node]


class Expr(Operand):
    """A scalar expression. `Expr()` is undefined, and stands for the lack of one."""

    __slots__ = ("_node",)

    def __init__(self, value: Value | None = None, /) -> None:
        found = optional_term(value)
        self._node = UNDEFINED if found is None else Node(found)

    def defined(self) -> bool:
        return self._node is not UNDEFINED

    def type(self) -> Type:
        return type_of(Node(self._node).ty)

    def __bool__(self) -> bool:
        raise ValueError(
            f"{self!r} cannot be converted to a bool, since it has no value until the pipeline runs; "
            "use &, |, ~ and select() in place of and, or, not and if"
        )

    def __repr__(self) -> str:
        return f"<halide.Expr of type {self.type()}: {self._node}>" if self.defined() else "<undefined halide.Expr>"


class Tuple:
    """Several values at one point. A Python tuple serves wherever this does."""

    __slots__ = ("_values",)

    def __init__(self, values: Value | Iterable[Value], /) -> None:
        self._values = tuple(expr_of(Node(each)) for each in terms(values))
        if not self._values:
            raise error("a Tuple needs at least one value")

    def _terms(self) -> list[Term]:
        return terms(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> Expr:
        return self._values[index]

    def __iter__(self) -> Iterator[Expr]:
        return iter(self._values)

    def __repr__(self) -> str:
        return f"<halide.Tuple of size {len(self)}>"


class Range:
    """A min and an extent. A pair serves wherever this does."""

    __slots__ = ("_extent", "_min")

    def __init__(self, *bounds: Any) -> None:
        if len(bounds) == 1:
            bounds = tuple(bounds[0])
        if len(bounds) not in (0, 2):
            raise ValueError(f"a Range is a min and an extent, not {len(bounds)} values")
        self.min, self.extent = bounds or (None, None)

    @property
    def min(self) -> Expr:
        return self._min

    @min.setter
    def min(self, value: Value | None) -> None:
        self._min = Expr(value)

    @property
    def extent(self) -> Expr:
        return self._extent

    @extent.setter
    def extent(self, value: Value | None) -> None:
        self._extent = Expr(value)

    def __iter__(self) -> Iterator[Expr]:
        return iter((self.min, self.extent))


Region: TypeAlias = Sequence[Range | Sequence[Value]]
"""A min and an extent for each dimension, innermost first."""


def ranges(region: Region) -> list[Range]:
    try:
        return [Range(each) for each in region]
    except (TypeError, ValueError) as cause:
        raise TypeError(f"expected a list of (min, extent) pairs, not {region!r}") from cause


class EvictionKey:
    """A label for what `memoize` keeps."""

    __slots__ = ("_key",)

    def __init__(self, key: Value | None = None, /) -> None:
        self._key = optional_term(key)
