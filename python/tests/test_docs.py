"""The code of the tutorial and of other pages runs."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("tutorial", marks=pytest.mark.any_target),
        "autoscheduling",
        "dask",
        pytest.param("gallery", marks=pytest.mark.any_target),
        "jit",
        "library",
        "loops",
        "profiling",
        "runtime",
        "tensors",
        "../README",
        "../crates/python/README",
    ],
)
def test_page(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "crates").symlink_to(DOCS.parent / "crates")  # The README reads a photo from there.
    path = DOCS / f"{name}.md"
    text, names = path.read_text(encoding="utf-8"), {}
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert blocks
    for block in blocks:
        # A block that shows an error must meet it.
        code = re.sub(r"^except ", "    raise AssertionError('no error')\nexcept ", block[1], flags=re.MULTILINE)
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + code, path, "exec"), names)
