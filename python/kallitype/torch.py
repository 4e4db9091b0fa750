"""Pipelines as differentiable PyTorch operators."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _native
from ._derivative import differentiate
from ._enums import TargetFeature
from ._errors import error
from ._func import Func
from ._image import ImageParam
from ._math import cast
from ._parameter import Param
from ._pipeline import Pipeline
from ._target import get_host_target
from ._types import Type

__all__ = ["Operator"]

_Shape = Sequence[int]
_Run = Callable[["_Program", Sequence[Any], Sequence[_Shape]], Sequence[torch.Tensor]]

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_SIZE_CLASS_BITS = 4
"""A schedule serves all sizes with the same number of bits, give or take this many."""


def _dtype(type: Type) -> torch.dtype:
    found = getattr(torch, str(type), None)
    if not isinstance(found, torch.dtype):
        raise error(f"PyTorch has no tensors of {type}")
    return found


class _Program:
    """A pipeline, or one of its gradients, which is again a program and so can be differentiated again."""

    def __init__(self, pipeline: Pipeline, arguments: Sequence[ImageParam | Param], key: str) -> None:
        self.pipeline, self.arguments, self.key = pipeline, arguments, key
        self.is_image = [isinstance(each, ImageParam) for each in arguments]
        self.results = [(_dtype(type), func.dimensions()) for func in pipeline.outputs() for type in func.types()]
        self._compiled: dict[tuple[str, int], _native.Callable] = {}
        self._gradients: dict[str, tuple[_Program | None, list[int]]] = {}

    def device(self, values: Sequence[Any]) -> torch.device:
        devices = {value.device for value in itertools.compress(values, self.is_image)}
        if len(devices) > 1:
            raise error(f"the tensors are on several devices, {sorted(map(str, devices))}; move them to one")
        return devices.pop() if devices else torch.device("cpu")

    def allocate(self, device: torch.device, shapes: Sequence[_Shape]) -> list[torch.Tensor]:
        return [torch.empty(shape, dtype=dtype, device=device) for shape, (dtype, _) in zip(shapes, self.results)]

    def run(self, values: Sequence[Any], shapes: Sequence[_Shape]) -> list[torch.Tensor]:
        device = self.device(values)
        outputs = self.allocate(device, shapes)
        given, size = [], sum(map(torch.Tensor.numel, outputs))
        for value, is_image in zip(values, self.is_image):
            if is_image:
                size += value.numel()
                given.append(value.contiguous())
            else:
                given.append(value.item() if isinstance(value, torch.Tensor) else value)
        kind = device.type, size.bit_length() // _SIZE_CLASS_BITS
        if (compiled := self._compiled.get(kind)) is None:
            compiled = self._compiled[kind] = self._compile(
                device, [*itertools.compress(given, self.is_image), *outputs]
            )
        compiled(*given, *outputs)
        return outputs

    def _compile(self, device: torch.device, tensors: Sequence[torch.Tensor]) -> _native.Callable:
        if device.type not in ("cpu", "cuda"):
            raise error(f"an operator runs on the CPU or with CUDA, not on {device}")
        target = get_host_target().with_feature(TargetFeature.CUDA) if device.type == "cuda" else get_host_target()
        handles = [each._input() if isinstance(each, ImageParam) else each._handle for each in self.arguments]
        sizes = [tensor.shape[::-1] for tensor in tensors]
        return _native.Callable.automatic(self.pipeline._pipeline, handles, target._handle, sizes)

    def gradient(self, wanted: str) -> tuple[_Program | None, list[int]]:
        """The program for the gradients of the arguments that have a 1 in `wanted`, and those that it gives.

        It takes this program's arguments, and then the adjoint of each result that is a float.
        """
        if wanted not in self._gradients:
            seeds, adjoints = [], []
            for func in self.pipeline.outputs():
                rank, point = func.dimensions(), tuple(func.args())
                images = [ImageParam(type, rank, f"d_{func.name()}") for type in func.types()]
                if floats := [image for image in images if image.type().is_float()]:
                    adjoint = Func(f"d_{func.name()}")
                    adjoint[point] = [
                        image[point] if image.type().is_float() else cast(image.type(), 0) for image in images
                    ]
                    seeds.append((func, adjoint, [(0, floats[0].dim(dim).extent()) for dim in range(rank)]))
                    adjoints += floats
            d = differentiate(seeds)
            asked = {at: d[each] for at, each in enumerate(self.arguments) if wanted[at] == "1"}
            found = {at: func for at, func in asked.items() if func.defined()}
            arguments = [*self.arguments, *adjoints]
            program = _Program(Pipeline(list(found.values())), arguments, f"{self.key}/{wanted}") if found else None
            self._gradients[wanted] = program, list(found)
        return self._gradients[wanted]

    def backward(self, run: _Run, values: Sequence[Any], needs: Sequence[bool], adjoints: Sequence[Any]) -> list[Any]:
        program, places = self.gradient("".join(["1" if need else "0" for need in needs]))
        gradients: list[Any] = [None] * len(values)
        if program is not None:
            floats = [adjoint for adjoint, (dtype, _) in zip(adjoints, self.results) if dtype.is_floating_point]
            shapes = [values[at].shape if self.is_image[at] else () for at in places]
            for at, gradient in zip(places, run(program, [*values, *floats], shapes)):
                gradients[at] = gradient if self.is_image[at] else gradient.to(values[at]).reshape(values[at].shape)
        return gradients


class _Eager(torch.autograd.Function):
    """The way for plain tensors, which is faster than PyTorch's dispatcher."""

    @staticmethod
    def forward(ctx: Any, program: _Program, shapes: Sequence[_Shape], *values: Any) -> tuple[torch.Tensor, ...]:
        ctx.program, ctx.numbers = program, [None if isinstance(value, torch.Tensor) else value for value in values]
        ctx.save_for_backward(*[value if isinstance(value, torch.Tensor) else None for value in values])
        return tuple(program.run(values, shapes))

    @staticmethod
    def backward(ctx: Any, *adjoints: Any) -> tuple[Any, ...]:
        values = [number if tensor is None else tensor for tensor, number in zip(ctx.saved_tensors, ctx.numbers)]
        return None, None, *ctx.program.backward(_call, values, ctx.needs_input_grad[2:], adjoints)


