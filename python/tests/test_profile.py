"""The profiler counts memory exactly, finds where time goes, and changes no result; debug_to_file writes values."""

import re
import subprocess
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import scipy.io
from support import computed, define, printed_by, refusal, same, x, xi, xo, y, yi, yo

import kallitype as hl


def chain():
    """`heavy` does a hundred times the work of the others."""
    value = hl.f32(x + y)
    for _ in range(12):
        value = hl.sin(value)
    heavy = define("heavy", (x, y), value)
    light = define("light", (x, y), heavy[x, y] + heavy[x + 1, y])
    return heavy, light, define("out", (x, y), light[x, y] * 2)


def by_name(profile):
    return {each.name: each for each in profile.funcs}


@pytest.mark.parametrize(
    "schedule",
    [
        lambda heavy, out: heavy.compute_root().parallel(y),
        lambda heavy, out: heavy.compute_at(out, y),
        lambda heavy, out: heavy.store_at(out, y).compute_at(out, x),
    ],
)
def test_time_goes_to_the_func_that_spends_it(schedule):
    heavy, light, out = chain()
    schedule(heavy, out.parallel(y))
    profile = out.profile([512, 256])
    assert [each.name for each in profile.funcs] == ["heavy", "out"]
    assert max(profile.funcs, key=lambda each: each.time).name == "heavy"
    assert sum(each.time for each in profile.funcs) == pytest.approx(profile.time, abs=1e-6)
    assert profile.samples > 0 and profile.threads >= 1 and profile.copy_time == 0


def test_memory_is_counted_exactly():
    first = define("first", x, (hl.u8(x), hl.f64(x)))
    second = define("second", x, first[x][0] + first[x][1])
    third = define("third", x, hl.i16(second[x]))
    row = define("row", (x, y), third[x] + y)
    tile = define("tile", (x, y), row[x, y] + 1)
    out = define("out", (x, y), tile[x, y]).split(x, xo, xi, 8)
    for func in (first, second, third):
        func.compute_root()
    row.compute_at(out, y)
    tile.compute_at(out, xo)
    profile = out.profile([1000, 7])
    used = {
        each.name: (each.peak_bytes, each.allocations, each.allocated_bytes, each.stack_bytes) for each in profile.funcs
    }
    assert used == {
        "first": (9000, 2, 9000, 0),
        "second": (8000, 1, 8000, 0),
        "third": (2000, 1, 2000, 0),
        "row": (4000, 7, 28000, 0),
        "tile": (0, 0, 0, 32),
        "out": (0, 0, 0, 0),
    }
    assert profile.peak_bytes == 17000


@pytest.mark.parametrize("feature", ["profile", "profile_by_timer"])
def test_the_target_feature_prints_halides_report_after_each_run(feature, capsys):
    heavy, light, out = chain()
    light.compute_root()
    plain, target = computed(out, 20, 1), hl.Target(f"host-{feature}")
    same(out.realize([20, 1], target), plain)
    out.compile_to_callable([], target)(np.empty((1, 20), np.float32))
    report = (
        r"out\n total time: [\d.]+ ms  samples: \d+  runs: 1  time per run: [\d.]+ ms\n"
        r" heap allocations: 1  peak heap usage: 80 bytes\n"
        r"    light: +[\d.]+ms \([ \d.]+%\)  peak: 80 +num: 1 +avg: 80\n"
        r"    out: +[\d.]+ms \([ \d.]+%\)\n"
    )
    assert re.fullmatch(report * 2, capsys.readouterr().out)


def test_profile_is_silent_and_leaves_later_runs_alone(capsys):
    gain = hl.Param(hl.Int(32), "gain", 1)
    out, result = define("out", x, hl.require(gain > 0, x * gain, "bad gain")), np.zeros(4, np.int32)
    assert str(out.profile(hl.Buffer(result))).startswith("out\n total time")
    same(result, range(4))
    gain.set(0)
    with refusal("bad gain"):
        out.profile([4])
    with refusal("nothing ran"):
        out.profile([0])
    gain.set(2)
    same(out.realize([4]), [0, 2, 4, 6])
    assert capsys.readouterr().out == ""


def test_async_memoized_and_specialised_stages_are_profiled():
    heavy, light, out = chain()
    flag, want = hl.Param(hl.Bool(), "flag", True), computed(out, 64, 16)
    out.split(y, yo, yi, 4).parallel(yo).specialize(flag).vectorize(x, 8)
    light.compute_at(out, yi).store_at(out, yo).async_()
    heavy.compute_root().memoize()
    for _ in range(2):
        result = np.zeros_like(want)
        assert list(by_name(out.profile(result))) == ["heavy", "light", "out"]
        same(result, want)


