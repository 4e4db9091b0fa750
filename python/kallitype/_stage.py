"""The directives that arrange the loops of one definition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

from . import _native
from ._enums import DeviceAPI, LoopAlignStrategy, Partition, PrefetchBoundStrategy, TailStrategy
from ._errors import error
from ._expr import Value, optional_term, term
from ._image import ImageParam
from ._variables import Loop, RVar, Var, loop

if TYPE_CHECKING:
    from ._func import Func

T = TypeVar("T")


def checked(value: T, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, not {value!r}")
    return value


def loops(names: Sequence[Any]) -> list[_native.LoopName]:
    """The loops in `f(x, y)` or `f([x, y])`."""
    return [loop(name) for name in (names[0] if len(names) == 1 and isinstance(names[0], list | tuple) else names)]


def api_name(device_api: DeviceAPI) -> str | None:
    """The name of a GPU API, or None for the target's default."""
    return None if checked(device_api, DeviceAPI) is DeviceAPI.Default_GPU else device_api.name.lower()


def _tail(tail: TailStrategy) -> int | None:
    return None if checked(tail, TailStrategy) is TailStrategy.Auto else tail.value


def _overloaded(name: str, args: Sequence[Any], named: dict[str, Any], forms: Sequence[str]) -> dict[str, Any]:
    """Binds arguments to the one of `forms`, each a list of parameter names, that they fit.

    A `tail` or `device_api` among `args` is moved to `named` first.
    """
    given = list(args)
    for kind, key in ((DeviceAPI, "device_api"), (TailStrategy, "tail")):
        if given and isinstance(given[-1], kind):
            named[key] = given.pop()
    for form in map(str.split, forms):
        required = [each for each in form if not each.endswith("?")]
        keywords = {key for key in named if f"{key}?" not in form}
        if len(given) <= len(required) and keywords == set(required[len(given) :]):
            return {**dict(zip(required, given)), **named}
    choices = " or ".join(f"({', '.join(form.replace('?', '').split())})" for form in forms)
    raise TypeError(f"{name} takes {choices}")


def _cuts(bound: dict[str, Any], outer: str, inner: str, size: str) -> list[tuple[Any, ...]]:
    """The splits of a tile. The three patterns name its arguments for an axis; with no outer, the old name stays."""
    return [
        _cut(
            bound[axis], bound.get(outer.format(axis), bound[axis]), bound[inner.format(axis)], bound[size.format(axis)]
        )
        for axis in "xyz"
        if axis in bound
    ]


def _cut(old: Loop, outer: Loop, inner: Loop, factor: Value) -> tuple[Any, ...]:
    return loop(old), loop(outer), loop(inner), term(factor)


_TILE_FORMS = [
    f"{form} tail?"
    for form in (
        "x y xo yo xi yi xfactor yfactor",
        "x y xi yi xfactor yfactor",
        "previous outers inners factors",
        "previous inners factors",
    )
]
_GPU_TILE_FORMS = [
    f"{form} tail? device_api?"
    for form in (
        "x bx tx x_size",
        "x tx x_size",
        "x y bx by tx ty x_size y_size",
        "x y tx ty x_size y_size",
        "x y z bx by bz tx ty tz x_size y_size z_size",
        "x y z tx ty tz x_size y_size z_size",
    )
]


class LoopLevel:
    """A place in the loop nest. `LoopLevel()` has none yet, and can be `set` after a directive has used it."""

    __slots__ = ("_handle",)

    def __init__(self, func: Func | None = None, var: Loop | None = None, stage_index: int = -1) -> None:
        self._handle = _native.LoopLevel.late()
        if func is not None:
            self._handle.set(level(func, var, None if stage_index < 0 else stage_index))

    @staticmethod
    def inlined() -> LoopLevel:
        made = LoopLevel()
        made._handle.set(_native.LoopLevel.inlined())
        return made

    @staticmethod
    def root() -> LoopLevel:
        made = LoopLevel()
        made._handle.set(_native.LoopLevel.root())
        return made

    def set(self, other: LoopLevel, /) -> None:
        self._handle.set(checked(other, LoopLevel)._handle)

    def stage_index(self) -> int:
        """The definition whose loop this is, counting the pure one as 0; or -1 for any."""
        index = self._handle.definition
        return -1 if index is None else index

    def __repr__(self) -> str:
        return "<halide.LoopLevel>"


