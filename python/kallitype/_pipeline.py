"""Pipelines: Funcs that are computed together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from . import _native
from ._compile import Compilable
from ._errors import error
from ._expr import Value, term
from ._func import Func, func_of
from ._math import words
from ._stage import checked
from ._unsupported import AUTOSCHEDULERS, refused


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

    def add_requirement(self, condition: Value, *error_args: Value | str) -> None:
        """Makes a run fail, with a message of `error_args`, unless `condition` holds of its arguments."""
        self._pipeline.require(term(condition), words(error_args))

    def invalidate_cache(self) -> None:
        """Drops the compiled code. No change needs this."""
        self._pipeline.invalidate()

    apply_autoscheduler = refused("apply_autoscheduler", AUTOSCHEDULERS)

    def __repr__(self) -> str:
        names = ",".join(f"'{each.name()}'" for each in self._outputs)
        return f"<halide.Pipeline [{names}]>" if names else "<halide.Pipeline Pipeline()>"


class AutoschedulerParams:
    """The name of an autoscheduler, and its settings."""

    def __init__(self, name: str = "", autoscheduler_params: Mapping[str, object] | None = None) -> None:
        self.name = name
        self.extra = {key: str(value) for key, value in (autoscheduler_params or {}).items()}

    def __repr__(self) -> str:
        return "<halide.AutoschedulerParams>"
