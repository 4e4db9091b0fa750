"""Pipelines and their schedules as bytes, in Kallitype's own format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._buffer import Buffer
from ._compile import Compilable
from ._func import Func, func_of
from ._image import ImageParam
from ._parameter import Argument, Parameter
from ._pipeline import Pipeline
from ._stage import checked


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
    given = {name: Argument(each)._handle() for name, each in (user_params or {}).items()}
    return _pipeline_of(_native.load(saved, given))


def _pipeline_of(handle: _native.Pipeline) -> Pipeline:
    made = Pipeline([func_of(each) for each in handle.outputs])
    made._pipeline = handle
    return made


def deserialize_parameters(
    data: bytes | str | os.PathLike[str] = b"", *, filename: str | os.PathLike[str] | None = None
) -> dict[str, Parameter]:
    """New Params and ImageParams like the saved ones, to be set and passed to `deserialize_pipeline`."""
    return deserialize_pipeline(data, filename=filename).parameters()


def pickled(subject: Compilable) -> tuple[Any, ...]:
    """The saved pipeline, and what is bound to its ImageParams. Names may repeat, so those go by position."""
    bound = {}
    for position, handle in enumerate(_native.saved_inputs(subject._pipeline)):
        if handle.bound is not None:
            bound[position] = ImageParam()._adopt(handle).get()
    return _unpickle, (_native.save(subject._pipeline), bound, isinstance(subject, Func))


def _unpickle(data: bytes, bound: dict[int | str, Buffer], is_func: bool) -> Pipeline | Func:
    """The pickles of 0.1.0 have names where later ones have positions."""
    handle, inputs = _native.load_with_inputs(data)
    for position, each in enumerate(inputs):
        image = ImageParam()._adopt(each)
        buffer = bound.get(position, bound.get(image.name()))
        if buffer is not None:
            image.set(buffer)
    pipeline = _pipeline_of(handle)
    return pipeline.outputs()[0] if is_func else pipeline
