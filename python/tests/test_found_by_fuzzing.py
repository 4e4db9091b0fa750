"""Schedules that the fuzzer once found to fail. Each must give what the algorithm gives with no schedule."""

import itertools
import operator
import re

import numpy as np
import pytest
from support import computed, define, image_of, noise, refusal, same, x, xi, y, yi

import kallitype as hl

Tail = hl.TailStrategy
u = hl.Var("u")
CASES = []


def case(*sizes):
    """Adds a function that defines an output and gives it back, with a function that schedules it."""

    def add(build):
        CASES.append(pytest.param(build, sizes, id=build.__name__))

    return add


@case(8)
def clamped_coordinate_in_a_factored_reduction():
    r, outer, inner = hl.RDom([(0, 6)]), hl.RVar("outer"), hl.RVar("inner")
    table, out = define("table", x, x * x).compute_root(), define("out", x, 0)
    out[x] += table[hl.max(x + r.x, 2)] + table[hl.max(x + hl.select(r.x < 3, r.x, x), 1)]
    return out, lambda: out.update().split(r.x, outer, inner, 4).rfactor(outer, u)


@case(8)
def gather_of_two_lanes_whose_high_bits_are_known():
    table = define("table", (x, y), x + 100 * y).compute_root().bound(x, 0, 32).bound(y, 0, 2)
    pair = define("pair", (u, x), table[(x + u) % 32, u])
    return define("out", x, pair[0, x] - 3 * pair[1, x]), lambda: pair.compute_root().vectorize(u, 2)


def test_a_tuple_with_no_dimensions_reads_all_its_old_values_first():
    r, best = hl.RDom([(0, 4)]), define("best", (), (9, 0))
    term = hl.Buffer(np.array([7, 8, 3, 5], np.int32))[r.x]
    best[()] = (hl.min(term, best[()][0]), hl.select(term < best[()][0], r.x, best[()][1]))
    same(computed(define("out", x, best[()][0] * 10 + best[()][1]), 1), [32])


@pytest.mark.parametrize(("build", "sizes"), CASES)
def test_the_schedule_keeps_the_result(build, sizes):
    out, schedule = build()
    want = computed(out, *sizes)
    schedule()
    same(computed(out, *sizes), want)


@pytest.fixture(params=itertools.product([-(2**31), -3, 2**31 - 1], ["parameter", "constant"]), ids=str)
def limit(request):
    value, kind = request.param
    return value, hl.Param(hl.Int(32), "p", value) if kind == "parameter" else hl.i32(value)


@pytest.mark.any_target
def test_a_coordinate_compares_rightly_with_any_limit_in_a_value(limit, target):
    value, p = limit
    out = define("out", x, hl.select(x - 8 < p, 1, 0) + hl.select(p <= x + 5, 2, 0)).vectorize(x, 4)
    if target.has_gpu_feature():
        out.gpu_tile(x, hl.Var(), 2)
    at = np.arange(16)
    same(computed(out, 16), (at - 8 < value) + 2 * (value <= at + 5))


def around_zero(out):
    result = hl.Buffer(hl.Int(32), [16])
    result.set_min([-7])
    out.realize(result)
    return np.array(result)


@pytest.mark.any_target
def test_a_coordinate_compares_rightly_with_any_limit(limit, target):
    (value, p), at, table = limit, np.arange(-7, 9), hl.Buffer(np.arange(4, dtype=np.int32))
    out = define("out", x, table[hl.select(x - 8 < p, 1, 0) + hl.select(p <= x + 5, 2, 0)])
    out.split(x, x, u, 4).vectorize(u).partition(x, hl.Partition.Never)
    if target.has_gpu_feature():
        out.gpu_tile(x, xi, 2)
    same(around_zero(out), (at - 8 < value) + 2 * (value <= at + 5))


