"""Long chains of sliding Funcs: each keeps only its consumer's reach, and computes each row once."""

import os
import random
import re

import numpy as np
import pytest
from support import computed, define, noise, same, x, xi, xo, y, yi, yo

import kallitype as hl

Tail = hl.TailStrategy


def test_each_window_is_as_short_as_its_stencil(tmp_path, capfd):
    chain = [define("link", (x, y), x + y).trace_stores()]
    for _ in range(12):
        chain.append(define("link", (x, y), chain[-1][x, y - 1] + chain[-1][x, y + 1]))
    out = chain.pop()
    for link in chain:
        link.store_root().compute_at(out, y)
    out.compile_to_lowered_stmt(str(tmp_path / "lowered"), [], hl.StmtOutputFormat.Text, hl.get_host_target())
    assert re.findall(r"allocate link\S*: int32\[.+, (\d+)\]", (tmp_path / "lowered").read_text()) == ["4"] * 12
    same(computed(out, 1, 5), 2**12 * np.arange(5)[:, None])
    assert "".join(capfd.readouterr()).count("Store link") == 5 + 2 * 12


def random_chain(rng):
    """Stencils down an image, some of which resample, clamp, or also read an earlier link."""
    image = hl.Buffer(noise((40, 12)))
    chain = [define("link", (x, y), hl.BoundaryConditions.repeat_edge(image)[x, y])]
    for _ in range(rng.randint(3, 6)):
        row = rng.choices([y, 2 * y, y / 2, hl.clamp(y, -3, 9), 7 - y], [20, 2, 2, 1, 1])[0]
        taps = [chain[-1][x + rng.randint(-1, 1), row + rng.randint(-3, 3)] for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.2:
            taps.append(rng.choice(chain)[x, y + rng.randint(-2, 2)])
        chain.append(define("link", (x, y), sum(tap * (at + 2) for at, tap in enumerate(taps)) % 1009))
    return chain[:-1], chain[-1]


def schedule_randomly(rng, links, out):
    loop, outside = y, [hl.LoopLevel.root()]
    if rng.random() < 0.6:
        factor = rng.choice([2, 5, hl.Param(hl.Int(32), "factor", 3)])
        out.split(y, yo, yi, factor, rng.choice([Tail.Auto, Tail.GuardWithIf, Tail.RoundUp]))
        loop, outside = rng.choice([(yi, [*outside, hl.LoopLevel(out, yo)]), (yo, outside)])
    if rng.random() < 0.3:
        out.split(x, xo, xi, 4).vectorize(xi)
    if rng.random() < 0.2:
        out.specialize(hl.Param(hl.Bool(), "is_special", rng.random() < 0.5))
    for link in links:
        if rng.random() < 0.9:
            link.compute_at(out, loop).store_at(rng.choice(outside))
            if rng.random() < 0.3:
                link.vectorize(x, 4)
            if rng.random() < 0.1:
                link.unroll(y, 2, rng.choice([Tail.GuardWithIf, Tail.RoundUp]))


@pytest.mark.parametrize("seed", [*range(int(os.environ.get("KALLITYPE_CHAIN_SEEDS", "25"))), 306])
def test_a_random_chain_slides_to_the_same_values(seed, monkeypatch):
    monkeypatch.setenv("KALLITYPE_CHECK", "1")
    rng = random.Random(seed)
    links, out = random_chain(rng)
    for link in links:
        link.compute_root()
    want = computed(out, 8, 30)
    for link in links:
        link.compute_inline()
    schedule_randomly(rng, links, out)
    same(computed(out, 8, 30), want)