def _call(program: _Program, values: Sequence[Any], shapes: Sequence[_Shape]) -> Sequence[torch.Tensor]:
    if torch.compiler.is_compiling():
        return _dispatch(program, values, shapes)
    is_tracked = False
    for value in values:
        if isinstance(value, torch.Tensor):
            if type(value) not in _PLAIN or value.is_meta:
                return _dispatch(program, values, shapes)
            is_tracked |= value.requires_grad
    if is_tracked and torch.is_grad_enabled():
        return list(_Eager.apply(program, shapes, *values))
    return program.run(values, shapes)


# Compiled graphs see every program as one operator, with a key. The key says all that a graph can depend on, because
# graphs are cached on disk, and the same key may stand for another pipeline in the next process.
_programs: weakref.WeakValueDictionary[str, _Program] = weakref.WeakValueDictionary()
_in_graphs: set[_Program] = set()
_serial = itertools.count()


def _find(key: str) -> _Program:
    root, _, wanted = key.rpartition("/")
    program = _find(root).gradient(wanted)[0] if root else _programs.get(key)
    if program is None:
        raise error(f"the graph calls a Kallitype operator that this process has not made: {key}")
    return program


def _dispatch(program: _Program, values: Sequence[Any], shapes: Sequence[_Shape]) -> Sequence[torch.Tensor]:
    # Making a tensor of a number would have Inductor run a C++ compiler, even for a graph that is all on the GPU.
    kinds = "".join(["T" if isinstance(value, torch.Tensor) else "N" for value in values])
    tensors, numbers = ([value for value, own in zip(values, kinds) if own == kind] for kind in "TN")
    sizes = [size for shape in shapes for size in shape]
    return list(torch.ops.kallitype.run(program.key, kinds, tensors, numbers, sizes))


