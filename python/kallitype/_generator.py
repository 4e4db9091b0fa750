"""Generators: classes that build a pipeline from settings, for a build system, for the JIT or for one another."""

from __future__ import annotations

import re
import typing
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, Self

from ._autoschedule import AutoschedulerParams
from ._compile import Callable
from ._derivative import propagate_adjoints
from ._errors import error
from ._expr import Value, constant
from ._func import Func
from ._image import ImageParam, OutputImageParam
from ._module import Module
from ._parameter import Param
from ._pipeline import Pipeline
from ._ports import GeneratorParam, InputScalar, OutputScalar, Port, as_types
from ._stage import checked
from ._target import Target, or_jit_target
from ._types import Type
from ._variables import Var

_contexts: ContextVar[tuple[GeneratorContext, ...]] = ContextVar("generator contexts", default=())

registry: dict[str, tuple[type[Generator], dict[str, Any]]] = {}
"""For each name, a class and the settings that the name implies."""


class GeneratorContext:
    """A target, and perhaps an autoscheduler. Generators that are made inside `with context:` use it."""

    def __init__(self, target: Target, autoscheduler_params: AutoschedulerParams | None = None) -> None:
        self._target, self._autoscheduler = Target(checked(target, Target)), _copy(autoscheduler_params)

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


