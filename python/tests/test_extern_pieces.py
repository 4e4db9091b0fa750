"""An extern Func with a schedule is called once for each piece."""

import ctypes
import subprocess

import numpy as np
import pytest
from support import computed, define, refusal, same, x, xi, xo, y, yi, yo

import kallitype as hl

SOURCE = """
#include <stdint.h>
typedef struct { int32_t min, extent, stride, flags; } Dim;
typedef struct { uint64_t device; void *api; int32_t *host; uint64_t flags; int32_t type, rank; Dim *dim; } Buffer;

int calls, points;

static int32_t *at(Buffer *b, int x, int y) {
    return b->host + (x - b->dim[0].min) * b->dim[0].stride + (y - b->dim[1].min) * b->dim[1].stride;
}

int kallitype_test_below(Buffer *in, Buffer *out) {
    Dim across = out->dim[0], down = out->dim[1];
    if (!in->host) {
        in->dim[0] = across;
        in->dim[1] = down;
        in->dim[1].min++;
        return 0;
    }
    __sync_fetch_and_add(&calls, 1);
    __sync_fetch_and_add(&points, across.extent * down.extent);
    for (int y = down.min; y < down.min + down.extent; y++)
        for (int x = across.min; x < across.min + across.extent; x++) *at(out, x, y) = *at(in, x, y + 1);
    return 0;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("extern") / "below.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=SOURCE.encode(), check=True)
    return ctypes.CDLL(path, ctypes.RTLD_GLOBAL)


def stages():
    source, below = define("source", (x, y), x + 100 * y), hl.Func("below")
    below.define_extern("kallitype_test_below", [source], hl.Int(32), [x, y])
    return source, below


SCHEDULES = {
    "none": (1, lambda source, below: None),
    "tiles": (3 * 2, lambda source, below: source.compute_at(below.tile(x, y, xo, yo, xi, yi, 10, 4).parallel(yo), xo)),
    "rows": (7, lambda source, below: source.compute_at(below.serial(y), y)),
    "columns": (25, lambda source, below: source.compute_at(below.reorder(y, x).serial(x), x)),
    "outermost": (1, lambda source, below: source.compute_at(below, hl.Var.outermost())),
    "strips": (3, lambda source, below: below.parallel(y, 3)),
}


@pytest.mark.parametrize("is_output", [False, True])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_each_point_is_asked_for_once(library, schedule, is_output):
    calls, points = (ctypes.c_int.in_dll(library, name) for name in ("calls", "points"))
    calls.value = points.value = 0
    wanted_calls, apply = SCHEDULES[schedule]
    source, below = stages()
    apply(source, below)
    out = below if is_output else define("out", (x, y), below[x, y])
    same(computed(out, 25, 7), np.arange(25) + 100 * np.arange(1, 8)[:, None])
    assert (calls.value, points.value) == (wanted_calls, 25 * 7)


def test_what_a_call_covers_is_innermost(library):
    _, below = stages()
    with refusal("below is extern", "covers all of y", "reorder"):
        below.split(x, xo, xi, 8).realize([16, 4])
    with refusal("below is extern", "in_()"):
        below.vectorize(xi)
