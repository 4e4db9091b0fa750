"""Values stay in step between NumPy, Buffers and a device, with no more copies than that needs."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import computed, define, noise, refusal, same, x, xi, xo, y, yi, yo

import kallitype as hl

pytestmark = pytest.mark.gpu


@pytest.fixture
def doubler():
    image = hl.ImageParam(hl.Int(32), 1)
    return define("doubled", x, image[x] * 2).gpu_tile(x, xi, 8), image


def copies(buffer):
    """To a device, and to the host."""
    return buffer._view.copies


def test_data_stays_on_the_device_until_it_is_read(doubler):
    doubled, image = doubler
    source, middle = hl.Buffer(noise(16)), hl.Buffer(hl.Int(32), [16])
    image.set(source)
    for _ in range(3):
        doubled.realize(middle)
    image.set(middle)
    last = doubled.realize([16])
    assert middle.device_dirty() and last.has_device_allocation()
    assert last[3] == noise(16)[3] * 4
    same(last, noise(16) * 4)
    assert (copies(source), copies(middle), copies(last)) == ((1, 0), (0, 0), (0, 1))


def test_a_live_view_is_never_stale(doubler):
    doubled, image = doubler
    source, result = hl.Buffer(hl.Int(32), [16]), hl.Buffer(hl.Int(32), [16])
    written, read = np.asarray(source), np.asarray(result)
    image.set(source)
    for value in (1, 2):
        written[:] = value
        doubled.realize(result)
        same(read, [2 * value] * 16)
    written[:] = 3
    del written
    same(computed(doubled, 16), [6] * 16)


def test_a_callable_keeps_arrays_in_step(doubler):
    doubled, image = doubler
    call, data, got = doubled.compile_to_callable([image]), noise(16), np.zeros(16, np.int32)
    for arguments in ((data, got), *[(hl.Buffer(data), hl.Buffer(got))] * 2):
        data += 1
        call(*arguments)
        same(got, data * 2)


def test_explicit_calls(doubler, target):
    doubled, image = doubler
    data, got = noise(16), np.zeros(16, np.int32)
    source, result = hl.Buffer(data), hl.Buffer(got)
    assert source.copy_to_device(target) == result.device_malloc(hl.DeviceAPI.Default_GPU, target) == 0
    assert not source.host_dirty() and result.has_device_allocation()
    image.set(source)
    data += 1
    source.set_host_dirty()
    doubled.realize(result)
    assert result.device_sync() == result.copy_to_host() == 0
    same(got, data * 2)
    source.fill(5)
    doubled.realize(result)
    result.device_free()
    assert not result.has_device_allocation() and (got == 10).all()
    with refusal("no GPU"):
        source.copy_to_device(hl.get_host_target())


def test_a_crop_leaves_the_rest(doubler):
    doubled, image = doubler
    image.set(hl.Buffer(np.arange(32, dtype=np.int32)))
    whole = hl.Buffer(np.full(32, -1, np.int32))
    doubled.realize(whole.cropped(0, 8, 16))
    same(whole, [-1] * 8 + list(range(16, 48, 2)) + [-1] * 8)


@pytest.mark.parametrize(
    "schedule",
    [
        lambda f: f.gpu_blocks(x, y),
        lambda f: f.gpu_single_thread(),
        lambda f: f.gpu_blocks(block_x=y).gpu_threads(x, hl.DeviceAPI.Default_GPU).bound(x, 0, 12),
        lambda f: f.tile(x, y, xi, yi, 4, 2).gpu(x, y, xi, yi),
        lambda f: f.gpu_tile(x, xo, xi, 8, hl.TailStrategy.GuardWithIf, hl.DeviceAPI.Default_GPU),
        lambda f: f.gpu_tile(x, y, xo, yo, xi, yi, x_size=4, y_size=3),
        lambda f: f.vectorize(x, 4).gpu_tile(x, y, xi, yi, 2, 2),
    ],
)
def test_spellings(schedule):
    same(computed(schedule(define("f", (x, y), x * 100 + y)), 12, 7), np.add.outer(range(7), range(0, 1200, 100)))


def test_host_and_device_stages_mix():
    first = define("first", x, x * x).compute_root().gpu_tile(x, xi, 8)
    middle = define("middle", x, first[x + 1] - first[x]).compute_root()
    same(computed(define("last", x, middle[x] + first[x]).gpu_tile(x, xi, 8), 20), np.arange(1, 21) ** 2)


def test_a_bare_array_is_always_in_step():
    image, data, got = hl.ImageParam(hl.Int(32), 2), noise((2, 8)), np.zeros((2, 8), np.int32)
    doubled = define("doubled", (x, y), image[x, y] * 2).gpu_tile(x, xi, 8)
    image.set(data)
    for _ in range(2):
        data += 1
        doubled.realize(got)
        same(got, data * 2)


def test_an_array_is_fetched_when_it_is_used_again_or_its_buffer_goes(doubler):
    doubled, image = doubler
    got, other = np.zeros(16, np.int32), hl.ImageParam(hl.Int(32), 1)
    image.set(noise(16))
    sink = hl.Buffer(got)
    doubled.realize(sink)
    other.set(got[4:])
    same(define("on_host", x, other[x]).realize([12], hl.get_host_target()), noise(16)[4:] * 2)
    image.set(noise(16) + 1)
    doubled.realize(sink)
    del sink
    same(got, noise(16) * 2 + 2)


@pytest.mark.parametrize("piecewise", [False, True])
def test_an_extern_stage_on_the_device(piecewise, target, tmp_path):
    source = Path(__file__).with_name("device_shift.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "shift.so", "-ldl"], check=True)
    ctypes.CDLL(tmp_path / "shift.so", ctypes.RTLD_GLOBAL)
    squares, shifted = define("squares", x, x * x).compute_root().gpu_tile(x, xi, 8), hl.Func("shifted")
    is_cuda = target.has_feature(hl.TargetFeature.CUDA)
    arguments = [squares, hl.Expr(3), hl.Expr(int(is_cuda))]
    shifted.define_extern("device_shift", arguments, hl.Int(32), 1, device_api=hl.DeviceAPI.Default_GPU)
    out = define("out", x, shifted[x + 1]).split(x, xo, xi, 8)
    shifted.compute_at(out, xo) if piecewise else shifted.compute_root()
    if is_cuda or target.has_feature(hl.TargetFeature.OpenCL):
        same(computed(out, 24), np.arange(4, 28) ** 2)
    else:
        with refusal("shifted", "use cuda, opencl or the host"):
            out.compile_jit()
