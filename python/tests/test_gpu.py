"""Values stay in step between NumPy, Buffers and a device, with no more copies than that needs."""

import ctypes
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import c, computed, define, noise, refusal, same, x, xi, xo, y, yi, yo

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
    source, middle = hl.Buffer(noise(16)).copy(), hl.Buffer(hl.Int(32), [16])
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


def test_a_wrapped_array_is_always_in_step(doubler):
    doubled, image = doubler
    data, got = noise(16), np.zeros(16, np.int32)
    sink = hl.Buffer(got)
    image.set(hl.Buffer(data))
    for _ in range(2):
        data += 1
        doubled.realize(sink)
        same(got, data * 2)
    assert copies(sink) == (0, 2)
    got[:] = 7
    del sink
    same(got, [7] * 16)


def test_a_wrapped_array_stays_on_the_device_when_asked_to(doubler):
    doubled, image = doubler
    data, got = noise(16), np.zeros(16, np.int32)
    source, sink = hl.Buffer(data), hl.Buffer(got)
    assert source.copy_to_device() == sink.copy_to_device() == 0
    image.set(source)
    doubled.realize(sink)
    doubled.compile_to_callable([image])(source, sink)
    assert (copies(source), copies(sink), sink.device_dirty()) == ((1, 0), (1, 0), True)

    data += 1
    source.copy_to_device()
    doubled.realize(sink)
    got[8:] = 7
    sink.cropped(0, 0, 8).copy_to_host()
    del sink
    same(got, [*data[:8] * 2, *[7] * 8])

    source.device_free()
    for _ in range(2):
        data += 1
        same(computed(doubled, 16), data * 2)


def test_a_failed_run_leaves_no_junk_in_its_output():
    limit = hl.Param(hl.Int(32), "limit", 8)
    checked = define("checked", x, hl.require(x < limit, x, "too far")).split(x, xo, xi, 4).gpu_tile(xi, yo, yi, 4)
    for sink in (hl.Buffer(np.full(16, -1, np.int32)), hl.Buffer(np.full(16, -1, np.int32)).copy()):
        with refusal("too far"):
            checked.realize(sink)
        same(np.array(sink)[12:], [-1] * 4)


def test_the_tasks_of_a_parallel_loop_fill_one_buffer():
    rows = define("rows", (x, y), x + 100 * y).gpu_tile(x, xi, 8).parallel(y)
    for _ in range(5):
        same(computed(rows, 16, 64), np.add.outer(range(0, 6400, 100), range(16)))


