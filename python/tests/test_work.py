"""Work that lowering leaves out, counted in stores, in allocations and in what is asked of the inputs."""

import re

import numpy as np
import pytest
from support import computed, define, image_of, kernels, noise, same, x, xi, xo, y, yi, yo

import kallitype as hl


@pytest.fixture
def count_stores(capfd):
    """Realizes an output, and gives its values and how many stores a traced Func made."""

    def run(traced, out, *sizes):
        traced.trace_stores()
        values = computed(out, *sizes)
        return values, "".join(capfd.readouterr()).count(f"Store {traced.name()}.")

    return run


def asked_of(image, out, *sizes):
    """The first and last coordinate that a bounds query gives each dimension."""
    image.reset()
    out.infer_input_bounds(list(sizes))
    return [(image.get().dim(at).min(), image.get().dim(at).max()) for at in range(image.dimensions())]


@pytest.mark.parametrize("is_wanted", [False, True])
@pytest.mark.parametrize("place", ["root", "row"])
def test_a_chain_behind_a_false_condition_is_skipped(count_stores, is_wanted, place):
    wanted = hl.Param(hl.Bool(), "wanted", is_wanted)
    first = define("first", (x, y), x + y)
    second = define("second", (x, y), first[x, y] + first[x + 1, y])
    out = define("out", (x, y), hl.select(wanted, second[x, y], -1))
    for func in (first, second):
        func.compute_root() if place == "root" else func.compute_at(out, y)
    values, stores = count_stores(first, out, 4, 3)
    assert stores == (5 * 3 if is_wanted else 0)
    same(values, 2 * (np.arange(4) + np.arange(3)[:, None]) + 1 if is_wanted else np.full((3, 4), -1))


def test_a_stage_is_skipped_in_the_rows_that_do_not_use_it(count_stores):
    banner = define("banner", (x, y), x + 1)
    out = define("out", (x, y), hl.select(y < 2, banner[x, y], 0))
    banner.compute_at(out, y)
    values, stores = count_stores(banner, out, 4, 50)
    assert (stores, values.sum()) == (4 * 2, 2 * 10)


@pytest.mark.parametrize("is_flag_computed", [False, True])
def test_a_stage_is_skipped_in_the_rows_where_data_says_so(count_stores, is_flag_computed):
    flags = np.arange(50) % 10 == 3
    is_marked = define("is_marked", y, hl.Buffer(flags)[y])
    costly = define("costly", (x, y), x + y)
    out = define("out", (x, y), hl.select(is_marked[y], costly[x, y] + costly[x + 1, y], -1))
    costly.compute_at(out, y)
    if is_flag_computed:
        is_marked.compute_root()
    values, stores = count_stores(costly, out, 4, 50)
    assert stores == 5 * 5
    same(values, np.where(flags[:, None], 2 * (np.arange(4) + np.arange(50)[:, None]) + 1, -1))


def test_a_memoized_stage_behind_a_false_condition_is_skipped(count_stores):
    wanted, table = hl.Param(hl.Bool(), "wanted", False), define("table", x, x * x).compute_root().memoize()
    out = define("out", x, hl.select(wanted, table[x], -1))
    assert count_stores(table, out, 4)[1] == 0
    wanted.set(True)
    values, stores = count_stores(table, out, 4)
    assert (stores, list(values)) == (4, [0, 1, 4, 9])


def test_an_update_loops_only_where_it_changes_something(count_stores):
    r, out = hl.RDom([(0, 1000)]), define("out", x, 1)
    out[x] = hl.select((r.x >= x) & (r.x < x + 3), 3 * out[x], out[x])
    values, stores = count_stores(out, out, 8)
    assert stores == 8 + 8 * 3
    same(values, np.full(8, 27))


def test_chained_conditions_narrow_what_is_read():
    image, count = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "count", 5)
    r, out = hl.RDom([(0, 100), (0, 100)]), define("out", x, 0)
    r.where(r.x < r.y)
    r.where(r.y < count)
    out[x] += image[r.x]
    assert asked_of(image, out, 1) == [(0, 3)]


