"""Image files: what is written is read back whole, or is refused."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image
from support import noise, same

import kallitype as hl
from kallitype import imageio

# Without the tifffile package, imageio says once that it uses a copy of its own.
pytestmark = pytest.mark.filterwarnings("ignore:.*tifffile:DeprecationWarning")

SHAPES = [(5, 7), (3, 4), (2, 5, 7), (3, 5, 7), (4, 6, 7), (3, 10, 3), (3, 10, 4), (4, 3, 2), (2, 9, 1), (3, 1, 3)]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def round_trip(name, image):
    imageio.imwrite(name, image)
    return imageio.imread(name)


def deep_png(pixels):
    """The file for [y, x, c] samples of 16 bits, made by no library."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels.astype(">u2")))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.png", np.uint8), ("a.PNG", np.uint16), ("a.tif", np.uint8), ("a.tif", np.uint16), ("a.tiff", np.float32)],
)
def test_planar_images_come_back(name, dtype):
    for shape in SHAPES:
        image = noise(shape, dtype)
        for given in (image, hl.Buffer(image), image.astype(image.dtype.newbyteorder()), np.asfortranarray(image)):
            read = round_trip(name, given)
            np.testing.assert_array_equal(read, image, strict=True)
            assert read.flags.c_contiguous


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_interleaved_images_with_any_strides(dtype):
    pixels = noise((6, 9, 4), dtype)
    for view in (pixels, pixels[..., 2::-1], pixels[::-1, ::2, :3], pixels[:1, :, :3], pixels[..., ::2]):
        same(round_trip("a.png", view), view.transpose(2, 0, 1))
    same(round_trip("a.png", pixels[..., 1:2]), pixels[..., 1])
    packed = hl.Buffer.make_interleaved(hl.Buffer(pixels).type(), 3, 8, 3)
    np.asarray(packed)[...] = noise((3, 8, 3), dtype)
    same(round_trip("a.png", packed), np.asarray(packed))


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_a_png_of_16_bits_from_elsewhere(channels):
    pixels = noise((6, 9, channels), np.uint16)
    for source in (deep_png(pixels), io.BytesIO(deep_png(pixels))):
        np.testing.assert_array_equal(imageio.imread(source), pixels.transpose(2, 0, 1), strict=True)


def test_other_files_of_16_bits(tmp_path):
    image = noise((3, 5, 7), np.uint16)
    same(round_trip("a.ppm", image), image)
    same(imageio.imread(b"P6 # a comment\n7 5\n65535\n" + image.transpose(1, 2, 0).astype(">u2").tobytes()), image)
    imageio.imwrite("a.tif", image)
    same(imageio.imread((tmp_path / "a.tif").read_bytes()), image)


def test_palettes_and_single_bits():
    indices, colours = noise((5, 7), np.uint8) % 4, noise((4, 4), np.uint8)
    picture = Image.fromarray(indices)
    picture.putpalette(colours[:, :3].tobytes())
    picture.save("opaque.png")
    picture.save("clear.png", transparency=colours[:, 3].tobytes())
    same(imageio.imread("opaque.png"), colours[indices, :3].transpose(2, 0, 1))
    same(imageio.imread("clear.png"), colours[indices].transpose(2, 0, 1))
    np.testing.assert_array_equal(round_trip("bits.png", indices > 1), indices > 1, strict=True)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.webp", noise((5, 7), np.uint16)),
        ("a.gif", noise((5, 7), np.float32)),
        ("a.pgm", noise((5, 7)) << 20),
        ("a.png", noise((3, 5, 7), np.float32)),
        ("a.jpg", noise((4, 5, 7), np.uint8)),
        ("a.ppm", noise((4, 5, 7), np.uint16)),
        ("a.png", np.ma.masked_less(noise((3, 5, 7), np.uint8), 99)),
    ],
)
def test_what_a_file_cannot_hold_leaves_it_as_it_was(name, image, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises((ValueError, TypeError, OSError)):
        imageio.imwrite(name, image)
    assert (tmp_path / name).read_text() == "old"


def test_without_opencv_nothing_is_cut(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    image = noise((3, 5, 7), np.uint16)
    with pytest.raises(ValueError, match=r"16 bits.*opencv"):
        imageio.imread(deep_png(image.transpose(1, 2, 0)))
    with pytest.raises(ValueError, match=r"16 bits.*opencv"):
        imageio.imwrite("a.png", image)
    same(round_trip("a.png", image.astype(np.uint8)), image.astype(np.uint8))
    same(round_trip("a.png", image[0]), image[0])


def test_formats_options_and_open_files():
    image, file = noise((3, 5, 7), np.uint8), io.BytesIO()
    imageio.imwrite(file, image, "png", compress_level=1)
    same(imageio.imread(file.getvalue()), image)
    assert imageio.imread(file.getvalue(), mode="L").shape == (5, 7)
    imageio.imwrite("a.unknown", image, "png")
    same(imageio.imread("a.unknown"), image)
    assert round_trip("a.jpg", image).shape == image.shape
    with pytest.raises(ValueError, match="compress_level"):
        imageio.imwrite("a.png", image.astype(np.uint16), compress_level=1)


def test_interleaving():
    for shape in [(5, 7, 3), (3, 7, 3)]:
        pixels = noise(shape, np.float32)
        same(imageio.copy_to_planar(pixels), pixels.transpose(2, 0, 1))
        same(imageio.copy_to_interleaved(imageio.copy_to_planar(pixels)), pixels)
    pixels = noise((5, 7, 3))
    assert imageio.copy_to_interleaved(pixels) is pixels and not imageio.is_interleaved(imageio.copy_to_planar(pixels))
