"""The types of values, by kind."""

from __future__ import annotations

from ._enums import TypeCode
from ._expr import Type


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