@pytest.mark.any_target
@pytest.mark.parametrize("compare", [operator.lt, operator.gt])
def test_a_reduction_and_its_producer_are_cut_rightly_by_any_limit(limit, compare, target):
    (value, p), r = limit, hl.RDom([(0, 5)])
    r.where(compare(x + r.x + 5, p))
    term, out = define("term", x, x * 2), define("out", x, 0)
    out[x] += term[x + r.x]
    if target.has_gpu_feature():
        out.update().gpu_tile(x, xi, 8)
        term.gpu_threads(x)
    term.compute_at(out, x)
    at = np.arange(-7, 9)[:, None] + np.arange(5)
    same(around_zero(out), (2 * at * compare(at + 5, value)).sum(1))


def test_data_that_is_compared_inside_a_coordinate_does_not_overflow():
    data = np.array([-(2**31), 2**31 - 1] * 5, np.int32)
    values = hl.Buffer(data)
    out = define("out", x, values[hl.select(values[x] < values[x + 1], x, x + 1)]).vectorize(x, 4)
    same(computed(out, 8), np.full(8, -(2**31)))


def test_a_running_minimum_of_coordinates_starts_from_the_greatest_value():
    r = hl.RDom([(0, 2)])
    least = define("least", x, (hl.Int(32).max(), 0))
    is_less = x + r.x - 9 < least[x][0]
    least[x] = (hl.select(is_less, x + r.x - 9, least[x][0]), hl.select(is_less, r.x + 1, least[x][1]))
    least.update().vectorize(x, 4)
    same(computed(least, 8), [np.arange(8) - 9, np.ones(8)])


def test_undef_beside_a_constant_bool():
    flag = define("flag", x, hl.cast(hl.Bool(), 0))
    flag[x] = hl.select(x < 2, hl.cast(hl.Bool(), 1), hl.undef(hl.Bool()))
    same(computed(flag, 4), [True, True, False, False])


def test_an_output_whose_calls_drift_sideways_grows_to_their_limit_at_once():
    drifting = hl.Func(hl.Int(32), 2, "drifting")
    drifting[x, y] = hl.select((y <= 0) | (x >= 500), x, drifting[x + 1, y - 1] * 2)
    same(computed(drifting, 3, 2), [[0, 1, 2], [2, 4, 6]])


def test_a_split_of_the_outermost_loop_takes_no_step_of_a_recurrence_twice():
    def tiled(*tail):
        steps = hl.Func(hl.Int(32), 1, "steps")
        steps[x] = hl.select(x >= 6, x, steps[x + 2] * 3 + x)
        out = define("out", x, steps[x])
        steps.compute_at(out, x).tile(x, hl.Var.outermost(), xi, hl.Var("again"), 4, 4, *tail)
        return computed(out, 4)

    same(tiled(), [204, 244, 68, 81])
    with refusal("would add or repeat steps"):
        tiled(hl.TailStrategy.ShiftInwards)


def test_diagonals_that_run_at_once_share_no_storage(tmp_path):
    slanted = hl.Func(hl.Int(32), 2, "slanted")
    slanted[x, y] = hl.select(y <= 0, x * x, slanted[x + 1, y - 1] + x)
    slanted.compute_root().skew(y, x).reorder(y, x).parallel(x)
    out = define("out", x, slanted[x, 40])
    out.compile_to_lowered_stmt(str(tmp_path / "stmt"), [])
    assert re.search(r"allocate slanted: int32\[.*, 41\]", (tmp_path / "stmt").read_text())
    at = np.arange(2000)
    same(computed(out, 2000), (at + 40) ** 2 + 40 * at + 780)


def test_a_bounds_query_settles_when_a_vector_is_wider_than_its_tile():
    image, inner = hl.ImageParam(hl.Int(32), 1, "image"), hl.Var("inner")
    out = define("out", x, image[x]).split(x, x, inner, hl.Param(hl.Int(32), "tile", 2)).vectorize(inner, 4)
    out.infer_input_bounds([10])
    assert (image.get().dim(0).min(), image.get().dim(0).extent()) == (0, 10)