class _Arguments:
    """The arguments of `call`, which the inputs take as they are made, since `configure` can add more."""

    def __init__(self, generator: str, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        self._generator, self._args, self._named, self._count = generator, list(args), named, len(args)

    def take(self, name: str) -> Any:
        if self._args and name in self._named:
            raise error(f"the input {name} of the generator {self._generator} was given more than once")
        given = self._args.pop(0) if self._args else self._named.pop(name, None)
        if given is None:
            raise error(f"the input {name} of the generator {self._generator} was not given")
        return given

    def finish(self, inputs: list[str]) -> None:
        has = f"the generator {self._generator} has {len(inputs)} inputs ({', '.join(inputs)})"
        if self._args:
            raise error(f"{has}, but was given {self._count} positional arguments")
        if self._named:
            raise error(f"{has}, and none is named {', '.join(self._named)}; settings go in generator_params")


class Generator:
    """What `@generator` adds to a class. An instance builds one pipeline, with the settings that it was given."""

    _name: ClassVar[str] = ""

    def __init__(self, generator_params: Mapping[str, Any] | None = None) -> None:
        if not isinstance(generator_params, Mapping | None):
            raise error(f"generator_params is a dict of names and values, not {generator_params!r}")
        self._unused = dict(generator_params or {})
        outer = (_contexts.get() or [GeneratorContext(or_jit_target(None))])[-1]
        self._context = GeneratorContext(outer.target(), self._take_autoscheduler(outer.autoscheduler_params()))
        self._inputs: dict[str, Param | ImageParam] = {}
        self._outputs: dict[str, Func] = {}
        self._requirements: list[tuple[Any, ...]] = []
        self._arguments: _Arguments | None = None
        self._is_configuring = False
        for name, param in self._declared(GeneratorParam).items():
            self._fix(name, param._parse(name, self._unused.pop(name, param._default)))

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
        self._requirements.append((condition, *args))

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
        self._add(name, io, is_input=True)

    def add_output(self, name: str, io: Port) -> None:
        """In `configure`, adds an OutputBuffer or OutputScalar after the declared ones."""
        self._add(name, io, is_input=False)

    @classmethod
    def call(cls, /, *args: Any, generator_params: Mapping[str, Any] | None = None, **named: Any) -> Any:
        """The output Func, or a tuple of them, for these inputs. They are for use in another pipeline."""
        made = cls(generator_params)
        made._arguments = _Arguments(cls._name, args, named)
        _, outputs = made._generate()
        if made._requirements:
            raise error(f"call() returns Funcs, which cannot keep what {cls._name} passes to add_requirement")
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def compile_to_callable(self) -> Callable:
        """A function that takes the inputs and then the outputs."""
        inputs, outputs = self._generate()
        return self._pipeline(outputs)[0].compile_to_callable(inputs, self.target())

    def __setattr__(self, name: str, value: Any) -> None:
        is_member = isinstance(getattr(type(self), name, None), GeneratorParam | Port)
        if is_member or any(name in vars(self).get(ports, ()) for ports in ("_inputs", "_outputs")):
            raise error(f"{name} of the generator {self._name} cannot be replaced; define an output with `[x] = ...`")
        super().__setattr__(name, value)

    def _declared(self, kind: type) -> dict[str, Any]:
        """The class's attributes of one kind, in order, with those of its bases first."""
        members = {name: value for owner in type(self).__mro__[::-1] for name, value in vars(owner).items()}
        return {name: value for name, value in members.items() if isinstance(value, kind)}

    def _fix(self, name: str, value: Any) -> None:
        if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*_?", name) or hasattr(Generator, name):
            raise error(
                f"{name!r} cannot name a part of the generator {self._name}; use letters, digits and single "
                "underscores, start with a letter, and avoid the names of Generator's methods"
            )
        vars(self)[name] = value

    def _take_autoscheduler(self, inherited: AutoschedulerParams) -> AutoschedulerParams:
        name = str(self._unused.pop("autoscheduler", inherited.name))
        keys = [key for key in self._unused if key.startswith("autoscheduler.")]
        if keys and not name:
            raise error(f"{keys[0]} is set, but no autoscheduler is; add autoscheduler=Kallitype")
        extra = {key.partition(".")[2]: self._unused.pop(key) for key in keys}
        return AutoschedulerParams(name, inherited.extra | extra)

    def _add(self, name: str, io: Port, is_input: bool) -> None:
        side = "input" if is_input else "output"
        if not self._is_configuring:
            raise error(f"add_{side} can be called only in configure")
        if not isinstance(io, Port) or io._is_input != is_input:
            raise error(f"add_{side} takes an {side.title()}Buffer or an {side.title()}Scalar, not {io!r}")
        if hasattr(self, name):
            raise error(f"the generator {self._name} already has something named {name}")
        self._open(name, io)

    def _setting(self, key: str, declared: Any, parse: typing.Callable[[Any], Any]) -> Any:
        if key not in self._unused:
            return declared
        if declared is not None:
            raise error(f"{key} cannot be set, since the generator {self._name} declares it; declare None in its place")
        return parse(self._unused.pop(key))

    def _open(self, name: str, port: Port) -> None:
        key = f"{name}.dim"
        types = self._setting(f"{name}.type", port._types, as_types)
        is_scalar = isinstance(port, InputScalar | OutputScalar)
        rank = 0 if is_scalar else self._setting(key, port._rank, lambda dim: GeneratorParam(0)._parse(key, dim))
        given = self._arguments.take(name) if self._arguments and port._is_input else None
        made = port._make(name, types, rank, given)
        self._fix(name, made)
        (self._inputs if port._is_input else self._outputs)[name] = made

    def _generate(self) -> tuple[list[Param | ImageParam], list[Func]]:
        if self._inputs or self._outputs:
            raise error(f"this instance of the generator {self._name} has been used; make another")
        with self._context:
            for name, port in self._declared(Port).items():
                self._open(name, port)
            self._is_configuring = True
            self.configure()
            self._is_configuring = False
            if self._unused:
                known = ", ".join(self._declared(GeneratorParam)) or "none"
                raise error(f"{self._name} has no GeneratorParam named {', '.join(self._unused)}; it has {known}")
            if self._arguments:
                self._arguments.finish(list(self._inputs))
            if not self._outputs:
                raise error(f"the generator {self._name} has no outputs; declare an OutputBuffer")
            self.generate()
        if undefined := [name for name, func in self._outputs.items() if not func.defined()]:
            raise error(f"the generator {self._name} did not define its output {', '.join(undefined)}")
        return list(self._inputs.values()), list(self._outputs.values())

    def _pipeline(self, outputs: list[Func]) -> tuple[Pipeline, Any]:
        """The pipeline, and what its autoscheduler reported if it has one."""
        pipeline = Pipeline(outputs)
        for requirement in self._requirements:
            pipeline.add_requirement(*requirement)
        is_automatic = self.using_autoscheduler()
        return pipeline, pipeline.apply_autoscheduler(self.target(), self.autoscheduler()) if is_automatic else None

    def _module(self, name: str, is_gradient: bool) -> Module:
        inputs, outputs = self._generate()
        if is_gradient:
            inputs, outputs = _gradients(inputs, outputs)
        pipeline, results = self._pipeline(outputs)
        module = pipeline.compile_to_module(inputs, name, self.target())
        module.set_auto_scheduler_results(results)
        return module


def _gradients(inputs: list[Param | ImageParam], outputs: list[Func]) -> tuple[list[Param | ImageParam], list[Func]]:
    """The inputs and then an adjoint for each output; and for each output, its gradient for each input buffer."""
    images = [each for each in inputs if isinstance(each, ImageParam)]
    adjoints, gradients = [], []
    for output in outputs:
        adjoint = ImageParam(output.type(), output.dimensions(), f"_grad_loss_for_{output.name()}")
        _set_estimates(adjoint, output._handle.estimates())
        adjoints.append(adjoint)
        derivative = propagate_adjoints(output, adjoint)
        for image in images:
            found, site = derivative[image], list(map(Var.implicit, range(image.dimensions())))
            zero = constant(output.type() if image.type().is_float() else image.type(), 0)
            gradients.append(gradient := Func(f"_grad_loss_{output.name()}_wrt_{image.name()}"))
            gradient[site] = found[site] if found.defined() else zero
            _set_estimates(gradient.output_buffer(), image._shape.estimates)
    return [*inputs, *adjoints], gradients


def _set_estimates(to: OutputImageParam, estimates: list[tuple[int, int] | None]) -> None:
    for dim, estimate in enumerate(estimates):
        if estimate:
            to.dim(dim).set_estimate(*estimate)


def _register(name: str, cls: type[Generator], settings: Mapping[str, Any]) -> None:
    def origin(cls: type) -> tuple[str, str]:
        return cls.__module__, cls.__qualname__

    # The same class may be defined again, as a notebook's cell is when it is run twice.
    if name in registry and origin(registry[name][0]) != origin(cls):
        raise error(f"the name {name} already belongs to the generator {'.'.join(origin(registry[name][0]))}")
    registry[name] = (cls, dict(settings))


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
    if name not in registry:
        raise error(f"no generator is named {name}; there are: {', '.join(sorted(registry)) or 'none'}")
    cls, defaults = registry[name]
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
