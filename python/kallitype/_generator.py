"""Generators: classes that build a pipeline from settings, for a build system, for the JIT or for one another."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, Self

from . import _native
from ._autoschedule import AutoschedulerParams, params_of
from ._compile import Callable
from ._errors import checked, error
from ._expr import Type, Value, term, words
from ._func import func_of
from ._ports import GeneratorParam, InputBuffer, InputScalar, OutputBuffer, Port, setting_text
from ._target import Target, or_jit_target

_contexts: ContextVar[tuple[GeneratorContext, ...]] = ContextVar("generator contexts", default=())

registry = _native.Registry()
"""For each name, a class and the settings that the name implies."""


class GeneratorContext:
    """A target, and perhaps an autoscheduler. Generators that are made inside `with context:` use it."""

    def __init__(self, target: Target, autoscheduler_params: AutoschedulerParams | None = None) -> None:
        self._target = Target(checked(target, Target))
        self._autoscheduler = _copy(autoscheduler_params)

    def target(self) -> Target:
        return Target(self._target)

    def autoscheduler_params(self) -> AutoschedulerParams:
        return _copy(self._autoscheduler)

    def __enter__(self) -> Self:
        _contexts.set((*_contexts.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _contexts.set(_contexts.get()[:-1])

    def __repr__(self) -> str:
        return f"<halide.GeneratorContext target({self._target})>"


def _copy(params: AutoschedulerParams | None) -> AutoschedulerParams:
    return AutoschedulerParams() if params is None else AutoschedulerParams(params.name, params.extra)


def active_generator_context() -> GeneratorContext:
    """The innermost context that has been entered. A generator's own is, while it generates."""
    if not _contexts.get():
        raise error("no GeneratorContext is active; enter one with `with GeneratorContext(target):`")
    return _contexts.get()[-1]


class Generator:
    """What `@generator` adds to a class. An instance builds one pipeline, with the settings that it was given."""

    _name: ClassVar[str] = ""

    def __init__(self, generator_params: Mapping[str, Any] | None = None) -> None:
        if not isinstance(generator_params, Mapping | None):
            raise error(f"generator_params is a dict of names and values, not {generator_params!r}")
        params = self._declared(GeneratorParam)
        settings = {}
        for key, value in (generator_params or {}).items():
            settings[key] = params[key]._text(value) if key in params else setting_text(value)
        outer = (_contexts.get() or [GeneratorContext(or_jit_target(None))])[-1]
        self._instance = _native.Generator(self._name, outer._target._handle, outer._autoscheduler._handle(), settings)
        self._context = GeneratorContext(outer._target, params_of(self._instance.autoscheduler))
        self._arguments: list[Any] = []
        for name, param in params.items():
            self._set_member(name, self._instance.setting(name, param._default))

    def context(self) -> GeneratorContext:
        return self._context

    def target(self) -> Target:
        return self._context.target()

    def autoscheduler(self) -> AutoschedulerParams:
        return self._context.autoscheduler_params()

    def using_autoscheduler(self) -> bool:
        """Whether an autoscheduler will schedule the pipeline, so that `generate` should give only estimates."""
        return bool(self.autoscheduler().name)

    def natural_vector_size(self, type: Type) -> int:
        return self.target().natural_vector_size(type)

    def add_requirement(self, condition: Value, *args: Value | str) -> None:
        """As `Pipeline.add_requirement`."""
        self._instance.require(term(condition), words(args))

    def allow_out_of_order_inputs_and_outputs(self) -> bool:
        """Has no effect: in whatever order they are declared, a function takes its inputs and then its outputs."""
        return False

    def configure(self) -> None:
        """Override this to call `add_input` and `add_output`."""

    def generate(self) -> None:
        """Override this to define and schedule the outputs."""
        raise error(f"the generator {self._name} has no generate method")

    def add_input(self, name: str, io: Port) -> None:
        """In `configure`, adds an InputBuffer or InputScalar after the declared ones."""
        self._instance.check_configuring("add_input")
        if not isinstance(io, InputBuffer | InputScalar):
            raise error(f"add_input takes an InputBuffer or an InputScalar, not {io!r}")
        self._add(name, io)

    def add_output(self, name: str, io: Port) -> None:
        """In `configure`, adds an OutputBuffer or OutputScalar after the declared ones."""
        self._instance.check_configuring("add_output")
        if not isinstance(io, OutputBuffer):
            raise error(f"add_output takes an OutputBuffer or an OutputScalar, not {io!r}")
        self._add(name, io)

    @classmethod
    def call(cls, /, *args: Any, generator_params: Mapping[str, Any] | None = None, **named: Any) -> Any:
        """The output Func, or a tuple of them, for these inputs. They are for use in another pipeline."""
        made = cls(generator_params)
        made._arguments = [*args, *named.values()]
        made._instance.expect_call(len(args), list(named))
        outputs = list(map(func_of, made._generate().called_outputs()))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def compile_to_callable(self) -> Callable:
        """A function that takes the inputs and then the outputs."""
        return Callable(self._generate())

    def __setattr__(self, name: str, value: Any) -> None:
        is_member = isinstance(getattr(type(self), name, None), GeneratorParam | Port)
        if is_member or ("_instance" in vars(self) and self._instance.has_port(name)):
            raise error(f"{name} of the generator {self._name} cannot be replaced; define an output with `[x] = ...`")
        super().__setattr__(name, value)

    def _declared(self, kind: type) -> dict[str, Any]:
        """The class's attributes of one kind, in order, with those of its bases first."""
        members = {name: value for owner in type(self).__mro__[::-1] for name, value in vars(owner).items()}
        return {name: value for name, value in members.items() if isinstance(value, kind)}

    def _set_member(self, name: str, value: Any) -> None:
        if hasattr(Generator, name):
            raise error(
                f"{name!r} cannot name a part of the generator {self._name}; avoid the names of Generator's methods"
            )
        vars(self)[name] = value

    def _add(self, name: str, io: Port) -> None:
        if hasattr(self, name):
            raise error(f"the generator {self._name} already has something named {name}")
        self._set_member(name, io._open(self._instance, name, self._arguments))

    def _generate(self) -> _native.Generator:
        self._instance.begin()
        with self._context:
            for name, port in self._declared(Port).items():
                self._set_member(name, port._open(self._instance, name, self._arguments))
            self._instance.begin_configure()
            self.configure()
            self._instance.end_configure()
            self.generate()
        return self._instance