@pytest.mark.parametrize("is_on", [False, True])
@pytest.mark.parametrize("splits_specialised", [False, True])
def test_both_sides_of_a_specialisation_need_all_that_a_func_reads_in_two_places(is_on, splits_specialised):
    image, switch, r = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Bool(), "switch", is_on), hl.RDom([(0, 2)])
    doubled, total = define("doubled", x, image[x]), define("total", x, 0)
    doubled[x] += image[x]
    total[x] += doubled[x + r.x]
    out = define("out", x, total[x] + doubled[x])
    total.compute_at(out, x)
    specialised = out.specialize(switch)
    (specialised if splits_specialised else out).split(x, x, xi, 2)
    values = noise(9, np.int32)
    image.set(values[:8])
    with pytest.raises(hl.HalideError, match="image"):
        out.realize([8])
    image.set(values)
    same(computed(out, 8), 4 * values[:8] + 2 * values[1:])


@pytest.mark.gpu
def test_a_check_in_a_kernel_between_two_allocations_of_one_func():
    r, inner = hl.RDom([(0, 2)]), define("inner", (x, y), x)
    inner[x, y] += x + r.x
    outer = define("outer", (x, y, z := hl.Var("z")), inner[x, y])
    outer[x, y, z] += inner[x, y]
    out = define("out", x, outer[x, x, x])
    partial = inner.update().rfactor(r.x, u).compute_at(inner, hl.Var.outermost())
    partial.split(x, x, xi, hl.Param(hl.Int(32), "factor", 2))
    wrapper = outer.in_().compute_root()
    wrapper.specialize(hl.Param(hl.Bool(), "switch", False))
    wrapper.gpu_tile(z, hl.Var(), 4)
    same(computed(out, 8), 6 * np.arange(8) + 2)


def test_opencl_has_no_barrier_in_a_branch(tmp_path):
    count, (inner, lane, row) = hl.Param(hl.Int(32), "count"), hl.vars("inner lane row")
    out = define("out", (x, y), x).split(x, x, xi, 5).split(xi, xi, inner, count)
    out.reorder(inner, x, xi).gpu_tile(xi, y, lane, row, 4, 4).unroll(xi, 2)

    def barriers(target):
        out.compile_to_lowered_stmt(tmp_path / "lowered", [], hl.StmtOutputFormat.Text, hl.Target(target))
        return {line for line in (tmp_path / "lowered").read_text().splitlines() if line.endswith(" barrier")}

    assert barriers("host-opencl") == {"  barrier"} != barriers("host-cuda")


@pytest.mark.any_target
@pytest.mark.parametrize("operation", [operator.truediv, operator.mod])
def test_a_negative_offset_under_a_huge_divisor_does_not_overflow(operation):
    divisor = 2**31 - 1
    out = define("out", x, hl.Buffer(np.arange(7, dtype=np.int32))[operation(x - 3, divisor) % 7])
    if hl.get_jit_target_from_environment().has_gpu_feature():
        out.gpu_tile(x, xi, 4)
    whole, rest = np.divmod(np.arange(8) - 3, divisor)
    same(computed(out, 8), (rest if operation is operator.mod else whole) % 7)


