"""Funcs: their definitions, and the directives that say where they are computed and stored."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from . import _native
from ._buffer import Buffer
from ._compile import Compilable
from ._enums import DeviceAPI, MemoryType, NameMangling
from ._errors import error
from ._expr import EvictionKey, Expr, Region, Term, Value, expr_of, optional_term, ranges, term, terms
from ._image import ImageParam, OutputImageParam, output_of
from ._names import name_or_fresh
from ._reference import Accumulation, FuncRef
from ._stage import LoopLevel, Scheduled, Stage, api_name, checked, level, loops, stage_of
from ._types import Type, type_of
from ._variables import Loop, RVar, Var, loop, rvar_of, var_of


class Func(Scheduled, Compilable):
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
        elif isinstance(source, Buffer | ImageParam):
            return self._adopt(source._input().to_func())
        elif isinstance(source, str):
            name = source
        elif source is not None:
            return self._adopt(_native.Func.of(name_or_fresh(name, "f"), [], terms(source)))
        types = required_types if required_type is None else [required_type]
        self._adopt(
            _native.Func(name_or_fresh(name, "f"), types, None if required_dimensions < 0 else required_dimensions)
        )

    def _adopt(self, handle: _native.Func) -> None:
        self._handle, self._stage = handle, _native.Stage(handle, 0)
        self._own_pipeline: _native.Pipeline | None = None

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
        return [type_of(key) for key in self._handle.types]

    def _only(self, method: str) -> int:
        if self.outputs() != 1:
            raise error(f"{self.name()} has {self.outputs()} values at each point; use {method}s() for {method}()")
        return 0

    def type(self) -> Type:
        return self.types()[self._only("type")]

    def values(self) -> tuple[Expr, ...]:
        return tuple(map(expr_of, self._handle.definition(0)[1]))

    def value(self) -> Expr:
        return self.values()[self._only("value")]

    def has_update_definition(self) -> bool:
        return self._handle.updates > 0

    def num_update_definitions(self) -> int:
        return self._handle.updates

    def _update_number(self, idx: int) -> int:
        if not 0 <= idx < self._handle.updates:
            raise error(f"{self.name()} has {self._handle.updates} updates, so none is number {idx}")
        return idx + 1

    def update(self, idx: int = 0) -> Stage:
        """The update with this number, to be scheduled."""
        return stage_of(_native.Stage(self._handle, self._update_number(idx)))

    def update_args(self, idx: int = 0) -> list[Expr]:
        return list(map(expr_of, self._handle.definition(self._update_number(idx))[0]))

    def update_values(self, idx: int = 0) -> tuple[Expr, ...]:
        return tuple(map(expr_of, self._handle.definition(self._update_number(idx))[1]))

    def update_value(self, idx: int = 0) -> Expr:
        return self.update_values(idx)[self._only("update_value")]

    def rvars(self, idx: int = 0) -> list[RVar]:
        return list(map(rvar_of, self._handle.definition(self._update_number(idx))[2]))

    def output_buffers(self) -> list[OutputImageParam]:
        return list(map(output_of, self._handle.output_shapes()))

    def output_buffer(self) -> OutputImageParam:
        """The shape that this Func has as an output, to be used or constrained."""
        return self.output_buffers()[self._only("output_buffer")]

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
        types, arguments = type or types, dimensionality if arguments is None else arguments
        if types is None or arguments is None:
            raise TypeError("define_extern needs the types, and the variables or their number")
        if mangling is NameMangling.CPlusPlus:
            raise error(f'C++ name mangling is not supported; declare {function_name} as extern "C"')
        names = map(Var.implicit, range(arguments)) if isinstance(arguments, int) else arguments
        self._handle.define_extern(
            function_name,
            [ExternFuncArgument(each)._native_form() for each in params],
            [types] if isinstance(types, Type) else types,
            [name._node for name in names],
            None if device_api is DeviceAPI.Host else [api_name(device_api)],
        )

    def is_extern(self) -> bool:
        return self._handle.extern_name is not None

    def extern_function_name(self) -> str:
        return self._handle.extern_name or ""

    def in_(self, f: Func | Sequence[Func] | None = None, *, fs: Sequence[Func] | None = None) -> Func:
        """A Func that copies this one, which `f` (by default, every consumer) calls in its place."""
        return wrapper(self._handle, fs if f is None else f)

    def clone_in(self, f: Func | Sequence[Func] = (), *, fs: Sequence[Func] = ()) -> Func:
        """A copy of this Func's definitions and schedule, which `f` calls in its place."""
        return func_of(_native.clone_in(self._handle, _handles(f or fs)))

    def _place(self, name: str, f: Any, var: Loop | None, rvar: Loop | None, loop_level: LoopLevel | None) -> Self:
        return self._direct(name, level(loop_level or f, rvar if var is None else var))

    def compute_at(
        self,
        f: Func | LoopLevel | None = None,
        var: Loop | None = None,
        *,
        rvar: Loop | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Computes, in each iteration of `f`'s loop `var`, what that iteration needs."""
        return self._place("ComputeAt", f, var, rvar, loop_level)

    def store_at(
        self,
        f: Func | LoopLevel | None = None,
        var: Loop | None = None,
        *,
        rvar: Loop | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Keeps values for a whole iteration of `f`'s loop `var`, so that inner iterations can reuse them."""
        return self._place("StoreAt", f, var, rvar, loop_level)

    def hoist_storage(
        self,
        f: Func | LoopLevel | None = None,
        var: Loop | None = None,
        *,
        rvar: Loop | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Allocates once for each iteration of `f`'s loop `var`, and reuses the memory but not the values."""
        return self._place("HoistStorage", f, var, rvar, loop_level)

    def compute_root(self) -> Self:
        """Computes all that is needed, before any consumer runs."""
        return self._direct("ComputeAt", _native.LoopLevel.root())

    def compute_inline(self) -> Self:
        return self._direct("ComputeAt", _native.LoopLevel.inlined())

    def store_root(self) -> Self:
        return self._direct("StoreAt", _native.LoopLevel.root())

    def hoist_storage_root(self) -> Self:
        return self._direct("HoistStorage", _native.LoopLevel.root())

    def bound(self, var: Var, min: Value | None, extent: Value | None) -> Self:
        """Computes exactly this range of a dimension."""
        return self._direct("Bound", loop(var), optional_term(min), optional_term(extent))

    def bound_extent(self, var: Var, extent: Value) -> Self:
        return self.bound(var, None, extent)

    def align_bounds(self, var: Var, modulus: Value, remainder: Value = 0) -> Self:
        return self._direct("AlignBounds", loop(var), term(modulus), term(remainder))

    def align_extent(self, var: Var, modulus: Value) -> Self:
        return self._direct("AlignBounds", loop(var), term(modulus), None)

    def set_estimate(self, var: Var, min: Value, extent: Value) -> Self:
        return self._direct("Estimate", loop(var), term(min), term(extent))

    def set_estimates(self, estimates: Region) -> Self:
        if not self.defined():
            raise error(f"{self.name()} has no definition; define it before giving its estimates")
        if len(estimates) != self.dimensions():
            raise error(f"{self.name()} has {self.dimensions()} dimensions, but was given {len(estimates)} estimates")
        for var, each in zip(self.args(), ranges(estimates)):
            self.set_estimate(var, *each)
        return self

    def reorder_storage(self, *args: Var | Sequence[Var], dims: Sequence[Var] = ()) -> Self:
        """Lays these dimensions out in this order, innermost first."""
        return self._direct("ReorderStorage", loops(args or dims))

    def align_storage(self, dim: Var, alignment: Value) -> Self:
        return self._direct("AlignStorage", loop(dim), term(alignment))

    def bound_storage(self, dim: Var, bound: Value) -> Self:
        return self._direct("BoundStorage", loop(dim), term(bound))

    def fold_storage(self, dim: Var, extent: Value, fold_forward: bool = True) -> Self:
        """Stores a dimension modulo `extent`."""
        return self._direct("FoldStorage", loop(dim), term(extent), bool(fold_forward))

    def store_in(self, memory_type: MemoryType) -> Self:
        if checked(memory_type, MemoryType) in (MemoryType.GPUTexture, MemoryType.LockedCache, MemoryType.VTCM):
            raise error(f"{self.name()} cannot be stored in {memory_type}, which is not supported; remove store_in")
        return self._direct("StoreIn", memory_type.value)

    def async_(self) -> Self:
        return self._direct("Async")

    def ring_buffer(self, extent: Value, /) -> Self:
        return self._direct("RingBuffer", term(extent))

    def memoize(self, eviction_key: EvictionKey | Value | None = None) -> Self:
        """Keeps values between runs, for as long as the parameters that they depend on stay the same."""
        key = eviction_key if isinstance(eviction_key, EvictionKey) else EvictionKey(eviction_key)
        return self._direct("Memoize", key._key)

    def copy_to_device(self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """Accepted for a Func that only copies another. The copy between memories is made when it is first read."""
        if not self._handle.is_copy:
            raise error(f"{self.name()} cannot be a copy between memories: it does more than call one Func or input")
        return self

    def copy_to_host(self) -> Self:
        """As `copy_to_device`."""
        return self.copy_to_device(DeviceAPI.Host)

    def trace_loads(self) -> Self:
        return self._direct("TraceLoads")

    def trace_stores(self) -> Self:
        return self._direct("TraceStores")

    def trace_realizations(self) -> Self:
        return self._direct("TraceRealizations")

    def add_trace_tag(self, trace_tag: str) -> Self:
        return self._direct("TraceTag", trace_tag)

    def debug_to_file(self, filename: str | os.PathLike[str], /) -> None:
        """Writes the values whenever they are computed: as `.npy`, `.mat` or `.tiff`, or else as ImageStack does."""
        self._direct("DebugToFile", os.fspath(filename))


def func_of(handle: _native.Func) -> Func:
    made = object.__new__(Func)
    made._adopt(handle)
    return made


def _handles(funcs: Func | Sequence[Func]) -> list[_native.Func]:
    return [checked(each, Func)._handle for each in ([funcs] if isinstance(funcs, Func) else funcs)]


def wrapper(source: _native.Func | _native.Input, consumers: Func | Sequence[Func] | None) -> Func:
    if consumers is not None and not consumers:
        raise error("in_ was given an empty list; name a consumer, or give no list to mean all")
    return func_of(_native.wrap(source, _handles(consumers or ())))


def funcs(names: str) -> tuple[Func, ...]:
    """A Func for each word of `names`."""
    return tuple(map(Func, names.split()))


def lambda_func(*args: Any) -> Func:
    """`lambda_func(x, y, value)` is a Func of `x`, `y` and any implicit variables in `value`."""
    if not args:
        raise ValueError("lambda_func takes variables and then a value")
    variables = [checked(each, Var)._node for each in args[:-1]]
    return func_of(_native.Func.of(name_or_fresh(None, "lambda_"), variables, terms(args[-1])))


class ExternFuncArgument:
    """What an extern Func is passed. A Func, Buffer, ImageParam or scalar serves wherever this does."""

    __slots__ = ("_value",)

    def __init__(self, value: Any = None, /) -> None:
        if isinstance(value, ExternFuncArgument):
            value = value._value
        self._value: Any = value if isinstance(value, Func | Buffer | ImageParam | None) else Expr(value)

    def defined(self) -> bool:
        return self._value is not None

    def is_func(self) -> bool:
        return isinstance(self._value, Func)

    def is_expr(self) -> bool:
        return isinstance(self._value, Expr)

    def is_buffer(self) -> bool:
        return isinstance(self._value, Buffer)

    def is_image_param(self) -> bool:
        return isinstance(self._value, ImageParam)

    def _native_form(self) -> _native.Func | _native.Input | Term:
        if isinstance(self._value, Buffer | ImageParam):
            return self._value._input()
        return self._value._handle if isinstance(self._value, Func) else term(self._value)
