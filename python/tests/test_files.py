"""Saved and pickled pipelines."""

import copy
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import computed, define, noise, refusal, same, x, xi, y

import kallitype as hl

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


def namesakes():
    """Two of each thing with one name. One ImageParam is used only by the schedule."""
    first, second, sizer = (hl.ImageParam(hl.Int(32), 1, "same") for _ in range(3))
    for image, values in [(first, DATA), (second, DATA[::-1].copy()), (sizer, WEIGHTS)]:
        image.set(hl.Buffer(values))
    tables = [hl.Buffer(WEIGHTS * scale, "same") for scale in (1, 10)]
    inner = define("same", x, (first[x] + tables[0][x % 3]) * hl.Param(hl.Int(32), "gain", 2)).compute_root()
    outer = define("same", x, (inner[x] - second[x] + tables[1][x % 3]) * hl.Param(hl.Int(32), "gain", 3))
    outer.specialize(sizer.width() == 3)
    outer.specialize_fail("the wrong buffer is bound")
    return outer


def test_names_may_repeat():
    original = namesakes()
    for loaded in (pickle.loads(pickle.dumps(hl.Pipeline(original))), copy.deepcopy(original)):
        same(computed(loaded, 12), computed(original, 12))
        gains = [hl.Parameter(each) for each in loaded.infer_arguments() if each.name == "gain"]
        assert [gain.scalar() for gain in gains] == [2, 3]
        gains[1].set_scalar(6)
        same(computed(loaded, 12), computed(original, 12) * 2)


def test_one_given_argument_cannot_stand_for_two():
    data = hl.serialize_pipeline(hl.Pipeline(namesakes()))
    for given in (hl.Param(hl.Int(32), "gain"), hl.ImageParam(hl.Int(32), 1, "same")):
        with refusal("more than one", given.name()):
            hl.deserialize_pipeline(data, {given.name(): given})


def test_no_output_names_the_folder_of_the_source(pipeline, tmp_path):
    kinds = "assembly bitcode c_header c_source conceptual_stmt hlpipe llvm_assembly object python_extension stmt"
    paths = {getattr(hl.OutputFileType, kind): tmp_path / kind for kind in f"{kinds} static_library stmt_html".split()}
    pipeline.compile_to(paths, pipeline.infer_arguments(), "filter")
    outputs = [path.read_bytes() for path in paths.values()]
    outputs += [hl.serialize_pipeline(pipeline), pickle.dumps(pipeline), str(pipeline.explain([8])).encode()]
    assert not [at for at, output in enumerate(outputs) if os.fsencode(Path(__file__).parent) in output]
    assert b"test_files.py" in outputs[-3]
