"""Expressions and their types, and the operators that everything usable in one shares."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias

from . import _native
from ._enums import Operation, TypeCode
from ._errors import error
from ._native import Node, apply, refuse_masked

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


def words(message: Iterable[Value | str]) -> list[Term | str]:
    return [word if isinstance(word, str) else term(word) for word in message]


def expr_of(node: Node | None) -> Expr:
    made = object.__new__(Expr)
    made._node = node or UNDEFINED
    return made


def constant(type: Type, number: float) -> Expr:
    return expr_of(Node.constant(type, number))


def _binary(operation: Operation, reflected: bool = False) -> Callable[[Any, Value], Expr]:
    def method(self: Operand, other: Value) -> Any:
        try:
            found = term(other)
        except TypeError:
            if getattr(other, "ndim", 0):
                return _for_each(lambda element: method(self, element), other)
            return NotImplemented
        return expr_of(apply(operation, (found, self._node) if reflected else (self._node, found)))

    return method


def _for_each(function: Callable[[Any], Any], array: Any) -> Any:
    """An array of Exprs, as NumPy would make had it not been told to leave the operator to us."""
    return sys.modules["numpy"].frompyfunc(function, 1, 1)(array)


def _unary(operation: Operation) -> Callable[[Any], Expr]:
    return lambda self: expr_of(apply(operation, (self._node,)))


class Operand:
    """Something that has a value at each point."""

    __slots__ = ()
    _node: Node

    # Makes a NumPy scalar on the left defer to the reflected operator here.
    __array_ufunc__ = None

    __add__ = _binary(Operation.add)
    __radd__ = _binary(Operation.add, reflected=True)
    __sub__ = _binary(Operation.sub)
    __rsub__ = _binary(Operation.sub, reflected=True)
    __mul__ = _binary(Operation.mul)
    __rmul__ = _binary(Operation.mul, reflected=True)
    __truediv__ = _binary(Operation.div)
    __rtruediv__ = _binary(Operation.div, reflected=True)
    __floordiv__ = _binary(Operation.floor_div)
    __rfloordiv__ = _binary(Operation.floor_div, reflected=True)
    __mod__ = _binary(Operation.modulo)
    __rmod__ = _binary(Operation.modulo, reflected=True)
    __pow__ = _binary(Operation.power)
    __rpow__ = _binary(Operation.power, reflected=True)
    __lshift__ = _binary(Operation.shl)
    __rlshift__ = _binary(Operation.shl, reflected=True)
    __rshift__ = _binary(Operation.shr)
    __rrshift__ = _binary(Operation.shr, reflected=True)
    __and__ = _binary(Operation.bitwise_and)
    __rand__ = _binary(Operation.bitwise_and, reflected=True)
    __or__ = _binary(Operation.bitwise_or)
    __ror__ = _binary(Operation.bitwise_or, reflected=True)
    __xor__ = _binary(Operation.bitwise_xor)
    __rxor__ = _binary(Operation.bitwise_xor, reflected=True)
    __lt__ = _binary(Operation.lt)
    __le__ = _binary(Operation.le)
    __gt__ = _binary(Operation.gt)
    __ge__ = _binary(Operation.ge)
    __eq__ = _binary(Operation.eq)  # type: ignore[assignment]
    __ne__ = _binary(Operation.ne)  # type: ignore[assignment]
    __neg__ = _unary(Operation.neg)
    __invert__ = _unary(Operation.bitwise_not)
    __abs__ = _unary(Operation.abs)
    logical_not = _unary(Operation.logical_not)

    def astype(self, type: Any, /) -> Expr:
        """As `cast`, which also takes NumPy's dtypes."""
        return expr_of(Node.cast(type, self._node))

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
        return Node(self._node).ty

    def __bool__(self) -> bool:
        raise ValueError(
            f"{self!r} cannot be converted to a bool, since it has no value until the pipeline runs; "
            "use &, |, ~ and select() in place of and, or, not and if"
        )

    def __repr__(self) -> str:
        return f"<halide.Expr of type {self.type()}: {self._node}>" if self.defined() else "<undefined halide.Expr>"


class Type:
    """A scalar or vector type. Make one with `Int`, `UInt`, `Float`, `BFloat`, `Bool` or `Handle`."""

    __slots__ = ("_key",)

    def __init__(self, code: TypeCode = TypeCode.Handle, bits: int = 0, lanes: int | None = None) -> None:
        if lanes is None:
            lanes = 1 if bits else 0
        self._key = (operator.index(code), operator.index(bits), operator.index(lanes))

    def code(self) -> TypeCode:
        return TypeCode(self._key[0])

    def bits(self) -> int:
        return self._key[1]

    def lanes(self) -> int:
        return self._key[2]

    def bytes(self) -> int:
        """The size of one lane in memory."""
        return (self.bits() + 7) // 8

    def with_code(self, code: TypeCode) -> Type:
        return Type(code, self.bits(), self.lanes())

    def with_bits(self, bits: int) -> Type:
        return Type(self.code(), bits, self.lanes())

    def with_lanes(self, lanes: int) -> Type:
        return Type(self.code(), self.bits(), lanes)

    def element_of(self) -> Type:
        return self.with_lanes(1)

    def is_bool(self) -> bool:
        return self.is_uint() and self.bits() == 1

    def is_vector(self) -> bool:
        return self.lanes() != 1

    def is_scalar(self) -> bool:
        return self.lanes() == 1

    def is_float(self) -> bool:
        """Whether this is a float of any kind, bfloat16 included."""
        return self.code() in (TypeCode.Float, TypeCode.BFloat)

    def is_bfloat(self) -> bool:
        return self.code() is TypeCode.BFloat

    def is_int(self) -> bool:
        return self.code() is TypeCode.Int

    def is_uint(self) -> bool:
        """Whether this is an unsigned integer or bool."""
        return self.code() is TypeCode.UInt

    def is_handle(self) -> bool:
        return self.code() is TypeCode.Handle

    def same_handle_type(self, other: Type) -> bool:
        """Always true, since a handle made in Python does not know what it points to."""
        return True

    def can_represent(self, other: Type) -> bool:
        """Whether every value of `other` is also one of this type."""
        return _native.can_represent(self, other)

    def is_min(self, value: int) -> bool:
        return value == _native.limits(self)[0]

    def is_max(self, value: int) -> bool:
        return value == _native.limits(self)[1]

    def min(self) -> Expr:
        """The least value, which for floats is minus infinity."""
        return constant(self, _native.limits(self)[0])

    def max(self) -> Expr:
        """The greatest value, which for floats is infinity."""
        return constant(self, _native.limits(self)[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        element = "bool" if self.is_bool() else f"{self.code().name.lower()}{self.bits()}"
        return f"{element}x{self.lanes()}" if self.lanes() > 1 else element

    def __repr__(self) -> str:
        return f"<halide.Type {self}>"


class Source:
    """What a Func can read at coordinates: a Func, an ImageParam or a Buffer."""

    __slots__ = ()

    def _source(self) -> _native.Func | _native.Input:
        raise NotImplementedError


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
        self.min = bounds[0] if bounds else None
        self.extent = bounds[1] if bounds else None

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


def bounds_of(region: Region) -> list[tuple[Term, Term]]:
    return [(each.min._node, each.extent._node) for each in ranges(region)]


class EvictionKey:
    """A label for what `memoize` keeps."""

    __slots__ = ("_key",)

    def __init__(self, key: Value | None = None, /) -> None:
        self._key = optional_term(key)
