"""What a function under `jit` is given in place of its arrays."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

from .._dtypes import dtype_of
from .._errors import error
from .._expr import Expr, Operand, Type
from .._func import Func
from .._image import ImageParam
from .._math import evaluate


def _lifted(operation: Callable[..., Any]) -> Any:
    """An operator that gives a Size if it has only Sizes and numbers."""

    def method(*operands: Any) -> Any:
        result = operation(*operands)
        if not all(isinstance(each, Size | int | float) for each in operands):
            return result
        now = operation(*(each._now if isinstance(each, Size) else each for each in operands))
        return Size(result, now, [axis for each in operands if isinstance(each, Size) for axis in each._axes])

    return method


class Size(Expr):
    """An extent of an array, or arithmetic on those.

    It is an Expr, so that one trace serves arrays of all sizes. Python can still have its value, as `range` and `if`
    do. That pins the extents that it was made from, and an array with others is traced anew.
    """

    __slots__ = ("_axes", "_now")

    def __init__(self, value: Expr, now: Expr, axes: list[tuple[Array, int]]) -> None:
        super().__init__(value)
        self._now = now
        self._axes = axes

    def _pinned(self) -> Any:
        for array, axis in self._axes:
            array._pin(axis)
        return evaluate(self._now)

    def __index__(self) -> int:
        return operator.index(self._pinned())

    def __int__(self) -> int:
        return int(self._pinned())

    def __float__(self) -> float:
        return float(self._pinned())

    def __bool__(self) -> bool:
        return bool(self._pinned())


_REFLECTED = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"]
for _name in [*_REFLECTED, *(f"r{name}" for name in _REFLECTED), "lt", "le", "gt", "ge", "eq", "ne", "neg", "abs"]:
    setattr(Size, f"__{_name}__", _lifted(getattr(Operand, f"__{_name}__")))


class Scalar(Expr):
    """A number whose value is given when the pipeline runs."""

    __slots__ = ("_name",)

    def __init__(self, value: Operand, name: str) -> None:
        super().__init__(value)
        self._name = name

    def __bool__(self) -> Any:
        raise error(
            f"{self._name} has no value until the pipeline runs; use select() in place of if, or make it a constant "
            f"with jit(static_argnames={self._name!r})"
        )

    __int__ = __float__ = __bool__


class Shaped:
    """The attributes of NumPy's that a Func or an input has under `jit`."""

    __slots__ = ()
    shape: tuple[Any, ...]

    def type(self) -> Type:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        product: Any = 1
        for extent in self.shape:
            product = product * extent
        return product

    @property
    def dtype(self) -> Any:
        """NumPy's, or for a `bfloat16` without `ml_dtypes` the Type."""
        type = self.type()
        return type if type.is_bfloat() and "ml_dtypes" not in sys.modules else dtype_of(type)


class Array(ImageParam, Shaped):
    """An array that the function was called with. Dimension 0 is its first axis."""

    def __init__(self, type: Type, extents: tuple[int, ...], name: str) -> None:
        super().__init__(type, len(extents), name)
        self._extents = extents
        self.pins: dict[int, int] = {}
        """The extents that the trace relies on, by axis."""
        self.shape = tuple(
            Size(self.dim(axis).extent(), Expr(extent), [(self, axis)]) for axis, extent in enumerate(extents)
        )

    def _pin(self, axis: int) -> None:
        self.pins[axis] = self._extents[axis]
        self.dim(axis).set_extent(self._extents[axis])

    def __getitem__(self, index: Any) -> Expr:
        if any(each is ... or isinstance(each, slice) for each in (index if isinstance(index, tuple) else [index])):
            raise error(f"{self.name()} is read one element at a time; give a Var or an Expr for each of its axes")
        return super().__getitem__(index)


class Result(Func, Shaped):
    """What one function under `jit` gives to another that calls it."""

    def __init__(self, func: Func, shape: tuple[Any, ...]) -> None:
        self._adopt(func._handle)
        self.shape = shape
