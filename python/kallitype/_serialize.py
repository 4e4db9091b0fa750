"""Pipelines and their schedules as bytes, in Kallitype's own format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._buffer import Buffer
from ._errors import checked
from ._func import Func
from ._parameter import Parameter, argument_handle
from ._pipeline import Pipeline, pipeline_of


def serialize_pipeline(
    pipeline: Pipeline, filename: str | os.PathLike[str] | None = None, *, get_params: bool | None = None
) -> Any:
    """Writes a file, or with no `filename` returns its bytes. `get_params` also returns `pipeline.parameters()`."""
    data = _native.save(checked(pipeline, Pipeline)._pipeline)
    if filename is None:
        return (data, pipeline.parameters()) if get_params else data
    Path(filename).write_bytes(data)
    return pipeline.parameters() if get_params else None


def deserialize_pipeline(
    data: bytes | str | os.PathLike[str] = b"",
    user_params: Mapping[str, Any] | None = None,
    *,
    filename: str | os.PathLike[str] | None = None,
) -> Pipeline:
    """Loads bytes or a file. Each of `user_params` takes the place of the saved Param or ImageParam of that name.

    A pipeline can call any C function of the process, so load only what you trust.
    """
    source = data if filename is None else filename
    saved = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else bytes(memoryview(source))
    pipeline, _ = _native.load(saved, {name: argument_handle(each) for name, each in (user_params or {}).items()})
    return pipeline_of(pipeline)


def deserialize_parameters(
    data: bytes | str | os.PathLike[str] = b"", *, filename: str | os.PathLike[str] | None = None
) -> dict[str, Parameter]:
    """New Params and ImageParams like the saved ones, to be set and passed to `deserialize_pipeline`."""
    return deserialize_pipeline(data, filename=filename).parameters()


def _unpickle(data: bytes, bound: dict[str, Buffer], is_func: bool) -> Pipeline | Func:
    """Opens a pickle of 0.1.0, which has the bound Buffers by name."""
    handle, inputs = _native.load(data, {})
    for each in inputs:
        each.bind(bound.get(each.shape.name))
    pipeline = pipeline_of(handle)
    return pipeline.outputs()[0] if is_func else pipeline