def _merged(kinds: str, tensors: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
    sources = {"T": iter(tensors), "N": iter(numbers)}
    return [next(sources[kind]) for kind in kinds]


def _shapes(program: _Program, sizes: Sequence[int]) -> list[_Shape]:
    remaining = iter(sizes)
    return [list(itertools.islice(remaining, rank)) for _, rank in program.results]


def _run(key: str, kinds: str, tensors: list[Any], numbers: list[Any], sizes: list[int]) -> list[torch.Tensor]:
    program = _find(key)
    return program.run(_merged(kinds, tensors, numbers), _shapes(program, sizes))


def _pretend(key: str, kinds: str, tensors: list[Any], numbers: list[Any], sizes: list[int]) -> list[torch.Tensor]:
    program = _find(key)
    _in_graphs.add(program)
    return program.allocate(program.device(_merged(kinds, tensors, numbers)), _shapes(program, sizes))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    key, ctx.kinds, tensors, ctx.numbers, sizes = inputs
    ctx.program, ctx.sizes = _find(key), len(sizes)
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, adjoints: Sequence[Any]) -> tuple[Any, ...]:
    values = _merged(ctx.kinds, ctx.saved_tensors, ctx.numbers)
    needs = _merged(ctx.kinds, ctx.needs_input_grad[2], [False] * len(ctx.numbers))
    gradients = ctx.program.backward(_dispatch, values, needs, adjoints)
    of_tensors = [gradient for gradient, kind in zip(gradients, ctx.kinds) if kind == "T"]
    # PyTorch takes an empty list for one of tensors.
    return None, None, of_tensors, None if ctx.numbers else [], None if ctx.sizes else []


_tags = torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe
_schema = "(str key, str kinds, Tensor[] tensors, Scalar[] numbers, SymInt[] sizes) -> Tensor[]"
torch.library.define("kallitype::run", _schema, tags=_tags)
torch.library.impl("kallitype::run", "default", _run)
torch.library.register_fake("kallitype::run", _pretend)
torch.library.register_autograd("kallitype::run", _backward, setup_context=_remember)


class Operator:
    """A pipeline as a differentiable function of tensors, on the CPU or with CUDA, also inside `torch.compile`.

    It is called with a tensor for each ImageParam of `arguments`, and a number or a tensor of one element for each
    Param. It returns a tensor for each value of each output, as a tuple if there are several. `shape` gets the same
    arguments, and gives the shape of the results, or a list of one for each; by default it is that of the first tensor.

    Both directions are scheduled automatically when first needed. Schedules that the Funcs have are not used.
    """

    def __init__(
        self,
        outputs: Func | Sequence[Func] | Pipeline,
        arguments: Sequence[ImageParam | Param],
        shape: Callable[..., _Shape | Sequence[_Shape]] | None = None,
    ) -> None:
        pipeline, arguments = outputs if isinstance(outputs, Pipeline) else Pipeline(outputs), list(arguments)
        if unfit := [each for each in arguments if not isinstance(each, ImageParam | Param)]:
            raise TypeError(f"an operator's arguments are ImageParams and Params, not {unfit[0]!r}")
        program = self._program = _Program(pipeline, arguments, "")
        if shape is None and not any(program.is_image):
            raise error("an operator with no ImageParam needs a function that gives the shape of its results")
        used = {each.name for each in pipeline.infer_arguments()}
        program.key = (
            f"{next(_serial)} {[(str(each.type()), each.name() in used) for each in arguments]} {program.results}"
        )
        _programs[program.key] = program
        self._shape, self._names = shape, [each.name() for each in arguments]

    def __call__(self, *values: Any) -> Any:
        program = self._program
        if len(values) != len(self._names):
            raise error(f"expected {len(self._names)} arguments ({', '.join(self._names)}), but saw {len(values)}")
        for name, value, is_image in zip(self._names, values, program.is_image):
            if is_image and not isinstance(value, torch.Tensor):
                raise TypeError(f"the argument {name} must be a tensor, not {type(value).__name__}")
        found: Any = values[program.is_image.index(True)].shape if self._shape is None else self._shape(*values)
        shapes = found if len(found) > 0 and isinstance(found[0], list | tuple) else [found] * len(program.results)
        if [len(shape) for shape in shapes] != [rank for _, rank in program.results]:
            ranks = [rank for _, rank in program.results]
            raise error(f"the results have {ranks} dimensions, which does not suit the shapes {shapes}; pass `shape`")
        results = _call(program, values, shapes)
        return results[0] if len(results) == 1 else tuple(results)
