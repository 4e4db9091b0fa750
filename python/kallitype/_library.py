"""The standard library's functions of values, its complex numbers, and the way to call its filters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from . import _native
from ._enums import Filter, Interpolation, Operation, Routine, Statistic
from ._expr import Expr, Source, Value, expr_of, is_sequence, term, terms
from ._func import Func, func_of
from ._reference import FuncRef
from ._variables import RDom


def routine(kind: Routine, values: Value | Iterable[Value]) -> tuple[Expr, ...]:
    return tuple(map(expr_of, _native.apply_routine(kind, terms(values))))


def source_of(source: Source) -> _native.Func | _native.Input:
    if not isinstance(source, Source):
        raise TypeError(f"expected a Func, a Buffer or an ImageParam, not {type(source).__name__}")
    return source._source()


def filtered(
    kind: Filter,
    sources: Sequence[Source],
    dims: Iterable[int],
    numbers: Value | Iterable[Value] = (),
    method: Interpolation = Interpolation.Linear,
) -> list[Func]:
    handles = _native.apply_filter(kind, list(map(source_of, sources)), list(dims), terms(numbers), method)
    return list(map(func_of, handles))


def _statistic(kind: Statistic, doc: str) -> Callable[..., Expr]:
    def function(*args: Any) -> Expr:
        if len(args) != 1 and not (len(args) == 2 and isinstance(args[0], RDom)):
            raise TypeError(f"{kind.name} takes optionally an RDom, and then an expression")
        return expr_of(_native.statistic(kind, args[0].domain() if len(args) == 2 else None, term(args[-1])))

    function.__name__ = function.__qualname__ = kind.name
    function.__doc__ = f"`{kind.name}([rdom,] expr)`: {doc}"
    return function


mean = _statistic(Statistic.mean, "as a float, over the domain that `expr` uses.")
variance = _statistic(Statistic.variance, "the mean of the squared distance from the mean.")
any_of = _statistic(Statistic.any, "whether it holds at some point of the domain.")
all_of = _statistic(Statistic.all, "whether it holds at every point of the domain.")


def cumsum(source: Source, dim: int = 0, start: Value = 0) -> Func:
    """The total along `dim`, from the coordinate `start` up to each point."""
    return filtered(Filter.cumsum, [source], [dim], start)[0]


def sort(values: Iterable[Value], /) -> tuple[Expr, ...]:
    """Up to 256 values, from the least."""
    return routine(Routine.sort, list(values))


def median(values: Iterable[Value], /) -> Expr:
    """The middle one of an odd number of values."""
    return expr_of(_native.apply(Operation.median, terms(list(values))))


def _operator(kind: Routine, reflected: bool = False) -> Callable[[Complex, Any], Complex]:
    def method(self: Complex, other: Any) -> Complex:
        parts = [*_parts(other), *self] if reflected else [*self, *_parts(other)]
        return Complex(routine(kind, parts))

    return method


def _parts(value: Any) -> list[Any]:
    if isinstance(value, complex):
        return [value.real, value.imag]
    return list(value) if is_sequence(value) or (isinstance(value, FuncRef) and len(value) > 1) else [value, 0]


class Complex:
    """`Complex(real, imag)`, or `Complex(f[x])` of a Func that has two values. It can be stored as such a tuple."""

    __slots__ = ("imag", "real")
    __array_ufunc__ = None

    def __init__(self, real: Any, imag: Value | None = None) -> None:
        self.real, self.imag = routine(Routine.complex_sub, [*(_parts(real) if imag is None else [real, imag]), 0, 0])

    __add__ = __radd__ = _operator(Routine.complex_add)
    __mul__ = __rmul__ = _operator(Routine.complex_mul)
    __sub__ = _operator(Routine.complex_sub)
    __rsub__ = _operator(Routine.complex_sub, reflected=True)
    __truediv__ = _operator(Routine.complex_div)
    __rtruediv__ = _operator(Routine.complex_div, reflected=True)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def exp(self) -> Complex:
        return Complex(routine(Routine.complex_exp, self))

    def __abs__(self) -> Expr:
        return routine(Routine.complex_polar, self)[0]

    def angle(self) -> Expr:
        return routine(Routine.complex_polar, self)[1]

    def __len__(self) -> int:
        return 2

    def __iter__(self) -> Iterator[Expr]:
        return iter((self.real, self.imag))

    def __repr__(self) -> str:
        return f"<halide.Complex of type {self.real.type()}>"
