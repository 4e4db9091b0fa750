"""Sorts the arguments of a call into arrays, numbers and constants, and finds the shapes of its results."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._dtypes import type_of
from .._errors import error
from .._expr import Type
from .._types import Bool, Float, Int
from .libraries import owner_of
from .trace import Kind, Static

_Parameter = inspect.Parameter


class Signature:
    """Flattens any call of a function to one tuple: what it takes by position, and then what only by keyword."""

    def __init__(self, function: Callable[..., Any], name: str, static_names: Iterable[str]) -> None:
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        if "out" in parameters or any(each.kind is _Parameter.VAR_KEYWORD for each in parameters.values()):
            raise TypeError(f"{name} cannot take out or **keywords: jit adds out= itself, and needs each other name")
        self._static_names = set(static_names)
        if unknown := self._static_names - set(parameters):
            raise TypeError(f"static_argnames has {min(unknown)!r}, but {name} takes {', '.join(parameters)}")
        self._keywords = [each.name for each in parameters.values() if each.kind is _Parameter.KEYWORD_ONLY]
        is_plain = all(each.kind is _Parameter.POSITIONAL_OR_KEYWORD for each in parameters.values())
        self._plain_names = tuple(parameters) if is_plain else None
        self._defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        self.count = -1 if self._keywords else len(parameters)
        """A call with this many arguments by position, and none by keyword, is flat already."""

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if self._plain_names is not None and len(args) <= len(self._plain_names):
            later = self._plain_names[len(args) :]
            given = self._defaults | kwargs
            # `bind` takes longer than a small call, so it is left to say what is wrong.
            if all(name in given for name in later) and all(name in later for name in kwargs):
                return (*args, *[given[name] for name in later])
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return (*bound.args, *(bound.kwargs[name] for name in self._keywords))

    def call(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        if not self._keywords:
            return function(*values)
        split = len(values) - len(self._keywords)
        return function(*values[:split], **dict(zip(self._keywords, values[split:])))

    def names(self, count: int) -> list[tuple[str, bool]]:
        """The name of each of `count` flattened arguments, and whether it is static."""
        names = []
        for each in self._signature.parameters.values():
            is_static = each.name in self._static_names
            if each.kind is _Parameter.VAR_POSITIONAL:
                extra = count - len(self._signature.parameters) + 1
                names += [(f"{each.name}[{index}]", is_static) for index in range(extra)]
            else:
                names.append((each.name, is_static))
        return names


def static(name: str, value: Any) -> Static:
    try:
        hash(value)
    except TypeError as cause:
        raise TypeError(f"the static argument {name} must be hashable, as a tuple is, not {value!r}") from cause
    return Static(value, repr(value))


def plain(name: str, value: Any) -> Any:
    """A number, or an array of a library that is known."""
    _native.refuse_masked(value)
    if isinstance(value, int | float | np.generic) or owner_of(value):
        return value
    array = np.asarray(value)
    if type_of(array.dtype) is None and not isinstance(value, np.ndarray):
        raise TypeError(
            f"the argument {name} must be an array or a number, not {value!r}; to pass anything else, use "
            f"jit(static_argnames={name!r})"
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def types_of(names: Sequence[str], values: Sequence[Any]) -> list[Type]:
    """A Python float is a float32, unless the call has a float64."""
    float_type = Float(64 if any(type_of(getattr(each, "dtype", None)) == Float(64) for each in values) else 32)
    types = []
    for name, value in zip(names, values):
        if not hasattr(value, "dtype"):
            types.append(Bool() if isinstance(value, bool) else Int(32) if isinstance(value, int) else float_type)
        elif found := type_of(value.dtype):
            types.append(found)
        else:
            raise error(f"the argument {name} holds {value.dtype}, but only integers, floats and bools can be")
    return types


def kind_of(name: str, value: Any, type: Type) -> Kind:
    if isinstance(value, int | float | np.generic):
        return Kind(type, None)
    if any(isinstance(extent, float) and math.isnan(extent) for extent in value.shape):
        raise error(f"the shape of {name} is unknown; call its compute_chunk_sizes")
    return Kind(type, value.ndim)


def shapes_of(name: str, found: Any, ranks: Sequence[int]) -> list[tuple[Any, ...]]:
    """One for each result, from what the user's `shape` gave: one for all, or a list."""
    if not isinstance(found, list | tuple):
        found = (found,)
    shapes = found if found and isinstance(found[0], list | tuple) else [found] * len(ranks)
    if [len(shape) for shape in shapes] != list(ranks):
        wanted = ", ".join(map(str, ranks))
        raise error(f"the results of {name} have {wanted} axes, which does not suit the shape {found}")
    return [tuple(shape) for shape in shapes]


def whole(name: str, shapes: Sequence[Sequence[Any]]) -> list[tuple[int, ...]]:
    try:
        found = [tuple(map(operator.index, shape)) for shape in shapes]
    except TypeError as cause:
        raise TypeError(
            f"the shape of a result of {name} must be whole numbers, not {shapes}; divide with //"
        ) from cause
    if any(extent < 0 for shape in found for extent in shape):
        raise error(f"a result of {name} would have a negative extent: {found}")
    return found
