"""Domains whose bounds vary by point."""

import numpy as np
import pytest
from support import autoscheduled, computed, define, image_of, noise, refusal, same, x, xi, y

import kallitype as hl


def rows(count=300):
    lengths = noise(count) % 7 * (noise(count, seed=1) % 11)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    return starts, noise(starts[-1], seed=2)


def row_sums(starts, values):
    start, value = image_of(starts, "start"), hl.BoundaryConditions.repeat_edge(image_of(values, "value"))
    r = hl.RDom([(start[x], start[x + 1] - start[x])])
    total = define("total", x, 0)
    total[x] += value[r]
    return total, r


def summed(starts, values):
    return [values.take(range(first, end), mode="clip").sum() for first, end in zip(starts, starts[1:], strict=False)]


def test_rows_of_uneven_length(run):
    starts, values = rows()
    same(run(row_sums(starts, values)[0], 300), summed(starts, values))


@pytest.mark.parametrize(
    "schedule",
    [
        lambda update, r: update.parallel(x, 16),
        lambda update, r: update.vectorize(x, 8),
        lambda update, r: update.split(x, x, xi, 8).reorder(xi, r.x, x).vectorize(xi),
        lambda update, r: update.atomic().vectorize(r.x, 8),
        lambda update, r: update.unroll(r.x, 3),
    ],
)
def test_schedules_of_uneven_rows(schedule):
    starts, values = rows()
    total, r = row_sums(starts, values)
    schedule(total.update(), r)
    same(computed(total, 300), summed(starts, values))


def test_no_input_leads_outside_a_buffer(run):
    starts, values = np.array([-30, -3, 17, 45, -(2**31), 2**30, 2**31 - 9, 5], np.int32), noise(20)
    start, value = image_of(starts, "start"), hl.BoundaryConditions.repeat_edge(image_of(values, "value"))
    r = hl.RDom([(start[x], 7 - x)])
    want = [values.take(np.arange(first, int(first) + 7 - row), mode="clip").sum() for row, first in enumerate(starts)]
    same(run(define("total", x, hl.sum(value[r])), 8), want)


def test_a_read_that_nothing_bounds_is_refused():
    starts, values = rows()
    start, value = image_of(starts, "start"), image_of(values, "value")
    r = hl.RDom([(start[x], start[x + 1] - start[x])])
    with refusal("value"):
        define("total", x, hl.sum(value[r])).realize([300])


def test_a_vector_that_data_shifts_is_clamped_only_where_it_has_to_be():
    values, shifts = noise(40), np.int32([0, 3, -3, 39, -50, 2**31 - 20, -(2**31)])
    place = hl.clamp(x - image_of(shifts, "shift")[y], 0, 39)
    wrapped = np.arange(40, dtype=np.int32) - shifts[:, None]
    same(
        computed(define("f", (x, y), image_of(values)[place]).vectorize(x, 8), 40, 7), values.take(wrapped, mode="clip")
    )


@pytest.mark.any_target
def test_a_length_that_another_func_computes():
    values, everywhere = noise(50), hl.RDom([(0, 50)])
    a = hl.BoundaryConditions.repeat_edge(image_of(values))
    r = hl.RDom([(0, define("count", (), hl.sum(a[everywhere] > 30))[()])])
    total = define("total", (), hl.sum(a[r]))
    with refusal("compute_root"):
        total.compile_jit()
    assert autoscheduled(total) == values[: (values > 30).sum()].sum()


@pytest.mark.any_target
def test_a_func_that_is_read_where_nothing_bounds_it_is_not_stored():
    values, places = noise(50, np.float32), noise(4000) - 20
    a, place = hl.BoundaryConditions.repeat_edge(image_of(values)), image_of(places, "place")[x]
    costly = define("costly", x, hl.sin(hl.exp(a[x])))
    total = define("total", x, costly[x] + costly[x + 1] + costly[place] + costly[place + 1])
    expected = sum(
        np.sin(np.exp(values.take(at + by, mode="clip"))) for at in (np.arange(4000), places) for by in (0, 1)
    )
    np.testing.assert_allclose(autoscheduled(total, 4000), expected, rtol=1e-5)


def test_a_triangle(run):
    values = noise((40, 40))
    a, r = image_of(values), hl.RDom([(0, y + 1)])
    same(run(define("lower", y, hl.sum(a[r, y])), 40), np.tril(values).sum(1))


def test_a_window_whose_radius_is_data(run):
    values, radii = noise(90), noise(90, np.uint8) % 6
    a, radius = hl.BoundaryConditions.repeat_edge(image_of(values)), hl.i32(image_of(radii, "radius")[x])
    r = hl.RDom([(-radius, 2 * radius + 1)])
    want = [values.take(range(at - own, at + own + 1), mode="clip").max() for at, own in enumerate(radii.tolist())]
    same(run(define("widest", x, hl.maximum(a[x + r])), 90), want)