@pytest.mark.parametrize("dim", [0, 1, 2], ids=["columns", "rows", "channels"])
@pytest.mark.parametrize("home", ["host", "device", "array"])
def test_threads_keep_their_own_crops(dim, home):
    value, adders = hl.Param(hl.UInt(8), "value"), []
    for on_gpu in (True, False):
        adder = define("adder", (x, y, c), hl.undef(hl.UInt(8)))
        adder[x, y, c] += value
        adder.output_buffer().dim(0).set_stride(3)
        if on_gpu:
            adder.update().gpu_tile(x, xi, 4, hl.TailStrategy.GuardWithIf)
        adders.append(adder.compile_to_callable([value], None if on_gpu else hl.get_host_target()))

    def job(whole, part):
        size = whole.dim(dim).extent() // 3
        crop = whole.cropped(dim, part * size, size)
        for turn in range(3):
            adders[part == 1 or turn == part](part + 1, crop)
        return crop.all_equal(3 * part + 3)

    with ThreadPoolExecutor(3) as pool:
        for _ in range(8):
            whole = hl.Buffer.make_interleaved(hl.UInt(8), 15, 9, 3)
            if home == "array":
                whole = hl.Buffer(np.asarray(whole))
            if home == "device":
                whole.copy_to_device()
            assert all(pool.map(job, [whole] * 3, range(3)))
            want = np.repeat([3, 6, 9], whole.dim(dim).extent() // 3)
            assert (np.moveaxis(np.array(whole), 2 - dim, -1) == want).all()


@pytest.mark.parametrize("with_host_stage", [False, True])
@pytest.mark.parametrize("index", [np.s_[:, 1001:1014], np.s_[::-2, 5:18]])
def test_a_strip_moves_only_its_elements(index, with_host_stage):
    image, data, got = hl.ImageParam(hl.UInt(8), 2), noise((40, 4000), np.uint8), np.zeros((40, 4000), np.uint8)
    halved = define("halved", (x, y), image[x, y] / 2).compute_root()
    out = define("out", (x, y), image[x, y] - halved[x, y]).gpu_tile(x, xi, 8)
    if with_host_stage:
        out[0, y] += 0
        out.update().unscheduled()
    else:
        halved.gpu_tile(x, xi, 8)
    source, sink = hl.Buffer(data[index]), hl.Buffer(got[index])
    image.set(source)
    out.realize(sink)
    want = np.zeros_like(got)
    want[index] = data[index] - data[index] // 2
    same(got, want)
    assert max(*source._view.bytes_copied, *sink._view.bytes_copied) <= data[index].size


def test_a_strip_stays_on_the_device_by_itself_or_in_the_whole():
    f = define("f", (x, y), hl.u8(x + y)).gpu_tile(x, xi, 8)
    for is_resident in (False, True):
        whole = hl.Buffer(hl.UInt(8), [1003, 40])
        if is_resident:
            whole.copy_to_device()
        strip = whole.cropped(0, 990, 13)
        f.realize(strip)
        f.realize(strip)
        assert copies(whole) == (is_resident, 0)
        same(whole, np.add.outer(range(40), range(1003)).astype(np.uint8) * (np.arange(1003) >= 990))
        assert whole._view.bytes_copied[1] == 13 * 40


def test_a_strip_keeps_the_strides_that_the_pipeline_reads_or_demands():
    data = noise((6, 500, 3))
    image = hl.ImageParam(hl.Int(32), 2)
    image.dim(0).set_stride(3)
    image.dim(1).set_stride(image.dim(1).stride() / 4 * 4)
    source = hl.Buffer(data[:, 10:17, 1])
    image.set(source)
    same(computed(define("f", (x, y), image[x, y]).gpu_tile(x, xi, 4), 7, 6), data[:, 10:17, 1])
    assert source._view.bytes_copied[0] < 6 * 24 * 4
    reader = define("reader", (x, y), image[x, y] + image.dim(1).stride()).gpu_tile(x, xi, 4)
    same(computed(reader, 7, 6), data[:, 10:17, 1] + 1500)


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


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("HL_OCL_PLATFORM_NAME", "No Such Vendor", "HL_OCL_PLATFORM_NAME"),
        ("HL_OCL_DEVICE_TYPE", "acc", "no such OpenCL device"),
        ("HL_OCL_DEVICE_TYPE", "abacus", "cpu, gpu or acc"),
        ("HL_OCL_DEVICE_TYPE", "cpu,gpu", None),
        ("HL_OCL_BUILD_OPTIONS", "-no-such-option", "compiling"),
    ],
)
def test_opencl_settings(name, value, words, target, kallitype_command, monkeypatch):
    if not target.has_feature(hl.TargetFeature.OpenCL):
        pytest.skip("needs OpenCL")
    script = Path(__file__).with_name("cases") / "gpu_wrapped_array_stays_in_step.py"
    monkeypatch.setenv(name, value)
    done = kallitype_command(script)
    assert done.returncode == 0 if words is None else words in done.stderr, done.stderr
    if platforms := re.search(r'platforms are \["(.*?)"', done.stderr):
        monkeypatch.setenv(name, platforms[1][1:])
        assert kallitype_command(script).returncode == 0


def test_tuning_does_not_upload_the_users_array_for_each_run():
    image, source = hl.ImageParam(hl.Int(32), 1), hl.Buffer(noise(64))
    image.set(source)
    pipeline = hl.Pipeline(define("f", x, image[x] + source[x]))
    pipeline.autotune(seconds=0.01, sizes=[64], progress=False)
    assert copies(source) == (0, 0) and image.get().same_as(source)
    same(pipeline.realize([64]), 2 * noise(64))


@pytest.mark.gpu
def test_an_input_of_which_only_the_shape_is_used_stays_on_the_device():
    image, ramp = hl.ImageParam(hl.Int(32), 1), define("ramp", x, x).gpu_tile(x, xi, 8).realize([16])
    image.set(ramp)
    same(define("f", x, x + image.width()).gpu_tile(x, xi, 8).realize([8]), np.arange(16, 24))
    assert ramp.device_dirty()
