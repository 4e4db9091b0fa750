"""`KALLITYPE_DUMP` shows the steps of a compilation on standard error."""

import re

import numpy as np
import pytest

import kallitype as hl


@pytest.fixture
def dump(tmp_path, monkeypatch, capfd):
    """What is shown of a small pipeline, given the variable's value."""
    monkeypatch.setenv("KALLITYPE_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("KALLITYPE_CACHE_MIB", raising=False)

    def run(words):
        monkeypatch.setenv("KALLITYPE_DUMP", words)
        x, out = hl.Var("x"), hl.Func("out")
        out[x] = x * 3
        out.vectorize(x, 4)
        np.testing.assert_array_equal(out.realize([8], hl.Target("host")), np.arange(8) * 3)
        return capfd.readouterr().err

    return run


def bodies(text):
    """The IR that is shown after each pass, by the name of that pass."""
    parts = re.split(r"(?m)^after (\w+):\n", text)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def test_the_ir_after_named_passes(dump):
    shown = bodies(dump("vectorize, simplify"))
    assert list(shown) == ["simplify", "vectorize"]
    assert "vectorized" in shown["simplify"] and "vectorized" not in shown["vectorize"]


def test_every_pass_can_be_named_even_when_the_code_is_in_the_cache(dump):
    assert dump("") == ""
    assert "loading from the cache" in dump("time")
    every = bodies(dump("passes"))
    assert next(iter(every)) == "build_nest" and len(every) > 10
    for name, body in every.items():
        assert "out" in body
        assert bodies(dump(name)) == {name: body}


@pytest.mark.parametrize(("word", "sign"), [("stmt", "output out"), ("llvm", "define "), ("asm", "kallitype_entry:")])
def test_the_later_steps(dump, word, sign):
    assert sign in dump(word)


def test_an_unknown_word_is_refused_with_those_that_are_known(dump):
    dump("")
    with pytest.raises(hl.HalideError, match=r'KALLITYPE_DUMP .*"vectorise".* stmt, .* vectorize, '):
        dump("time,vectorise")
