"""The settings of automatic schedules, and what they report."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from . import _native
from ._target import Target, target_of


class AutoschedulerParams:
    """The name of an autoscheduler, and its settings."""

    def __init__(self, name: str = "", autoscheduler_params: Mapping[str, object] | None = None) -> None:
        self.name = name
        self.extra = {key: str(value) for key, value in (autoscheduler_params or {}).items()}

    def _handle(self) -> _native.AutoschedulerParams:
        return _native.AutoschedulerParams(self.name, {key: str(value) for key, value in self.extra.items()})

    def __repr__(self) -> str:
        return "<halide.AutoschedulerParams>"


def params_of(handle: _native.AutoschedulerParams) -> AutoschedulerParams:
    return AutoschedulerParams(handle.name, handle.extra)


@dataclass(repr=False)
class AutoSchedulerResults:
    """What an autoscheduler did. Printing it shows `schedule_source`."""

    target: Target = field(default_factory=Target)
    autoscheduler_params: AutoschedulerParams = field(default_factory=AutoschedulerParams)
    schedule_source: str = ""
    """Python statements that give the same schedule to a variable `pipeline`, with the reason for each Func."""
    rust_source: str = ""
    """The same for the Rust API."""
    featurization: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return self.schedule_source

    def __repr__(self) -> str:
        return "<halide.AutoSchedulerResults>"


def results_of(automatic: _native.Automatic, params: AutoschedulerParams | None = None) -> AutoSchedulerResults:
    params = params or params_of(_native.AutoschedulerParams.own())
    return AutoSchedulerResults(target_of(automatic.target), params, automatic.python_source(), automatic.rust_source())


def reporter(progress: bool | Callable[[str], object]) -> Callable[[str], object]:
    """What takes each line of `autotune`."""

    def write(line: str) -> None:
        if progress:
            print(f"autotune: {line}", file=sys.stderr, flush=True)

    return progress if callable(progress) else write


def load_plugin(lib_name: str | os.PathLike[str]) -> None:
    """Accepts the name or path of one of Halide's autoschedulers, which are built in. Nothing is loaded."""
    _native.load_plugin(lib_name)
