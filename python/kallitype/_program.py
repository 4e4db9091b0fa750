"""Pipelines that compile themselves for the arrays of each call, and their derivatives, which are such again."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from . import _native
from ._derivative import differentiate, propagate_tangents
from ._expr import Type
from ._func import Func
from ._image import ImageParam, image_of
from ._math import cast
from ._parameter import Param, param_of
from ._pipeline import Pipeline
from ._serialize import deserialize_pipeline
from ._target import Target, get_host_target, target_handle

Shape = Sequence[int]

REVERSE = "r"
FORWARD = "f"


class Style(NamedTuple):
    """How a program meets arrays."""

    is_in_axis_order: bool = False
    """Whether dimension 0 is the first axis, as for `jit`, or the last, as in Halide."""
    target: Target | None = None
    """For arrays on the host. Without one, `jit` follows `HL_JIT_TARGET`."""


class Step(NamedTuple):
    """One differentiation: its mode, and the positions of the arguments that it is for."""

    mode: str
    positions: tuple[int, ...]


class Derived(NamedTuple):
    """The program that a step gives, if there is anything to compute, and what each of its results is for: the position
    of an argument in reverse mode, and of a result in forward mode."""

    program: Program | None
    positions: list[int]


class Program:
    def __init__(
        self,
        pipeline: Pipeline,
        arguments: Sequence[ImageParam | Param],
        style: Style,
        origin: tuple[Program, Step] | None = None,
    ) -> None:
        self.pipeline = pipeline
        self.arguments = arguments
        self.style = style
        self.origin = origin
        self.is_image = [isinstance(each, ImageParam) for each in arguments]
        self.is_float = [each.type().is_float() for each in arguments]
        self.types = [type for func in pipeline.outputs() for type in func.types()]
        self.ranks = [func.dimensions() for func in pipeline.outputs() for _ in func.types()]
        self.key: str | None = None
        """What PyTorch's graphs know it by, once any does."""
        self.native = _native.Jit(
            pipeline._pipeline,
            [each._parameter() for each in arguments],
            target_handle(style.target if style.is_in_axis_order else get_host_target()),
            style.is_in_axis_order,
            # A Func's schedule may name Funcs that a derivative lacks.
            keeps_schedules=style.is_in_axis_order and origin is None,
        )
        self._derived: dict[Step, Derived] = {}

    def derive(self, step: Step) -> Derived:
        if step not in self._derived:
            self._derived[step] = self._gradients(step) if step.mode == REVERSE else self._tangents(step)
        return self._derived[step]

    def _gradients(self, step: Step) -> Derived:
        """The program takes this one's arguments, and then the adjoint of each result that is a float."""
        seeds = []
        adjoints = []
        for func in self.pipeline.outputs():
            rank = func.dimensions()
            point = tuple(func.args())
            images = [ImageParam(type, rank, f"d_{func.name()}") for type in func.types()]
            if floats := [image for image in images if image.type().is_float()]:
                adjoint = Func(f"d_{func.name()}")
                adjoint[point] = [
                    image[point] if image.type().is_float() else cast(image.type(), 0) for image in images
                ]
                seeds.append((func, adjoint, [(0, floats[0].dim(dim).extent()) for dim in range(rank)]))
                adjoints += floats
        d = differentiate(seeds)
        asked = {at: d[self.arguments[at]] for at in step.positions}
        positions = [at for at, func in asked.items() if func.defined()]
        return self._derived_from(step, [asked[at] for at in positions], positions, adjoints)

    def _tangents(self, step: Step) -> Derived:
        """The program takes this one's arguments, and then the tangent of each that the step is for."""
        moving = [self.arguments[at] for at in step.positions]
        rates = [_argument(f"d_{each.name()}", each.type(), _rank_of(each)) for each in moving]
        outputs = [func for func in self.pipeline.outputs() if any(type.is_float() for type in func.types())]
        floats = []
        for tangent in propagate_tangents(outputs, zip(moving, rates)):
            point = tuple(tangent.args())
            types = tangent.types()
            if all(type.is_float() for type in types):
                floats.append(tangent)
                continue
            floats.append(Func(tangent.name()))
            floats[-1][point] = [tangent[point][at] for at, type in enumerate(types) if type.is_float()]
        positions = [at for at, type in enumerate(self.types) if type.is_float()]
        return self._derived_from(step, floats, positions, rates)

    def _derived_from(
        self, step: Step, outputs: Sequence[Func], positions: list[int], further: Sequence[ImageParam | Param]
    ) -> Derived:
        program = Program(Pipeline(outputs), [*self.arguments, *further], self.style, (self, step)) if outputs else None
        return Derived(program, positions)

    def to_bytes(self) -> bytes:
        """A line of JSON that describes the arguments, and then the saved pipeline."""
        used = [_identity(each) for each in _arguments_of(self.pipeline)]
        described = []
        for each in self.arguments:
            position = used.index(_identity(each)) if _identity(each) in used else None
            described.append([position, each.name(), each.type()._key, _rank_of(each)])
        target = self.style.target and str(self.style.target)
        header = {"axes": described, "target": target} if self.style.is_in_axis_order else described
        return json.dumps(header).encode() + b"\n" + _native.save(self.pipeline._pipeline)

    @staticmethod
    def from_bytes(data: bytes) -> Program:
        line, _, saved = data.partition(b"\n")
        header = json.loads(line)
        if isinstance(header, dict):
            described, style = header["axes"], Style(True, header["target"] and Target(header["target"]))
        else:
            described, style = header, Style()
        pipeline = deserialize_pipeline(saved)
        used = _arguments_of(pipeline)
        arguments = []
        for position, name, type, rank in described:
            arguments.append(_argument(name, Type(*type), rank) if position is None else used[position])
        return Program(pipeline, arguments, style)


def _argument(name: str, type: Type, rank: int | None) -> ImageParam | Param:
    return Param(type, name) if rank is None else ImageParam(type, rank, name)


def _rank_of(argument: ImageParam | Param) -> int | None:
    return argument.dimensions() if isinstance(argument, ImageParam) else None


def _identity(argument: ImageParam | Param) -> object:
    return argument.parameter()._identity()


def _arguments_of(pipeline: Pipeline) -> list[ImageParam | Param]:
    """In an order that depends only on the pipeline's structure, since names need not differ."""
    handle = pipeline._pipeline
    return [*map(image_of, handle.inputs()), *map(param_of, handle.params())]
