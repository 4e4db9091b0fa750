"""Image files as planar arrays, the layout that pipelines index as [x, y, c]. Needs the `imageio` extra.

The `imageio` package reads and writes most files. It would cut colour of more than 8 bits, so OpenCV does those.
"""

import re
import tempfile
import zlib
from pathlib import Path
from typing import Any

import imageio.v2
import imageio.v3
import numpy as np
from imageio.config import known_extensions
from imageio.core import Request

__all__ = ["copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_MOST_CHANNELS = 4

_PNG = b"\x89PNG\r\n\x1a\n"
# The place of a PNG's colour type, and two of its values.
_COLOUR_TYPE = 25
_PALETTE = 3
_GREY_WITH_ALPHA = 4
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GAP = rb"(?:\s|#[^\n]*\n)+"

# How files begin whose samples `imageio` would cut to 8 bits.
_DEEP_HEADERS = {
    "PNG": re.escape(_PNG) + rb".{16}\x10[\x02\x04\x06]",
    "PPM": rb"P[36]" + (_GAP + rb"\d+") * 2 + _GAP + rb"(?:25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})",
    "JPEG 2000": rb"(?:.{4}jP  .{,200}ihdr.{8}|\xff\x4f\xff\x51.{36})\0[\x02-\x04][\x08-\x1f]",
    "AVIF": rb".{4}ftypavi[fs].{,1000}pixi\0{4}.[\x09-\x10]",
    "SGI": rb"\x01\xda.\x02",
}


def imread(uri: Any, format: str | None = None, **kwargs: Any) -> Any:
    """Reads an image file: [c, y, x] if it has channels, else [y, x]. Samples keep all their bits."""
    request = Request(uri, "r")
    try:
        data = request.get_file().read()
    finally:
        request.finish()
    return copy_to_planar(_decode(data, request.extension, format, kwargs))


def imwrite(uri: Any, im: Any, format: str | None = None, **kwargs: Any) -> None:
    """Writes an array or a Buffer, planar or interleaved, as an image file. A shape that could be either is planar.

    A format that cannot hold the samples is refused, and the file is left as it was.
    """
    pixels = _in_native_order(_array(copy_to_interleaved(im)))
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    request = Request(uri, "w")
    data = _encode(pixels, request.extension, format, kwargs)
    if pixels.dtype != np.uint8 and not _holds(_decode(data, request.extension, format, {}), pixels):
        raise ValueError(f"{request.filename} cannot hold {pixels.dtype} samples; convert them, or write a TIFF file")
    try:
        request.get_file().write(data)
    finally:
        request.finish()


def is_interleaved(im: Any) -> bool:
    """Whether `im` looks like [y, x, c]: it has three axes, and the last but not the first can be the channels."""
    shape = np.shape(im)
    # A grey image has no axis of channels, so a first axis of one is a single row.
    return len(shape) == 3 and 1 <= shape[2] <= _MOST_CHANNELS and not 2 <= shape[0] <= _MOST_CHANNELS


def copy_to_interleaved(im: Any) -> Any:
    """A planar image as a [y, x, c] copy. Any other image is returned as it is."""
    if np.ndim(im) != 3 or is_interleaved(im):
        return im
    return _array(im).transpose(1, 2, 0).copy()


def copy_to_planar(im: Any) -> Any:
    """An image whose last axis can be its channels, as a [c, y, x] copy. Any other image is returned as it is."""
    if np.ndim(im) != 3 or np.shape(im)[2] > _MOST_CHANNELS:
        return im
    return _array(im).transpose(2, 0, 1).copy()


def _array(im: Any) -> Any:
    if np.ma.is_masked(im):
        raise ValueError("an image file has no mask; give the masked pixels a value with filled()")
    return np.asarray(im)


def _in_native_order(pixels: Any) -> Any:
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def _holds(read: Any, pixels: Any) -> bool:
    """Whether a file kept the depth of its samples. One that was asked to compress with loss may change them."""
    # Some files of 16 bits are read as int32, so that type says nothing.
    return (read.dtype == pixels.dtype and read.dtype != np.int32) or np.array_equal(read, pixels)


def _decode(data: bytes, extension: str | None, format: str | None, options: dict[str, Any]) -> Any:
    # To name a mode is to ask for a conversion.
    if not options.keys() & {"mode", "pilmode"}:
        for name, header in _DEEP_HEADERS.items():
            if re.match(header, data, re.DOTALL):
                return _decode_deep(data, name, options)
    if format is None and data.startswith(_TIFF):
        # Under any other name it would go to a plugin that cuts it.
        extension = ".tiff"
    if extension not in known_extensions:
        extension = None
    if _has_transparent_palette(data) and not options:
        options = {"mode": "RGBA"}
    return _in_native_order(imageio.v2.imread(data, format or extension, **options))


def _has_transparent_palette(data: bytes) -> bool:
    return data.startswith(_PNG) and b"tRNS" in data[: data.find(b"IDAT")] and data[_COLOUR_TYPE] == _PALETTE


def _encode(pixels: Any, extension: str | None, format: str | None, options: dict[str, Any]) -> bytes:
    kind = (format or extension or "").lower().lstrip(".")
    if pixels.dtype == np.uint16 and pixels.ndim == 3 and kind in ("png", "ppm"):
        return _encode_deep(pixels, kind, options)
    # Some plugins write only to a real file.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"image{extension or ''}")
        if pixels.dtype == np.bool_:
            imageio.v3.imwrite(path, pixels, extension=f".{kind}", **options)
        else:
            imageio.v2.imwrite(path, pixels, format, **options)
        return path.read_bytes()


def _opencv(what: str, options: dict[str, Any]) -> Any:
    if options:
        raise ValueError(f"{what} takes no options, but was given {', '.join(options)}")
    try:
        import cv2
    except ImportError:
        raise ValueError(f"{what} needs OpenCV; install opencv-python-headless") from None
    return cv2


def _swap_red_and_blue(pixels: Any) -> Any:
    """OpenCV's colours are in the order blue, green, red."""
    return pixels[:, :, [2, 1, 0, 3][: pixels.shape[2]]] if pixels.ndim == 3 else pixels


def _decode_deep(data: bytes, name: str, options: dict[str, Any]) -> Any:
    what = f"a {name} file with up to 16 bits in each colour"
    cv2 = _opencv(what, options)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype == np.uint8:
        raise ValueError(f"{what} could not be read: it is damaged, or OpenCV lacks its format")
    if name == "PNG" and data[_COLOUR_TYPE] == _GREY_WITH_ALPHA:
        return pixels[:, :, [0, -1]]
    return _swap_red_and_blue(pixels)


def _encode_deep(pixels: Any, kind: str, options: dict[str, Any]) -> bytes:
    if kind == "png" and pixels.shape[2] == 2:
        return _encode_grey_with_alpha(pixels, options)
    what = f"a {kind.upper()} file with 16 bits in each colour"
    if pixels.shape[2] != 3 and (kind, pixels.shape[2]) != ("png", 4):
        raise ValueError(f"{what} cannot have {pixels.shape[2]} channels")
    return bytes(_opencv(what, options).imencode(f".{kind}", _swap_red_and_blue(pixels))[1])


def _encode_grey_with_alpha(pixels: Any, options: dict[str, Any]) -> bytes:
    """Neither library writes this PNG, but only its header differs from one with four channels of 8 bits."""
    data = bytearray(imageio.v2.imwrite("<bytes>", pixels.astype(">u2").view(np.uint8), "png", **options))
    data[_COLOUR_TYPE - 1 : _COLOUR_TYPE + 1] = [16, _GREY_WITH_ALPHA]
    # The header's checksum.
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4, "big")
    return bytes(data)
