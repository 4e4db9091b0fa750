"""Runs a program written for Halide, or lists the devices."""

import argparse
import importlib
import importlib.abc
import importlib.machinery
import runpy
import sys
from pathlib import Path
from types import ModuleType

from . import _native


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes `halide` and its submodules mean this package's."""

    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name.partition(".")[0] == "halide" else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__name__.replace("halide", "kallitype", 1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m kallitype", description=__doc__)
    parser.add_argument("--version", action="version", version=f"kallitype {_native.version}")
    parser.add_argument("script", help="a Python file, in which `import halide` gives Kallitype; or `devices`")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    script = parser.parse_args(sys.argv[1:2]).script
    if script == "devices":
        print(_native.describe_devices())
        return
    if not Path(script).is_file():
        parser.error(f"there is no file {script}")
    sys.meta_path.insert(0, _Alias())
    del sys.argv[0]
    sys.path[0] = str(Path(script).resolve().parent)
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