def test_a_coordinate_from_a_float_can_be_divided_by_a_parameter():
    count = hl.Param(hl.Int(32), "count", 2)
    table = define("table", x, x * 10).compute_root()
    out = define("out", x, table[hl.i32(hl.floor(hl.f32(x) / hl.f32(count))) / count])
    same(computed(out, 16), np.arange(16) // 4 * 10)


@pytest.mark.parametrize(
    ("divisor", "want"), [(0.0, [4, 9, 9]), (-0.0, [4, 0, 0]), (-1.0, [4, 3, 2]), (np.nan, [4] * 3)]
)
def test_zero_over_a_parameter_is_inside_the_bounds(divisor, want):
    table = define("table", x, x + 4).compute_root()
    out = define("out", x, table[hl.clamp(hl.i32(hl.f32(x) / hl.Param(hl.Float(32), "p", divisor)), -4, 5)])
    same(computed(out, 3), want)


def test_zero_times_an_overflowing_half_is_inside_the_bounds():
    half = hl.Float(16)
    data = hl.Buffer(np.array([1, 2, 0], np.int32))
    other = hl.select(x < 0, hl.cast(half, hl.Param(hl.Int(32), "count", 2)), hl.cast(half, data[x]))
    table = define("table", x, x * 10).compute_root()
    out = define("out", x, table[hl.clamp(hl.i32(hl.cast(half, hl.u8(x) & 7) * other), 0, 3)])
    same(computed(out, 3), [0, 20, 0])


@pytest.mark.parametrize("slides", [False, True])
def test_a_split_fused_loop_asks_for_no_more_than_its_axes(slides):
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set(hl.Buffer(values := noise((4, 8))))
    copy = define("copy", (x, y), image[x, y])
    padded = define("padded", (x, y), copy[hl.clamp(x, 0, image.width() - 1), hl.clamp(y, 0, image.height() - 1)])
    out = define("out", x, padded[x, x] + padded[x, 2 * x])
    if slides:
        copy.compute_at(padded.compute_root(), x).store_root()
    else:
        copy.compute_at(out, x)
    copy.fuse(y, x, u).split(u, u, xi, 2)
    at = np.arange(8)
    same(computed(out, 8), values[np.minimum(at, 3), at] + values[np.minimum(2 * at, 3), at])


@pytest.mark.gpu
def test_a_guarded_vector_of_one_point_in_a_guarded_thread():
    """PoCL drops the store if the lanes are a loop."""
    source = define("source", x, hl.Buffer(np.arange(1, 9, dtype=np.int32))[x])
    out = define("out", (x, y), (2 * source[x], y))
    out[0, y] = (out[0, y][0] + source[1], out[0, y][1] + 7)
    out.split(y, y, yi := hl.Var("yi"), 2).update().gpu_tile(y, yi, 4)
    source.compute_at(out, yi).in_().compute_at(out, yi).vectorize(x, 4, Tail.GuardWithIf)
    same(computed(out, 8, 4)[0][:, 0], [4] * 4)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize(("across", "down"), [(5, 2), (3, 3), (3, 6), (7, 5), (9, 2), (17, 2), (11, 3)])
def test_a_clamped_tile_in_one_ragged_vector(dtype, across, down):
    """LLVM takes wrong lanes for the last register of the rows' offsets, if it can see the indices of the permute."""
    padded = hl.BoundaryConditions.repeat_edge(image_of(values := noise((5, 14), dtype)))
    out = define("out", (x, y), padded[x, y]).vectorize(y, down).vectorize(x, across)
    same(computed(out, 20, 8), np.pad(values, ((0, 3), (0, 6)), "edge"))


@pytest.mark.gpu
def test_guarded_lanes_past_the_end_of_a_threads_array():
    """WGSL refuses a constant index that is out of bounds, even where it is never reached."""
    ramp = define("ramp", x, x)
    ramp[0] = ramp[-1]
    ramp.vectorize(x, 4, Tail.GuardWithIf).update().unscheduled()
    r = hl.RDom([(0, 2)])
    out = define("out", x, ramp[hl.clamp(hl.sum(ramp[x + r.x]) + x, 0, 2)]).gpu_tile(x, xi, 4)
    same(computed(out, 4), [-1, 2, 2, 2])


@pytest.mark.gpu
def test_the_last_row_of_a_crop_may_end_the_allocation():
    frame = np.zeros((5, 400), np.int32)
    define("out", (x, y), x + 1000 * y).gpu_tile(x, xi, 8).realize(frame[:, :250])
    same(frame, np.pad(np.arange(250) + 1000 * np.arange(5)[:, None], ((0, 0), (0, 150))))


@pytest.mark.parametrize("kind", ["constant", "parameter"])
def test_a_coordinate_that_may_be_data_wraps_whichever_side_is_chosen(kind):
    table, side, most = image_of(np.array([5, 6, 7], np.int32)), hl.Param(hl.Int(32), "side", 1), 2**31 - 1
    large = most if kind == "constant" else hl.Param(hl.Int(32), "large", most)
    out = define("out", x, table[hl.clamp(hl.mux(side, [table[0], large, x]) + x, 0, 2)])
    same(computed(out, 3), [7, 5, 5])


@pytest.mark.parametrize("kind", ["constant", "parameter"])
@pytest.mark.parametrize("comes_first", [False, True])
def test_a_nan_among_the_choices_of_a_coordinate_counts_as_zero(kind, comes_first):
    nan = hl.f32(np.nan) if kind == "constant" else hl.Param(hl.Float(32), "nan", np.nan)
    is_even, number = x % 2 == 0, hl.f32(x + 5)
    place = hl.select(is_even, nan, number) if comes_first else hl.select(~is_even, number, nan)
    table = define("table", x, x + 100).compute_root()
    same(computed(define("out", x, table[hl.clamp(hl.i32(place), -3, 20)]), 4), [100, 106, 100, 108])


@pytest.mark.gpu
def test_a_coordinate_wraps_after_its_constant_is_added():
    table = define("table", x, x).compute_root()
    out = define("out", (x, y), table[hl.i32(hl.i8(y * 7 + x - 280))]).gpu_tile(y, xi, 4)
    same(computed(out, 8, 64), (np.arange(64)[:, None] * 7 + np.arange(8) - 280).astype(np.int8))


def test_a_memoized_func_that_a_specialisation_never_reads():
    side, table = hl.Param(hl.Int(32), "side", 1), define("table", x, x + 10)
    out = define("out", x, hl.mux(side % 3, [table[x], x, x * 2]))
    table.compute_at(out, x).memoize()
    out.specialize(side == 1)
    same(computed(out, 3), [0, 1, 2])


def test_a_window_does_not_keep_what_was_computed_for_a_tail():
    first, r = define("first", x, x), hl.RDom([(0, 2)])
    total = define("total", x, first[x])
    total[x] += first[x + r.x]
    out = define("out", x, total[x])
    partial = total.update().rfactor(r.x, y)
    total.compute_at(out, x).update().split(x, x, xi, 2, hl.TailStrategy.RoundUp)
    partial.compute_at(total, hl.Var.outermost()).store_root()
    first.compute_at(out, x)
    same(computed(out, 9), 3 * np.arange(9) + 1)


def test_a_task_prefetches_a_value_that_it_never_reads():
    pair = define("pair", x, (x + 1, x + 2)).compute_root()
    same(computed(define("out", x, x + pair[0][0]).parallel(x).prefetch(pair, x, x, 2), 4), [1, 2, 3, 4])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.float64])
