"""Saved pipelines, and image files."""

import copy
import pickle

import numpy as np
import pytest
from support import computed, define, noise, refusal, same, x, xi, y

import kallitype as hl
from kallitype import imageio

DATA, WEIGHTS = noise(12), np.array([1, 2, 3], np.int32)
FILTERED = np.correlate(DATA, WEIGHTS)


@pytest.fixture
def pipeline():
    image, gain = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "gain", 2)
    image.set(hl.Buffer(DATA))
    taps, total = hl.Buffer(WEIGHTS).translated(0, -1), hl.Func("total")
    r = hl.RDom(taps)
    total[x] += taps[r] * image[x + r + 1]
    out = define("out", x, total[x] * gain).split(x, x, xi, 4).vectorize(xi)
    total.compute_at(out, x).update().rfactor(r, y)
    image.in_().compute_root()
    made = hl.Pipeline(out)
    made.add_requirement(gain != 0, "no gain")
    return made


def test_a_loaded_pipeline_shares_the_given_parameters(pipeline, capsys):
    data, params = hl.serialize_pipeline(pipeline, get_params=True)
    loaded = hl.deserialize_pipeline(data, params)
    params["gain"].set_scalar(5)
    same(computed(loaded, 10), FILTERED * 5)
    nests = [(each.print_loop_nest(), capsys.readouterr().out)[1].split() for each in (pipeline, loaded)]
    assert len(nests[0]) == len(nests[1]) and "vectorized" in nests[1]
    params["gain"].set_scalar(0)
    with refusal("no gain"):
        loaded.realize([10])


def test_a_file(pipeline, tmp_path):
    assert hl.serialize_pipeline(pipeline, tmp_path / "saved") is None
    params = hl.deserialize_parameters(str(tmp_path / "saved"))
    params["image"].set_buffer(hl.Buffer(DATA))
    params["gain"].set_scalar(3)
    same(computed(hl.deserialize_pipeline(tmp_path / "saved", params), 10), FILTERED * 3)


def test_pickling_keeps_what_is_bound(pipeline):
    for loaded in (pickle.loads(pickle.dumps(pipeline)), copy.deepcopy(pipeline.outputs()[0])):
        same(computed(loaded, 10), FILTERED * 2)
        loaded.parameters()["gain"].set_scalar(1)
        same(computed(loaded, 10), FILTERED)
    same(computed(pipeline, 10), FILTERED * 2)


def test_damaged_files(pipeline):
    data = hl.serialize_pipeline(pipeline)
    for damaged in (b"", b"something else entirely", data[:-5], data[:40] + bytes([data[40] ^ 1]) + data[41:]):
        with refusal():
            hl.deserialize_pipeline(damaged)
    with refusal("gain", "float32"):
        hl.deserialize_pipeline(data, {"gain": hl.Param(hl.Float(32)).parameter()})


@pytest.mark.parametrize(
    ("shape", "dtype"), [((5, 7), np.uint8), ((5, 7), np.uint16), ((3, 5, 7), np.uint8), ((4, 6, 7), np.uint8)]
)
def test_images_are_planar(shape, dtype, tmp_path):
    image = noise(shape, dtype)
    imageio.imwrite(tmp_path / "image.png", hl.Buffer(image))
    read = imageio.imread(tmp_path / "image.png")
    same(read, image)
    assert read.flags.c_contiguous and not imageio.is_interleaved(read)


def test_interleaving():
    pixels = noise((5, 7, 3), np.float32)
    same(imageio.copy_to_planar(pixels), pixels.transpose(2, 0, 1))
    same(imageio.copy_to_interleaved(imageio.copy_to_planar(pixels)), pixels)
    assert imageio.copy_to_interleaved(pixels) is pixels
