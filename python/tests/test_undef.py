"""An intermediate Func never shows what its memory held before: where nothing is stored, it is zero."""

import numpy as np
import pytest
from support import computed, define, noise, same, x, y

import kallitype as hl

UNDEF = hl.undef(hl.Int(32))


@pytest.fixture(autouse=True)
def used_memory():
    """Leaves sevens in the blocks that the next pipeline will be given."""
    sevens = define("sevens", (x, y), 7).compute_root()
    for height in (4, 6, 8):
        computed(define("out", (x, y), sevens[x, y]), 64, height)


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_value_that_is_undef_reads_as_zero(is_stored):
    some = define("some", (x, y), hl.select(x < 3, 5, UNDEF))
    if is_stored:
        some.compute_root()
    same(computed(define("out", (x, y), some[x, y] + 1), 64, 4), np.tile(np.where(np.arange(64) < 3, 6, 1), (4, 1)))


def scan_of(rows, first_row=True, step=-1):
    source, r = hl.Buffer(rows), hl.RDom([(1, len(rows) - 1)])
    scan = define("scan", (x, y), UNDEF)
    if first_row:
        scan[x, 0] = source[x, 0]
    scan[x, r.x] = scan[x, r.x + step] + source[x, r.x]
    return scan.compute_root()


def test_what_updates_leave_out_is_zero():
    rows = noise((6, 64))
    sums = rows.cumsum(axis=0)
    same(computed(define("out", (x, y), scan_of(rows)[x, y]), 64, 8), np.vstack([sums, np.zeros((2, 64))]))
    same(computed(define("out", (x, y), scan_of(rows, first_row=False)[x, y]), 64, 6), sums - rows[0])
    for step in (0, 1):
        same(computed(define("out", (x, y), scan_of(rows, step=step)[x, y]), 64, 6), rows)


def test_no_zeros_are_stored_where_updates_fill_everything(capfd):
    rows = noise((6, 4))
    out = define("out", (x, y), scan_of(rows).trace_stores()[x, y])
    same(computed(out, 4, 6), rows.cumsum(axis=0))
    captured = capfd.readouterr()
    assert (captured.out + captured.err).count("Store scan") == rows.size
