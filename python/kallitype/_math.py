"""The language's functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import _native
from ._enums import TargetArch, TargetFeature, TargetOS
from ._errors import error
from ._expr import Expr, Term, Tuple, Value, expr_of, is_sequence, term, terms, typed
from ._func import Func, lambda_func
from ._native import apply, apply_typed
from ._reference import FuncRef
from ._target import get_jit_target_from_environment
from ._types import Float, Int, Type, UInt
from ._variables import RDom


def _function(name: str, *conversions: Callable[[Value], Term]) -> Callable[..., Expr]:
    """The operation `name`, which takes one argument for each of `conversions`."""

    def function(*args: Value) -> Expr:
        if len(args) != len(conversions):
            raise TypeError(f"{name} takes {len(conversions)} arguments, not {len(args)}")
        return expr_of(apply(name, [convert(arg) for convert, arg in zip(conversions, args)]))

    function.__name__ = function.__qualname__ = name
    return function


def _unary(name: str) -> Callable[[Value], Expr]:
    return _function(name, term)


def _binary(name: str) -> Callable[[Value, Value], Expr]:
    return _function(name, typed, typed)


def _shift(name: str) -> Callable[[Value, Value], Expr]:
    return _function(name, typed, term)


abs = _unary("abs")
acos = _unary("acos")
acosh = _unary("acosh")
asin = _unary("asin")
asinh = _unary("asinh")
atan = _unary("atan")
atanh = _unary("atanh")
ceil = _unary("ceil")
cos = _unary("cos")
cosh = _unary("cosh")
count_leading_zeros = _unary("count_leading_zeros")
count_trailing_zeros = _unary("count_trailing_zeros")
erf = _unary("erf")
exp = _unary("exp")
fast_cos = _unary("fast_cos")
fast_exp = _unary("fast_exp")
fast_inverse = _unary("fast_inverse")
fast_inverse_sqrt = _unary("fast_inverse_sqrt")
fast_log = _unary("fast_log")
fast_sin = _unary("fast_sin")
floor = _unary("floor")
fract = _unary("fract")
is_finite = _unary("is_finite")
is_inf = _unary("is_inf")
is_nan = _unary("is_nan")
likely = _unary("likely")
log = _unary("log")
logical_not = _unary("logical_not")
popcount = _unary("popcount")
round = _unary("round")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
strict_float = _unary("strict_float")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")
absd = _binary("absd")
atan2 = _binary("atan2")
div_round_to_zero = _binary("div_round_to_zero")
fast_pow = _binary("fast_pow")
halving_add = _binary("halving_add")
halving_sub = _binary("halving_sub")
hypot = _binary("hypot")
mod_round_to_zero = _binary("mod_round_to_zero")
pow = _binary("pow")
rounding_halving_add = _binary("rounding_halving_add")
saturating_add = _binary("saturating_add")
saturating_sub = _binary("saturating_sub")
widen_right_add = _binary("widen_right_add")
widen_right_mul = _binary("widen_right_mul")
widen_right_sub = _binary("widen_right_sub")
widening_add = _binary("widening_add")
widening_mul = _binary("widening_mul")
widening_sub = _binary("widening_sub")
rounding_shift_left = _shift("rounding_shift_left")
rounding_shift_right = _shift("rounding_shift_right")
widening_shift_left = _shift("widening_shift_left")
widening_shift_right = _shift("widening_shift_right")
clamp: Callable[[Value, Value, Value], Expr] = _function("clamp", term, term, term)
unsafe_promise_clamped: Callable[[Value, Value, Value], Expr] = _function("unsafe_promise_clamped", term, term, term)
lerp: Callable[[Value, Value, Value], Expr] = _function("lerp", term, term, term)
mul_shift_right: Callable[[Value, Value, Value], Expr] = _function("mul_shift_right", typed, typed, term)
rounding_mul_shift_right: Callable[[Value, Value, Value], Expr] = _function(
    "rounding_mul_shift_right", typed, typed, term
)
likely_if_innermost = likely


def _extreme(name: str, args: Sequence[Value]) -> Expr:
    if len(args) < 2:
        raise ValueError(f"{name}() must have at least 2 arguments")
    rest = functools.reduce(lambda later, each: apply(name, (each, later)), map(typed, reversed(args)))
    return expr_of(_native.Node(rest))


def min(*args: Value) -> Expr:
    """The least of two or more values. An int among them is an int32."""
    return _extreme("min", args)


def max(*args: Value) -> Expr:
    """The greatest of two or more values. An int among them is an int32."""
    return _extreme("max", args)


def _is_tuple(value: object) -> bool:
    return len(value) > 1 if isinstance(value, FuncRef) else is_sequence(value)


def _columns(name: str, rows: Sequence[list[Term]], shared: Iterable[int]) -> Iterable[Sequence[Term]]:
    """The arguments for each element of a tuple. The rows at `shared` may have one value for all."""
    size, single = len(rows[-1]), {index for index in shared if len(rows[index]) == 1}
    if any(len(row) != size for index, row in enumerate(rows) if index not in single):
        raise error(f"the tuples in {name} must all have the same size")
    return zip(*(row * size if index in single else row for index, row in enumerate(rows)))


def select(*args: Any) -> Any:
    """`select(condition, value, ..., otherwise)`: the value of the first condition that holds. All are evaluated.

    The values may be tuples, and the conditions then too.
    """
    if len(args) < 3 or len(args) % 2 == 0:
        raise ValueError("select() takes an odd number of arguments: conditions and values in turn, then a last value")
    if not any(map(_is_tuple, args)):
        return expr_of(apply("select", [term(each) for each in args]))
    conditions = range(0, len(args) - 1, 2)
    if len({_is_tuple(args[index]) for index in conditions}) > 1:
        raise error("the conditions of select must all be tuples, or all be single values")
    columns = _columns("select", [terms(each) for each in args], conditions)
    return tuple(expr_of(apply("select", column)) for column in columns)


def mux(selector: Value, choices: Any, /) -> Any:
    """`choices[selector]`, or the last choice if that is out of range. The choices may be tuples."""
    choices = list(choices)
    if not any(map(_is_tuple, choices)):
        return expr_of(apply("mux", [term(selector), *terms(choices)]))
    columns = _columns("mux", [[term(selector)], *map(terms, choices)], [0])
    return Tuple([expr_of(apply("mux", column)) for column in columns])


def cast(type: Type, value: Value, /) -> Expr:
    """Converts a value. Integers wrap; floats are truncated, and saturate."""
    return expr_of(apply_typed("cast", type, (term(value),)))


def saturating_cast(type: Type, value: Value, /) -> Expr:
    """The nearest value that `type` has."""
    return expr_of(apply_typed("saturating_cast", type, (term(value),)))


def reinterpret(type: Type, value: Value, /) -> Expr:
    """The same bits as another type."""
    return expr_of(apply_typed("reinterpret", type, (term(value),)))


i8, i16, i32, i64 = (functools.partial(cast, Int(bits)) for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (functools.partial(cast, UInt(bits)) for bits in (8, 16, 32, 64))
f32, f64 = (functools.partial(cast, Float(bits)) for bits in (32, 64))
i8_sat, i16_sat, i32_sat, i64_sat = (functools.partial(saturating_cast, Int(bits)) for bits in (8, 16, 32, 64))
u8_sat, u16_sat, u32_sat, u64_sat = (functools.partial(saturating_cast, UInt(bits)) for bits in (8, 16, 32, 64))


def extract_bits(type: Type, value: Value, lowest: Value, /) -> Expr:
    """The bits of `value` from `lowest` up."""
    return expr_of(apply_typed("extract_bits", type, (term(value), term(lowest))))


def concat_bits(parts: Sequence[Value], /) -> Expr:
    """The bits of `parts` side by side, the first lowest."""
    return expr_of(apply("concat_bits", terms(parts)))


def undef(type: Type, /) -> Expr:
    """A value whose store leaves the element as it was."""
    return expr_of(apply_typed("undef", type, ()))


def scatter(values: Sequence[Value], /) -> Expr:
    """Makes an update store once for each of `values`, after it has computed them all."""
    return expr_of(apply("bundle", terms(values)))


gather = scatter


def _random(name: str, seed: Value | None) -> Expr:
    return expr_of(apply(name, [] if seed is None else [term(seed)]))


def random_float(seed: Value | None = None) -> Expr:
    """A float32 from 0 up to but not including 1, which depends only on the call, the point and the seed."""
    return _random("random_float", seed)


def random_int(seed: Value | None = None) -> Expr:
    return _random("random_int", seed)


def random_uint(seed: Value | None = None) -> Expr:
    return _random("random_uint", seed)


def memoize_tag(result: Value, *tags: Value) -> Expr:
    """`result`. Tags are not needed, since `memoize` keys on everything that a Func depends on."""
    return Expr(result)


def words(message: Iterable[Value | str]) -> list[Term | str]:
    return [word if isinstance(word, str) else term(word) for word in message]


def print(value: Value, /, *message: Value | str) -> Expr:
    """`value`, after printing it and `message` on a line each time that it is computed."""
    return print_when(True, value, *message)


def print_when(condition: Value, value: Value, /, *message: Value | str) -> Expr:
    """As `print`, only where `condition` holds."""
    return expr_of(_native.with_message(term(condition), term(value), words(message), required=False))


def require(condition: Value, value: Value, *message: Value | str) -> Expr:
    """`value`; but where `condition` does not hold, the run fails with `message`."""
    return expr_of(_native.with_message(term(condition), term(value), words(message), required=True))


def _reduce(kind: str, args: Sequence[Any], rdom: RDom | None, expr: Value | None, name: str) -> tuple[Expr, ...]:
    given: list[Any] = [each for each in (rdom, *args, expr) if each is not None]
    if given and isinstance(given[-1], str):
        name = given.pop()
    if len(given) != 1 and not (len(given) == 2 and isinstance(given[0], RDom)):
        raise TypeError(f"{kind} takes optionally an RDom, then an expression, and optionally a name")
    domain = given[0].domain() if len(given) == 2 else None
    return tuple(map(expr_of, Func(name)._handle.reduce(kind, domain, term(given[-1]))))


def _reduction(kind: str) -> Callable[..., Expr]:
    def function(*args: Any, rdom: RDom | None = None, expr: Value | None = None, name: str = kind) -> Expr:
        return _reduce(kind, args, rdom, expr, name)[0]

    function.__name__, function.__doc__ = kind, f"`{kind}([rdom,] expr[, name])`, over the domain that `expr` uses."
    return function


sum, product, minimum, maximum = map(_reduction, ("sum", "product", "minimum", "maximum"))


def argmin(*args: Any, rdom: RDom | None = None, expr: Value | None = None, name: str = "argmin") -> tuple[Expr, ...]:
    """The coordinates in the domain of the first least value, and then that value."""
    return _reduce("argmin", args, rdom, expr, name)


def argmax(*args: Any, rdom: RDom | None = None, expr: Value | None = None, name: str = "argmax") -> tuple[Expr, ...]:
    """The coordinates in the domain of the first greatest value, and then that value."""
    return _reduce("argmax", args, rdom, expr, name)


def _evaluate(expr: Any, on_gpu: bool) -> Any:
    func = lambda_func(expr)
    if on_gpu:
        func.gpu_single_thread()
    results = func.realize()
    values = tuple(each[()] for each in (results if isinstance(results, tuple) else [results]))
    return values if _is_tuple(expr) else values[0]


def evaluate(expr: Any) -> Any:
    """The value of an expression that has no variables, or the values of a tuple of them."""
    return _evaluate(expr, on_gpu=False)


def evaluate_may_gpu(expr: Any) -> Any:
    """As `evaluate`, on a GPU if `HL_JIT_TARGET` names one."""
    return _evaluate(expr, get_jit_target_from_environment().has_gpu_feature())


def target_arch_is(arch: TargetArch, /) -> Expr:
    return expr_of(_native.target_query("arch", arch))


def target_os_is(os: TargetOS, /) -> Expr:
    return expr_of(_native.target_query("os", os))


def target_has_feature(feature: TargetFeature, /) -> Expr:
    return expr_of(_native.target_query("feature", feature))


def target_natural_vector_size(type: Type, /) -> Expr:
    return expr_of(_native.target_query("vector_size", type))


def target_bits() -> Expr:
    return expr_of(_native.target_query("bits", None))
