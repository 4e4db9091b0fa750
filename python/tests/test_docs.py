"""The tutorial's code runs."""

import re
from pathlib import Path

import pytest

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


@pytest.mark.any_target
def test_tutorial():
    text, names = TUTORIAL.read_text(encoding="utf-8"), {}
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert blocks
    for block in blocks:
        # A block that shows an error must meet it.
        code = re.sub(r"^except ", "    raise AssertionError('no error')\nexcept ", block[1], flags=re.MULTILINE)
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + code, TUTORIAL, "exec"), names)
