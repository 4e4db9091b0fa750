"""What the tests share."""

import contextlib
import importlib.util
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import kallitype as hl

x, y, z, c = hl.vars("x y z c")
xo, yo, xi, yi = hl.vars("xo yo xi yi")


def image_of(values, name="image"):
    buffer = hl.Buffer(values)
    image = hl.ImageParam(buffer.type(), values.ndim, name)
    image.set(buffer)
    return image


def noise(shape, dtype=np.int32, seed=0):
    """Seeded values: floats from 0 to 1, int32 below 100 so that sums stay small, other integers of all their range."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    low, high = (0, 99) if dtype == np.int32 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return rng.integers(low, high, shape, dtype, endpoint=True)


def define(name, args, value):
    func = hl.Func(name)
    func[args] = value
    return func


def computed(func, *sizes):
    """The array, or for a tuple the arrays, of `func` at these sizes."""
    result = func.realize(list(sizes))
    if not isinstance(result, tuple):
        result.copy_to_host()
    return tuple(map(np.array, result)) if isinstance(result, tuple) else np.array(result)


def autoscheduled(func, *sizes):
    """As `computed`, under the automatic schedule."""
    hl.Pipeline(func).autoschedule(sizes=list(sizes))
    return computed(func, *sizes)


def lowered(func, folder):
    path = folder / "lowered"
    func.compile_to_lowered_stmt(str(path), func.infer_arguments(), hl.StmtOutputFormat.Text, hl.get_host_target())
    return path.read_text()


def kernels(func, folder):
    """The text of a Func lowered for CUDA, which needs no device: its host code, then each form of each kernel."""
    path = folder / "lowered"
    func.compile_to_lowered_stmt(str(path), [], hl.StmtOutputFormat.Text, hl.Target("host-cuda"))
    return re.split(r"(?m)^\d+: ", path.read_text())


def same(got, want):
    np.testing.assert_array_equal(np.asarray(got), want)


def close(got, want, tolerance=1e-5):
    np.testing.assert_allclose(np.asarray(got), want, rtol=tolerance, atol=tolerance)


@contextlib.contextmanager
def refusal(*words):
    """The block raises a HalideError that has all these words, and points into a test."""
    with pytest.raises(hl.HalideError) as caught:
        yield
    message = str(caught.value)
    assert all(word in message for word in words), message
    assert "tests" in message.partition(": ")[0] and "internal" not in message, message


def printed_by(*command, timeout=300, cwd=None):
    """What a command prints. It must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load_extension(path, *sources):
    """Builds a CPython module at `path`, and imports it."""
    options = ["-Wall", "-Werror", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(["c++", *options, *sources, "-o", path], check=True)
    return importlib.util.module_from_spec(
        importlib.util.spec_from_file_location(Path(path).stem, Path(path).resolve())
    )
