"""Modules: pipelines that are ready to be compiled ahead of time."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _native
from ._autoschedule import AutoSchedulerResults
from ._buffer import Buffer
from ._enums import OutputFileType
from ._errors import checked
from ._target import Target, target_of

FileName: TypeAlias = str | os.PathLike[str]
Outputs: TypeAlias = Mapping[OutputFileType, FileName]


class Module:
    """What `compile_to_module` gives. Later changes to the schedule do not affect its code."""

    def __init__(self, name: str, target: Target) -> None:
        self._handle = _native.Module(name, checked(target, Target)._handle)
        self._results: AutoSchedulerResults | None = None

    def name(self) -> str:
        return self._handle.name

    def target(self) -> Target:
        return target_of(self._handle.target)

    def buffers(self) -> list[Buffer]:
        """The Buffers whose values are compiled in, and those that were appended."""
        return list(map(Buffer, self._handle.buffers))

    def submodules(self) -> list[Module]:
        return list(map(module_of, self._handle.submodules))

    def append(self, part: Buffer | Module | None = None, /, **named: Buffer | Module) -> None:
        """Keeps a Buffer or a Module with this one. No function can refer to it; `link_modules` joins functions."""
        (part,) = named.values() or [part]
        if isinstance(part, Module):
            self._handle.append_submodule(part._handle)
        else:
            self._handle.append_buffer(checked(part, Buffer))

    def resolve_submodules(self) -> Module:
        """A copy in which each submodule is a Buffer of its object code."""
        return module_of(self._handle.with_submodules_resolved(), self._results)

    def remap_metadata_name(self, old: str, new: str, /) -> None:
        """Gives an argument another name in the function's metadata."""
        self._handle.rename_in_metadata(old, new)

    def get_metadata_name_map(self) -> dict[str, str]:
        return self._handle.metadata_names

    def get_auto_scheduler_results(self) -> AutoSchedulerResults | None:
        return self._results

    def set_auto_scheduler_results(self, results: AutoSchedulerResults | None, /) -> None:
        """What the `schedule` output shows."""
        self._handle.set_schedule_source(None if results is None else results.schedule_source)
        self._results = results

    def compile(self, outputs: Outputs) -> None:
        """Writes each of `outputs`, or none if one cannot be made."""
        self._handle.write(list(outputs.items()))

    def compile_to_buffer(self) -> Buffer:
        """The bytes of the object file."""
        return Buffer(self._handle.object_code())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Module) and self._handle.identity == other._handle.identity

    def __hash__(self) -> int:
        return self._handle.identity

    def __repr__(self) -> str:
        return f"<halide.Module '{self.name()}'>"


def module_of(handle: _native.Module, results: AutoSchedulerResults | None = None) -> Module:
    made = object.__new__(Module)
    made._handle = handle
    made._results = results
    return made


def link_modules(name: str, modules: Sequence[Module]) -> Module:
    """One module with the functions of all, which must have the same target."""
    return module_of(_native.Module.linked(name, [checked(each, Module)._handle for each in modules]))


def compile_standalone_runtime(
    outputs: Outputs | FileName = "", target: Target | None = None, *, filename: FileName = ""
) -> Any:
    """Writes what pipelines that were compiled with `no_runtime` share: an object, or each of `outputs`."""
    files = outputs if isinstance(outputs, Mapping) else {OutputFileType.object: filename or outputs}
    Module("standalone_runtime", checked(target, Target)).compile(files)
    return dict(files) if files is outputs else None
