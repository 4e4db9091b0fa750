"""What the compiler says of the optimisations that it gave up on."""

import inspect

import pytest
from support import define, x

import kallitype as hl


@pytest.mark.parametrize("subject", [lambda func: func, hl.Pipeline], ids=["Func", "Pipeline"])
def test_a_remark_names_the_func_and_the_line(subject):
    table = hl.ImageParam(hl.Float(32), 1, "table")
    looked_up = define("looked_up", x, table[x * x % 100])
    assert subject(looked_up).remarks() == []

    line = inspect.currentframe().f_lineno + 1
    looked_up.vectorize(x, 8)
    (remark,) = subject(looked_up).remarks()
    assert (remark.kind, remark.func, remark.file, remark.line) == (hl.RemarkKind.Gathered, "looked_up", __file__, line)
    assert "wrapped" in remark.reason and remark.advice
    assert subject(looked_up).remarks(hl.Target("arm-64-linux")) == [remark]
