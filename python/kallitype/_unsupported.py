"""Halide's names for what Kallitype does not do. Using one raises a `HalideError` that says so."""

from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from ._errors import HalideError, error

AHEAD_OF_TIME = "pipelines are compiled only just in time; use realize or compile_to_callable"
GENERATORS = "there are no generators; build the pipeline in a function, and use compile_to_callable"
AUTOSCHEDULERS = "there is no autoscheduler; write a schedule, or run without one"
GRADIENTS = "there is no automatic differentiation; define the gradient as a Func"
USER_CONTEXT = "there is no user context; pass a Param of type Handle()"


def refusal(what: str, reason: str) -> HalideError:
    return error(f"{what} is not supported: {reason}")


def refused(name: str, reason: str) -> Callable[..., NoReturn]:
    def function(*args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(name, reason)

    function.__name__, function.__doc__ = name, f"Not supported: {reason}."
    return function


class _Refused:
    _reason: ClassVar[str] = GENERATORS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise refusal(type(self).__name__, self._reason)


class ArgInfo(_Refused): ...


class Generator(_Refused): ...


class GeneratorContext(_Refused): ...


class GeneratorParam(_Refused): ...


class InputBuffer(_Refused): ...


class InputScalar(_Refused): ...


class OutputBuffer(_Refused): ...


class OutputScalar(_Refused): ...


class Module(_Refused):
    _reason = AHEAD_OF_TIME


class AutoSchedulerResults(_Refused):
    _reason = AUTOSCHEDULERS


class Derivative(_Refused):
    _reason = GRADIENTS


active_generator_context = refused("active_generator_context", GENERATORS)
alias = refused("alias", GENERATORS)
create_callable_from_generator = refused("create_callable_from_generator", GENERATORS)
generator = refused("generator", GENERATORS)
main = refused("main", GENERATORS)
compile_standalone_runtime = refused("compile_standalone_runtime", AHEAD_OF_TIME)
link_modules = refused("link_modules", AHEAD_OF_TIME)
load_plugin = refused("load_plugin", AUTOSCHEDULERS)
propagate_adjoints = refused("propagate_adjoints", GRADIENTS)
user_context_value = refused("user_context_value", USER_CONTEXT)
