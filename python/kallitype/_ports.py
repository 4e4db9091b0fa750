"""What a generator's class declares: its settings, inputs and outputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar, TypeAlias

from . import _native
from ._buffer import as_buffer
from ._enums import ArgInfoDirection, ArgInfoKind
from ._errors import error
from ._expr import Expr, Operand, Value, constant
from ._func import Func
from ._image import ImageParam
from ._parameter import Param
from ._types import BFloat, Bool, Float, Handle, Int, Type, UInt

TypeLike: TypeAlias = Type | type[bool] | type[int] | type[float] | str

_PLAIN_TYPES = {bool: Bool(), int: Int(32), float: Float(32), "bool": Bool(), "handle": Handle()}
_SIZED_TYPES = {"int": Int, "uint": UInt, "float": Float, "bfloat": BFloat}


def as_type(given: Any) -> Type:
    """A Type, from itself, its name, or Python's `bool`, `int` or `float`."""
    if isinstance(given, Type):
        return given
    if isinstance(given, type | str) and given in _PLAIN_TYPES:
        return _PLAIN_TYPES[given]
    if isinstance(given, str) and (parts := re.fullmatch(r"(u?int|b?float)(8|16|32|64)", given)):
        return _SIZED_TYPES[parts[1]](int(parts[2]))
    raise error(f"{given!r} is not a type; give one such as UInt(8), or a name such as uint8, float32 or bool")


def as_types(given: Any) -> list[Type]:
    """One type, a list of them, or names with commas between."""
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    return list(map(as_type, given)) if isinstance(given, list | tuple) else [as_type(given)]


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

    def _parse(self, name: str, given: Any) -> Any:
        kind = type(self._default)
        try:
            if kind is Type:
                return as_type(given)
            if issubclass(kind, Enum):
                return given if isinstance(given, kind) else kind[given]
            if kind is bool:
                return {"true": True, "1": True, "false": False, "0": False}[str(given).lower()]
            return kind(given)
        except (KeyError, TypeError, ValueError):
            choices = f" ({', '.join(kind.__members__)})" if issubclass(kind, Enum) else ""
            raise error(
                f"the GeneratorParam {name} has type {kind.__name__}{choices}, so cannot be {given!r}"
            ) from None


class Port:
    """An input or output as declared. None stands for what a setting, or else its use, will decide."""

    _is_input: ClassVar[bool]

    def _declare(self, types: Any, dimensions: int | None) -> None:
        self._types = None if types is None else as_types(types)
        self._rank = dimensions

    def _make(self, name: str, types: list[Type] | None, rank: int | None, given: Any) -> Any:
        """What `generate` sees. `given` is the argument of `call`, or None."""
        raise NotImplementedError


def _only_type(name: str, types: list[Type] | None) -> Type:
    if types is None:
        raise error(f"the input {name} has no type; declare one, or set {name}.type")
    if len(types) != 1:
        raise error(f"the input {name} has {len(types)} types; only an output can be a tuple")
    return types[0]


class InputBuffer(Port, ImageParam):
    """Declares an input of a generator, which `generate` sees as an ImageParam."""

    _is_input = True

    def __init__(self, type: TypeLike | None, dimensions: int | None) -> None:
        super().__init__()
        self._declare(type, dimensions)

    def _make(self, name: str, types: list[Type] | None, rank: int | None, given: Any) -> ImageParam:
        if given is None:
            if rank is None:
                raise error(f"the input {name} has no number of dimensions; declare one, or set {name}.dim")
            return ImageParam(_only_type(name, types), rank, name)
        if isinstance(given, Func | Operand | int | float | str):
            raise error(f"the input {name} takes an ImageParam, a Buffer or an array, not {given!r}")
        image = given
        if not isinstance(given, ImageParam):
            image = ImageParam()._adopt(_native.Input.embedded(name, as_buffer(given)))
            image._handle.assume_shape()
        if types is not None and image.type() != _only_type(name, types):
            raise error(f"the input {name} has type {types[0]}, but was given {image.type()}")
        if rank not in (None, image.dimensions()):
            raise error(f"the input {name} has {rank} dimensions, but was given {image.dimensions()}")
        return image  # type: ignore[no-any-return]


class _Supplied(Param):
    """A scalar input whose value another pipeline supplies. It is no argument, so its range and estimate go unused."""

    def __init__(self, name: str, value: Expr) -> None:
        super().__init__(value.type(), name)
        self._node = value._node

    def name(self) -> str:
        return self._handle.node.name

    def set(self, value: float) -> None:
        raise error(f"the input {self.name()} already has the value that call() was given")


class InputScalar(Port, Param):
    """Declares an input of a generator, which `generate` sees as a Param."""

    _is_input = True

    def __init__(self, type: TypeLike | None) -> None:
        self._declare(type, 0)
        super().__init__(self._types[0] if self._types else Handle())

    def _make(self, name: str, types: list[Type] | None, rank: int | None, given: Value | None) -> Param:
        if given is None:
            return Param(_only_type(name, types), name)
        if not isinstance(given, Operand | int | float) and getattr(given, "ndim", None) != 0:
            raise error(f"the input {name} takes a Param, an Expr or a number, not {given!r}")
        is_typed = isinstance(given, Operand) or types is None
        value = Expr(given) if is_typed else constant(_only_type(name, types), given)  # type: ignore[arg-type]
        if types is not None and value.type() != _only_type(name, types):
            raise error(f"the input {name} has type {types[0]}, but was given {value.type()}")
        return given if isinstance(given, Param) else _Supplied(name, value)


class OutputBuffer(Port, Func):
    """Declares an output of a generator, which `generate` defines as a Func. Several types make a tuple."""

    _is_input = False

    def __init__(self, types: TypeLike | Sequence[TypeLike] | None, dimensions: int | None) -> None:
        super().__init__()
        self._declare(types, dimensions)

    def _make(self, name: str, types: list[Type] | None, rank: int | None, given: Any) -> Func:
        return Func(types or [], -1 if rank is None else rank, name)


class OutputScalar(OutputBuffer):
    """Declares an output with no dimensions: `g.total[()] = ...`."""

    def __init__(self, types: TypeLike | Sequence[TypeLike] | None) -> None:
        super().__init__(types, 0)
