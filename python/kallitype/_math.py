"""The language's functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import _native
from ._enums import Operation, Reduction, TargetArch, TargetFeature, TargetOS
from ._expr import Expr, Term, Tuple, Type, Value, expr_of, is_sequence, term, terms, words
from ._native import Node, apply
from ._reference import FuncRef
from ._types import Float, Int, UInt
from ._variables import RDom


def _applied(operation: Operation, values: Iterable[Value]) -> Expr:
    return expr_of(apply(operation, [term(value) for value in values]))


def _function(operation: Operation, count: int) -> Callable[..., Expr]:
    def function(*args: Value) -> Expr:
        if len(args) != count:
            raise TypeError(f"{operation.name} takes {count} arguments, not {len(args)}")
        return _applied(operation, args)

    function.__name__ = function.__qualname__ = operation.name
    return function


def _unary(operation: Operation) -> Callable[[Value], Expr]:
    return _function(operation, 1)


def _binary(operation: Operation) -> Callable[[Value, Value], Expr]:
    return _function(operation, 2)


def _ternary(operation: Operation) -> Callable[[Value, Value, Value], Expr]:
    return _function(operation, 3)


abs = _unary(Operation.abs)
acos = _unary(Operation.acos)
acosh = _unary(Operation.acosh)
asin = _unary(Operation.asin)
asinh = _unary(Operation.asinh)
atan = _unary(Operation.atan)
atanh = _unary(Operation.atanh)
ceil = _unary(Operation.ceil)
cos = _unary(Operation.cos)
cosh = _unary(Operation.cosh)
count_leading_zeros = _unary(Operation.count_leading_zeros)
count_trailing_zeros = _unary(Operation.count_trailing_zeros)
erf = _unary(Operation.erf)
exp = _unary(Operation.exp)
fast_cos = _unary(Operation.fast_cos)
fast_exp = _unary(Operation.fast_exp)
fast_inverse = _unary(Operation.fast_inverse)
fast_inverse_sqrt = _unary(Operation.fast_inverse_sqrt)
fast_log = _unary(Operation.fast_log)
fast_sin = _unary(Operation.fast_sin)
floor = _unary(Operation.floor)
fract = _unary(Operation.fract)
is_finite = _unary(Operation.is_finite)
is_inf = _unary(Operation.is_inf)
is_nan = _unary(Operation.is_nan)
likely = _unary(Operation.likely)
log = _unary(Operation.log)
logical_not = _unary(Operation.logical_not)
popcount = _unary(Operation.popcount)
round = _unary(Operation.round)
sin = _unary(Operation.sin)
sinh = _unary(Operation.sinh)
sqrt = _unary(Operation.sqrt)
strict_float = _unary(Operation.strict_float)
tan = _unary(Operation.tan)
tanh = _unary(Operation.tanh)
trunc = _unary(Operation.trunc)
cbrt = _unary(Operation.cbrt)
exp2 = _unary(Operation.exp2)
expm1 = _unary(Operation.expm1)
log10 = _unary(Operation.log10)
log1p = _unary(Operation.log1p)
log2 = _unary(Operation.log2)
sign = _unary(Operation.sign)
copysign = _binary(Operation.copysign)
absd = _binary(Operation.absd)
atan2 = _binary(Operation.atan2)
div_round_to_zero = _binary(Operation.div_round_to_zero)
fast_pow = _binary(Operation.fast_pow)
halving_add = _binary(Operation.halving_add)
halving_sub = _binary(Operation.halving_sub)
hypot = _binary(Operation.hypot)
mod_round_to_zero = _binary(Operation.mod_round_to_zero)
pow = _binary(Operation.pow)
rounding_halving_add = _binary(Operation.rounding_halving_add)
saturating_add = _binary(Operation.saturating_add)
saturating_sub = _binary(Operation.saturating_sub)
widen_right_add = _binary(Operation.widen_right_add)
widen_right_mul = _binary(Operation.widen_right_mul)
widen_right_sub = _binary(Operation.widen_right_sub)
widening_add = _binary(Operation.widening_add)
widening_mul = _binary(Operation.widening_mul)
widening_sub = _binary(Operation.widening_sub)
rounding_shift_left = _binary(Operation.rounding_shift_left)
rounding_shift_right = _binary(Operation.rounding_shift_right)
widening_shift_left = _binary(Operation.widening_shift_left)
widening_shift_right = _binary(Operation.widening_shift_right)
clamp = _ternary(Operation.clamp)
unsafe_promise_clamped = _ternary(Operation.unsafe_promise_clamped)
fma = _ternary(Operation.fma)
lerp = _ternary(Operation.lerp)
mul_shift_right = _ternary(Operation.mul_shift_right)
rounding_mul_shift_right = _ternary(Operation.rounding_mul_shift_right)
likely_if_innermost = likely


def _extreme(operation: Operation, args: Sequence[Value]) -> Expr:
    if len(args) < 2:
        raise ValueError(f"{operation.name}() must have at least 2 arguments")
    return _applied(operation, args)


def min(*args: Value) -> Expr:
    """The least of two or more values. An int among them is an int32."""
    return _extreme(Operation.min, args)


def max(*args: Value) -> Expr:
    """The greatest of two or more values. An int among them is an int32."""
    return _extreme(Operation.max, args)


def _is_tuple(value: object) -> bool:
    return len(value._terms()) > 1 if isinstance(value, FuncRef) else is_sequence(value)


def _choices(args: Iterable[Any]) -> list[tuple[list[Term], bool]]:
    return [(terms(each), _is_tuple(each)) for each in args]


def select(*args: Any) -> Any:
    """`select(condition, value, ..., otherwise)`: the value of the first condition that holds. All are evaluated.

    The values may be tuples, and the conditions then too.
    """
    if len(args) < 3 or len(args) % 2 == 0:
        raise ValueError("select() takes an odd number of arguments: conditions and values in turn, then a last value")
    if not any(map(_is_tuple, args)):
        return _applied(Operation.select, args)
    return tuple(map(expr_of, _native.select_tuples(_choices(args))))


def mux(selector: Value, choices: Any, /) -> Any:
    """`choices[selector]`, or the last choice if that is out of range. The choices may be tuples."""
    choices = list(choices)
    if not any(map(_is_tuple, choices)):
        return _applied(Operation.mux, [selector, *choices])
    return Tuple(map(expr_of, _native.mux_tuples([([term(selector)], False), *_choices(choices)])))


def cast(type: Type, value: Value, /) -> Expr:
    """Converts a value. Integers wrap; floats are truncated, and saturate."""
    return expr_of(Node.cast(type, term(value)))


def saturating_cast(type: Type, value: Value, /) -> Expr:
    """The nearest value that `type` has."""
    return expr_of(Node.saturating_cast(type, term(value)))


def reinterpret(type: Type, value: Value, /) -> Expr:
    """The same bits as another type."""
    return expr_of(Node.reinterpret(type, term(value)))


i8, i16, i32, i64 = (functools.partial(cast, Int(bits)) for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (functools.partial(cast, UInt(bits)) for bits in (8, 16, 32, 64))
f32, f64 = (functools.partial(cast, Float(bits)) for bits in (32, 64))
i8_sat, i16_sat, i32_sat, i64_sat = (functools.partial(saturating_cast, Int(bits)) for bits in (8, 16, 32, 64))
u8_sat, u16_sat, u32_sat, u64_sat = (functools.partial(saturating_cast, UInt(bits)) for bits in (8, 16, 32, 64))


def extract_bits(type: Type, value: Value, lowest: Value, /) -> Expr:
    """The bits of `value` from `lowest` up."""
    return expr_of(Node.extract_bits(type, term(value), term(lowest)))


def concat_bits(parts: Sequence[Value], /) -> Expr:
    """The bits of `parts` side by side, the first lowest."""
    return expr_of(apply(Operation.concat_bits, terms(parts)))


def undef(type: Type, /) -> Expr:
    """A value whose store leaves the element as it was."""
    return expr_of(Node.undef(type))


def scatter(values: Sequence[Value], /) -> Expr:
    """Makes an update store once for each of `values`, after it has computed them all."""
    return expr_of(apply(Operation.bundle, terms(values)))


gather = scatter


def _random(operation: Operation, seed: Value | None) -> Expr:
    return _applied(operation, [] if seed is None else [seed])


def random_float(seed: Value | None = None) -> Expr:
    """A float32 from 0 up to but not including 1, which depends only on the call, the point and the seed."""
    return _random(Operation.random_float, seed)


def random_int(seed: Value | None = None) -> Expr:
    return _random(Operation.random_int, seed)


def random_uint(seed: Value | None = None) -> Expr:
    return _random(Operation.random_uint, seed)


def memoize_tag(result: Value, *tags: Value) -> Expr:
    """`result`. Tags are not needed, since `memoize` keys on everything that a Func depends on."""
    return Expr(result)


def print(value: Value, /, *message: Value | str) -> Expr:
    """`value`, after printing it and `message` on a line each time that it is computed."""
    return print_when(True, value, *message)


def print_when(condition: Value, value: Value, /, *message: Value | str) -> Expr:
    """As `print`, only where `condition` holds."""
    return expr_of(Node.print_when(term(condition), term(value), words(message)))


def require(condition: Value, value: Value, *message: Value | str) -> Expr:
    """`value`; but where `condition` does not hold, the run fails with `message`."""
    return expr_of(Node.require(term(condition), term(value), words(message)))


def _reduce(kind: Reduction, args: Sequence[Any], rdom: RDom | None, expr: Value | None, name: str) -> tuple[Expr, ...]:
    given: list[Any] = [each for each in (rdom, *args, expr) if each is not None]
    if given and isinstance(given[-1], str):
        name = given.pop()
    if len(given) != 1 and not (len(given) == 2 and isinstance(given[0], RDom)):
        raise TypeError(f"{kind.name} takes optionally an RDom, then an expression, and optionally a name")
    domain = given[0].domain() if len(given) == 2 else None
    return tuple(map(expr_of, _native.Func.reduce(kind, name or "", domain, term(given[-1]))))


def _reduction(kind: Reduction) -> Callable[..., Expr]:
    def function(*args: Any, rdom: RDom | None = None, expr: Value | None = None, name: str = kind.name) -> Expr:
        return _reduce(kind, args, rdom, expr, name)[0]

    function.__name__ = kind.name
    function.__doc__ = f"`{kind.name}([rdom,] expr[, name])`, over the domain that `expr` uses."
    return function


sum = _reduction(Reduction.sum)
product = _reduction(Reduction.product)
minimum = _reduction(Reduction.minimum)
maximum = _reduction(Reduction.maximum)


def argmin(*args: Any, rdom: RDom | None = None, expr: Value | None = None, name: str = "argmin") -> tuple[Expr, ...]:
    """The coordinates in the domain of the first least value, and then that value."""
    return _reduce(Reduction.argmin, args, rdom, expr, name)


def argmax(*args: Any, rdom: RDom | None = None, expr: Value | None = None, name: str = "argmax") -> tuple[Expr, ...]:
    """The coordinates in the domain of the first greatest value, and then that value."""
    return _reduce(Reduction.argmax, args, rdom, expr, name)


def _evaluate(expr: Any, may_use_gpu: bool) -> Any:
    values = tuple(_native.evaluate(terms(expr), may_use_gpu))
    return values if _is_tuple(expr) else values[0]


def evaluate(expr: Any) -> Any:
    """The value of an expression that has no variables, or the values of a tuple of them."""
    return _evaluate(expr, may_use_gpu=False)


def evaluate_may_gpu(expr: Any) -> Any:
    """As `evaluate`, on a GPU if `HL_JIT_TARGET` names one."""
    return _evaluate(expr, may_use_gpu=True)


def target_arch_is(arch: TargetArch, /) -> Expr:
    return expr_of(Node.target_arch_is(arch))


def target_os_is(os: TargetOS, /) -> Expr:
    return expr_of(Node.target_os_is(os))


def target_has_feature(feature: TargetFeature, /) -> Expr:
    return expr_of(Node.target_has_feature(feature))


def target_natural_vector_size(type: Type, /) -> Expr:
    return expr_of(Node.target_natural_vector_size(type))


def target_bits() -> Expr:
    return expr_of(Node.target_bits())
