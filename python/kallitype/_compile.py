"""Compiling and running, which a Func and a Pipeline do alike."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._ahead import AheadOfTime
from ._buffer import Buffer, as_buffer, bound_to
from ._enums import StmtOutputFormat
from ._inspect import Explanation, FuncProfile, Profile, Remark
from ._parameter import Argument, Parameter, argument_handle
from ._target import Target, target_handle


class Callable(_native.Callable):
    """A compiled pipeline. It takes the arguments that it was compiled with, then the outputs, by place or by name."""

    __slots__ = ()


class Compilable(AheadOfTime):
    __slots__ = ()

    def realize(self, dst: Any = (), target: Target | None = None, *, sizes: Sequence[int] | None = None) -> Any:
        """Compiles if need be, and runs.

        Given sizes, returns a new Buffer, or a tuple of them if there are several. Given one Buffer or array, or a list
        of them, fills those. With no target, uses the last one given, or else `HL_JIT_TARGET`, or else the host.
        """
        if isinstance(dst, Buffer) and (target is None or type(target) is Target):
            return self._pipeline.fill_one(dst, None if target is None else target._handle)
        handle = target_handle(target)
        buffers, sizes = self._destination(dst) if sizes is None else ([], sizes)
        if buffers:
            return self._pipeline.fill(buffers, handle)
        results = tuple(map(Buffer, self._pipeline.realize(sizes, handle)))
        return results[0] if len(results) == 1 else results

    def _destination(self, dst: Any) -> tuple[list[Buffer], Sequence[int]]:
        """The buffers that `dst` is, or else none and the sizes that it is."""
        if isinstance(dst, list | tuple | range):
            return ([], dst) if not dst or self._is_size(dst[0]) else (list(map(as_buffer, dst)), ())
        if self._is_size(dst):
            raise TypeError(f"expected a list of sizes, such as [{dst}], or a Buffer")
        is_row = getattr(dst, "ndim", None) == 1 and getattr(getattr(dst, "dtype", None), "kind", None) in ("i", "u")
        # A row of integers is sizes, as in Halide, but only where it cannot be an output.
        return ([], dst.tolist()) if is_row and not self._starts_with_rank(1) else ([as_buffer(dst)], ())

    def _is_size(self, given: Any) -> bool:
        """Whether it is a number. An array of no dimensions is one, unless it can be an output."""
        if not hasattr(given, "__dlpack__"):
            return hasattr(given, "__index__") or isinstance(given, float)
        return getattr(given, "ndim", None) == 0 and not self._starts_with_rank(0)

    def _starts_with_rank(self, rank: int) -> bool:
        return any(output.rank == rank for output in self._pipeline.outputs[:1])

    def profile(self, dst: Any = (), target: Target | None = None) -> Profile:
        """Runs as `realize` does, and gives the time and memory that each Func took. Halide has no such method."""
        fields = self._pipeline.profile(*self._destination(dst), target_handle(target))
        fields["funcs"] = tuple(FuncProfile(**each) for each in fields["funcs"])
        return Profile(**fields)

    def remarks(self, target: Target | None = None) -> list[Remark]:
        """The optimisations that the compiler gave up on, and why. It runs nothing. Halide has no such method."""
        return [Remark(**fields) for fields in self._pipeline.remarks(target_handle(target))]

    def explain(self, sizes: Sequence[int] | None = None, target: Target | None = None) -> Explanation:
        """One HTML page with the stages, loops, sizes and code, and the last profile. It runs nothing.

        The figures are for an output of `sizes`, or else of the profiled or estimated ones. Halide has no such method.
        """
        return Explanation(self._pipeline.explain(sizes, target_handle(target)))

    def compile_jit(self, target: Target | None = None) -> None:
        """Compiles now, for later calls of `realize`."""
        self._pipeline.compile(target_handle(target))

    def compile_to_callable(self, arguments: Sequence[Any], target: Target | None = None) -> Callable:
        """A function that takes `arguments` and then the outputs. Later changes to the schedule do not affect it."""
        return Callable(self._pipeline, list(map(argument_handle, arguments)), target_handle(target))

    def infer_input_bounds(self, dst: Any, target: Target | None = None) -> None:
        """Binds each unbound ImageParam to a new Buffer that covers what `realize(dst)` would read.

        A Buffer from `make_bounds_query` takes the shape that the output must have.
        """
        self._pipeline.infer_input_bounds(*self._destination(dst), target_handle(target))

    def infer_arguments(self) -> list[Argument]:
        """The ImageParams and then the Params that the pipeline uses, each in the order of their names."""
        return list(map(Argument, self._pipeline.arguments()))

    def parameters(self) -> dict[str, Parameter]:
        """The Params and ImageParams that the pipeline uses, by name. Halide has no such method."""
        return {each.name: Parameter(each) for each in self._pipeline.uniquely_named_arguments()}

    def _saved(self) -> tuple[bytes, list[Buffer | None]]:
        """For a pickle: the saved pipeline, and what is bound to each of its ImageParams."""
        bound = [None if each.bound is None else bound_to(each) for each in _native.saved_inputs(self._pipeline)]
        return _native.save(self._pipeline), bound

    def print_loop_nest(self) -> None:
        """Prints where each Func is computed and stored."""
        sys.stdout.write(self._pipeline.loop_nest(None))

    def compile_to_lowered_stmt(
        self,
        filename: str | os.PathLike[str],
        arguments: Sequence[Any] = (),
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Writes the loops and statements that the pipeline compiles to. They name its arguments themselves."""
        Path(filename).write_text(self._pipeline.lowered(fmt, target_handle(target)), encoding="utf-8")

    compile_to_conceptual_stmt = compile_to_lowered_stmt


def restored(data: bytes, bound: Sequence[Buffer | None]) -> _native.Pipeline:
    """The pipeline that gave these from `_saved`."""
    pipeline, inputs = _native.load(data, {})
    for each, buffer in zip(inputs, bound):
        each.bind(buffer)
    return pipeline
