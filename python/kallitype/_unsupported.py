"""Halide's names for what Kallitype does not do. Using one raises a `HalideError` that says so."""

from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from ._errors import HalideError, error

GRADIENTS = "there is no automatic differentiation; define the gradient as a Func"


def refusal(what: str, reason: str) -> HalideError:
    return error(f"{what} is not supported: {reason}")


def refused(name: str, reason: str) -> Callable[..., NoReturn]:
    def function(*args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(name, reason)

    function.__name__, function.__doc__ = name, f"Not supported: {reason}."
    return function


class _Refused:
    _reason: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise refusal(type(self).__name__, self._reason)


class Derivative(_Refused):
    _reason = GRADIENTS


propagate_adjoints = refused("propagate_adjoints", GRADIENTS)
