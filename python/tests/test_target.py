"""Targets, and the command line."""

import pickle

import numpy as np
import pytest
from support import define, refusal, same, x

import kallitype as hl

Feature = hl.TargetFeature


def test_building_a_target():
    assert str(hl.Target()) == "arch_unknown-0-os_unknown"
    target = hl.Target(hl.TargetOS.Linux, hl.TargetArch.X86, 32, [Feature.SSE41, Feature.JIT])
    assert repr(target) == "<halide.Target x86-32-linux-jit-sse41>" and target == hl.Target(target.to_string())
    target.os, target.bits, target.processor_tune = hl.TargetOS.OSX, 64, hl.TargetProcessorTune.TuneZnVer2
    target.set_feature(Feature.JIT, False)
    target.set_features([Feature.AVX, Feature.CUDA])
    assert str(target) == "x86-64-osx-tune_znver2-avx-cuda-sse41" and pickle.loads(pickle.dumps(target)) == target
    assert target.has_gpu_feature() and not target.without_feature(Feature.CUDA).has_gpu_feature()
    assert target.features_any_of([Feature.Metal, Feature.AVX]) and not target.features_all_of(
        [Feature.Metal, Feature.AVX]
    )
    assert [target.natural_vector_size(each) for each in (hl.Float(32), hl.Int(32))] == [8, 4]


@pytest.mark.parametrize("feature", [each for each in Feature if each is not Feature.FeatureEnd], ids=str)
def test_each_feature_has_its_own_spelling(feature):
    spelled = str(hl.Target("x86-64-linux").with_feature(feature)).split("-")[-1].replace("_", "")
    name = feature.name.lower().replace("_", "").replace("vulkan", "vk").replace("mangling", "namemangling")
    assert spelled == (name if name != "vk" else "vulkan")


def test_systems_and_architectures():
    for system in hl.TargetOS:
        for arch in hl.TargetArch:
            words = str(hl.Target(system, arch, 64)).replace("_", "").split("-")
            assert words == [arch.name.lower().replace("webassembly", "wasm"), "64", system.name.lower()]


def test_what_a_target_supports():
    opencl = hl.Target("host-opencl")
    assert opencl.supports_device_api(hl.DeviceAPI.OpenCL) and not opencl.supports_device_api(hl.DeviceAPI.CUDA)
    assert not opencl.supports_type(hl.Float(64)) and opencl.with_feature(Feature.CLDoubles).supports_type(hl.Float(64))
    assert hl.Target("host-cuda").supports_type(hl.Float(64), hl.DeviceAPI.Default_GPU)
    assert hl.target_feature_for_device_api(hl.DeviceAPI.Vulkan) == Feature.Vulkan
    assert hl.get_host_target().supported() and hl.host_supports_target_device(hl.get_host_target())


def test_bad_targets():
    assert hl.Target.validate_target_string("arm-64-android") and not hl.Target.validate_target_string("host-warp")
    with refusal("warp"):
        hl.Target("host-warp")
    with refusal("cannot run on this machine"):
        define("f", x, x).realize([1], hl.Target("hexagon-32-qurt"))
    with pytest.raises(TypeError, match="Target"):
        define("f", x, x).realize([1], "host")


def test_the_two_variables_are_separate(monkeypatch):
    monkeypatch.setenv("HL_TARGET", "arm-64-ios")
    monkeypatch.setenv("HL_JIT_TARGET", "host-strict_float")
    assert str(hl.get_target_from_environment()) == "arm-64-ios"
    assert hl.get_jit_target_from_environment() == hl.Target("host-strict_float-jit")


def test_a_script_imports_kallitype_as_halide(kallitype_command, tmp_path):
    (tmp_path / "neighbour.py").write_text("from halide import *\nanswer = evaluate(Expr(6) * 7)")
    (tmp_path / "script.py").write_text(
        "import sys, halide.imageio, halide as hl, neighbour\n"
        "from halide.BoundaryConditions import repeat_edge\n"
        "print(__name__, hl.__name__, hl.imageio.__name__, neighbour.answer, sys.argv[1:])\n"
        "sys.exit(3)"
    )
    done = kallitype_command(tmp_path / "script.py", "--help", "two words")
    assert (done.returncode, done.stdout) == (3, "__main__ kallitype kallitype.imageio 42 ['--help', 'two words']\n")


def test_a_missing_script(kallitype_command):
    done = kallitype_command("no_such_script.py")
    assert done.returncode == 2 and "no_such_script.py" in done.stderr


@pytest.mark.any_target
def test_devices(kallitype_command, target):
    done = kallitype_command("devices")
    assert done.returncode == 0 and "cuda" in done.stdout
    assert "threads per block" in done.stdout or not target.has_gpu_feature()


def test_fuzz_float_stores_clears_the_last_bit():
    third = define("third", x, hl.strict_float(hl.f32(x) / 3))
    exact = np.arange(9, dtype=np.float32) / 3
    fuzzed = np.asarray(third.realize([9], hl.Target("host-fuzz_float_stores")))
    assert (fuzzed != exact).any()
    same(fuzzed.view(np.uint32), exact.view(np.uint32) >> 1 << 1)
