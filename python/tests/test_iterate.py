"""Iterations over whole Funcs, and loops at a point."""

import pickle

import numpy as np
import pytest
from support import close, computed, define, image_of, lowered, noise, refusal, same, x, xi, y, yi, yo

import kallitype as hl


def mix(state, t):
    across = define("across", (x, y), state[x - 1, y] + 2 * state[x + 1, y])
    return define("mixed", (x, y), (across[x, y - 1] + across[x, y + 1] + t) % 1009)


def mixed(values, count):
    for t in range(count):
        padded = np.pad(values, 1, "edge")
        across = padded[:, :-2] + 2 * padded[:, 2:]
        values = (across[:-2] + across[2:] + t) % 1009
    return values


@pytest.mark.parametrize("count", [-3, 0, 1, 2, 7])
def test_the_count_is_given_at_run_time(run, count):
    values = noise((19, 45))
    same(run(hl.iterate(mix, image_of(values), hl.Param(hl.Int(32), "count", count)), 45, 19), mixed(values, count))


def test_a_large_state(run):
    values = noise((600, 650))
    same(run(hl.iterate(mix, image_of(values), 21), 650, 600), mixed(values, 21))


def test_a_crop_of_the_result(run):
    values = noise((19, 45))
    result = hl.iterate(mix, hl.Buffer(values), 4)
    same(run(define("crop", (x, y), result[x + 5, y + 3]), 7, 2), mixed(values, 4)[3:5, 5:12])


def test_a_step_has_a_schedule():
    def step(state, t):
        across = define("across", (x, y), state[x - 1, y] + 2 * state[x + 1, y])
        after = define("after", (x, y), (across[x, y - 1] + across[x, y + 1] + t) % 1009)
        after.compute_root().split(y, yo, yi, 4).parallel(yo).vectorize(x, 8)
        across.store_at(after, yo).compute_at(after, yi).vectorize(x, 4)
        return after

    values = noise((19, 45))
    same(computed(hl.iterate(step, image_of(values), 5), 45, 19), mixed(values, 5))


def test_what_no_step_changes_can_be_computed_inside_one():
    squares = define("squares", x, x * x)

    def step(state, _):
        after = define("after", x, state[x] + squares[x])
        squares.compute_at(after, x)
        return after

    same(computed(hl.iterate(step, hl.Buffer(np.int32([1, 1, 1])), 3), 3), [1, 4, 13])


def test_neither_code_nor_memory_grows_with_the_count(tmp_path):
    def measure(count):
        result = hl.iterate(mix, image_of(noise((400, 500))), count)
        pipeline = hl.Pipeline(result)
        pipeline.autoschedule(sizes=[500, 400])
        return len(lowered(result, tmp_path).splitlines()), pipeline.profile([500, 400]).peak_bytes

    (few_lines, few_bytes), (lines, peak) = measure(10), measure(1000)
    assert lines < 1.3 * few_lines
    assert peak < 3 * 400 * 500 * 4 + (2 << 20) and few_bytes < 3 * 400 * 500 * 4 + (2 << 20)


def test_several_states(run):
    def leap(states, _):
        old, now = states
        return now, define("new", x, now[x - 1] + now[x + 1] - old[x])

    old, now = noise(40), noise(40, seed=1)
    _, result = hl.iterate(leap, (image_of(old, "old"), image_of(now, "now")), 9)
    for _ in range(9):
        padded = np.pad(now, 1, "edge")
        old, now = now, padded[:-2] + padded[2:] - old
    same(run(result, 40), now)


def test_no_steps_give_the_start_of_a_state_that_no_step_reads():
    afters = []

    def step(states, _):
        afters.extend(define("after", x, states[1][x] + amount) for amount in (1, 2))
        return tuple(afters)

    starts = [define("start", x, x + amount).compute_root() for amount in (100, 200)]
    first, second = hl.iterate(step, starts, hl.Param(hl.Int(32), "count", 0), [(0, 8)])
    afters[0].compute_root().compute_with(afters[1].compute_root(), x)
    same(computed(define("out", x, first[x] + second[x]), 8), 300 + 2 * np.arange(8))


