"""Modules: pipelines that are ready to be compiled ahead of time, and the files that they give."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._buffer import Buffer
from ._enums import OutputFileType as Kind, TargetOS
from ._errors import error
from ._stage import checked
from ._target import Target

if TYPE_CHECKING:
    from ._autoschedule import AutoSchedulerResults

FileName: TypeAlias = str | os.PathLike[str]
Outputs: TypeAlias = Mapping[Kind, FileName]

_ENDINGS = {
    Kind.assembly: ".s",
    Kind.bitcode: ".bc",
    Kind.c_header: ".h",
    Kind.c_source: ".halide_generated.cpp",
    Kind.conceptual_stmt: ".conceptual.stmt",
    Kind.conceptual_stmt_html: ".conceptual.stmt.html",
    Kind.function_info_header: ".function_info.h",
    Kind.hlpipe: ".hlpipe",
    Kind.llvm_assembly: ".ll",
    Kind.object: ".o",
    Kind.python_extension: ".py.cpp",
    Kind.registration: ".registration.cpp",
    Kind.schedule: ".schedule.h",
    Kind.static_library: ".a",
    Kind.stmt: ".stmt",
    Kind.stmt_html: ".stmt.html",
}
_WINDOWS_ENDINGS = _ENDINGS | {Kind.object: ".obj", Kind.static_library: ".lib"}

# Of a library for several targets, each target gives one of the first kinds, and only the last the second.
_FOR_EACH_TARGET = {Kind.assembly, Kind.bitcode, Kind.llvm_assembly, *(kind for kind in Kind if "stmt" in kind.name)}
_FOR_LAST_TARGET = {Kind.c_source, Kind.hlpipe, Kind.schedule}


def named_outputs(prefix: FileName, kinds: Sequence[Kind], target: Target) -> dict[Kind, str]:
    """The files that Halide would name."""
    endings = _WINDOWS_ENDINGS if target.os is TargetOS.Windows else _ENDINGS
    for kind in kinds:
        if kind not in endings:
            raise error(f"the output {kind.name} is not supported; leave it out")
    return {kind: os.fspath(prefix) + endings[kind] for kind in kinds}


class Module:
    """What `compile_to_module` gives. Later changes to the schedule do not affect its code."""

    def __init__(self, name: str, target: Target) -> None:
        self._name, self._target = name, Target(checked(target, Target))
        self._functions: list[_native.Function] = []
        self._source: _native.Pipeline | None = None
        self._buffers: list[Buffer] = []
        self._submodules: list[Module] = []
        self._metadata_names: dict[str, str] = {}
        self._results: AutoSchedulerResults | None = None

    def name(self) -> str:
        return self._name

    def target(self) -> Target:
        return Target(self._target)

    def buffers(self) -> list[Buffer]:
        """The Buffers whose values are compiled in, and those that were appended."""
        return list(self._buffers)

    def submodules(self) -> list[Module]:
        return list(self._submodules)

    def append(self, part: Buffer | Module | None = None, /, **named: Buffer | Module) -> None:
        """Keeps a Buffer or a Module with this one. No function can refer to it; `link_modules` joins functions."""
        (part,) = named.values() or [part]
        if isinstance(part, Module):
            self._submodules.append(part)
        else:
            self._buffers.append(checked(part, Buffer))  # type: ignore[arg-type]

    def resolve_submodules(self) -> Module:
        """A copy in which each submodule is a Buffer of its object code."""
        made = copy.copy(self)
        made._buffers = self._buffers + [each.compile_to_buffer() for each in self._submodules]
        made._submodules, made._metadata_names = [], self.get_metadata_name_map()
        return made

    def remap_metadata_name(self, old: str, new: str, /) -> None:
        """Gives an argument another name in the function's metadata."""
        self._metadata_names[old] = new

    def get_metadata_name_map(self) -> dict[str, str]:
        return dict(self._metadata_names)

    def get_auto_scheduler_results(self) -> AutoSchedulerResults | None:
        return self._results

    def set_auto_scheduler_results(self, results: AutoSchedulerResults | None, /) -> None:
        """What the `schedule` output shows."""
        self._results = results

    def compile(self, outputs: Outputs) -> None:
        """Writes each of `outputs`, or none if one cannot be made."""
        _write(self._files(outputs))

    def compile_to_buffer(self) -> Buffer:
        """The bytes of the object file."""
        return Buffer(bytearray(_library([self], choose=False).emit(Kind.object.name)), self._name)

    def _files(self, outputs: Outputs) -> dict[FileName, bytes]:
        library = _library([self], choose=False)
        return {path: self._contents(checked(kind, Kind), library) for kind, path in outputs.items()}

    def _contents(self, kind: Kind, library: _native.Library) -> bytes:
        if kind is Kind.schedule:
            text = self._results.schedule_source if self._results else "No autoscheduler was used."
            return "".join(f"// {line}\n" for line in text.splitlines()).encode()
        if kind is Kind.hlpipe or "html" in kind.name:
            if self._source is None:
                raise error(f"the output {kind.name} is of one pipeline, so {self!r} cannot give it")
            if kind is Kind.hlpipe:
                return _native.save(self._source)
            return self._source.explain(None, self._target._handle).encode()
        return library.emit(kind.name)

    def __repr__(self) -> str:
        return f"<halide.Module '{self._name}'>"


