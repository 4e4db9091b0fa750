"""Pipelines that run on tensors, and their derivatives, which are such pipelines again."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .. import _native
from .._derivative import differentiate, propagate_tangents
from .._enums import TargetFeature
from .._errors import error
from .._expr import Type
from .._func import Func
from .._image import ImageParam, image_of
from .._math import cast
from .._parameter import Param, param_of
from .._pipeline import Pipeline
from .._serialize import deserialize_pipeline
from .._target import get_host_target

Shape = Sequence[int]

REVERSE = "r"
FORWARD = "f"

_SIZE_CLASS_BITS = 4
"""A schedule serves all sizes with the same number of bits, give or take this many."""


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
        self, pipeline: Pipeline, arguments: Sequence[ImageParam | Param], origin: tuple[Program, Step] | None = None
    ) -> None:
        self.pipeline = pipeline
        self.arguments = arguments
        self.origin = origin
        self.is_image = [isinstance(each, ImageParam) for each in arguments]
        self.is_float = [each.type().is_float() for each in arguments]
        self.dtypes = [dtype_of(type) for func in pipeline.outputs() for type in func.types()]
        self.ranks = [func.dimensions() for func in pipeline.outputs() for _ in func.types()]
        self.key: str | None = None
        """What graphs know it by, once any does."""
        self._compiled: dict[tuple[bool, int, bool], _native.Callable] = {}
        self._derived: dict[Step, Derived] = {}

    def run(self, values: Sequence[Any], shapes: Sequence[Shape], batch: Shape = ()) -> list[torch.Tensor]:
        """Every tensor, given or returned, has the axes of `batch` before its own."""
        outputs = self.allocate(values, shapes, batch)
        if not batch:
            self._fill(values, outputs)
            return outputs
        for index in itertools.product(*map(range, batch)):
            sample = [value[index] if isinstance(value, torch.Tensor) else value for value in values]
            self._fill(sample, [output[index] for output in outputs])
        return outputs

    def allocate(self, values: Sequence[Any], shapes: Sequence[Shape], batch: Shape) -> list[torch.Tensor]:
        device = self.device(values)
        return [torch.empty((*batch, *shape), dtype=dtype, device=device) for shape, dtype in zip(shapes, self.dtypes)]

    def device(self, values: Sequence[Any]) -> torch.device:
        devices = {value.device for value in itertools.compress(values, self.is_image)}
        if len(devices) > 1:
            raise error(f"the tensors are on several devices, {sorted(map(str, devices))}; move them to one")
        return devices.pop() if devices else torch.device("cpu")

    def _fill(self, values: Sequence[Any], outputs: Sequence[torch.Tensor]) -> None:
        given = []
        size = sum(map(torch.Tensor.numel, outputs))
        for value, argument, is_image in zip(values, self.arguments, self.is_image):
            if is_image:
                size += value.numel()
                given.append(value.contiguous())
            else:
                given.append(_number_in(value, argument) if isinstance(value, torch.Tensor) else value)
        is_cuda = outputs[0].is_cuda
        is_deterministic = is_cuda and torch.are_deterministic_algorithms_enabled()
        kind = is_cuda, size.bit_length() // _SIZE_CLASS_BITS, is_deterministic
        if (compiled := self._compiled.get(kind)) is None:
            tensors = [*itertools.compress(given, self.is_image), *outputs]
            compiled = self._compiled[kind] = self._compile(outputs[0].device.type, tensors, is_deterministic)
        compiled(*given, *outputs)

    def _compile(self, device: str, tensors: Sequence[torch.Tensor], is_deterministic: bool) -> _native.Callable:
        if device not in ("cpu", "cuda"):
            raise error(f"an operator runs on the CPU or with CUDA, not on {device}")
        target = get_host_target().with_feature(TargetFeature.CUDA) if device == "cuda" else get_host_target()
        handles = [each._parameter() for each in self.arguments]
        sizes = [tensor.shape[::-1] for tensor in tensors]
        return _native.Callable.automatic(self.pipeline._pipeline, handles, target._handle, sizes, is_deterministic)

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
        positions = [at for at, dtype in enumerate(self.dtypes) if dtype.is_floating_point]
        return self._derived_from(step, floats, positions, rates)

    def _derived_from(
        self, step: Step, outputs: Sequence[Func], positions: list[int], further: Sequence[ImageParam | Param]
    ) -> Derived:
        program = Program(Pipeline(outputs), [*self.arguments, *further], (self, step)) if outputs else None
        return Derived(program, positions)

    def to_bytes(self) -> bytes:
        """A line of JSON that describes the arguments, and then the saved pipeline."""
        used = [_identity(each) for each in _arguments_of(self.pipeline)]
        described = []
        for each in self.arguments:
            position = used.index(_identity(each)) if _identity(each) in used else None
            described.append([position, each.name(), each.type()._key, _rank_of(each)])
        return json.dumps(described).encode() + b"\n" + _native.save(self.pipeline._pipeline)

    @staticmethod
    def from_bytes(data: bytes) -> Program:
        described, _, saved = data.partition(b"\n")
        pipeline = deserialize_pipeline(saved)
        used = _arguments_of(pipeline)
        arguments = []
        for position, name, type, rank in json.loads(described):
            arguments.append(_argument(name, Type(*type), rank) if position is None else used[position])
        return Program(pipeline, arguments)


def dtype_of(type: Type) -> torch.dtype:
    found = getattr(torch, str(type), None)
    if not isinstance(found, torch.dtype):
        raise error(f"PyTorch has no tensors of {type}")
    return found


def _number_in(tensor: torch.Tensor, param: ImageParam | Param) -> Any:
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        raise error(
            f"the Param {param.name()} is read by the host, which a CUDA graph cannot do; make it an ImageParam with "
            "no dimensions, or pass a number"
        )
    return tensor.item()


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
