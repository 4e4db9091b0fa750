"""What a generator's class declares: its settings, inputs and outputs."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeAlias

from . import _native
from ._buffer import as_buffer
from ._enums import ArgInfoDirection, ArgInfoKind
from ._errors import error
from ._expr import Operand, Type, term
from ._func import Func, func_of
from ._image import ImageParam, image_of
from ._parameter import Param, param_of
from ._types import Bool, Float, Handle, Int

TypeLike: TypeAlias = Type | type[bool] | type[int] | type[float] | str

_PLAIN_TYPES = {bool: Bool(), int: Int(32), float: Float(32)}


def setting_text(value: Any) -> str:
    """The value of a setting as it would be written on the command line."""
    if isinstance(value, list | tuple):
        return ",".join(map(setting_text, value))
    if isinstance(value, type):
        return str(_PLAIN_TYPES.get(value, value))
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return repr(float(value))
    return str(value)


def _declared_types(given: Any) -> list[Type] | None:
    if given is None:
        return None
    types = []
    for each in given if isinstance(given, list | tuple) else [given]:
        types += [each] if isinstance(each, Type) else _native.parse_types(setting_text(each))
    return types


@dataclass
class ArgInfo:
    """A description of one input or output of a generator."""

    name: str = ""
    dir: ArgInfoDirection = ArgInfoDirection.Input
    kind: ArgInfoKind = ArgInfoKind.Scalar
    types: Sequence[Type] = field(default_factory=list)
    dimensions: int = 0


class GeneratorParam:
    """A setting of a generator. Its default is a bool, int, float, str, Type or member of an Enum, and fixes its type.

    In `configure` and `generate`, the attribute is the plain value.
    """

    def __init__(self, value: Any) -> None:
        if not isinstance(value, int | float | str | Type | Enum):
            raise error(f"a GeneratorParam holds a bool, int, float, str, Type or member of an Enum, not {value!r}")
        self._default = value

    def _text(self, value: Any) -> str:
        if isinstance(self._default, Enum) and isinstance(value, type(self._default)):
            return value.name
        return str(value) if isinstance(self._default, str) else setting_text(value)


class Port:
    """An input or output as declared. None stands for what a setting, or else its use, will decide."""

    def _declare(self, types: Any, dimensions: int | None) -> None:
        self._types = _declared_types(types)
        self._rank = dimensions

    def _open(self, generator: _native.Generator, name: str, arguments: Sequence[Any]) -> Any:
        """What `generate` sees. `arguments` are those of `call`: the positional ones, and then the others."""
        raise NotImplementedError


def _argument(generator: _native.Generator, name: str, arguments: Sequence[Any]) -> Any:
    """What `call` was given for an input; None if this is no call."""
    position = generator.take_argument(name)
    if position is not None and arguments[position] is None:
        raise error(f"the input {name} was not given")
    return None if position is None else arguments[position]


class InputBuffer(Port, ImageParam):
    """Declares an input of a generator, which `generate` sees as an ImageParam."""

    def __init__(self, type: TypeLike | None, dimensions: int | None) -> None:
        super().__init__()
        self._declare(type, dimensions)

    def _open(self, generator: _native.Generator, name: str, arguments: Sequence[Any]) -> ImageParam:
        given = _argument(generator, name, arguments)
        if isinstance(given, Func | Operand | int | float | str):
            raise error(f"the input {name} takes an ImageParam, a Buffer or an array, not {given!r}")
        if isinstance(given, ImageParam):
            generator.open_buffer(name, self._types, self._rank, given._source())
            return given
        source = None if given is None else _native.Input.of_buffer(as_buffer(given), name)
        return image_of(generator.open_buffer(name, self._types, self._rank, source))


class _Supplied(Param):
    """A scalar input whose value another pipeline supplies. It is no argument, so its range and estimate go unused."""

    def __init__(self, handle: _native.Param, value: _native.Node) -> None:
        self._handle = handle
        self._node = value

    def set(self, value: float) -> None:
        raise error(f"the input {self.name()} already has the value that call() was given")


class InputScalar(Port, Param):
    """Declares an input of a generator, which `generate` sees as a Param."""

    def __init__(self, type: TypeLike | None) -> None:
        self._declare(type, 0)
        super().__init__(self._types[0] if self._types else Handle())

    def _open(self, generator: _native.Generator, name: str, arguments: Sequence[Any]) -> Param:
        given = _argument(generator, name, arguments)
        if not isinstance(given, Operand | int | float | None) and getattr(given, "ndim", None) != 0:
            raise error(f"the input {name} takes a Param, an Expr or a number, not {given!r}")
        # Unlike a bool beside an operator, one that is given for a declared type takes that type.
        number = int(given) if isinstance(given, bool) and self._types else given
        handle, value = generator.open_scalar(name, self._types, None if given is None else term(number))
        if isinstance(given, Param):
            return given
        return param_of(handle) if value is None else _Supplied(handle, value)


class OutputBuffer(Port, Func):
    """Declares an output of a generator, which `generate` defines as a Func. Several types make a tuple."""

    def __init__(self, types: TypeLike | Sequence[TypeLike] | None, dimensions: int | None) -> None:
        super().__init__()
        self._declare(types, dimensions)

    def _open(self, generator: _native.Generator, name: str, arguments: Sequence[Any]) -> Func:
        rank = None if self._rank is None or self._rank < 0 else self._rank
        return func_of(generator.open_output(name, self._types, rank))


class OutputScalar(OutputBuffer):
    """Declares an output with no dimensions: `g.total[()] = ...`."""

    def __init__(self, types: TypeLike | Sequence[TypeLike] | None) -> None:
        super().__init__(types, 0)
