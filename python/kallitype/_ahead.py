"""`compile_to` and its relatives, which a Func and a Pipeline have alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._enums import LinkageType, OutputFileType as Kind
from ._module import FileName, Module, Outputs, module_of
from ._parameter import argument_handle
from ._target import Target, target_handle


def _writer(kind: Kind, what: str) -> Callable[..., None]:
    def method(
        self: AheadOfTime,
        filename: FileName,
        arguments: Sequence[Any],
        fn_name: str | Target = "",
        target: Target | None = None,
    ) -> None:
        if isinstance(fn_name, Target):
            target = fn_name
            fn_name = ""
        self.compile_to({kind: filename}, arguments, fn_name, target)

    method.__doc__ = f"Writes {what}. The other arguments are as for `compile_to_module`."
    return method


class AheadOfTime:
    __slots__ = ()
    _pipeline: _native.Pipeline

    def compile_to_module(
        self,
        arguments: Sequence[Any],
        fn_name: str = "",
        target: Target | None = None,
        linkage: LinkageType = LinkageType.ExternalPlusMetadata,
    ) -> Module:
        """A C function that takes `arguments` and then the outputs, with its `_argv` and `_metadata`.

        The default name is the first output's, and the default target is `HL_TARGET`, or else the host. The values of
        a Buffer that the pipeline reads are compiled in, unless it is one of `arguments`.
        """
        inputs = list(map(argument_handle, arguments))
        return module_of(
            _native.Module.of_pipeline(self._pipeline, inputs, fn_name or "", target_handle(target), linkage)
        )

    def compile_to(
        self, outputs: Outputs, arguments: Sequence[Any], fn_name: str = "", target: Target | None = None
    ) -> None:
        """Writes each of `outputs`. The other arguments are as for `compile_to_module`."""
        self.compile_to_module(arguments, fn_name, target).compile(outputs)

    compile_to_assembly = _writer(Kind.assembly, "assembly")
    compile_to_bitcode = _writer(Kind.bitcode, "LLVM bitcode")
    compile_to_c = _writer(Kind.c_source, "source that is both C and C++")
    compile_to_header = _writer(Kind.c_header, "a header for C and C++")
    compile_to_llvm_assembly = _writer(Kind.llvm_assembly, "LLVM IR")
    compile_to_object = _writer(Kind.object, "an object file")

    def _compile_with_header(
        self,
        kind: Kind,
        prefix: FileName,
        arguments: Sequence[Any],
        name: str,
        targets: Sequence[Target | None],
        suffixes: Sequence[str] = (),
    ) -> None:
        modules = [self.compile_to_module(arguments, name, target)._handle for target in targets]
        _native.Module.write_with_header(modules, kind, prefix, list(suffixes))

    def compile_to_file(
        self, filename_prefix: FileName, arguments: Sequence[Any], fn_name: str = "", target: Target | None = None
    ) -> None:
        """Writes an object file and a header."""
        self._compile_with_header(Kind.object, filename_prefix, arguments, fn_name, [target])

    def compile_to_static_library(
        self, filename_prefix: FileName, arguments: Sequence[Any], fn_name: str = "", target: Target | None = None
    ) -> None:
        """Writes a static library and a header."""
        self._compile_with_header(Kind.static_library, filename_prefix, arguments, fn_name, [target])

    def compile_to_multitarget_static_library(
        self, filename_prefix: FileName, arguments: Sequence[Any], targets: Sequence[Target]
    ) -> None:
        """Writes a header, and a library that runs the code of the first target that the processor can, or the last."""
        self._compile_with_header(Kind.static_library, filename_prefix, arguments, "", targets)

    def compile_to_multitarget_object_files(
        self,
        filename_prefix: FileName,
        arguments: Sequence[Any],
        targets: Sequence[Target],
        suffixes: Sequence[str] = (),
    ) -> None:
        """The same as objects: `PREFIX-SUFFIX.o` for each target, `PREFIX_wrapper.o` and `PREFIX_runtime.o`."""
        self._compile_with_header(Kind.object, filename_prefix, arguments, "", targets, suffixes)