def level(place: Scheduled | LoopLevel, var: Loop | None, definition: int | None = None) -> _native.LoopLevel:
    if isinstance(place, LoopLevel) and var is None:
        return place._handle
    if not isinstance(place, Scheduled) or var is None:
        raise TypeError("a place in the loop nest is a Func and one of its loops, or a LoopLevel")
    return _native.LoopLevel.at(place._stage.func, loop(var), definition)


class Scheduled:
    """The directives that a Func, for its pure definition, shares with a Stage. Each returns the same object."""

    __slots__ = ("_stage",)
    _stage: _native.Stage

    def _direct(self, name: str, *parts: object) -> Self:
        self._stage.direct(name, *parts)
        return self

    def split(self, old: Loop, outer: Loop, inner: Loop, factor: Value, tail: TailStrategy = TailStrategy.Auto) -> Self:
        """Makes `old` into a loop `outer` around a loop `inner` of `factor` iterations."""
        return self._direct("Split", _cut(old, outer, inner, factor), _tail(tail))

    def fuse(self, inner: Loop, outer: Loop, fused: Loop) -> Self:
        return self._direct("Fuse", loop(inner), loop(outer), loop(fused))

    def tile(self, *args: Any, **named: Any) -> Self:
        """`tile(x, y, [xo, yo,] xi, yi, xfactor, yfactor[, tail])`, or `tile(previous, [outers,] inners, factors)`."""
        bound = _overloaded("tile", args, named, _TILE_FORMS)
        if "previous" in bound:
            lists = [bound.get(key, bound["previous"]) for key in ("previous", "outers", "inners", "factors")]
            if len(set(map(len, lists))) != 1:
                raise error(f"the lists given to {self._stage.name}.tile must have one length")
            cuts = list(map(_cut, *lists))
        else:
            cuts = _cuts(bound, "{}o", "{}i", "{}factor")
        return self._direct("Tile", cuts, _tail(bound.get("tail", TailStrategy.Auto)))

    def reorder(self, *args: Loop | Sequence[Loop], vars: Sequence[Loop] = ()) -> Self:
        """Puts these loops in this order, innermost first."""
        return self._direct("Reorder", loops(args or vars))

    def rename(self, old_name: Loop, new_name: Loop) -> Self:
        return self._direct("Rename", loop(old_name), loop(new_name))

    def serial(self, var: Loop) -> Self:
        return self._direct("Serial", loop(var))

    def parallel(self, var: Loop, task_size: Value | None = None, tail: TailStrategy = TailStrategy.Auto) -> Self:
        """Runs a loop on all threads, each task taking `task_size` iterations."""
        return self._direct("Parallel", loop(var), optional_term(task_size), _tail(tail))

    def vectorize(self, var: Loop, factor: Value | None = None, tail: TailStrategy = TailStrategy.Auto) -> Self:
        """Makes a loop of constant extent into vector code, or with a `factor` first splits off such a loop."""
        return self._direct("Vectorize", loop(var), optional_term(factor), _tail(tail))

    def unroll(self, var: Loop, factor: Value | None = None, tail: TailStrategy = TailStrategy.Auto) -> Self:
        """Writes out a loop of constant extent, or with a `factor` first splits off such a loop."""
        return self._direct("Unroll", loop(var), optional_term(factor), _tail(tail))

    def partition(self, var: Loop, partition_policy: Partition) -> Self:
        return self._direct("Partition", loop(var), checked(partition_policy, Partition).value)

    def never_partition(self, vars: Sequence[Loop]) -> Self:
        for name in loops([vars]):
            self._direct("Partition", name, Partition.Never.value)
        return self

    def always_partition(self, vars: Sequence[Loop]) -> Self:
        for name in loops([vars]):
            self._direct("Partition", name, Partition.Always.value)
        return self

    def never_partition_all(self) -> Self:
        return self._direct("PartitionAll", Partition.Never.value)

    def always_partition_all(self) -> Self:
        return self._direct("PartitionAll", Partition.Always.value)

    def _gpu(self, name: str, roles: Sequence[str], args: Sequence[Any], named: dict[str, Any]) -> Self:
        parameters = ([f"{role}_{axis}" for role in roles for axis in axes] for axes in ("x", "xy", "xyz"))
        bound = _overloaded(name, args, named, [" ".join([*each, "device_api?"]) for each in parameters])
        blocks, threads = (
            [loop(bound[key]) for axis in "xyz" if (key := f"{role}_{axis}") in bound] for role in ("block", "thread")
        )
        return self._direct("Gpu", blocks, threads, api_name(bound.get("device_api", DeviceAPI.Default_GPU)))

    def gpu_blocks(self, *args: Any, **named: Any) -> Self:
        """`gpu_blocks(block_x[, block_y[, block_z]][, device_api])`."""
        return self._gpu("gpu_blocks", ["block"], args, named)

    def gpu_threads(self, *args: Any, **named: Any) -> Self:
        """`gpu_threads(thread_x[, thread_y[, thread_z]][, device_api])`."""
        return self._gpu("gpu_threads", ["thread"], args, named)

    def gpu(self, *args: Any, **named: Any) -> Self:
        """One to three loops for blocks, as many for threads, and optionally a `device_api`."""
        return self._gpu("gpu", ["block", "thread"], args, named)

    def gpu_tile(self, *args: Any, **named: Any) -> Self:
        """`gpu_tile(x, [bx,] tx, x_size[, tail][, device_api])`, and likewise in two and three dimensions."""
        bound = _overloaded("gpu_tile", args, named, _GPU_TILE_FORMS)
        tail, api = bound.get("tail", TailStrategy.Auto), bound.get("device_api", DeviceAPI.Default_GPU)
        return self._direct("GpuTile", _cuts(bound, "b{}", "t{}", "{}_size"), _tail(tail), api_name(api))

    def gpu_lanes(self, thread_x: Loop, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        return self._direct("GpuLanes", loop(thread_x), api_name(device_api))

    def gpu_single_thread(self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        return self._direct("GpuSingleThread", api_name(device_api))

    def hexagon(self, x: Loop | None = None) -> NoReturn:
        raise error("hexagon is not supported: there is no Hexagon back end; remove the directive")

    def atomic(self, override_associativity_test: bool = False) -> Self:
        """Lets iterations that update one element run at once."""
        return self._direct("Atomic", bool(override_associativity_test))

    def allow_race_conditions(self) -> Self:
        return self._direct("AllowRaceConditions")

    def compute_with(
        self,
        stage: Scheduled | LoopLevel | None = None,
        var: Any = None,
        align: LoopAlignStrategy | Sequence[tuple[Loop, LoopAlignStrategy]] = LoopAlignStrategy.Auto,
        *,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Shares loops with another Func's stage, from the outermost down to `var`."""
        if isinstance(stage, Scheduled):
            place = level(stage, var, stage._stage.definition)
        else:
            place, align = checked(stage or loop_level, LoopLevel)._handle, align if var is None else var  # type: ignore[union-attr]
        pairs = [(None, align)] if isinstance(align, LoopAlignStrategy) else [(loop(v), how) for v, how in align]
        return self._direct("ComputeWith", place, [(v, checked(how, LoopAlignStrategy).value) for v, how in pairs])

    def prefetch(self, *args: Any, **named: Any) -> Self:
        """`prefetch(func, at, from, offset=1, strategy)`. A prefetch never faults, so every strategy is the same."""
        source = "image" if "image" in named else "func"
        given = [each for each in args if not isinstance(each, PrefetchBoundStrategy)]
        bound = _overloaded("prefetch", given, named, [f"{source} at from {o} strategy?" for o in ("offset", "")])
        read = bound[source]
        handle = read._input() if isinstance(read, ImageParam) else checked(read, Scheduled)._stage.func
        return self._direct("Prefetch", handle, loop(bound["at"]), loop(bound["from"]), term(bound.get("offset", 1)))

    def specialize(self, condition: Value) -> Stage:
        """A copy of this stage's schedule so far, which is used when `condition` holds."""
        return stage_of(self._stage.specialize(term(condition)))

    def specialize_fail(self, message: str) -> None:
        """Makes it an error to run when no specialisation applies."""
        self._direct("SpecializeFail", message)


class Stage(Scheduled):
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
        self._direct("Unscheduled")

    def rfactor(self, r: Any = None, v: Var | None = None, *, preserved: Sequence[tuple[RVar, Var]] = ()) -> Func:
        """Moves an associative update into a new Func of partial results, with a dimension `v` for each loop `r`."""
        from ._func import func_of

        pairs = (preserved if r is None else r) if v is None else [(r, v)]
        return func_of(self._stage.rfactor([(loop(old), loop(new)) for old, new in pairs]))


def stage_of(handle: _native.Stage) -> Stage:
    made = object.__new__(Stage)
    made._stage = handle
    return made
