"""Functions under `jit` on JAX's arrays. XLA calls back with its own buffers, so nothing is copied."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from .._dtypes import dtype_of
from .._errors import error
from .._program import REVERSE, Program, Shape, Step
from .libraries import NumPy

_Shapes = tuple[tuple[int, ...], ...]


class Jax(NumPy):
    name = "JAX"

    def adopt(self, values: Sequence[Any], types: Sequence[Any]) -> Sequence[Any]:
        """Numbers become arrays, as they would under `jax.jit`, since XLA would compile again for each constant."""
        adopted = []
        for value, type in zip(values, types):
            adopted.append(value if isinstance(value, jax.Array) else jnp.asarray(np.asarray(value, dtype_of(type))))
        return adopted

    def call(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
        return _function(program, tuple(map(tuple, shapes)))(*values)

    def call_into(self, program: Program, values: Sequence[Any], outputs: Sequence[Any]) -> None:
        raise error("JAX's arrays cannot be written, so there can be no out=")

    def allocate(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
        if not _is_on_gpu(values):
            return super().allocate(program, values, shapes)
        return [jnp.zeros(shape, dtype_of(type)) for shape, type in zip(shapes, program.types)]


def _is_on_gpu(values: Sequence[Any]) -> bool:
    concrete = [value for value in values if not isinstance(value, jax.core.Tracer)]
    return any(device.platform != "cpu" for value in concrete for device in value.devices())


class _OnStream:
    """One of XLA's buffers on a GPU, and the stream on which it is to be used."""

    def __init__(self, buffer: Any, stream: int) -> None:
        self._buffer = buffer
        self.__cuda_array_interface__ = {"stream": stream}

    def __dlpack__(self, **_: Any) -> Any:
        return self._buffer.__dlpack__()


def _run(program: Program, context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
    buffers = [*inputs, *outputs]
    if buffers[0].__dlpack_device__()[0] == _DLPACK_CPU:
        program.native.fill([np.asarray(buffer) for buffer in buffers])
    else:
        program.native.fill([_OnStream(buffer, context.stream) for buffer in buffers])


_DLPACK_CPU = 1


@functools.lru_cache(maxsize=256)
def _function(program: Program, shapes: _Shapes) -> Callable[..., Sequence[Any]]:
    results = [jax.ShapeDtypeStruct(shape, dtype_of(type)) for shape, type in zip(shapes, program.types)]
    if unfit := [each.dtype for each in results if jax.dtypes.canonicalize_dtype(each.dtype) != each.dtype]:
        raise error(f"a result has type {unfit[0]}, which JAX lacks without jax_enable_x64; cast it")
    function = jax.custom_vjp(buffer_callback(functools.partial(_run, program), results, vmap_method="sequential"))

    def forward(*primals: Any) -> tuple[Any, Any]:
        values = [each.value for each in primals]
        # What is kept can hold only arrays, so the keys say which gradients are wanted.
        wanted = {at: None for at, each in enumerate(primals) if each.perturbed and program.is_float[at]}
        return function(*values), (values, wanted)

    def backward(kept: Any, adjoints: Sequence[Any]) -> tuple[Any, ...]:
        values, wanted = kept
        derived, positions = program.derive(Step(REVERSE, tuple(sorted(wanted))))
        gradients: list[Any] = [None] * len(values)
        if derived is not None:
            seeds = [_dense(adjoint) for adjoint, type in zip(adjoints, program.types) if type.is_float()]
            found = _function(derived, tuple(values[at].shape for at in positions))(*values, *seeds)
            for at, gradient in zip(positions, found):
                gradients[at] = gradient
        return tuple(gradients)

    function.defvjp(forward, backward, symbolic_zeros=True)
    return jax.jit(function)  # type: ignore[no-any-return]


def _dense(adjoint: Any) -> Any:
    is_zero = isinstance(adjoint, jax.custom_derivatives.SymbolicZero)
    return jnp.zeros(adjoint.shape, adjoint.dtype) if is_zero else adjoint
