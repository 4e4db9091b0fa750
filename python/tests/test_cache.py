"""The compile cache. `KALLITYPE_DUMP=time` names each step that is taken, so hits and misses can be counted."""

import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kallitype as hl

MISS = {"lowering": 1, "LLVM": 1}
SAME_CODE = {"lowering": 1}
HIT = {"loading from the cache": 1}


def steps_in(text):
    return Counter(step for line in text.splitlines() if (step := line.split(":")[0]) in MISS | HIT)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KALLITYPE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KALLITYPE_DUMP", "time")
    monkeypatch.delenv("KALLITYPE_CACHE_MIB", raising=False)
    monkeypatch.delenv("KALLITYPE_CHECK", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def steps(folder, capfd):
    """The steps taken since it was last called."""
    return lambda: steps_in(capfd.readouterr().err)


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def run(gain=3, lanes=4, name="out", target="host", size=16):
    x, image, out = hl.Var("x"), hl.ImageParam(hl.Int(32), 1, "image"), hl.Func(name)
    out[x] = image[2 * x + 1] * gain
    out.vectorize(x, lanes)
    values = np.arange(2 * size, dtype=np.int32)
    image.set(hl.Buffer(values))
    np.testing.assert_array_equal(out.realize([size], hl.Target(target)), values[1::2] * gain)


def test_a_pipeline_is_compiled_once(steps):
    run()
    assert steps() == MISS
    run()
    assert steps() == HIT


@pytest.mark.parametrize("change", [{"gain": 5}, {"lanes": 8}, {"target": "host-strict_float"}], ids=str)
def test_the_key_covers_algorithm_schedule_and_target(steps, change):
    run()
    steps()
    run(**change)
    assert steps() == MISS


def test_checked_code_is_separate(steps, monkeypatch):
    run()
    steps()
    monkeypatch.setenv("KALLITYPE_CHECK", "1")
    run()
    assert steps() == MISS


def test_the_form_for_small_buffers_is_kept_too(steps):
    run(size=3)
    steps()
    run(size=3)
    assert set(steps()) == set(HIT)


def test_messages_have_the_names_and_lines_of_this_program(steps):
    program = "x, f = hl.Var('x'), hl.Func(name); f[x] = hl.require(x < 3, x, 'at', x); f.realize([8])"
    for name, line, expected in [("f", 1, MISS), ("f", 1, HIT), ("f", 7, SAME_CODE), ("g", 7, SAME_CODE)]:
        with pytest.raises(hl.HalideError, match=rf"user.py:{line}: .*at 3"):
            exec(compile("\n" * (line - 1) + program, "user.py", "exec"), {"hl": hl, "name": name})
        assert steps() == expected


def test_a_hit_checks_its_arguments_and_names_its_allocations(steps):
    for expected in (MISS, HIT):
        x, y, image, reach = hl.Var("x"), hl.Var("y"), hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "n")
        vast, out = hl.Func("vast"), hl.Func("out")
        vast[x, y] = x + y
        out[x] = image[x + 1] + vast[0, 0] + vast[reach, reach]
        vast.compute_root()
        image.set(hl.Buffer(np.zeros(8, np.int32)))
        reach.set(2**30)
        with pytest.raises(hl.HalideError, match="image"):
            out.realize([8])
        with pytest.raises(hl.HalideError, match="vast: out of memory"):
            out.realize([7])
        assert steps() == expected


def test_a_damaged_entry_costs_a_compile_and_is_replaced(steps, folder):
    run()
    steps()
    for path in entries(folder):
        path.write_bytes(path.read_bytes()[:-20])
    run()
    assert steps() == MISS
    run()
    assert steps() == HIT


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_entries_are_private_and_others_are_not_run(steps, folder):
    run()
    steps()
    assert {path.stat().st_mode & 0o777 for path in [folder, *folder.rglob("*")]} == {0o700, 0o600}
    for path in entries(folder):
        path.chmod(0o666)
    run()
    assert steps() == MISS


def test_a_folder_that_cannot_be_made_costs_a_compile(steps, folder):
    folder.write_text("a file")
    for _ in range(2):
        run()
        assert steps() == MISS


def test_it_can_be_turned_off(steps, folder, monkeypatch):
    monkeypatch.setenv("KALLITYPE_CACHE_MIB", "0")
    for _ in range(2):
        run()
        assert steps() == MISS
    assert not folder.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other folders")
def test_the_default_is_the_cache_folder_of_the_platform(folder, monkeypatch):
    monkeypatch.delenv("KALLITYPE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    run()
    assert len(entries(folder / "kallitype")) == 2


def test_processes_share_it_whatever_they_did_before(folder):
    def in_child(earlier_funcs):
        code = f"import runpy, kallitype as hl; [hl.Func() for _ in range({earlier_funcs})]; "
        code += f"runpy.run_path({__file__!r})['run']()"
        return steps_in(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr)

    with ThreadPoolExecutor() as pool:
        list(pool.map(in_child, range(3)))
    assert in_child(50) == HIT
    assert len(entries(folder)) == 2
