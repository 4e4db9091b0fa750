"""Runs the command line of a generator script."""

from __future__ import annotations

import faulthandler
import os
import sys
from collections.abc import Mapping

from . import _native
from ._errors import HalideError
from ._generator import GeneratorContext, create, registry
from ._target import target_of

_MISUSE_STATUS = 2


def main() -> None:
    """Runs a generator as the command line says. `-h` lists the options."""
    program = os.path.basename(sys.argv[0])
    try:
        command = _native.Command(sys.argv[1:])
    except HalideError as misuse:
        print(f"{registry.usage(program)}\n\n{program}: {misuse}", file=sys.stderr)
        sys.exit(_MISUSE_STATUS)
    if command.is_help:
        print(registry.usage(program))
        sys.exit()
    if command.seconds:
        faulthandler.dump_traceback_later(command.seconds, exit=True)
    try:
        written = command.run(_generate)
    except HalideError as failure:
        sys.exit(f"{program}: {failure}")
    finally:
        if command.seconds:
            faulthandler.cancel_dump_traceback_later()
    if command.is_verbose:
        for path in written:
            print(f"Generated file: {path}")


def _generate(name: str, target: _native.Target, settings: Mapping[str, str]) -> _native.Generator:
    return create(GeneratorContext(target_of(target)), name, settings)._generate()