def test_ahead_of_time_a_dump_is_refused(tmp_path):
    out = define("out", x, x)
    out.debug_to_file(tmp_path / "out.npy")
    with refusal("debug_to_file", "only just in time"):
        out.compile_to_c(str(tmp_path / "out.c"), [], "out", hl.Target("host"))


@pytest.mark.gpu
def test_kernels_and_copies_are_timed():
    heavy, light, out = chain()
    heavy.compute_root().gpu_tile(x, y, xi, yi, 8, 8)
    light.compute_root().gpu_tile(x, y, xi, yi, 8, 8)
    out.realize([256, 256], hl.get_jit_target_from_environment().with_feature(hl.TargetFeature.Profile))
    profile = out.profile([256, 256])
    funcs = by_name(profile)
    assert (funcs["heavy"].peak_bytes, funcs["light"].peak_bytes) == (257 * 256 * 4, 256 * 256 * 4)
    assert all(each.time > 0 for each in profile.funcs) and profile.copy_time > 0
    assert "device copies" in str(profile)


def read_image_stack(path):
    *extents, code = np.fromfile(path, np.int32, 5)
    assert code == 4
    return np.fromfile(path, np.uint16, offset=20).reshape(extents[::-1]).squeeze()


@pytest.mark.parametrize(
    "name, read",
    [
        ("f.npy", np.load),
        ("f.tmp", read_image_stack),
        ("my-f.mat", lambda path: scipy.io.loadmat(path)["my_f"].T),
        ("f.TIFF", lambda path: imageio.imread(path, plugin="pillow")),
    ],
)
def test_debug_to_file(tmp_path, name, read):
    f = define("f", (x, y), hl.u16(x + 10 * y)).compute_root().reorder_storage(y, x)
    f.debug_to_file(tmp_path / name)
    define("g", (x, y), f[x, y] + f[x + 1, y]).realize([2, 5])
    same(read(tmp_path / name), np.add.outer(10 * np.arange(5), np.arange(3)))


def test_debug_to_file_of_outputs_planes_and_windows(tmp_path):
    c = hl.Var("c")
    f = define("f", (x, y), x + 10 * y)
    g = define("g", (x, y, c), hl.u8(f[x, y] + f[x, y + 1] + c)).reorder(c, x, y)
    f.store_root().compute_at(g, y).debug_to_file(tmp_path / "f.npy")
    g.debug_to_file(tmp_path / "g.tif")
    result = computed(g, 4, 5, 3)
    same(imageio.imread(tmp_path / "g.tif", plugin="pillow"), result.transpose(1, 2, 0))
    same(np.load(tmp_path / "f.npy"), [[40, 41, 42, 43], [50, 51, 52, 53]])


def test_debug_to_file_refusals(tmp_path):
    pair, half, lost = define("pair", x, (x, x)), define("half", x, hl.cast(hl.Float(16), x)), define("lost", x, x)
    pair.debug_to_file(tmp_path / "pair.npy")
    with refusal("pair has several values"):
        pair.realize([4])
    half.debug_to_file(tmp_path / "half.tmp")
    with refusal("half.tmp", "float16", ".npy"):
        half.realize([4])
    lost.debug_to_file(tmp_path / "no-folder" / "lost.npy")
    with refusal("cannot write", "no-folder"):
        lost.realize([4])
    with pytest.warns(RuntimeWarning, match="lost is inlined"):
        define("user", x, lost[x]).realize([4])


@pytest.mark.parametrize("form", ["object", "c"])
def test_a_library_counts_its_runs_and_reports_at_exit(form, tmp_path):
    waves = define("waves", x, hl.sin(hl.f32(x))).compute_root()
    out, code = define("out", x, hl.exp(waves[x])).parallel(x, 4096), tmp_path / f"profiled.{form[0]}"
    out.compile_to_header(str(tmp_path / "profiled.h"), [], "profiled", hl.Target("host-profile"))
    getattr(out, f"compile_to_{form}")(str(code), [], "profiled", hl.Target("host-profile"))
    caller = Path(__file__).parent / "c/profiled.c"
    printed_by("cc", "-Wall", "-Werror", "-I.", caller, code, "-lm", "-lpthread", "-o", "main", cwd=tmp_path)
    done = subprocess.run([tmp_path / "main"], capture_output=True, text=True, timeout=60, check=True)
    assert f"2 waves out 2 {4 << 16}" in done.stdout
    assert "runs: 2" in done.stdout + done.stderr and "    waves: " in done.stdout + done.stderr
