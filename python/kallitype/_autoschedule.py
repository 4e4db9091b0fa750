"""Automatic schedules, under Kallitype's name for the scheduler and under Halide's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from . import _native
from ._errors import error
from ._target import Target

NAMES = ("Kallitype", "Mullapudi2016", "Adams2019", "Anderson2021", "Li2018")

# Halide's settings that steer searches and cost models which Kallitype does not have.
_SEARCH_SETTINGS = {
    "active_block_limit",
    "active_warp_limit",
    "balance",
    "beam_size",
    "disable_memoized_blocks",
    "disable_memoized_features",
    "disable_subtiling",
    "experimental_gpu_schedule",
    "freeze_inline_compute_root",
    "memory_limit",
    "num_passes",
    "partial_schedule_path",
    "random_dropout",
    "random_dropout_seed",
    "randomize_tilings",
    "search_space_options",
    "shared_memory_limit_kb",
    "shared_memory_sm_limit_kb",
    "stack_factor",
    "weights_path",
}

Extents = Sequence[tuple[int, int]]


class AutoschedulerParams:
    """The name of an autoscheduler, and its settings."""

    def __init__(self, name: str = "", autoscheduler_params: Mapping[str, object] | None = None) -> None:
        self.name = name
        self.extra = {key: str(value) for key, value in (autoscheduler_params or {}).items()}

    def __repr__(self) -> str:
        return "<halide.AutoschedulerParams>"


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


def results_of(automatic: _native.Automatic, target: Target, params: AutoschedulerParams) -> AutoSchedulerResults:
    return AutoSchedulerResults(target, params, automatic.source(False), automatic.source(True))


def machine_of(params: AutoschedulerParams) -> tuple[int | None, int | None]:
    """The cores, and the bytes of the last cache, where `params` gives them."""
    if params.name not in NAMES:
        raise error(f"there is no autoscheduler named {params.name!r}; the names are {', '.join(NAMES)}")
    known = ("parallelism", "last_level_cache_size")
    for key in params.extra:
        if key not in known and (params.name == "Kallitype" or key not in _SEARCH_SETTINGS):
            raise error(f"the autoscheduler {params.name} has no parameter {key!r}; it takes {' and '.join(known)}")

    def count(key: str) -> int | None:
        text = params.extra.get(key)
        if text is not None and not re.fullmatch(r"0*[1-9][0-9]{0,14}", str(text)):
            raise error(f"the autoscheduler's {key} must be a positive whole number, not {text!r}")
        return None if text is None else int(text)

    return count(known[0]), count(known[1])


def load_plugin(lib_name: str | os.PathLike[str]) -> None:
    """Accepts the name or path of one of Halide's autoschedulers, which are built in. Nothing is loaded."""
    stem = PurePath(lib_name).name.lower()
    if not any(name.lower() in stem for name in NAMES):
        raise error(f"cannot load {os.fspath(lib_name)!r}: the only plugins are the autoschedulers {', '.join(NAMES)}")
