"""The directives for the loops of one definition that have several forms, and places in the loop nest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from . import _native
from ._directives import StageDirectives
from ._enums import DeviceAPI, LoopAlignStrategy, Partition, PrefetchBoundStrategy, TailStrategy
from ._errors import checked, error
from ._expr import Source, Term, Value, term
from ._variables import Loop, LoopName, loop

if TYPE_CHECKING:
    from ._func import Func

_Cut: TypeAlias = tuple[LoopName, LoopName, LoopName, Term]


def loops(names: Sequence[Any]) -> list[LoopName]:
    """The loops in `f(x, y)` or `f([x, y])`."""
    return [loop(name) for name in (names[0] if len(names) == 1 and isinstance(names[0], list | tuple) else names)]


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


def _cuts(bound: dict[str, Any], outer: str, inner: str, size: str) -> list[_Cut]:
    """The splits of a tile. The three patterns name its arguments for an axis; with no outer, the old name stays."""
    cuts = []
    for axis in "xyz":
        if axis in bound:
            old = bound[axis]
            cuts.append(
                _cut(old, bound.get(outer.format(axis), old), bound[inner.format(axis)], bound[size.format(axis)])
            )
    return cuts


def _cut(old: Loop, outer: Loop, inner: Loop, factor: Value) -> _Cut:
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
        self._handle = _native.LoopLevel()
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


def level(place: Scheduled | LoopLevel | None, var: Loop | None, definition: int | None = None) -> _native.LoopLevel:
    if isinstance(place, LoopLevel) and var is None:
        return place._handle
    if not isinstance(place, Scheduled) or var is None:
        raise TypeError("a place in the loop nest is a Func and one of its loops, or a LoopLevel")
    return place._stage.level(loop(var), definition)


class Scheduled(StageDirectives):
    """The directives that a Func, for its pure definition, shares with a Stage. Each returns the same object."""

    __slots__ = ()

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
        self._stage.give.tile(cuts, bound.get("tail", TailStrategy.Auto))
        return self

    def reorder(self, *args: Loop | Sequence[Loop], vars: Sequence[Loop] = ()) -> Self:
        """Puts these loops in this order, innermost first."""
        self._stage.give.reorder(loops(args or vars))
        return self

    def never_partition(self, vars: Sequence[Loop]) -> Self:
        for name in loops([vars]):
            self._stage.give.partition(name, Partition.Never)
        return self

    def always_partition(self, vars: Sequence[Loop]) -> Self:
        for name in loops([vars]):
            self._stage.give.partition(name, Partition.Always)
        return self

    def _gpu(self, name: str, roles: Sequence[str], args: Sequence[Any], named: dict[str, Any]) -> Self:
        forms = []
        for axes in ("x", "xy", "xyz"):
            forms.append(" ".join(f"{role}_{axis}" for role in roles for axis in axes) + " device_api?")
        bound = _overloaded(name, args, named, forms)
        blocks = [loop(bound[key]) for key in ("block_x", "block_y", "block_z") if key in bound]
        threads = [loop(bound[key]) for key in ("thread_x", "thread_y", "thread_z") if key in bound]
        self._stage.give.gpu(blocks, threads, bound.get("device_api", DeviceAPI.Default_GPU))
        return self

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
        cuts = _cuts(bound, "b{}", "t{}", "{}_size")
        self._stage.give.gpu_tile(
            cuts, bound.get("tail", TailStrategy.Auto), bound.get("device_api", DeviceAPI.Default_GPU)
        )
        return self

    def hexagon(self, x: Loop | None = None) -> None:
        """Not supported."""
        self._stage.hexagon()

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
            place = checked(stage or loop_level, LoopLevel)._handle
            align = align if var is None else var
        if isinstance(align, LoopAlignStrategy):
            self._stage.give.compute_with(place, [(None, align)])
        else:
            self._stage.give.compute_with(place, [(loop(name), strategy) for name, strategy in align])
        return self

    def stream_loads(self, funcs: Source | Sequence[Source] | None = None) -> Self:
        """Hints that the stage reads each value of `funcs`, or else of all that it reads, only once."""
        if funcs is None:
            self._stage.give.stream_loads([])
        elif sources := [funcs] if isinstance(funcs, Source) else list(funcs):
            self._stage.give.stream_loads([checked(each, Source)._source() for each in sources])
        return self

    def prefetch(self, *args: Any, **named: Any) -> Self:
        """`prefetch(func, at, from, offset=1, strategy)`. A prefetch never faults, so every strategy is the same."""
        first = "image" if "image" in named else "func"
        given = [each for each in args if not isinstance(each, PrefetchBoundStrategy)]
        bound = _overloaded("prefetch", given, named, [f"{first} at from {last} strategy?" for last in ("offset", "")])
        source = checked(bound[first], Source)._source()
        self._stage.give.prefetch(source, loop(bound["at"]), loop(bound["from"]), term(bound.get("offset", 1)))
        return self
