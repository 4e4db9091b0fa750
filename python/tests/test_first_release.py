"""What the first release saved and pickled still opens, whole, and computes what it did then.

`first_release/programs.py` shows what each file holds.
"""

import ctypes
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

import kallitype as hl

FOLDER = Path(__file__).parent / "first_release"
NAMES = sorted(path.stem for path in FOLDER.glob("*.kallitype"))
IMAGE = (np.arange(16 * 32, dtype=np.int32) ** 2 % 251).reshape(16, 32)

SHIFT = """
#include <stdint.h>
typedef struct { int32_t min, extent, stride, flags; } Dim;
typedef struct { uint64_t device; void *api; int32_t *host; uint64_t flags; int32_t type, rank; Dim *dim; } Buffer;

int first_release_shift(Buffer *in, int32_t by, Buffer *out) {
    Dim *from = in->dim, *to = out->dim;
    if (!in->host) {
        from[0].min = to[0].min + by, from[0].extent = to[0].extent;
        from[1].min = to[1].min, from[1].extent = to[1].extent;
        return 0;
    }
    int32_t *start = in->host + (to[0].min + by - from[0].min) + (to[1].min - from[1].min) * from[1].stride;
    for (int y = 0; y < to[1].extent; y++)
        for (int x = 0; x < to[0].extent; x++) out->host[x + y * to[1].stride] = start[x + y * from[1].stride];
    return 0;
}
"""


def load_extern_stage(folder):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "shift.so"], input=SHIFT.encode(), check=True)
    ctypes.CDLL(folder / "shift.so", ctypes.RTLD_GLOBAL)


def results_of(pipeline, target):
    results = pipeline.realize([32, 16], target)
    return [np.array(each) for each in (results if isinstance(results, tuple) else [results])]


def opened(name):
    pipeline = hl.deserialize_pipeline(FOLDER / f"{name}.kallitype")
    pipeline.parameters()["image"].set_buffer(hl.Buffer(IMAGE))
    return pipeline


def assert_computes_as_then(pipeline, name, target):
    with np.load(FOLDER / "results.npz") as archive:
        then = {key: archive[key] for key in archive if key.startswith(f"{name}.")}
    now = {f"{name}.{at}": each for at, each in enumerate(results_of(pipeline, target))}
    assert now.keys() == then.keys()
    for key, values in now.items():
        # The last bits of the maths functions depend on the processor.
        tolerance = 1e-3 if values.dtype.kind == "f" else 0
        np.testing.assert_allclose(values, then[key], rtol=tolerance, atol=tolerance / 100, err_msg=key, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_in_a_file_is_lost(name):
    saved = (FOLDER / f"{name}.kallitype").read_bytes()
    again = hl.serialize_pipeline(hl.deserialize_pipeline(saved))
    # A running min or max of floats is restated as it loads, which changes its operation's code, and so the checksum.
    # The first twelve bytes end in the format's version.
    changes = {(then, now) for then, now in zip(saved[12:-8], again[12:-8], strict=True) if then != now}
    assert changes <= {(9, 40), (10, 41)}


@pytest.mark.parametrize("name", sorted({*NAMES} - {"kernels", "named_apis"}))
def test_a_file_computes_what_it_did(name, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name == "extern":
        load_extern_stage(tmp_path)
    assert_computes_as_then(opened(name), name, target)


@pytest.mark.gpu
def test_a_file_with_kernels_computes_what_it_did(target):
    assert_computes_as_then(opened("kernels"), "kernels", target)


def test_pickles(target):
    pipeline, func, buffer, pickled_target, element = pickle.loads((FOLDER / "objects.pickle").read_bytes())
    assert_computes_as_then(pipeline, "arguments", target)
    assert_computes_as_then(func, "loops", target)
    assert buffer.dim(1).min() == -2 and np.array_equal(buffer, IMAGE)
    assert (pickled_target, element) == (hl.Target("arm-64-linux-opencl"), hl.BFloat(16))
