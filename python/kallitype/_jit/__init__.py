"""`jit`: a function that defines Funcs becomes one from arrays to arrays.

A call passes three caches. The function is traced once for each kind of arguments (`trace`). The program that it
defines is scheduled and compiled once for each class of layouts and sizes (the native module). And NumPy's arrays skip
the Python here, through a shortcut that the first such call leaves.
"""

from __future__ import annotations

import functools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from .. import _native
from .._autoschedule import AutoSchedulerResults, reporter, results_of
from .._dtypes import dtype_of, type_of
from .._errors import error
from .._expr import Operand, Source
from .._func import Func
from .._inspect import Explanation
from .._program import Style
from .._target import Target
from .arguments import Signature, kind_of, plain, shapes_of, static, types_of, whole
from .libraries import NumPy, library_of
from .trace import Kind, Static, Trace, outputs_of
from .values import Result, Shaped

_MOST_SHORTCUTS = 4

_Function = Callable[..., Any]


class _Options(NamedTuple):
    shape: Any
    static_argnames: tuple[str, ...]
    target: str | None


class _Call(NamedTuple):
    trace: Trace
    library: NumPy
    kinds: tuple[Kind | Static, ...]
    values: Sequence[Any]
    """All but the static arguments."""
    given: Sequence[Any]
    """All the arguments, as `shape` gets them."""
    shapes: Sequence[tuple[int, ...]] = ()

    def samples(self) -> list[Any]:
        return self.library.samples(self.trace.program, self.values, self.shapes)


