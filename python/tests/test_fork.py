"""A child of fork, after its parent has used a GPU, works or fails at once with the cause."""

import pytest

pytestmark = pytest.mark.gpu

PROGRAM = """
import gc, os, signal, sys
import numpy as np
import kallitype as hl

x, xi, ramp, on_host = hl.Var("x"), hl.Var("xi"), hl.Func("ramp"), hl.Func("on_host")
ramp[x] = 3 * x
ramp.gpu_tile(x, xi, 16)
fetched, left, overwritten = (ramp.realize([64]) for _ in range(3))
fetched.copy_to_host()
on_host[x] = fetched[x] + 1

def is_refused(action):
    try:
        action()
    except hl.HalideError as error:
        return "fork" in str(error)
    return False

if (child := os.fork()) == 0:
    signal.alarm(60)
    assert np.array(on_host.realize([64], hl.get_host_target()))[5] == 16
    overwritten.fill(2)
    assert overwritten.all_equal(2)
    fresh = hl.lambda_func(x, x).gpu_tile(x, xi, 16)
    uses = [lambda: ramp.realize([64]), fresh.compile_jit, lambda: left[0], left.device_sync, fetched.copy_to_device]
    assert all(map(is_refused, [*uses, lambda: memoryview(left)]))
    del ramp, fetched, left, overwritten, on_host, uses
    gc.collect()
    hl.release_cached_memory()
    sys.exit(3)

assert (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == 3, status
assert left[5] == ramp.realize([64])[5] == 15
"""


def test_the_child_is_refused_the_device_and_can_drop_what_it_inherits(kallitype_command, tmp_path):
    (tmp_path / "forks.py").write_text(PROGRAM)
    done = kallitype_command(tmp_path / "forks.py")
    assert done.returncode == 0, done.stderr