def test_a_step_has_reductions(run):
    matrix, vector = noise((12, 12), np.float32), np.ones(12, np.float32)
    a, r = image_of(matrix), hl.RDom([(0, 12)])

    def power(state, _):
        product = define("product", x, hl.sum(a[r, x] * state[r]))
        return define("unit", x, product[x] / define("largest", (), hl.maximum(product[r]))[()])

    result = hl.iterate(power, hl.Buffer(vector), 15)
    for _ in range(15):
        vector = matrix @ vector / (matrix @ vector).max()
    close(run(result, 12), vector)


@pytest.mark.parametrize(("limit", "taken"), [(100, 30), (11, 11), (12, 12), (0, 0)])
def test_until_nothing_changes(run, limit, taken):
    seeds = (np.arange(30) == 0).astype(np.int32)
    everywhere = hl.RDom([(0, 30)])
    grown, steps = hl.iterate(
        lambda state, _: define("grown", x, hl.max(state[x], state[x - 1])),
        image_of(seeds),
        limit,
        until=lambda before, after: hl.all(before[everywhere] == after[everywhere]),
    )
    same(run(define("both", x, grown[x] + 10 * steps[()]), 30), (np.arange(30) <= taken) + 10 * taken)


def test_an_iteration_inside_a_step(run):
    def outer(state, t):
        return hl.iterate(lambda inner, s: define("add", x, inner[x - 1] + s + t), state, t + 1, [(0, 20)])

    values = noise(20)
    result = hl.iterate(outer, image_of(values), 4)
    for t in range(4):
        for s in range(t + 1):
            values = np.pad(values, (1, 0), "edge")[:-1] + s + t
    same(run(result, 20), values)


def test_one_iteration_after_another(run):
    values = noise((10, 33))
    first = hl.iterate(mix, image_of(values), 3)
    same(run(hl.iterate(mix, first, 2, [(0, 33), (0, 10)]), 33, 10), mixed(mixed(values, 3), 2))


def test_a_saved_iteration_opens():
    values = noise((6, 9))
    pipeline = hl.Pipeline(hl.iterate(mix, hl.Buffer(values), 3))
    same(pickle.loads(pickle.dumps(pipeline)).realize([9, 6]), mixed(values, 3))


def test_misuses_are_refused():
    start = define("start", x, x)
    with refusal("needs a region"):
        hl.iterate(lambda state, _: state, start, 3)
    with refusal("types or the rank"):
        hl.iterate(lambda state, _: define("halved", x, state[x] * 0.5), start, 3, [(0, 4)])
    with refusal("count of steps"):
        hl.iterate(lambda state, _: state, start, x, [(0, 4)])
    leaked = []
    result = hl.iterate(lambda state, _: leaked.append(state) or define("same", x, state[x] + 1), start, 3, [(0, 4)])
    with refusal("step"):
        define("both", x, result[x] + leaked[0][x]).realize([4])


def test_a_loop_at_each_point(run):
    def collatz(n, count):
        return hl.select(n % 2 == 0, n / 2, 3 * n + 1), count + 1

    def steps(n, limit=60):
        return 0 if n == 1 or limit == 0 else 1 + steps(n // 2 if n % 2 == 0 else 3 * n + 1, limit - 1)

    _, count = hl.while_loop(lambda n, _: n != 1, collatz, (x + 1, 0), 60)
    same(run(define("count", x, count), 100), [steps(n + 1) for n in range(100)])


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_loop_that_ends_early_does_not_run_to_its_limit(lanes, tmp_path):
    f, r = define("f", x, x + 1), hl.RDom([(0, 2**31 - 1)])
    r.where(f[x] < 1000)
    f[x] = f[x] * 2 + 0 * r.x
    f.update().split(x, x, xi, lanes, hl.TailStrategy.GuardWithIf).reorder(xi, r.x, x).vectorize(xi)
    assert "break unless" in lowered(f, tmp_path)
    same(computed(f, 37), [n << int(np.ceil(np.log2(1000 / n))) for n in range(1, 38)])
