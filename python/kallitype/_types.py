"""The types of values."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING

from . import _native
from ._enums import TypeCode

if TYPE_CHECKING:
    from ._expr import Expr


class Type:
    """A scalar or vector type. Make one with `Int`, `UInt`, `Float`, `BFloat`, `Bool` or `Handle`."""

    __slots__ = ("_key",)

    def __init__(self, code: TypeCode = TypeCode.Handle, bits: int = 0, lanes: int | None = None) -> None:
        if lanes is None:
            lanes = 1 if bits else 0
        self._key: _native.TypeKey = (operator.index(code), operator.index(bits), operator.index(lanes))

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
        return _native.can_represent(self, other) and self.lanes() == other.lanes()

    def _limits(self) -> tuple[float, float]:
        if self.is_float():
            return -math.inf, math.inf
        half = 1 << self.bits() >> 1
        return (-half, half - 1) if self.is_int() else (0, 2 * half - 1)

    def is_min(self, value: int) -> bool:
        return value == self._limits()[0]

    def is_max(self, value: int) -> bool:
        return value == self._limits()[1]

    def min(self) -> Expr:
        """The least value, which for floats is minus infinity."""
        from ._expr import constant

        return constant(self, self._limits()[0])

    def max(self) -> Expr:
        """The greatest value, which for floats is infinity."""
        from ._expr import constant

        return constant(self, self._limits()[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        element = "bool" if self.is_bool() else f"{self.code().name.lower()}{self.bits()}"
        return f"{element}x{self.lanes()}" if self.lanes() > 1 else element

    def __repr__(self) -> str:
        return f"<halide.Type {self}>"


def type_of(key: _native.TypeKey) -> Type:
    made = object.__new__(Type)
    made._key = key
    return made


def Int(bits: int, lanes: int = 1) -> Type:
    """A signed integer type, which wraps."""
    return Type(TypeCode.Int, bits, lanes)


def UInt(bits: int, lanes: int = 1) -> Type:
    """An unsigned integer type, which wraps."""
    return Type(TypeCode.UInt, bits, lanes)


def Float(bits: int, lanes: int = 1) -> Type:
    """An IEEE float type."""
    return Type(TypeCode.Float, bits, lanes)


def BFloat(bits: int, lanes: int = 1) -> Type:
    """The upper half of a float32."""
    return Type(TypeCode.BFloat, bits, lanes)


def Bool(lanes: int = 1) -> Type:
    return UInt(1, lanes)


def Handle(lanes: int = 1) -> Type:
    """An opaque pointer."""
    return Type(TypeCode.Handle, 64, lanes)
