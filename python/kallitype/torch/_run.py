"""Runs a program on plain tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from .._errors import error
from .._expr import Type
from .._image import ImageParam
from .._parameter import Param
from .._program import Program, Shape

_DTYPES: dict[Type, torch.dtype] = {}


def run(program: Program, values: Sequence[Any], shapes: Sequence[Shape], batch: Shape = ()) -> list[torch.Tensor]:
    """Every tensor, given or returned, has the axes of `batch` before its own."""
    outputs = allocate(program, values, shapes, batch)
    if not batch:
        fill(program, values, outputs)
        return outputs
    for index in itertools.product(*map(range, batch)):
        sample = [value[index] if isinstance(value, torch.Tensor) else value for value in values]
        fill(program, sample, [output[index] for output in outputs])
    return outputs


def allocate(program: Program, values: Sequence[Any], shapes: Sequence[Shape], batch: Shape) -> list[torch.Tensor]:
    device = device_of(program, values)
    dtypes = map(dtype_of, program.types)
    return [torch.empty((*batch, *shape), dtype=dtype, device=device) for shape, dtype in zip(shapes, dtypes)]


def device_of(program: Program, values: Sequence[Any]) -> torch.device:
    devices = {value.device for value in itertools.compress(values, program.is_image)}
    if len(devices) > 1:
        raise error(f"the tensors are on several devices, {sorted(map(str, devices))}; move them to one")
    return devices.pop() if devices else torch.device("cpu")


def fill(program: Program, values: Sequence[Any], outputs: Sequence[torch.Tensor]) -> None:
    is_cuda = outputs[0].is_cuda
    if not is_cuda and not outputs[0].is_cpu:
        raise error(f"an operator runs on the CPU or with CUDA, not on {outputs[0].device.type}")
    given = []
    for value, argument, is_image in zip(values, program.arguments, program.is_image):
        if is_image:
            given.append(value.resolve_neg())
        else:
            given.append(_number_in(value, argument) if isinstance(value, torch.Tensor) else value)
    is_deterministic = is_cuda and torch.are_deterministic_algorithms_enabled()
    allows_tf32 = is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
    program.native.fill([*given, *outputs], is_deterministic, allows_tf32)


def dtype_of(type: Type) -> torch.dtype:
    if (found := _DTYPES.get(type)) is None:
        found = getattr(torch, str(type), None)
        if not isinstance(found, torch.dtype):
            raise error(f"PyTorch has no tensors of {type}")
        _DTYPES[type] = found
    return found


def _number_in(tensor: torch.Tensor, param: ImageParam | Param) -> Any:
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        raise error(
            f"the Param {param.name()} is read by the host, which a CUDA graph cannot do; make it an ImageParam with "
            "no dimensions, or pass a number"
        )
    return tensor.item()
