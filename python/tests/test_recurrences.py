"""Funcs that call themselves: their values, what they keep, and the orders that they refuse."""

import itertools
import pickle
import re

import numpy as np
import pytest
from support import (
    autoscheduled,
    close,
    computed,
    define,
    image_of,
    lowered,
    noise,
    refusal,
    same,
    x,
    xi,
    xo,
    y,
    yi,
    yo,
)

import kallitype as hl

t = hl.Var("t")


def running_total(values):
    a, f = image_of(values), hl.Func("f")
    f[x, y] = hl.select(x <= 0, a[0, y], f[x - 1, y] + a[x, y])
    return f


def edit_table(first, second):
    a, b, cost = image_of(first, "a"), image_of(second, "b"), hl.Func("cost")
    change = cost[x - 1, y - 1] + hl.i32(a[x - 1] != b[y - 1])
    cost[x, y] = hl.select((x <= 0) | (y <= 0), x + y, hl.min(change, cost[x - 1, y] + 1, cost[x, y - 1] + 1))
    return cost, define("distance", (), cost[a.width(), b.width()])


def edit_costs(first, second):
    cost = np.add.outer(np.arange(len(second) + 1), np.arange(len(first) + 1))
    for j, i in itertools.product(range(len(second)), range(len(first))):
        cost[j + 1, i + 1] = min(cost[j, i] + (first[i] != second[j]), cost[j, i + 1] + 1, cost[j + 1, i] + 1)
    return cost


def diffusion(values, steps):
    a, f = image_of(values), hl.Func("f")
    last, bottom = a.width() - 1, a.height() - 1
    across = f[hl.max(x - 1, 0), y, t - 1] + f[hl.min(x + 1, last), y, t - 1]
    down = f[x, hl.max(y - 1, 0), t - 1] + f[x, hl.min(y + 1, bottom), t - 1]
    f[x, y, t] = hl.select(t <= 0, a[x, y], (across + 3 * down) % 1009)
    return f, define("out", (x, y), f[x, y, steps])


def diffused(values, steps):
    for _ in range(steps):
        padded = np.pad(values, 1, "edge")
        values = (padded[1:-1, :-2] + padded[1:-1, 2:] + 3 * (padded[:-2, 1:-1] + padded[2:, 1:-1])) % 1009
    return values


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (40, 33), (1, 70_001)])
def test_a_running_total(run, shape):
    values = noise(shape)
    same(run(running_total(values), *shape[::-1]), values.cumsum(1))


def test_a_crop_still_starts_from_the_first_point(run):
    values = noise((4, 50))
    same(run(define("late", (x, y), running_total(values)[x + 30, y]), 20, 4), values.cumsum(1)[:, 30:])


def test_calls_may_go_up(run):
    values = noise((5, 67), np.float32)
    a, f = image_of(values), hl.Func("f")
    f[x, y] = hl.select(x >= a.width() - 1, a[x, y], hl.max(f[x + 1, y], a[x, y]))
    same(run(f, 67, 5), np.maximum.accumulate(values[:, ::-1], 1)[:, ::-1])


def test_the_type_widens_to_that_of_the_calls(run):
    f = hl.Func("f")
    f[x] = hl.select(x <= 0, 1, f[x - 1] * 0.5 + 1)
    close(run(f, 40), 2 - 0.5 ** np.arange(40))


def test_a_tuple_calls_each_of_its_values(run):
    f = hl.Func("f")
    f[x] = (hl.select(x <= 0, 0, f[x - 1][1]), hl.select(x <= 0, 1, f[x - 1][0] + f[x - 1][1]))
    same(run(define("fibonacci", x, f[x][0]), 9), [0, 1, 1, 2, 3, 5, 8, 13, 21])


@pytest.mark.parametrize("lengths", [(1, 1), (7, 90), (131, 75)])
def test_an_edit_distance(run, lengths):
    first, second = (noise(length, seed=length) % 4 for length in lengths)
    assert run(edit_table(first, second)[1]) == edit_costs(first, second)[-1, -1]
    same(run(edit_table(first, second)[0], lengths[0] + 1, lengths[1] + 1), edit_costs(first, second))


def test_steps_along_the_innermost_dimension(run):
    f = hl.Func("f")
    f[x, y] = hl.select((x <= 0) | (y <= 0), 1, (f[x - 1, y] + f[x - 1, y - 1]) % 1009)
    want = np.ones((70, 40), int)
    for step in range(1, 40):
        want[1:, step] = (want[1:, step - 1] + want[:-1, step - 1]) % 1009
    same(run(f, 40, 70), want)


def test_a_scan_along_a_later_dimension_that_is_innermost_in_memory():
    values = noise((6, 300))

    @hl.jit
    def totals(a):
        f = hl.Func("f")
        f[y, x] = a[y, x] + hl.select(x <= 0, 0, f[y, x - 1])
        return f

    same(totals(values), values.cumsum(1))


