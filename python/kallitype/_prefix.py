"""Lays out the folder that C++ builds use, from the files of this package.

The package has the compiler once, in its extension module, which also exports the C interface.
"""

import hashlib
import os
import shutil
import struct
import tempfile
from pathlib import Path

from . import _native

_PACKAGE = Path(__file__).parent


def laid_out() -> Path:
    """The folder, which is made under `XDG_DATA_HOME` when it is first wanted and after the package has changed."""
    module = Path(_native.__file__)
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "kallitype"
    prefix = data / hashlib.sha256(os.fsencode(_PACKAGE)).hexdigest()[:16]
    library = prefix / "lib" / "libkallitype.so"
    changed = module.stat().st_mtime_ns
    if library.exists() and library.stat().st_mtime_ns == changed:
        return prefix

    data.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        fresh = shutil.copytree(_PACKAGE / "cpp", Path(scratch, "new"), copy_function=shutil.copyfile)
        (fresh / "lib" / library.name).write_bytes(_loadable_without_python(module.read_bytes()))
        os.utime(fresh / "lib" / library.name, ns=(changed, changed))
        (fresh / "lib" / "libHalide.so").symlink_to(library.name)
        for llvm in _PACKAGE.glob("libLLVM*"):
            (fresh / "lib" / llvm.name).symlink_to(llvm)
        # File by file, and the library last, so that other processes can be doing the same or building.
        for path in sorted(fresh.rglob("*"), key=lambda path: path.name == library.name):
            if not path.is_dir():
                (prefix / path.parent.relative_to(fresh)).mkdir(parents=True, exist_ok=True)
                path.replace(prefix / path.relative_to(fresh))
    return prefix


def _loadable_without_python(module: bytes) -> bytearray:
    """Makes the imports of a 64-bit ELF library weak, so that Python's, which C++ never reaches, may be missing."""
    dynamic_symbols, symbol_bytes, weak = 11, 24, 0x20
    if not module.startswith(b"\x7fELF\x02"):
        raise NotImplementedError("the C++ interface is for 64-bit Linux")
    library = bytearray(module)
    sections, section_bytes, section_count = struct.unpack_from("=40xQ10xHH", library)
    for index in range(section_count):
        kind, start, length = struct.unpack_from("=4xI16xQQ", library, sections + index * section_bytes)
        if kind != dynamic_symbols:
            continue
        for symbol in range(start + symbol_bytes, start + length, symbol_bytes):
            binding_and_type, defined_in = struct.unpack_from("=4xBxH", library, symbol)
            if not defined_in:
                library[symbol + 4] = weak | binding_and_type & 0x0F
    return library