class Jitted:
    """What `jit` returns. It takes the function's arguments, and `out=` for an array or a tuple of them to fill."""

    def __init__(self, function: _Function, options: _Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._options = options
        self._name: str = getattr(function, "__name__", "function")
        self._signature = Signature(function, self._name, options.static_argnames)
        self._count = self._signature.count
        self._traces: dict[tuple[Kind | Static, ...], list[Trace]] = {}
        self._shortcuts: tuple[_native.Shortcut, ...] = ()
        self._remake = _remaker(function, options)
        self._serial = str(id(self._remake))
        by_serial[self._serial] = self

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        if kwargs or len(args) != self._count:
            args = self._signature.flatten(args, kwargs)
        if "torch" in sys.modules and sys.modules["torch"].compiler.is_compiling():
            from .torch import record

            return record(self, args, out)
        for shortcut in self._shortcuts:
            if (result := shortcut.call(args, out)) is not None:
                return result
        if any(isinstance(each, Source | Operand) and not isinstance(each, _native.Buffer) for each in args):
            return self._inline(args, out)
        call = self._prepare(args, out)
        if out is None:
            results = call.library.call(call.trace.program, call.values, call.shapes)
        else:
            results = self._outputs(call, out)
            call.library.call_into(call.trace.program, call.values, results)
        self._leave_shortcut(args, call)
        return tuple(results) if call.trace.is_tuple else results[0]

    def schedule(self, *args: Any, **kwargs: Any) -> AutoSchedulerResults:
        """The schedule that a call with these arguments runs. Printing it shows the reason for each Func."""
        call = self._prepare(self._signature.flatten(args, kwargs))
        return results_of(call.trace.program.native.schedule(call.samples()))

    def explain(self, *args: Any, **kwargs: Any) -> Explanation:
        """A page with the stages, loops, sizes and code of a call with these arguments."""
        call = self._prepare(self._signature.flatten(args, kwargs))
        return Explanation(call.trace.program.native.explain(call.samples()))

    def autotune(
        self, *args: Any, seconds: float = 10, progress: bool | Callable[[str], object] = True, **kwargs: Any
    ) -> AutoSchedulerResults:
        """Times schedules on these arguments, as `Pipeline.autotune` does. Calls like this one then run the fastest."""
        call = self._prepare(self._signature.flatten(args, kwargs))
        return results_of(call.trace.program.native.autotune(call.samples(), seconds, reporter(progress)))

    def _prepare(self, args: Sequence[Any], out: Any = None) -> _Call:
        call = self._recognise(args, out)
        return call._replace(shapes=self._shapes(call.trace.program.ranks, call.given, out))

    def _recognise(self, args: Sequence[Any], out: Any = None) -> _Call:
        names, flags = zip(*self._signature.names(len(args))) if args else ((), ())
        moving = [at for at, value in enumerate(args) if not flags[at] and value is not None]
        values: Sequence[Any] = [plain(names[at], args[at]) for at in moving]
        given = dict(enumerate(args)) | dict(zip(moving, values))
        library = library_of([*values, *(out if isinstance(out, tuple | list) else [out])])
        moving_names = [names[at] for at in moving]
        declared = types_of(moving_names, values)
        values = library.adopt(values, declared)
        # A library may have changed the type of an array, but a number keeps its own.
        declared = [type_of(getattr(value, "dtype", None)) or type for value, type in zip(values, declared)]
        found = dict(zip(moving, map(kind_of, moving_names, values, declared)))
        kinds = tuple(found.get(at) or static(names[at], args[at]) for at in range(len(args)))
        adopted = list((given | dict(zip(moving, values))).values())
        return _Call(self._trace(names, kinds, adopted), library, kinds, values, list(given.values()))

    def _trace(self, names: Sequence[str], kinds: tuple[Kind | Static, ...], values: Sequence[Any]) -> Trace:
        traces = self._traces.setdefault(kinds, [])
        trace = next((each for each in traces if each.suits(values)), None)
        if trace is None:
            function = functools.partial(self._signature.call, self._function)
            target = None if self._options.target is None else Target(self._options.target)
            traces.append(trace := Trace(function, self._name, names, kinds, values, Style(True, target)))
        return trace

    def _shapes(self, ranks: Sequence[int], args: Sequence[Any], out: Any = None) -> list[tuple[int, ...]]:
        if out is not None and self._options.shape is None:
            return [np.shape(each) for each in (out if isinstance(out, tuple | list) else [out])]
        return whole(self._name, self._sizes(ranks, args))

    def _sizes(self, ranks: Sequence[int], args: Sequence[Any]) -> list[tuple[Any, ...]]:
        """The shape of each result, whose extents are Exprs if `args` are those of a trace."""
        rule = self._options.shape
        if rule is not None:
            return shapes_of(self._name, self._signature.call(rule, args) if callable(rule) else rule, ranks)
        first = next((tuple(each.shape) for each in args if getattr(each, "ndim", 0)), ())
        if unlike := [rank for rank in ranks if rank not in (0, len(first))]:
            raise error(
                f"a result of {self._name} has {unlike[0]} axes, so it cannot have the shape of the first array, which "
                f"has {len(first)}; say what it has with jit(shape=...), or pass out="
            )
        return [first if rank else () for rank in ranks]

    def _outputs(self, call: _Call, out: Any) -> list[Any]:
        outputs = list(out) if isinstance(out, tuple | list) else [out]
        program = call.trace.program
        if len(outputs) != len(program.types):
            raise error(f"{self._name} has {len(program.types)} results, but out has {len(outputs)} arrays")
        for output, shape, type in zip(outputs, call.shapes, program.types):
            if type_of(getattr(output, "dtype", None)) != type or library_of([output]) is not call.library:
                raise error(f"out must be an array of {call.library.name} that holds {type}, not {_describe(output)}")
            if tuple(output.shape) != shape:
                raise error(f"out must have the shape {shape}, not {tuple(output.shape)}")
        return outputs

    def _leave_shortcut(self, args: Sequence[Any], call: _Call) -> None:
        program = call.trace.program
        slots = []
        for value, kind, pins in zip(args, call.kinds, call.trace.pins):
            is_static = isinstance(kind, Static)
            if not is_static and type(value) is not np.ndarray and not isinstance(value, int | float | np.generic):
                return
            kept = value if is_static else None
            slots.append(types.SimpleNamespace(of=type(value), is_static=is_static, value=kept, pins=pins))
        if type(call.library) is not NumPy:
            return
        first_rank = next((kind.rank for kind in call.kinds if isinstance(kind, Kind) and kind.rank), 0)
        is_usual = self._options.shape is None and set(program.ranks) == {first_rank}
        results = types.SimpleNamespace(
            of=np.ndarray,
            allocate=np.empty,
            dtypes=[dtype_of(type) for type in program.types],
            shapes=None if is_usual else functools.partial(self._shapes, program.ranks),
            is_tuple=call.trace.is_tuple,
        )
        shortcut = _native.Shortcut(program.native, slots, results)
        self._shortcuts = (shortcut, *self._shortcuts[: _MOST_SHORTCUTS - 1])

    def _inline(self, args: Sequence[Any], out: Any) -> Any:
        """A call from another function under `jit`, into whose pipeline this one's Funcs go."""
        if out is not None:
            raise error(f"{self._name} is called with Funcs or Exprs, so there can be no out=")
        returned = self._signature.call(self._function, args)
        if not any(isinstance(each, Shaped) for each in args) or isinstance(returned, Operand):
            return returned
        funcs = outputs_of(returned, self._name)
        owners = [at for at, func in enumerate(funcs) for _ in func.types()]
        shapes = dict(zip(owners, self._sizes([funcs[at].dimensions() for at in owners], args)))
        results: list[Func] = [Result(func, shapes[at]) for at, func in enumerate(funcs)]
        return tuple(results) if isinstance(returned, tuple | list) else results[0]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """The decorator has taken the function's name, so pickle cannot find that. It can find `_remake`."""
        module = sys.modules.get(self._remake.__module__)
        try:
            is_at_own_name = operator.attrgetter(self._remake.__qualname__)(module) is self._remake
        except AttributeError:
            is_at_own_name = False
        return (_restore, (self._remake,)) if is_at_own_name else (Jitted, (self._function, self._options))

    def __repr__(self) -> str:
        return f"<kallitype.jit of {self._name}>"


by_serial: weakref.WeakValueDictionary[str, Jitted] = weakref.WeakValueDictionary()
"""For pickle and `torch.compile`, which can pass only simpler things."""


def _remaker(function: _Function, options: _Options) -> Callable[[], Jitted]:
    """A function that is pickled by name where its module can be imported, and by value if cloudpickle sees fit."""

    def remake() -> Jitted:
        return Jitted(function, options)

    remake.__module__ = getattr(function, "__module__", None) or ""
    remake.__qualname__ = f"{getattr(function, '__qualname__', '')}._remake"
    return remake


def _restore(remake: Callable[[], Jitted]) -> Jitted:
    return by_serial.get(str(id(remake))) or remake()


def _describe(value: Any) -> str:
    return f"{type(value).__name__} of {value.dtype}" if hasattr(value, "dtype") else type(value).__name__


@overload
def jit(
    function: _Function,
    /,
    *,
    shape: Any = None,
    static_argnames: str | Iterable[str] = (),
    target: Target | str | None = None,
) -> Jitted: ...
@overload
def jit(
    *, shape: Any = None, static_argnames: str | Iterable[str] = (), target: Target | str | None = None
) -> Callable[[_Function], Jitted]: ...
def jit(
    function: _Function | None = None,
    /,
    *,
    shape: Any = None,
    static_argnames: str | Iterable[str] = (),
    target: Target | str | None = None,
) -> Any:
    """Turns a function that defines Funcs into one from arrays to arrays, which is scheduled automatically.

    Indices are in the arrays' own order of axes. The results have the shape of the first array, unless `shape` gives
    theirs: it is a shape, or a function of the same arguments that returns one or a list of them. A number is a
    parameter, unless `static_argnames` makes it a constant. `target` is for arrays on the host.
    """
    names = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
    options = _Options(shape, names, None if target is None else str(Target(str(target))))
    return functools.partial(Jitted, options=options) if function is None else Jitted(function, options)
