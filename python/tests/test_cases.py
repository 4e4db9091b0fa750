"""Programs written for Halide, at the places where pipeline compilers go wrong. Each asserts its own answer."""

from pathlib import Path

import pytest

CASES = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.gpu] if path.name.startswith("gpu_") else [])
    for path in sorted((Path(__file__).parent / "cases").glob("*.py"))
]


@pytest.mark.parametrize("path", CASES)
def test_case(path, kallitype_command):
    done = kallitype_command(path)
    assert done.returncode == 0, done.stderr
