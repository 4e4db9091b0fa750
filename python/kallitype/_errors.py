"""Errors that point to the user's line."""

from typing import TypeVar

from ._native import HalideError, located_error as error

__all__ = ["HalideError", "checked", "error"]

T = TypeVar("T")


def checked(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, not {value!r}")
    return value