def _register(name: str, cls: type[Generator], settings: Mapping[str, Any]) -> None:
    registry.register(name, f"{cls.__module__}.{cls.__qualname__}", (cls, dict(settings)))


def generator(name: str = "") -> typing.Callable[[type], Any]:
    """Makes a class a Generator, known by `name`. The default is the class's, after its module's unless that is run."""
    if not isinstance(name, str):
        raise error("the decorator must be called: write @generator() or @generator(name)")

    def decorate(cls: type) -> type[Generator]:
        known_as = name or (cls.__name__ if cls.__module__ == "__main__" else f"{cls.__module__}.{cls.__name__}")
        members = {key: getattr(cls, key) for key in ("__module__", "__qualname__", "__doc__")} | {"_name": known_as}
        made = type(cls.__name__, (cls,) if issubclass(cls, Generator) else (cls, Generator), members)
        _register(known_as, made, {})
        return made

    return decorate


def alias(**kwargs: Mapping[str, Any]) -> typing.Callable[[type], Any]:
    """Gives a generator more names, each with other defaults for its settings. It goes above `@generator`."""

    def decorate(cls: type) -> type[Generator]:
        if not issubclass(cls, Generator):
            raise error(f"{cls.__name__} is not a generator; put @alias above @generator")
        for name, settings in kwargs.items():
            _register(name, cls, settings)
        return cls

    return decorate


def create(context: GeneratorContext, name: str, settings: Mapping[str, Any]) -> Generator:
    found: tuple[type[Generator], Mapping[str, Any]] = registry.find(name)
    cls, defaults = found
    with context:
        return cls({**defaults, **settings})


def create_callable_from_generator(
    context: GeneratorContext | Target | None = None,
    name: str = "",
    generator_params: Mapping[str, Any] | None = None,
    *,
    target: Target | None = None,
) -> Callable:
    """Compiles the generator of this name, for a context or a target."""
    if not isinstance(context, GeneratorContext):
        context = GeneratorContext(or_jit_target(context or target))
    return create(context, name, generator_params or {}).compile_to_callable()
