"""Funcs and their stages, with the directives that have several forms or that return one of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

from . import _native
from ._buffer import Buffer
from ._compile import Compilable, restored
from ._directives import FuncDirectives
from ._enums import DeviceAPI, NameMangling
from ._errors import checked
from ._expr import EvictionKey, Expr, Region, Source, Term, Type, Value, bounds_of, expr_of, term, terms
from ._reference import Accumulation, FuncRef
from ._shape import OutputImageParam, output_of
from ._stage import LoopLevel, Scheduled, level, loops
from ._variables import Loop, RVar, Var, loop, rvar_of, var_of


class _Specializable(Scheduled):
    __slots__ = ()

    def specialize(self, condition: Value) -> Stage:
        """A copy of this stage's schedule so far, which is used when `condition` holds."""
        return _stage_of(self._stage.specialize(term(condition)))


class Func(_Specializable, FuncDirectives, Compilable, Source):
    """A function over a grid of integers: `f[x, y] = ...` defines it, and later assignments update it.

    `Func(name)`; `Func(required_types, required_dimensions, name)`, whose definition must agree; or `Func(source)`,
    which is an Expr, a Buffer or an ImageParam as a function of the implicit variables.
    """

    __slots__ = ("__weakref__", "_handle", "_own_pipeline")

    def __init__(
        self,
        source: Any = None,
        required_dimensions: int = -1,
        name: str | None = None,
        *,
        required_type: Type | None = None,
        required_types: Sequence[Type] = (),
    ) -> None:
        if isinstance(source, Type | list | tuple):
            required_types = [source] if isinstance(source, Type) else source
        elif isinstance(source, Source) and isinstance(handle := source._source(), _native.Input):
            return self._adopt(_native.Func.of_input(handle))
        elif isinstance(source, str):
            name = source
        elif source is not None:
            return self._adopt(_native.Func.of_values(name or "", terms(source)))
        types = required_types if required_type is None else [required_type]
        self._adopt(_native.Func(name or "", types, None if required_dimensions < 0 else required_dimensions))

    def _adopt(self, handle: _native.Func) -> None:
        self._handle = handle
        self._stage = _native.Stage(handle, None)
        self._own_pipeline: _native.Pipeline | None = None

    def _source(self) -> _native.Func:
        return self._handle

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, self._saved()

    @property
    def _pipeline(self) -> _native.Pipeline:  # type: ignore[override]
        if self._own_pipeline is None:
            self._own_pipeline = _native.Pipeline([self._handle])
        return self._own_pipeline

    def __getitem__(self, index: Value | Iterable[Value]) -> FuncRef:
        return FuncRef(self._handle, terms(index))

    def __setitem__(self, index: Value | Iterable[Value], values: Value | Iterable[Value]) -> None:
        if isinstance(values, Accumulation):
            values.assign(self._handle, terms(index))
        else:
            self._handle.define(terms(index), terms(values))

    # Without this, iteration would go on for ever through __getitem__.
    __iter__ = None

    def __repr__(self) -> str:
        return f"<halide.Func '{self.name()}'>"

    def name(self) -> str:
        return self._handle.name

    def defined(self) -> bool:
        return self._handle.defined

    def dimensions(self) -> int:
        return self._handle.rank

    def args(self) -> list[Var]:
        return [var_of(node) for node in self._handle.args]

    def outputs(self) -> int:
        """How many values it has at each point."""
        return len(self._handle.types)

    def types(self) -> list[Type]:
        return self._handle.types

    def type(self) -> Type:
        return self._handle.only_type()

    def values(self) -> tuple[Expr, ...]:
        return tuple(map(expr_of, self._handle.values(None)))

    def value(self) -> Expr:
        return expr_of(self._handle.only_value(None))

    def has_update_definition(self) -> bool:
        return self._handle.update_count > 0

    def num_update_definitions(self) -> int:
        return self._handle.update_count

    def update(self, idx: int = 0) -> Stage:
        """The update with this number, to be scheduled."""
        return _stage_of(_native.Stage(self._handle, idx))

    def update_args(self, idx: int = 0) -> list[Expr]:
        return list(map(expr_of, self._handle.site(idx)))

    def update_values(self, idx: int = 0) -> tuple[Expr, ...]:
        return tuple(map(expr_of, self._handle.values(idx)))

    def update_value(self, idx: int = 0) -> Expr:
        return expr_of(self._handle.only_value(idx))

    def rvars(self, idx: int = 0) -> list[RVar]:
        return list(map(rvar_of, self._handle.axes(idx)))

    def output_buffers(self) -> list[OutputImageParam]:
        return list(map(output_of, self._handle.output_shapes()))

    def output_buffer(self) -> OutputImageParam:
        """The shape that this Func has as an output, to be used or constrained."""
        return output_of(self._handle.only_output())

    def define_extern(
        self,
        function_name: str,
        params: Sequence[Any],
        types: Type | Sequence[Type] | None = None,
        arguments: int | Sequence[Var] | None = None,
        mangling: NameMangling = NameMangling.Default,
        device_api: DeviceAPI = DeviceAPI.Host,
        *,
        type: Type | None = None,
        dimensionality: int | None = None,
    ) -> None:
        """Makes this a Func that a C function of the process computes, with Halide's convention for extern stages."""
        types = type or types
        arguments = dimensionality if arguments is None else arguments
        if types is None or arguments is None:
            raise TypeError("define_extern needs the types, and the variables or their number")
        names = map(Var.implicit, range(arguments)) if isinstance(arguments, int) else arguments
        self._handle.define_extern(
            function_name,
            [ExternFuncArgument(each)._native_form() for each in params],
            [types] if isinstance(types, Type) else types,
            [name._node for name in names],
            mangling,
            device_api,
        )

    def is_extern(self) -> bool:
        return self._handle.extern_name is not None

    def extern_function_name(self) -> str:
        return self._handle.extern_name or ""

    def in_(self, f: Func | Sequence[Func] | None = None, *, fs: Sequence[Func] | None = None) -> Func:
        """A Func that copies this one, which `f` (by default, every consumer) calls in its place."""
        return wrapper(self, fs if f is None else f)

    def clone_in(self, f: Func | Sequence[Func] = (), *, fs: Sequence[Func] = ()) -> Func:
        """A copy of this Func's definitions and schedule, which `f` calls in its place."""
        return func_of(self._handle.clone_in(func_handles(f or fs)))

    def tile_steps(self, var: Var, count: Value) -> Func:
        """Has this recurrence take `count` steps along `var` at a time. Compute the result for each tile."""
        return func_of(self._handle.tile_steps(var._node, term(count)))

    def split_scan(self, old: Var, outer: Var, inner: Var, size: Value) -> tuple[Func, Func]:
        """Splits this scan into independent blocks. Gives the total of each block, and what each starts from."""
        totals, carry = self._handle.split_scan(old._node, outer._node, inner._node, term(size))
        return func_of(totals), func_of(carry)

    def fuse_reductions(self, size: Value) -> list[Func]:
        """Has a maximum that this Func uses, and the sums that depend on it, run in one pass over blocks of terms.

        Gives the Func of all their results, and then that of the blocks of each.
        """
        return [func_of(made) for made in self._handle.fuse_reductions(term(size))]

    def pack_factors(
        self, column: Var, r: Loop, ri: RVar, group: Value, left: Type, right: Type, multiple: Value = 1
    ) -> list[Func]:
        """Has this sum of products read copies of its factors, in which each `group` of steps along `r` is together.

        Gives the two copies, and then, if one is stored with a bias, the Func that sums the other.
        """
        sizes = [term(group), term(multiple)]
        packed = self._handle.pack_factors([loop(column), loop(r), loop(ri)], sizes, [left, right])
        return [func_of(made) for made in packed]

    def record_steps(self) -> Func:
        """Has this result of `iterate` read a recurrence, which it gives, whose last dimension counts the steps."""
        return func_of(self._handle.record_steps())

    def compute_at(
        self,
        f: Func | LoopLevel | None = None,
        var: Loop | None = None,
        *,
        rvar: Loop | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Computes, in each iteration of `f`'s loop `var`, what that iteration needs."""
        self._stage.give.compute_at(level(loop_level or f, rvar if var is None else var))
        return self

    def store_at(
        self,
        f: Func | LoopLevel | None = None,
        var: Loop | None = None,
        *,
        rvar: Loop | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Keeps values for a whole iteration of `f`'s loop `var`, so that inner iterations can reuse them."""
        self._stage.give.store_at(level(loop_level or f, rvar if var is None else var))
        return self

    def hoist_storage(
        self,
        f: Func | LoopLevel | None = None,
        var: Loop | None = None,
        *,
        rvar: Loop | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Allocates once for each iteration of `f`'s loop `var`, and reuses the memory but not the values."""
        self._stage.give.hoist_storage(level(loop_level or f, rvar if var is None else var))
        return self

    def set_estimates(self, estimates: Region) -> Self:
        """As `set_estimate`, with a min and an extent for each dimension."""
        self._handle.set_estimates(bounds_of(estimates))
        return self

    def reorder_storage(self, *args: Var | Sequence[Var], dims: Sequence[Var] = ()) -> Self:
        """Lays these dimensions out in this order, innermost first."""
        self._stage.give.reorder_storage(loops(args or dims))
        return self

    def memoize(self, eviction_key: EvictionKey | Value | None = None) -> Self:
        """Keeps values between runs, for as long as the parameters that they depend on stay the same."""
        key = eviction_key if isinstance(eviction_key, EvictionKey) else EvictionKey(eviction_key)
        self._stage.give.memoize(key._key)
        return self

    def expect(
        self, buffer: Source, dim: int, min: int | None = None, extent: int | None = None, stride: int | None = None
    ) -> Self:
        """Where the Func is an output, compiles for these constants in a dimension of an input or output. Other
        buffers run a second, general form of the code. Halide has no such method.
        """
        self._stage.give.expect(checked(buffer, Source)._source(), dim, min, extent, stride)
        return self

    def copy_to_device(self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """Accepted for a Func that only copies another. The copy between memories is made when it is first read."""
        self._handle.copy_between_memories()
        return self

    def copy_to_host(self) -> Self:
        """As `copy_to_device`."""
        return self.copy_to_device(DeviceAPI.Host)


class Stage(_Specializable):
    """One definition of a Func, or a specialisation of it."""

    __slots__ = ()

    def __init__(self, func: Scheduled, /) -> None:
        self._stage = checked(func, Scheduled)._stage

    def name(self) -> str:
        return self._stage.name

    def dump_argument_list(self) -> str:
        return f"Vars: {' '.join(self._stage.loops())}\n"

    def unscheduled(self) -> None:
        """Says that this update was left with no directives on purpose."""
        self._stage.give.unscheduled()

    def rfactor(self, r: Any = None, v: Var | None = None, *, preserved: Sequence[tuple[RVar, Var]] = ()) -> Func:
        """Moves an associative update into a new Func of partial results, with a dimension `v` for each loop `r`."""
        pairs = (preserved if r is None else r) if v is None else [(r, v)]
        return func_of(self._stage.rfactor([(loop(old), loop(new)) for old, new in pairs]))


def _stage_of(handle: _native.Stage) -> Stage:
    made = object.__new__(Stage)
    made._stage = handle
    return made


def _unpickle(data: bytes, bound: Sequence[Buffer | None]) -> Func:
    return func_of(restored(data, bound).outputs[0])


def func_of(handle: _native.Func) -> Func:
    made = object.__new__(Func)
    made._adopt(handle)
    return made


def func_handles(funcs: Func | Sequence[Func]) -> list[_native.Func]:
    return [checked(each, Func)._handle for each in ([funcs] if isinstance(funcs, Func) else funcs)]


def wrapper(source: Source, consumers: Func | Sequence[Func] | None) -> Func:
    return func_of(_native.Func.wrapper(source._source(), None if consumers is None else func_handles(consumers)))


def funcs(names: str) -> tuple[Func, ...]:
    """A Func for each word of `names`."""
    return tuple(map(Func, names.split()))


def lambda_func(*args: Any) -> Func:
    """`lambda_func(x, y, value)` is a Func of `x`, `y` and any implicit variables in `value`."""
    if not args:
        raise ValueError("lambda_func takes variables and then a value")
    variables = [checked(each, Var)._node for each in args[:-1]]
    return func_of(_native.Func.lambda_func(variables, terms(args[-1])))


class ExternFuncArgument:
    """What an extern Func is passed. A Func, Buffer, ImageParam or scalar serves wherever this does."""

    __slots__ = ("_value",)

    def __init__(self, value: Any = None, /) -> None:
        if isinstance(value, ExternFuncArgument):
            value = value._value
        self._value: Any = value if isinstance(value, Source | None) else Expr(value)

    def defined(self) -> bool:
        return self._value is not None

    def is_func(self) -> bool:
        return isinstance(self._value, Func)

    def is_expr(self) -> bool:
        return isinstance(self._value, Expr)

    def is_buffer(self) -> bool:
        return isinstance(self._value, Buffer)

    def is_image_param(self) -> bool:
        return isinstance(self._value, OutputImageParam)

    def _native_form(self) -> _native.Func | _native.Input | Term:
        return self._value._source() if isinstance(self._value, Source) else term(self._value)
