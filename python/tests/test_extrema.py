"""A minimum or maximum of floats has one result under every schedule: NumPy's, with -0 below 0."""

import numpy as np
import pytest
from support import computed, define, refusal, same, x, xi

import kallitype as hl

pytestmark = pytest.mark.any_target

LENGTH = 96
u = hl.Var("u")


def awkward_rows(dtype):
    rows = np.random.default_rng(0).random((12, LENGTH)).astype(dtype)
    for row, places in enumerate([[0], [40], [LENGTH - 1], [9, 70], slice(None)]):
        rows[row, places] = np.nan
    rows[5:9] = 0
    rows[5, 50] = rows[6, :50] = rows[7, 51:] = rows[8] = -0.0
    rows[9] = np.inf
    rows[10] = -np.inf
    return rows


def on_device(stage, target):
    if target.has_gpu_feature():
        stage.gpu_tile(x, xi, 4)


def serial(func, r, target):
    on_device(func, target)
    on_device(func.update(), target)


def in_slices(func, r, target):
    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    partial = func.update().split(r, outer, inner, 7).rfactor(outer, u).compute_root()
    if target.has_gpu_feature():
        partial.update().gpu_blocks(x).gpu_threads(u)
    else:
        partial.update().vectorize(u, 4)


def in_lanes(func, r, target):
    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    func.update().split(r, outer, inner, 8).rfactor(inner, u).compute_root().update().vectorize(u)


def across_a_vector(func, r, target):
    func.update().atomic().vectorize(r, 16)


def atomically(func, r, target):
    if target.has_gpu_feature():
        func.update().atomic().gpu_blocks(x).gpu_threads(r)
    else:
        func.update().atomic().parallel(r, 8)


@pytest.mark.parametrize("schedule", [serial, in_slices, in_lanes, across_a_vector, atomically])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_running_extremum_keeps_nan_and_orders_zeros(schedule, dtype, target):
    rows = awkward_rows(dtype)
    source, r = hl.Buffer(rows), hl.RDom([(0, LENGTH)])
    infinity = hl.cast(source.type(), np.inf)
    both = define("both", x, (infinity, -infinity))
    both[x] = (hl.min(both[x][0], source[r.x, x]), hl.max(source[r.x, x], both[x][1]))
    schedule(both, r.x, target)
    least, greatest = computed(both, len(rows))
    same(least, rows.min(axis=1))
    same(greatest, rows.max(axis=1))
    same(np.signbit(least[5:9]), [True, True, True, True])
    same(np.signbit(greatest[5:9]), [False, False, False, True])


@pytest.mark.parametrize("automatic", [False, True])
def test_inline_reductions_agree_with_numpy(automatic, target):
    rows = np.tile(awkward_rows(np.float32), 50)
    source, r = hl.Buffer(rows), hl.RDom([(0, rows.shape[1])])
    term = source[r.x, x]
    out = define("out", x, (hl.minimum(term), hl.maximum(term), hl.argmin(term)[0], *hl.argmax(term)))
    if automatic:
        out.set_estimates([(0, len(rows))])
        hl.Pipeline(out).autoschedule(target)
    wanted = [rows.min(axis=1), rows.max(axis=1), rows.argmin(axis=1), rows.argmax(axis=1), rows.max(axis=1)]
    for got, want in zip(computed(out, len(rows)), wanted, strict=True):
        same(got, want)


def last_argmax(rows):
    return LENGTH - 1 - rows[:, ::-1].argmax(axis=1)


ARGMAXES = {
    "first": (lambda at, old, r, new: (hl.select(old < new, r, at), hl.max(old, new)), lambda a: a.argmax(axis=1)),
    "negated": (lambda at, old, r, new: (hl.select(old >= new, at, r), hl.max(new, old)), lambda a: a.argmax(axis=1)),
    "last": (lambda at, old, r, new: (hl.select(old <= new, r, at), hl.max(old, new)), last_argmax),
    "by comparison alone, which no NaN passes": (
        lambda at, old, r, new: (hl.select(new >= old, r, at), hl.select(new >= old, new, old)),
        lambda a: np.where(np.isnan(a).all(axis=1), -1, last_argmax(np.nan_to_num(a, nan=-1, neginf=-2))),
    ),
}


@pytest.mark.parametrize("schedule", [serial, in_slices])
@pytest.mark.parametrize("form", ARGMAXES)
def test_a_hand_written_argmax(form, schedule, target):
    rows, (step, expected) = awkward_rows(np.float32), ARGMAXES[form]
    source, r = hl.Buffer(rows), hl.RDom([(0, LENGTH)])
    best = define("best", x, (-1, hl.f32(-np.inf)))
    best[x] = step(best[x][0], best[x][1], r.x, source[r.x, x])
    schedule(best, r.x, target)
    wanted = expected(rows)
    if form in ("first", "negated"):
        wanted[10] = -1  # Nothing beats the start.
    same(computed(best, len(rows))[0], wanted)


def test_a_choice_that_lets_nan_in_and_out_again_cannot_be_factored():
    source, r = hl.Buffer(awkward_rows(np.float32)), hl.RDom([(0, LENGTH)])
    peak = define("peak", x, 0.0)
    peak[x] = hl.select(peak[x] > source[r.x, x], peak[x], source[r.x, x])
    with refusal("associative"):
        peak.update().rfactor(r.x, u)


def test_a_running_maximum_keeps_a_nan_from_there_on():
    values = np.float32([1, 3, np.nan, 2, 5])
    running, r = define("running", x, hl.Buffer(values)[x]), hl.RDom([(1, 4)])
    running[r.x] = hl.max(running[r.x - 1], running[r.x])
    same(computed(running, 5), np.maximum.accumulate(values))


def test_a_clamp_still_brings_nan_into_range():
    cleaned, r = define("cleaned", x, hl.Buffer(np.float32([np.nan, 2, -1]))[x]), hl.RDom([(0, 3)])
    cleaned[r.x] = hl.clamp(cleaned[r.x], 0.0, 1.0)
    same(computed(cleaned, 3), [1, 1, 0])