def test_steps_that_each_reduce_over_the_last(run):
    moves, r = noise((20, 20)), hl.RDom([(0, 20), (0, 20), (1, 6)])
    best = define("best", (x, t), hl.select(t == 0, x, 0))
    best[r.x, r.z] = hl.max(best[r.x, r.z], best[r.y, r.z - 1] + image_of(moves)[r.x, r.y])
    want = np.arange(20)
    for _ in range(6):
        want = (want[:, None] + moves).max(0)
    same(run(define("out", x, best[x, 6]), 20), want)


def test_a_knapsack_looks_back_by_its_data(run):
    weights, worths = noise(12) % 9 + 1, noise(12, seed=1)
    weight, worth, best = image_of(weights, "weight"), image_of(worths, "worth"), hl.Func("best")
    taken = hl.select(weight[y - 1] <= x, best[hl.clamp(x - weight[y - 1], 0, 40), y - 1] + worth[y - 1], 0)
    best[x, y] = hl.select(y <= 0, 0, hl.max(best[x, y - 1], taken))
    want = np.zeros(41, int)
    for own, gain in zip(weights, worths, strict=True):
        want[own:] = np.maximum(want[own:], want[:-own] + gain)
    same(run(define("out", x, best[x, 12]), 41), want)


@pytest.mark.parametrize(("shape", "steps"), [((9, 21), 0), ((9, 21), 5), ((500, 700), 13)])
def test_time_steps(run, shape, steps):
    values = noise(shape)
    same(run(diffusion(values, steps)[1], *shape[::-1]), diffused(values, steps))


@pytest.mark.parametrize(("steps", "count"), [(0, 3), (1, 1), (7, 3), (8, 4), (2, 9)])
def test_tiles_of_time(steps, count):
    values = noise((23, 37))
    f, out = diffusion(values, hl.Param(hl.Int(32), "steps", steps))
    inner = f.tile_steps(t, count)
    f.compute_root().tile(x, y, xo, yo, xi, yi, 16, 8, hl.TailStrategy.GuardWithIf).reorder(xi, yi, t, xo, yo)
    inner.compute_at(f.parallel(yo), xo).vectorize(x, 4)
    same(computed(out, 37, 23), diffused(values, steps))


@pytest.mark.parametrize("is_iteration", [False, True])
def test_steps_are_tiled_when_the_state_is_too_large_for_the_cache(is_iteration):
    values = noise((600, 700))

    def step(f, _):
        return define("f", (x, y), (f[x - 1, y] + f[x + 1, y] + 3 * (f[x, y - 1] + f[x, y + 1])) % 1009)

    out = hl.iterate(step, image_of(values), 41) if is_iteration else diffusion(values, 41)[1]
    pipeline = hl.Pipeline(out.set_estimates([(0, 700), (0, 600)]))
    small_cache = hl.AutoschedulerParams("Mullapudi2016", {"last_level_cache_size": str(2 << 20), "parallelism": "2"})
    assert "tile_steps" in pipeline.apply_autoscheduler(hl.get_host_target(), small_cache).schedule_source
    same(pipeline.realize([700, 600]), diffused(values, 41))


def test_a_table_keeps_two_rows_or_three_diagonals(tmp_path):
    """A fold is rounded up to a power of two."""
    first, second = noise(60) % 4, noise(45, seed=1) % 4
    for skewed, slices in [(False, "2"), (True, "4")]:
        cost, distance = edit_table(first, second)
        if skewed:
            cost.compute_root().skew(x, y, 1).vectorize(x, 8)
        assert re.findall(r"allocate cost\S*: int32\[.+, (\d+)\]", lowered(distance, tmp_path)) == [slices]
        assert computed(distance) == edit_costs(first, second)[-1, -1]


@pytest.mark.parametrize(
    "step", [lambda last, a: last + a, lambda last, a: hl.min(last + 1, a), lambda last, a: last * 3 - a]
)
def test_lanes_take_several_steps_of_a_scan(step):
    def scan():
        a, f = image_of(noise(203, np.uint32)), hl.Func("f")
        f[x] = hl.select(x <= 0, a[0], step(f[x - 1], a[x]))
        return f

    same(computed(scan().vectorize(x, 16), 203), computed(scan(), 203))


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("way", [1, -1])
def test_a_scan_in_independent_blocks(way, lanes):
    values = noise((3, 203), np.float32)
    a, f = image_of(values), hl.Func("f")
    f[x, y] = hl.select(x <= 5 if way > 0 else x >= 197, a[x, y], 0.9 * f[x - way, y] + a[x, y])
    totals, carry = f.split_scan(x, xo, xi, 16)
    f.parallel(xo).vectorize(xi, lanes)
    totals.compute_root().update().parallel(x)
    carry.compute_root()
    want = values[:, ::way].copy()
    for at in range(6, 203):
        want[:, at] += 0.9 * want[:, at - 1]
    close(pickle.loads(pickle.dumps(hl.Pipeline(f))).realize([203, 3]), want[:, ::way])