@pytest.mark.parametrize(("lanes", "count"), [(5, 7), (5, 14), (3, 11), (7, 5), (7, 10), (6, 11)])
def test_short_vectors_that_are_stored_as_one_long_one(dtype, lanes, count):
    values = np.arange(3 * lanes * count).reshape(3, -1).astype(dtype)
    copy = define("copy", (x, y), hl.Buffer(values)[x, y]).compute_root().vectorize(x, lanes).vectorize(y, 3)
    same(computed(define("out", (x, y), copy[x, y]).bound(x, 0, lanes * count), lanes * count, 3), values)


def test_a_scan_in_lanes_that_adds_to_a_minimum_and_wraps():
    added, caps = (np.random.default_rng(seed).integers(-(2**15), 2**15, 64).astype(np.int16) for seed in (0, 1))
    a, b = (hl.BoundaryConditions.repeat_edge(hl.Buffer(each)) for each in (added, caps))
    scan = hl.Func(hl.Int(16), 1, "scan")
    scan[x] = hl.select(x < 0, hl.i16(0), a[x] + hl.min(scan[x - 1] + 1, b[x]))
    want = np.zeros(65, np.int16)
    for at in range(64):
        want[at + 1 : at + 2] = added[at] + np.minimum(want[at : at + 1] + np.int16(1), caps[at])
    scan.compute_root().vectorize(x, 4)
    same(computed(define("out", x, scan[x]), 64), want[1:])


@pytest.mark.parametrize("lanes", [8, 24, 48])
def test_many_short_masks_store_nothing_beyond_their_lanes(lanes):
    image = hl.ImageParam(hl.Float(64), 2, "image")
    image.set(hl.Buffer(np.zeros((4, lanes + 1))))
    out = define("out", (x, y), hl.cast(hl.Bool(), image[x, y]))
    wide = out.specialize(out.output_buffer().width() >= lanes)
    wide.vectorize(y, 4, hl.TailStrategy.PredicateStores).vectorize(x, lanes, hl.TailStrategy.GuardWithIf)
    whole = np.ones((4, 3 * lanes), bool)
    out.realize(hl.Buffer(whole[:, : lanes + 1]))
    same(whole, np.broadcast_to(np.arange(3 * lanes) > lanes, whole.shape))


