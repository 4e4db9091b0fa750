"""The C++ interface, built with CMake against `install_dir()`: the tests in crates/c/tests/cpp, and the example."""

import functools
import importlib
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from support import noise, printed_by, same

import kallitype as hl
from kallitype.imageio import imread, imwrite

ROOT = Path(__file__).parents[2]
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
run = functools.partial(printed_by, timeout=1200)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Builds a CMake project, and gives the folder of the results."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        prefix = hl.install_dir()

    def build(source, *options):
        folder = tmp_path_factory.mktemp("build")
        said = run("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
        assert f"Found Halide: Kallitype, in {prefix}" in said
        run("cmake", "--build", folder, "--parallel", str(os.cpu_count()))
        return folder

    return build


@pytest.fixture(scope="module", params=["", SANITIZERS], ids=["plain", "sanitized"])
def programs(request, build):
    return build(ROOT / "crates/c/tests/cpp", f"-DCMAKE_CXX_FLAGS={request.param}")


@pytest.mark.parametrize("name", ["just_in_time", "ahead_of_time"])
def test_the_cpp_tests_pass(programs, name):
    for _ in ("with an empty compile cache", "with a full one"):
        assert run(programs / name, cwd=programs).startswith("ok ")


def test_rungen_runs_a_library_on_files(programs, tmp_path):
    values = noise((6, 9), np.float32)
    np.save(tmp_path / "in.npy", values)
    run(programs / "run_scale", "input=in.npy", "gain=4", "output=out.npy", cwd=tmp_path)
    same(np.load(tmp_path / "out.npy"), values * 4)
    timed = run(programs / "run_scale", "--estimate_all", "--benchmarks=all", "--parsable_output")
    assert re.search(r"scale +BEST_TIME_MSEC_PER_ITER +\d", timed)


def test_the_example_sharpens_a_photo(build, tmp_path):
    photo = noise((3, 50, 70), np.uint8)
    imwrite(tmp_path / "in.png", photo)
    run(build(ROOT / "examples/cpp") / "demo", tmp_path / "in.png", tmp_path / "out.png")
    blurred = ndimage.correlate(photo.astype(float), [np.outer([1, 2, 1], [1, 2, 1]) / 16], mode="nearest")
    same(imread(tmp_path / "out.png"), np.clip(np.round(photo + 1.5 * (photo - blurred)), 0, 255))


def test_a_generator_in_python_becomes_an_extension(build, tmp_path, monkeypatch):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(extension CXX)
        find_package(Halide REQUIRED)
        add_halide_generator(script SOURCES "{ROOT / "examples/cmake/blur_generator.py"}")
        add_halide_library(blur FROM script PYTHON_EXTENSION unused)
        add_halide_python_extension_library(built_by_cmake HALIDE_LIBRARIES blur)
    """)
    monkeypatch.syspath_prepend(build(tmp_path, f"-DPython_EXECUTABLE={sys.executable}"))
    image, blurred = np.full((32, 64), 7, np.uint8), np.zeros((32, 64), np.uint8)
    importlib.import_module("built_by_cmake").blur(image, blurred)
    same(blurred, image)