def _library(modules: Sequence[Module], choose: bool) -> _native.Library:
    functions = [(function, module._metadata_names) for module in modules for function in module._functions]
    return _native.Library(functions, modules[-1]._target._handle, choose)


def _write(files: Mapping[FileName, bytes]) -> list[FileName]:
    for path, contents in files.items():
        try:
            Path(path).write_bytes(contents)
        except OSError as cause:
            raise error(f"{os.fspath(path)} cannot be written: {cause.strerror}") from None
    return list(files)


def _with_suffix(path: FileName, kind: Kind, suffix: str) -> str:
    path = os.fspath(path)
    ending = _ENDINGS[kind] if path.endswith(_ENDINGS[kind]) else Path(path).suffix
    return path.removesuffix(ending) + suffix + ending


def compile_for_targets(modules: Sequence[Module], outputs: Outputs, suffixes: Sequence[str] = ()) -> list[FileName]:
    """Writes one function that runs the first of `modules` that the processor can, and gives the files' names."""
    if len(modules) == 1:
        return _write(modules[0]._files(outputs))
    suffixes = [f"-{each}" for each in suffixes or map(Module.target, modules)]
    if len(set(suffixes)) != len(modules):
        raise error(f"{len(modules)} targets need as many different suffixes, or none; these are {', '.join(suffixes)}")
    library, files = _library(modules, choose=True), dict[FileName, bytes]()
    for kind, path in outputs.items():
        if kind is Kind.object:
            names = (_with_suffix(path, kind, suffix) for suffix in (*suffixes, "_wrapper", "_runtime"))
            files.update(zip(names, library.objects()))
        elif kind in _FOR_EACH_TARGET:
            for module, suffix in zip(modules, suffixes):
                files |= module._files({kind: _with_suffix(path, kind, suffix)})
        else:
            files |= modules[-1]._files({kind: path}) if kind in _FOR_LAST_TARGET else {path: library.emit(kind.name)}
    return _write(files)


def link_modules(name: str, modules: Sequence[Module]) -> Module:
    """One module with the functions of all, which must have the same target."""
    targets = {str(checked(each, Module).target()) for each in modules}
    if len(targets) != 1:
        raise error(f"modules can be linked only if they have one target, but these have {sorted(targets)}")
    linked = Module(name, modules[0].target())
    for each in modules:
        linked._functions += each._functions
        linked._buffers += each._buffers
        linked._metadata_names |= each._metadata_names
    return linked


def compile_standalone_runtime(
    outputs: Outputs | FileName = "", target: Target | None = None, *, filename: FileName = ""
) -> Any:
    """Writes what pipelines that were compiled with `no_runtime` share: an object, or each of `outputs`."""
    files = outputs if isinstance(outputs, Mapping) else {Kind.object: filename or outputs}
    Module("standalone_runtime", target).compile(files)  # type: ignore[arg-type]
    return dict(files) if files is outputs else None
