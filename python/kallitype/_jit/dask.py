"""Functions under `jit` on Dask's arrays, which give such an array and compute nothing yet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from .._buffer import Buffer
from .._dtypes import dtype_of
from .._errors import error
from .._program import Program, Shape
from ..dask import _output_chunks, _realize
from .libraries import NumPy


class Dask(NumPy):
    name = "Dask"

    def call(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
        if len(set(map(tuple, shapes))) > 1:
            raise error(f"with Dask all results must have one shape, not {shapes}; make a function for each")
        # The schedule travels in the pipeline, so a copy of that gets it.
        copy = Program.from_bytes(program.to_bytes())
        copy.native.attach_schedule(self.samples(program, values, shapes))
        used = copy.pipeline.parameters()
        inputs = {}
        for argument, value in zip(copy.arguments, values):
            if argument.name() in used:
                inputs[argument] = Buffer(value, reverse_axes=False) if isinstance(value, np.ndarray) else value
        results = _realize(copy.pipeline, inputs, shapes[0], _chunks(program, values, shapes), program.style)
        return results if isinstance(results, tuple) else [results]

    def call_into(self, program: Program, values: Sequence[Any], outputs: Sequence[Any]) -> None:
        raise error("with Dask nothing is computed yet, so there can be no out=; use dask.array.store")

    def samples(self, program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> list[Any]:
        """Zeros as large as a chunk."""
        samples = []
        for value in values:
            is_lazy = isinstance(value, da.Array)
            samples.append(np.zeros(value.chunksize, value.dtype.newbyteorder("=")) if is_lazy else value)
        chunk = [max(sizes) for sizes in _chunks(program, values, shapes)]
        return [*samples, *self.allocate(program, values, [chunk] * len(shapes))]


def _chunks(program: Program, values: Sequence[Any], shapes: Sequence[Shape]) -> tuple[tuple[int, ...], ...]:
    first = next(value for value in values if isinstance(value, da.Array))
    return _output_chunks(program.pipeline.outputs()[0], {"": first}, shapes[0], None, dtype_of(program.types[0]))
