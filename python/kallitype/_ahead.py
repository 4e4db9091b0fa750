"""`compile_to` and its relatives, which a Func and a Pipeline have alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._buffer import Buffer
from ._enums import LinkageType, OutputFileType as Kind, TargetFeature
from ._errors import error
from ._module import FileName, Module, Outputs, compile_for_targets, named_outputs
from ._parameter import USER_CONTEXT, Argument
from ._target import Target, get_target_from_environment, is_specified


def or_target(target: Target | None) -> Target:
    return target if target is not None and is_specified(target) else get_target_from_environment()


def _writer(kind: Kind, what: str) -> Callable[..., None]:
    def method(
        self: AheadOfTime,
        filename: FileName,
        arguments: Sequence[Any],
        fn_name: str | Target = "",
        target: Target | None = None,
    ) -> None:
        if isinstance(fn_name, Target):
            target, fn_name = fn_name, ""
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
        if linkage is LinkageType.Internal:
            raise error("LinkageType.Internal is not supported, since nothing could call the function; use External")
        if not self._pipeline.outputs:
            raise error("the pipeline has no outputs, so cannot be compiled")
        target = or_target(target)
        context = [USER_CONTEXT] if target.has_feature(TargetFeature.UserContext) else []
        handles = [Argument(each)._handle() for each in (*context, *arguments)]
        module = Module(fn_name or self._pipeline.outputs[0].name, target)
        function = _native.Function(self._pipeline, module.name(), handles, target._handle)
        module._functions, module._source = [function], self._pipeline
        for name, shared in function.buffers():
            module._buffers.append(Buffer(shared))
            module._buffers[-1].set_name(name)
        return module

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
        if not targets:
            raise error("a library needs at least one target")
        modules = [self.compile_to_module(arguments, name, target) for target in targets]
        compile_for_targets(modules, named_outputs(prefix, [kind, Kind.c_header], modules[-1].target()), suffixes)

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
