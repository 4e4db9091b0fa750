"""Calls the user's function once for each kind of arguments, and keeps the program that it defines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _native
from .._errors import error
from .._expr import Operand, Type
from .._func import Func
from .._image import ImageParam
from .._parameter import Param
from .._pipeline import Pipeline
from .._program import Program, Style
from .._variables import Var
from .values import Array, Scalar


class Kind(NamedTuple):
    """All that a trace knows of an array, or of a number, which has no rank."""

    type: Type
    rank: int | None


class Static(NamedTuple):
    """An argument that the function gets as it is."""

    value: Any
    text: str
    """Tells apart values that are equal, such as 1 and 1.0, or 0.0 and -0.0."""


class Trace:
    def __init__(
        self,
        function: Callable[[Sequence[Any]], Any],
        name: str,
        names: Sequence[str],
        kinds: Sequence[Kind | Static],
        values: Sequence[Any],
        style: Style,
    ) -> None:
        arguments: list[ImageParam | Param] = []
        stand_ins: list[Any] = []
        for own_name, kind, value in zip(names, kinds, values):
            if isinstance(kind, Static):
                stand_ins.append(value)
            elif kind.rank is None:
                arguments.append(param := Param(kind.type, own_name))
                stand_ins.append(Scalar(param, own_name))
            else:
                arguments.append(array := Array(kind.type, tuple(map(int, value.shape)), own_name))
                stand_ins.append(array if kind.rank else Scalar(array[()], own_name))
        returned = _native.trace(lambda: function(stand_ins))
        self.program = Program(Pipeline(outputs_of(returned, name)), arguments, style)
        self.is_tuple = isinstance(returned, tuple | list) or len(self.program.types) > 1
        self.pins = [list(each.pins.items()) if isinstance(each, Array) else [] for each in stand_ins]
        """For each argument, the axes whose extents the function used as numbers, and those."""

    def suits(self, values: Sequence[Any]) -> bool:
        return all(value.shape[axis] == extent for value, pins in zip(values, self.pins) for axis, extent in pins)


def outputs_of(returned: Any, name: str) -> list[Func]:
    """A Func of its own for each thing that the function `name` returned."""
    outputs: list[Func] = []
    for each in returned if isinstance(returned, tuple | list) else [returned]:
        if isinstance(each, Func) and not any(each._handle.same_as(earlier._handle) for earlier in outputs):
            outputs.append(each)
            continue
        copy = Func(name)
        if isinstance(each, Func | ImageParam):
            point = tuple(Var() for _ in range(each.dimensions()))
            copy[point] = each[point]
        elif isinstance(each, Operand):
            copy[()] = each
        else:
            raise error(f"{name} must return a Func, an Expr or a tuple of those, not {each!r}")
        outputs.append(copy)
    if not outputs:
        raise error(f"{name} returned no Func")
    return outputs
