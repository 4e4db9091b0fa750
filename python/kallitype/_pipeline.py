"""Pipelines: Funcs that are computed together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._autoschedule import AutoschedulerParams, AutoSchedulerResults, reporter, results_of
from ._buffer import Buffer
from ._compile import Compilable, restored
from ._errors import checked
from ._expr import Value, term, words
from ._func import Func, func_of
from ._image import ImageParam, image_of
from ._target import Target, target_handle


class Pipeline(Compilable):
    """One or more output Funcs. It follows later changes to their schedules."""

    __slots__ = ("__weakref__", "_outputs", "_pipeline")

    def __init__(self, outputs: Func | Sequence[Func] = (), /) -> None:
        self._outputs = [checked(each, Func) for each in ([outputs] if isinstance(outputs, Func) else outputs)]
        self._pipeline = _native.Pipeline([each._handle for each in self._outputs])

    def defined(self) -> bool:
        return bool(self._outputs)

    def outputs(self) -> list[Func]:
        return list(self._outputs)

    def get_func(self, index: int) -> Func:
        """One of all the Funcs, which are numbered with producers before their consumers."""
        return func_of(self._pipeline.func(index))

    def get_input(self, index: int) -> ImageParam:
        """One of all the inputs, Buffers included, numbered in the order of first use. Halide has no such method."""
        return image_of(self._pipeline.input(index))

    def add_requirement(self, condition: Value, *error_args: Value | str) -> None:
        """Makes a run fail, with a message of `error_args`, unless `condition` holds of its arguments."""
        self._pipeline.require(term(condition), words(error_args))

    def invalidate_cache(self) -> None:
        """Drops the compiled code. No change needs this."""
        self._pipeline.invalidate()

    def apply_autoscheduler(self, target: Target, autoscheduler_params: AutoschedulerParams) -> AutoSchedulerResults:
        """As `autoschedule`, under any of Halide's names for a scheduler and with its settings."""
        params = checked(autoscheduler_params, AutoschedulerParams)
        return results_of(self._pipeline.apply_autoscheduler(checked(target, Target)._handle, params._handle()), params)

    def autoschedule(self, target: Target | None = None, sizes: Any = ()) -> AutoSchedulerResults:
        """Schedules every Func that has no schedule yet. The result is right at every size.

        It is tuned for the estimates. Where there are none, `sizes`, which is what `realize` takes, and the bound
        inputs stand in for them. Called again, it replaces its own earlier schedule.
        """
        return results_of(self._pipeline.autoschedule(*self._destination(sizes), target_handle(target)))

    def autotune(
        self,
        target: Target | None = None,
        seconds: float = 10,
        sizes: Any = (),
        progress: bool | Callable[[str], object] = True,
    ) -> AutoSchedulerResults:
        """As `autoschedule`, but times candidates on the bound inputs for about `seconds`, and keeps the fastest.

        A line for each goes to standard error, or to `progress` if that is a function. The compile cache remembers
        the winner, so the same call later returns at once. Buffers in `sizes` are left as they were.
        """
        report = reporter(progress)
        return results_of(self._pipeline.autotune(*self._destination(sizes), target_handle(target), seconds, report))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, self._saved()

    def __repr__(self) -> str:
        names = ",".join(f"'{each.name()}'" for each in self._outputs)
        return f"<halide.Pipeline [{names}]>" if names else "<halide.Pipeline Pipeline()>"


def pipeline_of(handle: _native.Pipeline) -> Pipeline:
    made = object.__new__(Pipeline)
    made._outputs = list(map(func_of, handle.outputs))
    made._pipeline = handle
    return made


def _unpickle(data: bytes, bound: Sequence[Buffer | None]) -> Pipeline:
    return pipeline_of(restored(data, bound))