def test_an_input_covers_only_the_side_that_a_parameter_chooses():
    image, is_wide = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Bool(), "is_wide", False)
    out = define("out", x, hl.select(is_wide, image[3 * x], image[x]))
    assert asked_of(image, out, 10) == [(0, 9)]
    is_wide.set(True)
    assert asked_of(image, out, 10) == [(0, 27)]


@pytest.mark.parametrize("boundary", ["mirror_image", "mirror_interior", "repeat_image"])
def test_an_interior_tile_needs_only_its_margin(count_stores, boundary):
    source = define("source", x, x * x)
    padded = getattr(hl.BoundaryConditions, boundary)(source, [(0, 400)])
    out = define("out", x, padded[x - 1] + padded[x + 1])
    want = computed(out, 400)
    source.compute_at(out.split(x, xo, xi, 10), xo)
    values, stores = count_stores(source, out, 400)
    assert stores <= 38 * 12 + 2 * 400
    same(values, want)


def test_an_update_of_one_point_does_not_stretch_each_tile(count_stores):
    patched = define("patched", x, x)
    patched[0] = 99
    out = define("out", x, patched[x])
    patched.compute_at(out.split(x, xo, xi, 10), xo)
    values, stores = count_stores(patched, out, 100)
    assert stores == 100 + 1
    same(values, [99, *range(1, 100)])


def test_a_window_slides_and_folds_under_specialize(count_stores, tmp_path):
    rows = define("rows", (x, y), x + 10 * y)
    out = define("out", (x, y), rows[x, y - 1] + rows[x, y + 1])
    out.specialize(hl.Param(hl.Bool(), "is_special", True)).unroll(x, 2)
    rows.store_root().compute_at(out, y)
    assert re.search(r"allocate rows: int32\[.+, 4\]", kernels(out, tmp_path)[0])
    values, stores = count_stores(rows, out, 2, 6)
    assert stores == 2 * 8
    same(values, 2 * np.arange(2) + 20 * np.arange(6)[:, None])


def test_a_host_stage_that_does_not_run_costs_no_copy_to_the_device(tmp_path):
    r, scan = hl.RDom([(1, 99)]), define("scan", (x, y), hl.undef(hl.Int(32)))
    scan[x, 0] = x
    scan[x, r.x] = scan[x, r.x - 1] + 1
    out = define("out", (x, y), scan[x, y]).gpu_tile(x, y, xi, yi, 8, 8)
    for update in range(2):
        scan.compute_root().update(update).gpu_tile(x, xi, 8)
    host = kernels(out, tmp_path)[0]
    service = re.search(r"service (\d+): UseOnHost", host)[1]
    assert re.findall(rf"(?m)^( +)request {service}\(", host) == [" " * 4]


def test_a_pair_of_rows_that_take_turns_can_run_in_parallel():
    r, rows = hl.RDom([(0, 64), (1, 9)]), define("rows", (x, y), x)
    rows[r.x, r.y % 2] = rows[r.x, (r.y + 1) % 2] + rows[63 - r.x, (r.y + 1) % 2]
    out = define("out", x, rows[x, 1])
    rows.compute_root().update().vectorize(r.x, 8).parallel(r.x)
    same(computed(out, 64), np.full(64, 63 * 2**8))


def test_a_failed_unroll_can_be_permitted(monkeypatch):
    out = define("out", x, 2 * x).unroll(x)
    with pytest.raises(hl.HalideError, match="cannot unroll"):
        computed(out, 5)
    monkeypatch.setenv("HL_PERMIT_FAILED_UNROLL", "1")
    same(computed(out, 5), 2 * np.arange(5))
    assert [remark.kind for remark in out.remarks()] == [hl.RemarkKind.NotUnrolled]


def test_a_clone_reaches_through_a_helper(count_stores):
    source = define("source", (x, y), x + y).compute_root()
    helper = define("helper", (x, y), source[x, y] * 2)
    out = define("out", (x, y), helper[x, y] + 1).split(y, yo, yi, 2)
    clone = source.clone_in(out).compute_at(out, yo)
    values, stores = count_stores(clone, out, 3, 4)
    assert stores == 12
    same(values, 2 * (np.arange(3) + np.arange(4)[:, None]) + 1)


