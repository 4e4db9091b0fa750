"""The command line of a generator script, which is that of Halide's generators."""

from __future__ import annotations

import argparse
import faulthandler
import sys
from collections.abc import Sequence
from pathlib import Path

from ._autoschedule import load_plugin
from ._enums import DeviceAPI, OutputFileType as Kind, TargetFeature
from ._errors import HalideError, error
from ._generator import GeneratorContext, create, registry
from ._module import FileName, Module, compile_for_targets, named_outputs
from ._target import Target, target_feature_for_device_api

_KINDS = {kind.name: kind for kind in Kind} | {
    "cpp": Kind.c_source,
    "h": Kind.c_header,
    "html": Kind.stmt_html,
    "o": Kind.object,
    "py.c": Kind.python_extension,
}
_RUNTIME_KINDS = (Kind.object, Kind.static_library, Kind.python_extension, Kind.c_source)


def _words(text: str) -> list[str]:
    return [word for word in text.split(",") if word]


def _kinds(text: str) -> list[Kind]:
    for word in _words(text):
        if word not in _KINDS:
            raise argparse.ArgumentTypeError(f"{word} is not one of {', '.join(_KINDS)}")
    return [_KINDS[word] for word in _words(text)]


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text} is not of the form NAME=VALUE")
    return key, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=f"Generators: {', '.join(sorted(registry)) or 'none'}.", add_help=False
    )
    option = parser.add_argument
    option("-h", "-help", "--help", action="help", help="show this")
    option("-g", dest="generator", help="the generator to run")
    option("-o", dest="folder", required=True, type=Path, help="where to write")
    option("-f", dest="function", help="the function's name, with any C++ namespaces (default: the generator's)")
    option("-n", dest="file", help="how the files' names start (default: as the function's)")
    option("-e", dest="kinds", type=_kinds, help="what to write (default: c_header,static_library,registration)")
    option("-r", dest="runtime", help="write a standalone runtime of this name, which suits all the targets")
    option("-p", dest="plugins", type=_words, default=[], help="autoschedulers to load; Kallitype's is built in")
    option("-d", dest="gradient", type=int, choices=[0, 1], help="1: compile the pipeline's gradients in its place")
    option("-t", dest="seconds", type=int, help="fail after this long (default: 0, never)")
    option("-v", dest="verbose", type=int, choices=[0, 1], help="1: list the files written")
    option(
        "settings",
        nargs="*",
        type=_setting,
        metavar="NAME=VALUE",
        help="target=TARGET[,TARGET...]; autoscheduler=NAME; autoscheduler.KEY=; a GeneratorParam; X.type=; X.dim=",
    )
    return parser


def _common(targets: Sequence[Target]) -> Target:
    """A target with each device of any of `targets`, and otherwise only the features of all."""
    devices, common = set(map(target_feature_for_device_api, DeviceAPI)), Target(targets[-1])
    if len({(each.arch, each.bits, each.os) for each in targets}) > 1:
        raise error(f"the targets {', '.join(map(str, targets))} differ in architecture, bits or system")
    for feature in TargetFeature:
        common.set_feature(feature, (any if feature in devices else all)(each.has_feature(feature) for each in targets))
    return common


def _run(args: argparse.Namespace, names: list[str], settings: dict[str, str]) -> list[FileName]:
    targets, written = [Target(name) for name in names], []
    for plugin in args.plugins:
        load_plugin(plugin)
    kinds = args.kinds or [Kind.c_header, Kind.static_library, Kind.registration]
    if args.runtime:
        outputs = named_outputs(args.folder / args.runtime, [it for it in kinds if it in _RUNTIME_KINDS], targets[-1])
        if not outputs:
            raise error(f"a runtime can be written only as {', '.join(kind.name for kind in _RUNTIME_KINDS)}")
        written += compile_for_targets([Module(args.runtime, _common(targets))], outputs)
    if args.generator:
        function = args.function or args.generator
        outputs = named_outputs(args.folder / (args.file or function.rpartition("::")[2]), kinds, targets[-1])
        generators = (create(GeneratorContext(target), args.generator, settings) for target in targets)
        modules = [generator._module(function, bool(args.gradient)) for generator in generators]
        written += compile_for_targets(modules, outputs, names)
    return written


def main() -> None:
    """Runs a generator as the command line says. `-h` lists the options."""
    parser = _parser()
    args = parser.parse_intermixed_args()
    settings = dict(args.settings)
    targets = _words(settings.pop("target", ""))
    if not args.generator and not args.runtime:
        parser.error(f"give -g GENERATOR or -r RUNTIME. {parser.description}")
    if not targets:
        parser.error("give a target, such as target=host")
    if args.seconds:
        faulthandler.dump_traceback_later(args.seconds, exit=True)
    try:
        written = _run(args, targets, settings)
    except HalideError as failure:
        sys.exit(f"{parser.prog}: {failure}")
    finally:
        if args.seconds:
            faulthandler.cancel_dump_traceback_later()
    for path in written if args.verbose else ():
        print(f"Generated file: {path}")
