"""The strings by which graphs know programs.

A key is a root and then the steps that derive the program from it, as in `root/r0,2/f1`. In an exported graph the root
is the whole pipeline. Elsewhere it is a serial number, which tells apart operators that read different Buffers, and a
digest, so that no graph that was cached on disk can mean another pipeline.
"""

from __future__ import annotations

import base64
import hashlib
import itertools
import weakref

import torch

from .._errors import error
from .._program import Program, Step

_CARRIED = "pipeline:"

_serial = itertools.count()
_by_name: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
_by_key: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
_in_graphs: set[Program] = set()


def key_of(program: Program) -> str:
    if program.key is None:
        if program.origin is None:
            key = f"{next(_serial)}:{hashlib.blake2b(program.to_bytes(), digest_size=16).hexdigest()}"
        else:
            parent, step = program.origin
            key = f"{key_of(parent)}/{step.mode}{','.join(map(str, step.positions))}"
        _by_key[key] = program
        program.key = key
    return program.key


def find(key: str) -> Program:
    program = _by_key.get(key)
    if program is not None:
        return program
    parent, _, last = key.rpartition("/")
    if parent:
        program = find(parent).derive(Step(last[0], tuple(map(int, last[1:].split(","))))).program
    elif key.startswith(_CARRIED):
        program = Program.from_bytes(base64.urlsafe_b64decode(key.removeprefix(_CARRIED)))
        keep_for_graphs(program)
    if program is None:
        raise error("the graph calls a Kallitype operator of another process; save graphs with torch.export")
    _by_key[key] = program
    program.key = key
    return program


def keep_for_graphs(program: Program) -> None:
    """A graph holds only the key, and may outlive the operator."""
    _in_graphs.add(program)


def name_for_tracing(program: Program) -> str:
    """What `key_for_tracing` takes, since `torch.compile` can pass it only constants."""
    name = str(id(program))
    _by_name[name] = program
    return name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def key_for_tracing(name: str) -> str:
    program = _by_name[name]
    if torch.compiler.is_exporting():
        return _CARRIED + base64.urlsafe_b64encode(program.to_bytes()).decode()
    keep_for_graphs(program)
    return key_of(program)
