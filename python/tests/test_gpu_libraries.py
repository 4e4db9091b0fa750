"""Libraries with kernels, compiled ahead of time and called from C."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import define, refusal, x, xi, y

import kallitype as hl

HERE = Path(__file__).parent
GUARD = hl.TailStrategy.GuardWithIf

CALL_WITH_NO_SUCH_DEVICE = r"""
#include <stdio.h>
#include "twice.h"

static void show(void *user_context, const char *message) { puts(message); }

int main(void) {
    int32_t in = 1, out = 5;
    halide_dimension_t dims[] = {{0, 1, 1}, {0, 1, 1}};
    halide_buffer_t a = {0, NULL, (uint8_t *)&in, 0, {halide_type_int, 32, 1}, 2, dims}, b = a;
    b.host = (uint8_t *)&out;
    halide_set_error_handler(show);
    halide_set_gpu_device(1000);
    printf("%d %d", twice(&a, 1, &b), out);
}
"""


def twice():
    source, tile = hl.ImageParam(hl.Int(32), 2, "source"), hl.Param(hl.Int(32), "tile")
    table = hl.Buffer(np.arange(4, dtype=np.int32) * 1000)
    f = define("twice", (x, y), source[x, y] * 2 + table[x & 3]).gpu_tile(x, xi, tile, GUARD)
    f.output_buffer().dim(0).set_stride(hl.Expr())
    return f, [source, tile]


def mixed(target):
    squares, shifted = define("squares", x, x * x).compute_root().gpu_tile(x, xi, 8), hl.Func("shifted")
    if target.has_feature(hl.TargetFeature.Vulkan):
        shifted[x] = squares[x + 3]
    else:
        arguments = [squares, hl.Expr(3), hl.Expr(int(target.has_feature(hl.TargetFeature.CUDA)))]
        shifted.define_extern("device_shift", arguments, hl.Int(32), 1, device_api=hl.DeviceAPI.Default_GPU)
    on_host = define("on_host", x, shifted.compute_root()[x + 1] + 1).compute_root()
    return define("mixed", x, on_host[x] + squares[x]).gpu_tile(x, xi, 8)


def link(folder, *files):
    command = ["cc", "-Wall", "-Werror", "-I.", *files, "-lm", "-lpthread", "-ldl", "-o", "main"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "main"


def build_caller(folder, target, caller="device_caller.c"):
    """An object, an archive with no runtime, and the host's library with a runtime of its own, in one program."""
    source = hl.ImageParam(hl.Int(32), 2)
    define("plus_one", (x, y), source[x, y] + 1).compile_to_static_library(
        str(folder / "plus_one"), [source], "plus_one", hl.Target("host")
    )
    f, arguments = twice()
    f.compile_to_file(str(folder / "twice"), arguments, "twice", target)
    mixed(target).compile_to_static_library(
        str(folder / "mixed"), [], "mixed", target.with_feature(hl.TargetFeature.NoRuntime)
    )
    return link(folder, HERE / caller, HERE / "device_shift.c", "mixed.a", "plus_one.a", "twice.o")


def output_of(program):
    return subprocess.run([program], check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


@pytest.mark.gpu
def test_a_program_mixes_them_with_one_for_the_host(tmp_path, target):
    if any(target.has_feature(getattr(hl.TargetFeature, api)) for api in ["CUDA", "OpenCL", "Vulkan"]):
        assert output_of(build_caller(tmp_path, target)) == "ok"
    else:
        with refusal("ahead of time", "use cuda, opencl or vulkan"):
            build_caller(tmp_path, target)


@pytest.mark.gpu
def test_a_program_whose_interface_is_another_runtimes(tmp_path, target):
    if not target.has_feature(hl.TargetFeature.OpenCL):
        pytest.skip("the stand-in is for OpenCL")
    assert output_of(build_caller(tmp_path, target, "c/other_runtime.c")) == "ok"


def slow():
    """Its second kernel reads an intermediate for long after the call has freed that."""
    seed, r = hl.Param(hl.Int(32), "seed"), hl.RDom([(0, 100_000)])
    seeds = define("seeds", x, seed).compute_root().gpu_tile(x, xi, 32)
    return define("slow", x, hl.sum(seeds[(x + r.x * 7) & 0xFFFF])).gpu_tile(x, xi, 32), [seed]


@pytest.mark.gpu
def test_threads_on_their_own_default_streams(tmp_path, target):
    if not target.has_feature(hl.TargetFeature.CUDA):
        pytest.skip("only CUDA has them")
    f, arguments = slow()
    f.compile_to_static_library(str(tmp_path / "slow"), arguments, "slow", target)
    assert output_of(link(tmp_path, HERE / "c/stream_per_thread.c", "slow.a")) == "0"


@pytest.mark.parametrize(("api", "form"), [("cuda", "object"), ("opencl", "c"), ("vulkan", "c")])
def test_a_missing_device_is_an_error_code(api, form, tmp_path):
    (f, arguments), target, code = twice(), hl.Target(f"host-{api}"), tmp_path / f"twice.{form[0]}"
    f.compile_to_header(str(tmp_path / "twice.h"), arguments, "twice", target)
    getattr(f, f"compile_to_{form}")(str(code), arguments, "twice", target)
    (tmp_path / "main.c").write_text(CALL_WITH_NO_SUCH_DEVICE)
    message, result = output_of(link(tmp_path, "main.c", code)).splitlines()
    assert "its driver" in message and result == "-29 5"


@pytest.mark.parametrize(("target", "words"), [("x86-32-linux-cuda", "64 bits"), ("host-webgpu", "just in time")])
def test_what_has_no_runtime_is_refused(target, words, tmp_path):
    f, arguments = twice()
    with refusal("ahead of time", words):
        f.compile_to_object(str(tmp_path / "twice.o"), arguments, "twice", hl.Target(target))
