"""Image files as planar arrays, the layout that pipelines index as [x, y, c]. Needs the `imageio` package."""

from typing import Any

import imageio.v2 as imageio
import numpy as np

__all__ = ["copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_MOST_CHANNELS = 4


def is_interleaved(im: Any) -> bool:
    """Whether `im` looks like [y, x, c]: three axes, the last dense and of at most four channels."""
    view = memoryview(im)
    if view.ndim != 3 or view.shape is None or view.strides is None:
        return False
    return 1 <= view.shape[2] <= _MOST_CHANNELS and view.strides[2] == view.itemsize


def copy_to_interleaved(im: Any) -> Any:
    """A planar image as a [y, x, c] copy. Any other image is returned as it is."""
    if memoryview(im).ndim != 3 or is_interleaved(im):
        return im
    return np.asarray(im).transpose(1, 2, 0).copy()


def copy_to_planar(im: Any) -> Any:
    """An interleaved image as a [c, y, x] copy. Any other image is returned as it is."""
    return np.asarray(im).transpose(2, 0, 1).copy() if is_interleaved(im) else im


def imread(uri: Any, format: str | None = None, **kwargs: Any) -> Any:
    """Reads an image file: [c, y, x] if it has channels, else [y, x]."""
    return copy_to_planar(imageio.imread(uri, format, **kwargs))


def imwrite(uri: Any, im: Any, format: str | None = None, **kwargs: Any) -> None:
    """Writes an array or a Buffer, planar or interleaved, as an image file."""
    imageio.imwrite(uri, np.asarray(copy_to_interleaved(im)), format, **kwargs)
