"""The benchmark pipelines, under their hand schedules, agree with their NumPy references at a small, odd size."""

import importlib
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import kallitype as hl

WORKLOADS, VARIED = (
    sorted((Path(__file__).parents[2] / "benchmarks" / suite).glob("*.py")) for suite in ("workloads", "varied")
)


@pytest.mark.any_target
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", WORKLOADS + VARIED, ids=lambda path: path.stem)
def test_workload(path, target):
    workload = SimpleNamespace(**runpy.run_path(str(path)))
    arrays = workload.inputs(np.random.default_rng(7), workload.SMALL)
    out, images = workload.build(hl, "gpu" if target.has_gpu_feature() else "cpu", target)
    for name, image in images.items():
        image.set(arrays[name])
    got = np.full(workload.output(workload.SMALL)[0], 77, workload.output(workload.SMALL)[1])
    if path.stem == "hist_equalize" and target.has_feature(hl.TargetFeature.OpenGLCompute):
        with pytest.raises(hl.HalideError, match=r"lift needs u?int64"):
            out.realize(hl.Buffer(got), target)
        return
    out.realize(hl.Buffer(got), target)

    want = np.asarray(workload.reference(**arrays), np.float64)
    limit = workload.TOLERANCE * (np.maximum(1, np.abs(want)) if got.dtype.kind == "f" else 1)
    assert got.shape == want.shape
    assert np.mean(~(np.abs(got - want) <= limit)) <= getattr(workload, "OUTLIERS", 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_workload_called_from_c(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parents[1])
    # It raises if a value is wrong.
    importlib.import_module("driver.ahead").check(hl, SimpleNamespace(suite="workloads", target="host"), path.stem)
