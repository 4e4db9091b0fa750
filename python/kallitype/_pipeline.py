"""Pipelines: Funcs that are computed together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._autoschedule import AutoschedulerParams, AutoSchedulerResults, Extents, machine_of, results_of
from ._autotune import Tuner, check_seconds, reporter, resident_inputs
from ._buffer import Buffer
from ._compile import Compilable
from ._errors import error
from ._expr import Value, term
from ._func import Func, func_of
from ._image import ImageParam
from ._math import words
from ._stage import checked
from ._target import Target, or_jit_target
from ._types import Type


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
        funcs = self._pipeline.funcs()
        if not 0 <= index < len(funcs):
            raise error(f"the pipeline has {len(funcs)} Funcs, so none is number {index}")
        return func_of(funcs[index])

    def get_input(self, index: int) -> ImageParam:
        """One of all the inputs, Buffers included, numbered in the order of first use. Halide has no such method."""
        inputs = self._pipeline.inputs()
        if not 0 <= index < len(inputs):
            raise error(f"the pipeline has {len(inputs)} inputs, so none is number {index}")
        return ImageParam()._adopt(inputs[index])

    def add_requirement(self, condition: Value, *error_args: Value | str) -> None:
        """Makes a run fail, with a message of `error_args`, unless `condition` holds of its arguments."""
        self._pipeline.require(term(condition), words(error_args))

    def invalidate_cache(self) -> None:
        """Drops the compiled code. No change needs this."""
        self._pipeline.invalidate()

    def apply_autoscheduler(self, target: Target, autoscheduler_params: AutoschedulerParams) -> AutoSchedulerResults:
        """As `autoschedule`, under any of Halide's names for a scheduler and with its settings."""
        params = checked(autoscheduler_params, AutoschedulerParams)
        return results_of(self._schedule(checked(target, Target), machine_of(params), []), target, params)

    def autoschedule(self, target: Target | None = None, sizes: Any = ()) -> AutoSchedulerResults:
        """Schedules every Func that has no schedule yet. The result is right at every size.

        It is tuned for the estimates. Where there are none, `sizes`, which is what `realize` takes, and the bound
        inputs stand in for them. Called again, it replaces its own earlier schedule.
        """
        target = or_jit_target(target)
        automatic = self._schedule(target, (None, None), self._extents(*self._destination(sizes)))
        return results_of(automatic, target, AutoschedulerParams("Kallitype"))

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
        check_seconds(seconds)
        target, (buffers, sizes) = or_jit_target(target), self._destination(sizes)
        extents = self._extents(buffers, sizes)
        first = self._schedule(target, (None, None), extents)
        outputs = [each.copy() for each in buffers]
        if not outputs:
            regions = zip(self._outputs, first.output_extents)
            outputs = [_buffer_over(each, region) for func, region in regions for each in func.types()]
        tuner = Tuner(
            lambda variation: self._schedule(target, (None, None), extents, variation),
            lambda into: self.realize(list(into), target),
            outputs,
            reporter(progress),
        )
        try:
            with resident_inputs(self._pipeline, target):
                best = tuner.tune(seconds, repr(first.output_extents))
        except BaseException:
            first.detach()
            raise
        best.attach()
        return results_of(best, target, AutoschedulerParams("Kallitype"))

    def _schedule(
        self, target: Target, machine: tuple[int | None, int | None], extents: Sequence[Extents], variation: int = 0
    ) -> _native.Automatic:
        automatic = _native.Automatic(self._pipeline, target._handle, machine, extents, variation)
        automatic.attach()
        return automatic

    def _extents(self, buffers: Sequence[Buffer], sizes: Sequence[int]) -> list[Extents]:
        """For each output, the region that a call of `realize` with these would compute."""
        if not buffers:
            return [[(0, size) for size in sizes]] * len(self._outputs)
        firsts = [sum(func.outputs() for func in self._outputs[:index]) for index in range(len(self._outputs))]
        shown = (buffers[first] for first in firsts if first < len(buffers))
        return [[(each.dim(d).min(), each.dim(d).extent()) for d in range(each.dimensions())] for each in shown]

    def __repr__(self) -> str:
        names = ",".join(f"'{each.name()}'" for each in self._outputs)
        return f"<halide.Pipeline [{names}]>" if names else "<halide.Pipeline Pipeline()>"


def _buffer_over(element: Type, region: Extents) -> Buffer:
    buffer = Buffer(element, [extent for _, extent in region])
    buffer.set_min([first for first, _ in region])
    buffer.fill(0)
    return buffer