def test_a_float_remainder_lies_between_zero_and_its_divisor():
    values = np.concatenate([noise(60, np.float32) * 1e9 - 5e8, np.float32([-1e-20, 3.0, 2.5, -0.5])])
    for divisor in (3.0, -3.0):
        rest = computed(define("rest", x, hl.Buffer(values)[x] % divisor).vectorize(x, 8), 64)
        assert ((min(divisor, 0) <= rest) & (rest <= max(divisor, 0))).all()
        same(rest[-3:], values[-3:] % divisor)


@pytest.mark.parametrize("slots", [2, 3, 8, "parameter"])
def test_a_ring_has_the_slots_that_it_is_given(slots, tmp_path):
    rows = define("rows", (x, y), x + 10 * y)
    out = define("out", (x, y), rows[x, y] + rows[x + 1, y])
    size = hl.Param(hl.Int(32), "slots", 6) if slots == "parameter" else slots
    rows.compute_at(out, y).hoist_storage_root().ring_buffer(size).async_()
    if slots != "parameter":
        assert re.search(rf"allocate rows: int32\[.+, {slots // 2 * 2}\]", kernels(out, tmp_path)[0])
    for height in (1, 4, 11):
        same(computed(out, 3, height), 2 * np.arange(3) + 1 + 20 * np.arange(height)[:, None])


def test_a_window_slides_down_the_rows_from_inside_a_row(count_stores):
    values = noise((10, 34))
    image = hl.Buffer(values)
    across = define("across", (x, y), image[x, y] + image[x + 2, y])
    out = define("out", (x, y), across[x, y] + across[x, y + 2]).vectorize(x, 16)
    across.store_root().compute_at(out, x).vectorize(x, 16)
    got, stores = count_stores(across, out, 32, 8)
    assert stores == 2 * 10
    sums = values[:, :-2] + values[:, 2:]
    same(got, sums[:-2] + sums[2:])


@pytest.mark.parametrize("place", ["root", "row"])
def test_each_part_of_a_concatenation_is_computed_only_where_it_is_used(count_stores, place):
    first, second = image_of(left := noise((2, 300)), "first"), image_of(right := noise((2, 500)) + 1, "second")
    parts = [define("head", (x, y), first[x, y]), define("tail", (x, y), second[x, y])]
    out = define("out", (x, y), hl.select(x < first.width(), parts[0][x, y], parts[1][x - first.width(), y]))
    for part in parts:
        part.compute_root() if place == "root" else part.compute_at(out, y)
    values, stores = count_stores(parts[1], out, 800, 2)
    assert stores == right.size
    same(values, np.hstack([left, right]))


def test_a_memoized_clone_finds_the_values_of_its_original(count_stores):
    ramp = define("ramp", (x, y), x + y)
    doubled = define("doubled", (x, y), 2 * ramp[x, y]).compute_root()
    out = define("out", (x, y), ramp[x, y] + doubled[x, y])
    clone = ramp.clone_in(out).compute_at(out, y).memoize()
    ramp.compute_at(doubled, y).memoize()
    values, stores = count_stores(clone, out, 4, 3)
    assert stores == 0
    same(values, 3 * (np.arange(4) + np.arange(3)[:, None]))


def test_a_narrow_range_of_values_bounds_a_coordinate_wherever_it_lies():
    far, image = 1_500_000_000, hl.ImageParam(hl.UInt(8), 1)
    place = define("place", x, hl.clamp(x, 0, 9) - far).compute_root()
    assert asked_of(image, define("out", x, image[place[x] + far]), 100) == [(0, 9)]


@pytest.mark.parametrize("stand_in", [hl.Func.in_, hl.Func.clone_in])
def test_a_stand_in_serves_the_partial_results_of_its_consumer(stand_in):
    ramp, r = define("ramp", (x, y), x + y), hl.RDom([(0, 100)])
    total = define("total", y, 0)
    total[y] += ramp[r.x, y]
    stand_in(ramp, total).compute_root()
    outer, lane = hl.RVar("outer"), hl.RVar("lane")
    total.update().split(r.x, outer, lane, 8).rfactor(lane, x)
    same(computed(define("out", y, total[y] + ramp[0, y]), 4), 4950 + 101 * np.arange(4))
