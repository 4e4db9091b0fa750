"""Whose arrays a call has, and how to run a program on those of NumPy and of CuPy."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._dtypes import dtype_of
from .._errors import error
from .._program import Program, Shape


class NumPy:
    """Each other library's class changes what differs."""

    name = "NumPy"

    def adopt(self, values: Sequence[Any], types: Sequence[Any]) -> Sequence[Any]:
        """The arrays and numbers of a call, which have these Types, as `call` takes them."""
        return values

    def call(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
        outputs = self.allocate(program, values, shapes)
        self.call_into(program, values, outputs)
        return outputs

    def call_into(self, program: Program, values: Sequence[Any], outputs: Sequence[Any]) -> None:
        program.native.fill([*values, *outputs])

    def allocate(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
        return [np.empty(shape, dtype_of(type)) for shape, type in zip(shapes, program.types)]

    def samples(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> list[Any]:
        """Arguments and outputs like those that the program is run on, which the native module can take."""
        return [*values, *self.allocate(program, values, shapes)]


class CuPy(NumPy):
    name = "CuPy"

    def allocate(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
        cupy = sys.modules["cupy"]
        with next((value.device for value in values if isinstance(value, cupy.ndarray)), cupy.cuda.Device()):
            return [cupy.empty(shape, dtype_of(type)) for shape, type in zip(shapes, program.types)]


_NUMPY = NumPy()

# Each library's module and class of arrays, and then ours for it. None is imported unless the program has done so.
_LIBRARIES = [
    ("torch", "Tensor", ".torch", "PyTorch"),
    ("jax", "Array", ".jax", "Jax"),
    ("dask.array", "Array", ".dask", "Dask"),
    ("cupy", "ndarray", ".libraries", "CuPy"),
]


@functools.cache
def _load(module: str, name: str) -> NumPy:
    return getattr(importlib.import_module(module, __package__), name)()  # type: ignore[no-any-return]


def owner_of(value: Any) -> NumPy | None:
    """The library of an array, unless that is NumPy."""
    for module, array_class, *ours in _LIBRARIES:
        if module in sys.modules and isinstance(value, getattr(sys.modules[module], array_class, ())):
            return _load(*ours)
    return None


def library_of(values: Sequence[Any]) -> NumPy:
    """NumPy's arrays mix with those of any one other library."""
    owners = {owner for value in values if (owner := owner_of(value)) is not None}
    if len(owners) > 1:
        names = " and ".join(sorted(owner.name for owner in owners))
        raise error(f"the call has arrays of {names}; convert them to one kind, as with from_dlpack")
    return owners.pop() if owners else _NUMPY
