"""Pipelines as differentiable PyTorch operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 11):
    raise ImportError(f"kallitype.torch needs PyTorch 2.11 or later, but this is {torch.__version__}; upgrade it")

from .._errors import error
from .._func import Func
from .._image import ImageParam
from .._parameter import Param
from .._pipeline import Pipeline
from .._program import Program, Shape, Style
from ._dispatch import call, dispatch
from ._keys import key_for_tracing, name_for_tracing
from ._run import dtype_of

__all__ = ["Operator"]

_ShapeRule = Callable[..., Shape | Sequence[Shape]]


class Operator:
    """A pipeline as a differentiable function of tensors, on the CPU or with CUDA, which acts as PyTorch's own do.

    It is called with a tensor for each ImageParam of `arguments`, and a number or a tensor of one element for each
    Param. It returns a tensor for each value of each output, as a tuple if there are several. `shape` gets the same
    arguments, and gives the shape of the results, or a list of one for each; by default it is that of the first tensor.

    It and its derivatives are scheduled automatically when first needed. Schedules that the Funcs have are not used.
    """

    def __init__(
        self,
        outputs: Func | Sequence[Func] | Pipeline,
        arguments: Sequence[ImageParam | Param],
        shape: _ShapeRule | None = None,
    ) -> None:
        pipeline = outputs if isinstance(outputs, Pipeline) else Pipeline(outputs)
        arguments = list(arguments)
        if unfit := [each for each in arguments if not isinstance(each, ImageParam | Param)]:
            raise TypeError(f"an operator's arguments are ImageParams and Params, not {unfit[0]!r}")
        program = Program(pipeline, arguments, Style())
        for type in program.types:
            dtype_of(type)
        if shape is None and not any(program.is_image):
            raise error("an operator with no ImageParam needs a function that gives the shape of its results")
        self._adopt(program, shape)

    def _adopt(self, program: Program, shape: _ShapeRule | None) -> None:
        self._program = program
        self._shape = shape
        self._names = [each.name() for each in program.arguments]
        # Transforms ask a function for its name, and `torch.compile` cannot trace their `repr` in its place.
        self.__name__ = program.pipeline.outputs()[0].name()
        self._name_for_tracing = name_for_tracing(program)

    def __getstate__(self) -> tuple[bytes, _ShapeRule | None]:
        return self._program.to_bytes(), self._shape

    def __setstate__(self, state: tuple[bytes, _ShapeRule | None]) -> None:
        saved, shape = state
        self._adopt(Program.from_bytes(saved), shape)

    def __call__(self, *values: Any) -> Any:
        program = self._program
        if len(values) != len(self._names):
            raise error(f"expected {len(self._names)} arguments ({', '.join(self._names)}), but saw {len(values)}")
        for name, value, is_image in zip(self._names, values, program.is_image):
            if is_image and not isinstance(value, torch.Tensor):
                raise TypeError(f"the argument {name} must be a tensor, not {type(value).__name__}")
        found: Any = values[program.is_image.index(True)].shape if self._shape is None else self._shape(*values)
        ranks = program.ranks
        shapes = found if len(found) > 0 and isinstance(found[0], list | tuple) else [found] * len(ranks)
        if [len(shape) for shape in shapes] != ranks:
            raise error(f"the results have {ranks} dimensions, which does not suit the shapes {shapes}; pass `shape`")
        if torch.compiler.is_compiling():
            results = dispatch(key_for_tracing(self._name_for_tracing), values, shapes)
        else:
            results = call(program, values, shapes)
        return results[0] if len(results) == 1 else tuple(results)