def test_a_fused_loop_over_at_most_one_new_row_reads_no_further():
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set(hl.Buffer(np.arange(32, dtype=np.int32).reshape(4, 8)))
    edge = define("edge", (x, y), hl.BoundaryConditions.repeat_edge(image)[x, y]).compute_root()
    copy = image.in_().compute_at(edge, x).store_root()
    copy.fuse(*copy.args(), hl.Var("both"))
    same(computed(define("out", x, edge[x, x]), 8), [0, 9, 18, 27, 28, 29, 30, 31])


def test_the_two_sides_of_a_state_have_one_layout_under_bound_extent(monkeypatch):
    monkeypatch.setenv("KALLITYPE_CHECK", "1")

    def step(state, _):
        return define("after", (x, y), state[x, y] + 1).split(y, y, yi, 8, hl.TailStrategy.ShiftInwards)

    out = hl.iterate(step, hl.Buffer(np.zeros((5, 5), np.int32)), 2)
    pipeline = hl.Pipeline(out)
    before = next(each for each in map(pipeline.get_func, range(9)) if each.name().endswith("_before"))
    before.compute_root().bound_extent(before.args()[1], 48)
    same(computed(out, 5, 5), np.full((5, 5), 2))


def test_a_second_rfactor_reads_nothing_for_the_slices_that_alignment_adds(monkeypatch):
    monkeypatch.setenv("KALLITYPE_CHECK", "1")
    ramp, r = define("ramp", x, x).compute_root(), hl.RDom([(0, 2)]).x
    total = define("total", x, 0)
    total[x] += ramp[x + r]
    ri, rii = hl.RVar("ri"), hl.RVar("rii")
    first = total.update().split(r, r, ri, 3).rfactor([]).compute_root()
    first.update().split(ri, ri, rii, 3).rfactor(ri, y).compute_root().align_bounds(y, 3, 1)
    same(computed(total, 8), 2 * np.arange(8) + 1)


def test_the_end_of_a_ragged_row_is_not_read_in_a_tail(monkeypatch):
    monkeypatch.setenv("KALLITYPE_CHECK", "1")
    length = define("length", y, 3 * y).compute_root()
    r, ri, yii = hl.RDom([(0, hl.clamp(length[y], 0, 20))]).x, hl.RVar("ri"), hl.Var("yii")
    total = define("total", y, 0)
    total[y] += r
    guard = hl.TailStrategy.GuardWithIf
    total.update().tile(r, y, ri, yi, 2, 4, guard).split(yi, yi, yii, 2)
    same(computed(define("out", y, total[y]), 4), [0, 3, 15, 36])


@pytest.mark.parametrize("is_shared", [False, True])
def test_tiled_steps_whose_result_is_never_read_ask_for_nothing(is_shared):
    image, z = hl.ImageParam(hl.Int(32), 1, "image"), hl.Var("z")
    start = define("start", x, image[x])
    start[x] += 1
    steps = hl.Func(hl.Int(32), 3, "steps")
    steps[x, y, z] = hl.select(z <= 0, start[x + 1], steps[x, hl.clamp(y, -1, 6), z - 1] + start[x])
    last, none = define("last", x, hl.u8(steps[x, x, 5])), hl.RDom([(0, 0)]).x
    total = define("total", (x, y), 0)
    total[x, y] += hl.i32(last[none + y]) * hl.i32(last[x])
    total.pack_factors(x, none, hl.RVar("within"), 4, hl.UInt(8), hl.UInt(8))
    out = define("out", x, total[x, 0] + start[x + 100] if is_shared else total[x, 0])
    start.compute_root().split(x, x, xi, 2).update().unscheduled()
    steps.tile_steps(z, 2).skew(x, y, 2)
    values = hl.Buffer(np.arange(4, dtype=np.int32))
    values.set_min([100])
    image.set(values)
    same(computed(out, 4), is_shared * np.arange(1, 5))
