"""Signal handlers run during long calls, and one that raises stops the call. Each call here would take hours."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import kallitype as hl

x, y = hl.Var("x"), hl.Var("y")
ENDLESS = 2_000_000


@contextlib.contextmanager
def handling(handler):
    """Has `handler` called for a signal that comes again and again."""
    before = signal.signal(signal.SIGALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def interrupt():
    signal.setitimer(signal.ITIMER_REAL, 0)
    raise KeyboardInterrupt


@contextlib.contextmanager
def interrupted():
    with pytest.raises(KeyboardInterrupt), handling(interrupt):
        yield


def counter(steps, name="count"):
    """Each point is `steps`, which takes that many operations to find."""
    count, step = hl.Func(name), hl.RDom([(0, steps)])
    count[x] = 0.0
    count[x] = hl.select(step.x >= 0, hl.abs(count[x]) + 1, 0.0)
    return count


def serial(count):
    pass


def parallel(count):
    count.parallel(x).update().parallel(x)


def in_two_long_tasks(count):
    count.parallel(x).update().parallel(x, ENDLESS // 2, hl.TailStrategy.GuardWithIf)


def in_many_short_parallel_loops(count):
    inner = hl.Var("inner")
    count.parallel(x).update().split(x, x, inner, 2, hl.TailStrategy.GuardWithIf).parallel(inner)


@pytest.mark.parametrize("schedule", [serial, parallel, in_two_long_tasks, in_many_short_parallel_loops])
def test_a_run_stops_and_the_pipeline_works_afterwards(schedule):
    steps = hl.Param(hl.Int(32), "steps", 1_000_000)
    count = counter(steps)
    schedule(count)
    count.compile_jit()
    with interrupted():
        count.realize([ENDLESS])
    steps.set(7)
    assert list(np.array(count.realize([3]))) == [7, 7, 7]


def test_a_callable_stops_with_what_the_handler_raised():
    call, calls = counter(1_000_000).compile_to_callable([]), []

    def third_time():
        calls.append(threading.current_thread())
        if len(calls) == 3:
            raise TimeoutError("mine")

    with pytest.raises(TimeoutError, match="mine"), handling(third_time):
        call(np.zeros(ENDLESS, np.float32))
    assert calls[:3] == [threading.main_thread()] * 3


def test_a_handler_may_run_the_same_pipeline():
    call, small = counter(1_000_000).compile_to_callable([]), np.zeros(2, np.float32)

    def run_and_stop():
        signal.setitimer(signal.ITIMER_REAL, 0)
        call(small)
        interrupt()

    with pytest.raises(KeyboardInterrupt), handling(run_and_stop):
        call(np.zeros(ENDLESS, np.float32))
    assert list(small) == [1_000_000] * 2


def test_the_calls_of_other_threads_go_on():
    count, out, done = counter(1_000_000), np.zeros(64, np.float32), threading.Event()
    parallel(count)
    call, faults = count.compile_to_callable([]), []

    def repeat():
        try:
            while not (done.is_set() and out.all()):
                call(out)
        except BaseException as fault:
            faults.append(fault)

    other = threading.Thread(target=repeat)
    other.start()
    with interrupted():
        call(np.zeros(ENDLESS, np.float32))
    done.set()
    other.join()
    assert not faults and (out == 1_000_000).all()


def test_an_interrupt_that_arrives_while_printing_is_not_lost():
    class Interrupting(io.StringIO):
        def write(self, text):
            raise KeyboardInterrupt

    noisy = hl.Func()
    noisy[x, y] = hl.print(x + y)
    with pytest.raises(KeyboardInterrupt), contextlib.redirect_stdout(Interrupting()):
        noisy.realize([2, 2])


@pytest.mark.gpu
def test_a_gpu_pipeline_stops_between_launches():
    steps, total, inner = hl.Param(hl.Int(32), "steps", 2**31 - 1), hl.Func("total"), hl.Var("inner")
    step = hl.RDom([(0, steps)])
    total[x] = 0
    total[x] += step.x
    total.gpu_tile(x, inner, 32).update().gpu_tile(x, inner, 32).reorder(inner, x, step.x)
    total.compile_jit()
    with interrupted():
        total.realize([32])
    steps.set(5)
    assert (np.array(total.realize([32])) == 10).all()


def long_chain(length):
    link = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.ones((8, 8), np.float32)))
    for _ in range(length):
        before, link = link, hl.Func()
        link[x, y] = (before[x - 1, y] + before[x, y + 1]) / 2
        link.compute_root()
    return link


@pytest.mark.parametrize("step", ["compile_jit", "autoschedule"])
def test_work_that_was_stopped_can_be_done_again(step):
    pipeline = hl.Pipeline(long_chain(200))
    # Too slow a machine would get the signal before the call, and too fast a one after it.
    with interrupted():
        while True:
            pipeline.invalidate_cache()
            getattr(pipeline, step)(hl.Target("host"))
    assert pipeline.realize([4, 4], hl.Target("host"))[1, 1] == 1


def test_autotuning_stops():
    pipeline = hl.Pipeline(counter(1_000_000))
    with interrupted():
        pipeline.autotune(seconds=10_000, sizes=[ENDLESS], target=hl.Target("host"), progress=False)


LEAVING_LLVM = """
import signal, sys, threading, time
from pathlib import Path
import kallitype as hl

x, image, value = hl.Var(), hl.ImageParam(hl.Float(32), 1), hl.f32(0)
for i in range(3000):
    value += hl.require(image[x] > i, image[x], i)
slow = hl.Func()
slow[x] = value

def stop_if_llvm_runs(*_):
    if any(name.read_text().startswith("kallitype-llvm") for name in Path("/proc/self/task").glob("*/comm")):
        signal.setitimer(signal.ITIMER_REAL, 0)
        print("stopping", end="")
        sys.exit(42)

signal.signal(signal.SIGALRM, stop_if_llvm_runs)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
slow.compile_jit(hl.Target("host"))
"""


def test_a_process_can_exit_while_llvm_is_left_behind():
    environment = os.environ | {"KALLITYPE_CACHE_MIB": "0"}
    child = subprocess.run([sys.executable, "-c", LEAVING_LLVM], env=environment, capture_output=True, text=True)
    assert (child.returncode, child.stdout, child.stderr) == (42, "stopping", "")
