"""Fixtures. The suite runs on whichever target HL_JIT_TARGET names."""

import subprocess
import sys

import pytest
from support import autoscheduled, computed

import kallitype as hl


@pytest.fixture(scope="session", autouse=True)
def own_compile_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KALLITYPE_CACHE_DIR", str(tmp_path_factory.mktemp("compile-cache")))
        yield


@pytest.fixture
def target():
    return hl.get_jit_target_from_environment()


@pytest.fixture(
    params=[computed, pytest.param(autoscheduled, marks=pytest.mark.any_target)], ids=["plain", "automatic"]
)
def run(request):
    """Computes a Func with no schedule, and then in another test with the automatic one."""
    return request.param


def pytest_collection_modifyitems(config, items):
    """A GPU target gets the tests that can use it, and the host gets all but those that need one."""
    on_gpu = hl.get_jit_target_from_environment().has_gpu_feature()

    def suits(item):
        if item.get_closest_marker("gpu"):
            return on_gpu
        return not on_gpu or item.get_closest_marker("any_target")

    config.hook.pytest_deselected(items=[item for item in items if not suits(item)])
    items[:] = filter(suits, items)


@pytest.fixture
def kallitype_command():
    """Runs `python -m kallitype` with some arguments."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "kallitype", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run
