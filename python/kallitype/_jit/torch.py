"""Functions under `jit` on PyTorch's tensors, through the operator that `kallitype.torch` registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from .._program import Program, Shape
from ..torch import _dispatch, _run
from ..torch._keys import key_for_tracing, name_for_tracing
from . import Jitted, by_serial
from .libraries import NumPy


class PyTorch(NumPy):
    name = "PyTorch"

    def adopt(self, values: Sequence[Any], types: Sequence[Any]) -> Sequence[Any]:
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        device = next((each.device for each in tensors if each.ndim or not each.is_cpu), "cpu")
        adopted = []
        for value in values:
            if isinstance(value, np.ndarray):
                value = torch.from_numpy(value.copy()).to(device)
            elif isinstance(value, np.generic):
                value = value.item()
            elif isinstance(value, torch.Tensor) and not value.ndim:
                value = value.to(device)
            adopted.append(value)
        return adopted

    def call(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
        return _dispatch.call(program, values, shapes)

    def call_into(self, program: Program, values: Sequence[Any], outputs: Sequence[Any]) -> None:
        _dispatch.call_into(program, values, outputs)

    def allocate(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
        return _run.allocate(program, values, shapes, ())


def record(function: Jitted, args: Sequence[Any], out: Any) -> Any:
    """A call that `torch.compile` or `torch.export` is tracing, which cannot see into the native module."""
    flags = [is_static for _, is_static in function._signature.names(len(args))]
    stand_ins = [_constant(each, is_static) for each, is_static in zip(args, flags)]
    key, ranks, pins, is_tuple = _describe(function._serial, *stand_ins)
    for value, own_pins in zip(args, pins):
        for axis, extent in own_pins:
            torch._check(value.shape[axis] == extent)
    values = [each for each, is_static in zip(args, flags) if not is_static and each is not None]
    outputs = out if isinstance(out, tuple | list) else [out]
    shapes = function._sizes(ranks, args) if out is None else [each.shape for each in outputs]
    results = _dispatch.dispatch(key, values, shapes)
    if out is not None:
        results = [output.copy_(result) for output, result in zip(outputs, results)]
    return tuple(results) if is_tuple else results[0]


def _constant(value: Any, is_static: bool) -> Any:
    """The graph depends on the value of a number only if that is static."""
    if not isinstance(value, int | float):
        return value
    return guard_scalar(value) if is_static else type(value)(0)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _describe(serial: str, *args: Any) -> tuple[Any, ...]:
    trace = by_serial[serial]._recognise(args).trace
    key = key_for_tracing(name_for_tracing(trace.program))
    return key, tuple(trace.program.ranks), tuple(map(tuple, trace.pins)), trace.is_tuple