def test_blocks_read_only_what_the_steps_do():
    values = noise(50)
    a, f = image_of(values), hl.Func("f")
    f[x] = hl.select((x <= 0) | (x >= 49), 0, f[x - 1] + a[x - 1] * a[x + 1])
    totals, _ = f.split_scan(x, xo, xi, 8)
    totals.compute_root().vectorize(x, 16).update().vectorize(x, 16, hl.TailStrategy.RoundUp)
    same(computed(f, 70), [0, *np.cumsum(values[:-2] * values[2:]), *[0] * 21])


def test_many_cores_share_a_long_scan():
    values = noise((1, 1_000_003))
    pipeline = hl.Pipeline(running_total(values))
    pipeline.outputs()[0].set_estimates([(0, values.size), (0, 1)])
    found = pipeline.apply_autoscheduler(
        hl.get_host_target(), hl.AutoschedulerParams("Adams2019", {"parallelism": "16"})
    )
    assert "split_scan" in found.schedule_source
    same(pipeline.realize([values.size, 1]), values.cumsum(1))


def test_a_scan_in_lanes_keeps_infinities_apart():
    values = np.array([1, 2, np.inf, 4, 0, 1, 2, 3, 4, 5], np.float32)
    a, f = image_of(values), hl.Func("f")
    f[x] = hl.select(x <= 0, a[0], f[x - 1] * 1e-30 + a[x])
    same(computed(f.vectorize(x, 4), 10), [1, 2, *[np.inf] * 8])


def test_updates_merge_into_a_recurrence(tmp_path):
    values = noise((30, 20))
    a, f, r = image_of(values), hl.Func("f"), hl.RDom([(0, 20), (1, 29)])
    f[x, y] = a[x, y]
    f[r.x, r.y] += f[r.x, r.y - 1]
    out = define("out", x, f[x, 29])
    f.merge_updates()
    assert re.findall(r"allocate f\S*: int32\[.+, (\d+)\]", lowered(out, tmp_path)) == ["2"]
    same(computed(out, 20), values.sum(0))


def test_a_saved_recurrence_opens():
    values = noise((3, 9))
    f = running_total(values)
    hl.Pipeline(f).autoschedule(sizes=[9, 3])
    same(pickle.loads(pickle.dumps(hl.Pipeline(f))).realize([9, 3]), values.cumsum(1))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (lambda f: 1 + f[x - 1, y], "nothing stops"),
        (lambda f: hl.select(x <= 0, 0, f[x + 1, y]), "never end"),
        (lambda f: hl.select(x == 0, 0, f[x - 1, y]), "nothing stops"),
        (lambda f: hl.select(x <= 0, 0, f[x, y]), "never end"),
        (lambda f: hl.select((x <= 0) | (x >= 9), 0, f[x - 1, y] + f[x + 1, y]), "never end"),
        (lambda f: hl.select(y <= 0, 0, f[x * x, y - 1]), "nothing bounds"),
    ],
)
def test_calls_that_may_not_end_are_refused(value, words):
    f = hl.Func("f")
    with refusal(words):
        f[x, y] = value(f)


@pytest.mark.parametrize(
    "schedule",
    [
        lambda f: f.parallel(t),
        lambda f: f.vectorize(t, 4),
        lambda f: f.reorder(t, x),
        lambda f: f.split(t, xo, xi, 2).reorder(xo, xi),
    ],
)
def test_a_schedule_that_breaks_the_order_is_refused(schedule):
    f, out = diffusion(noise((8, 8)), 4)
    with refusal("f"):
        schedule(f.compute_root())
        out.compile_jit()


def test_an_output_that_no_buffer_could_hold_is_refused():
    f = hl.Func("f")
    f[x, y] = hl.select(y <= 0, x, f[x + 1, y - 1])
    with refusal("make the output a copy"):
        f.realize([4, 4])
    same(computed(define("copy", (x, y), f[x, y]), 2, 2), [[0, 1], [1, 2]])


def test_strict_floats_are_not_summed_in_blocks():
    f = running_total(noise((1, 40), np.float32))
    f.split_scan(x, xo, xi, 8)
    with refusal("strict_float"):
        f.compile_jit(hl.Target("host-strict_float"))


def test_the_automatic_schedule_keeps_no_dead_steps(tmp_path):
    values = noise((12, 40))
    a, f, r = image_of(values), hl.Func("f"), hl.RDom([(1, 38), (1, 200)])
    f[x, y, t] = a[x, y]
    f[r.x, y, r.y] = (f[r.x - 1, y, r.y - 1] + f[r.x + 1, y, r.y - 1]) % 101
    out = define("out", (x, y), f[x, y, 200])
    for _ in range(200):
        values = np.hstack([values[:, :1], (values[:, :-2] + values[:, 2:]) % 101, values[:, -1:]])
    same(autoscheduled(out, 40, 12), values)
    assert not re.search(r"allocate .*20[01]", lowered(out, tmp_path))
