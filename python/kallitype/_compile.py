"""Compiling and running, which a Func and a Pipeline do alike."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._ahead import AheadOfTime, or_target
from ._buffer import Buffer, as_buffer
from ._enums import StmtOutputFormat, TargetFeature
from ._errors import error
from ._image import ImageParam
from ._inspect import Explanation, FuncProfile, Profile
from ._parameter import Argument, Param, Parameter
from ._target import Target, get_target_from_environment, is_specified, or_jit_target


class Callable(_native.Callable):
    """A compiled pipeline. It takes the arguments that it was compiled with, then the outputs, by place or by name."""

    __slots__ = ()

    def _call_by_name(self, /, *args: Any, **named: Any) -> None:
        names = self._names
        if len(args) > len(names):
            raise error(f"expected at most {len(names)} positional arguments ({', '.join(names)}), but saw {len(args)}")
        given = dict(enumerate(args))
        keywords = [re.sub(r"\W", "_", name) for name in names]
        for key, value in named.items():
            places = [index for index, spellings in enumerate(zip(names, keywords)) if key in spellings]
            if len(places) != 1:
                fault = "ambiguous" if places else "unknown"
                raise error(f"{fault} argument '{key}'; the arguments are {', '.join(keywords)}")
            if places[0] in given:
                raise error(f"the argument {key} was given more than once")
            given[places[0]] = value
        if missing := [name for index, name in enumerate(names) if index not in given]:
            raise error(f"expected {len(names)} arguments ({', '.join(names)}), but {', '.join(missing)} was not given")
        self(*(given[index] for index in range(len(names))))


class Compilable(AheadOfTime):
    __slots__ = ()

    def realize(self, dst: Any = (), target: Target | None = None, *, sizes: Sequence[int] | None = None) -> Any:
        """Compiles if need be, and runs.

        Given sizes, returns a new Buffer, or a tuple of them if there are several. Given one Buffer or array, or a list
        of them, fills those. With no target, uses the last one given, or else `HL_JIT_TARGET`, or else the host.
        """
        if isinstance(dst, Buffer) and (target is None or type(target) is Target):
            return self._pipeline.run((dst,), None if target is None else target._handle)
        handle = target._handle if target is not None and is_specified(target) else None
        buffers, sizes = self._destination(dst) if sizes is None else ([], sizes)
        if buffers:
            return self._pipeline.run(buffers, handle)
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
        fields = self._pipeline.profile(lambda: self.realize(dst), None if target is None else target._handle)
        if fields is None:
            raise error("nothing ran, so there is no profile: the output is empty, or a Buffer has no memory")
        whole, funcs, report = fields
        return Profile(*whole, tuple(FuncProfile(*each) for each in funcs), report)

    def explain(self, sizes: Sequence[int] | None = None, target: Target | None = None) -> Explanation:
        """One HTML page with the stages, loops, sizes and code, and the last profile. It runs nothing.

        The figures are for an output of `sizes`, or else of the profiled or estimated ones. Halide has no such method.
        """
        return Explanation(self._pipeline.explain(sizes, None if target is None else target._handle))

    def compile_jit(self, target: Target | None = None) -> None:
        """Compiles now, for later calls of `realize`."""
        self._pipeline.compile(or_jit_target(target)._handle)

    def compile_to_callable(self, arguments: Sequence[Any], target: Target | None = None) -> Callable:
        """A function that takes `arguments` and then the outputs. Later changes to the schedule do not affect it."""
        target = or_jit_target(target).without_feature(TargetFeature.UserContext)
        return Callable(self._pipeline, [Argument(each)._handle() for each in arguments], target._handle)

    def infer_input_bounds(self, dst: Any, target: Target | None = None) -> None:
        """Binds each unbound ImageParam to a new Buffer that covers what `realize(dst)` would read.

        A Buffer from `make_bounds_query` takes the shape that the output must have.
        """
        self._pipeline.infer_input_bounds(*self._destination(dst), or_jit_target(target)._handle)

    def infer_arguments(self) -> list[Argument]:
        """The ImageParams and then the Params that the pipeline uses, each in the order of their names."""
        inputs, params = self._pipeline.arguments(_any_gpu()._handle)
        images = sorted((ImageParam()._adopt(each) for each in inputs), key=ImageParam.name)
        return [Argument(each) for each in (*images, *sorted(map(Param._of, params), key=Param.name))]

    def parameters(self) -> dict[str, Parameter]:
        """The Params and ImageParams that the pipeline uses, by name. Halide has no such method."""
        arguments = self.infer_arguments()
        found = {each.name: Parameter(each._subject) for each in arguments}
        if len(found) != len(arguments):
            names = [each.name for each in arguments]
            raise error(f"the arguments {names} cannot be told apart by name; rename one, or use infer_arguments")
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        from ._serialize import pickled

        return pickled(self)

    def print_loop_nest(self) -> None:
        """Prints where each Func is computed and stored."""
        sys.stdout.write(self._pipeline.loop_nest(_any_gpu()._handle))

    def compile_to_lowered_stmt(
        self,
        filename: str | os.PathLike[str],
        arguments: Sequence[Any] = (),
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Writes the loops and statements that the pipeline compiles to. They name its arguments themselves."""
        target = or_target(target)
        text = self.explain(None, target) if fmt is StmtOutputFormat.HTML else self._pipeline.lowered(target._handle)
        Path(filename).write_text(text, encoding="utf-8")

    compile_to_conceptual_stmt = compile_to_lowered_stmt


def _any_gpu() -> Target:
    """A target on which every schedule can be planned, for questions whose answers do not depend on it."""
    gpus = (TargetFeature.CUDA, TargetFeature.OpenCL, TargetFeature.Vulkan, TargetFeature.Metal)
    target = get_target_from_environment().without_feature(TargetFeature.UserContext)
    target.set_features([*gpus, TargetFeature.D3D12Compute, TargetFeature.WebGPU, TargetFeature.OpenGLCompute])
    return target
