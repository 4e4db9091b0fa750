"""Types, to and from those of array libraries."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import HalideError, error
from ._expr import Type


@functools.cache
def dtype_of(type: Type) -> np.dtype[Any]:
    if type.is_handle():
        return np.dtype(np.uint64)
    if type.is_bfloat():
        try:
            importlib.import_module("ml_dtypes")
        except ImportError as cause:
            raise error("NumPy has no bfloat16 without the package ml_dtypes; install it") from cause
    return np.dtype(str(type))


def array_of(view: _native.View) -> NDArray[Any]:
    """It shares the view's memory."""
    return np.asarray(memoryview(view)).view(dtype_of(view.ty))


@functools.cache
def type_of(dtype: Any) -> Type | None:
    """That of a dtype of NumPy or of PyTorch, if there is one."""
    try:
        [found] = _native.parse_types(getattr(dtype, "name", None) or str(dtype).removeprefix("torch."))
    except HalideError:
        return None
    return found
