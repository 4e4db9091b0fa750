"""Halide's names for what Kallitype does not do. Using one raises a `HalideError` that says so."""

from collections.abc import Callable
from typing import Any, NoReturn

from ._errors import HalideError, error


def refusal(what: str, reason: str) -> HalideError:
    return error(f"{what} is not supported: {reason}")


def refused(name: str, reason: str) -> Callable[..., NoReturn]:
    def function(*args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(name, reason)

    function.__name__, function.__doc__ = name, f"Not supported: {reason}."
    return function
