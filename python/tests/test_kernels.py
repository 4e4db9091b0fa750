"""Threads of a kernel share memory correctly, and wait for one another no more than they must."""

import os
import re

import numpy as np
import pytest
from support import close, computed, define, kernels, noise, refusal, same, x, xi, xo, y, yi, yo, z

import kallitype as hl

Memory = hl.MemoryType
on_gpu = pytest.mark.gpu


@pytest.fixture
def lowered(tmp_path):
    return lambda func: kernels(func, tmp_path)


def stencil(reach, tile=8):
    """A producer shared by a block, read `reach` further on."""
    near = define("near", x, x * x)
    out = define("out", x, near[x] + near[x + reach]).gpu_tile(x, xi, tile)
    near.compute_at(out, x).gpu_threads(x)
    return near, out


def squares(count, reach):
    return np.arange(count) ** 2 + (np.arange(count) + reach) ** 2


def chain(length):
    stages = [define("stage0", x, x * x)]
    for index in range(1, length + 1):
        stages.append(define(f"stage{index}", x, stages[-1][x + 1] + stages[-1][x]))
    stages[-1].gpu_tile(x, xi, 12)
    for stage in stages[:-1]:
        stage.compute_at(stages[-1], x).gpu_threads(x)
    return stages[-1]


def column_sums(memory):
    r = hl.RDom([(1, 5)])
    scan = define("scan", (x, y), x + y)
    scan[x, r] += scan[x, r - 1]
    out = define("out", x, scan[x, 5]).gpu_tile(x, xi, 8)
    scan.compute_at(out, x).store_in(memory).reorder(y, x).gpu_threads(x)
    scan.update().reorder(x, r.x).gpu_threads(x)
    return out


def test_a_barrier_parts_a_write_from_a_neighbours_read(lowered):
    assert lowered(stencil(1)[1])[1].count("barrier") == 1


def test_what_each_thread_keeps_to_itself_is_in_registers(lowered):
    kernel = lowered(stencil(0)[1])[1]
    assert "barrier" not in kernel and "shared" not in kernel


@pytest.mark.parametrize("memory", [Memory.GPUShared, Memory.Heap, Memory.Register])
def test_a_scan_that_each_thread_does_alone_has_no_barrier(lowered, memory):
    assert "barrier" not in lowered(column_sums(memory))[1]


def test_shared_memory_is_reused(lowered):
    assert re.findall(r"at byte (\d+)", lowered(chain(4))[1]) == ["0", "0", "64", "64"]


def test_the_usual_form_has_aligned_vectors_and_the_last_asks_nothing(lowered):
    image = hl.ImageParam(hl.Float(32), 2, "image")
    _, usual, *_, last = lowered(define("out", (x, y), image[x, y]).vectorize(x, 4).gpu_tile(x, y, xi, yi, 8, 2))
    assert re.search(r"out\[.*align 16\] = image\[.*align 16\]", usual) and "align" not in last


def test_a_buffer_that_stays_on_the_device_has_no_host_memory(lowered):
    first = define("first", x, x).compute_root().gpu_tile(x, xi, 8)
    host = lowered(define("out", x, first[x]).gpu_tile(x, xi, 8))[0]
    assert "allocate" not in host and "UseOnHost" not in host


def test_registers_that_a_neighbour_reads_are_refused(lowered):
    near, out = stencil(1)
    near.store_in(Memory.Register)
    with refusal("near is stored in registers"):
        lowered(out)


@pytest.mark.parametrize("api", [hl.DeviceAPI.OpenCL, hl.DeviceAPI.Default_GPU])
def test_an_extern_stage_needs_its_api_in_the_target(api):
    filled = hl.Func("filled")
    filled.define_extern("fill", [], hl.Int(32), 1, device_api=api)
    with refusal("filled", "lacks"):
        filled.compile_jit(hl.get_host_target())


def test_printing_in_a_kernel_is_refused(lowered):
    with refusal("out runs on a GPU, which cannot print"):
        lowered(define("out", x, hl.print(x)).gpu_tile(x, xi, 8))


@on_gpu
@pytest.mark.parametrize("memory", [Memory.Auto, Memory.GPUShared, Memory.Heap, Memory.Stack])
def test_a_block_shares_each_kind_of_memory(memory):
    near, out = stencil(3)
    near.store_in(memory)
    same(computed(out, 21), squares(21, 3))


@on_gpu
@pytest.mark.parametrize("memory", [Memory.Heap, Memory.Register])
def test_scans(memory):
    same(computed(column_sums(memory), 19), 6 * np.arange(19) + 15)


@on_gpu
def test_stages_take_turns_in_shared_memory():
    same(computed(chain(4), 30), np.convolve(np.arange(34) ** 2, [1, 4, 6, 4, 1], "valid"))


@on_gpu
def test_sizes_that_are_known_only_at_launch():
    reach, tile = hl.Param(hl.Int(32), "reach"), hl.Param(hl.Int(32), "tile")
    _, out = stencil(reach, tile)
    for far, wide in ((0, 4), (70, 9), (-5, 16)):
        reach.set(far)
        tile.set(wide)
        same(computed(out, 33), squares(33, far))


@on_gpu
def test_a_thread_has_storage_of_any_size():
    reach = hl.Param(hl.Int(32), "reach", 3000)
    near = define("near", x, x * x)
    out = define("out", x, near[x] + near[x + reach]).gpu_tile(x, xi, 4)
    near.compute_at(out, xi)
    same(computed(out, 10), squares(10, 3000))


@on_gpu
@pytest.mark.parametrize("inner", [hl.Func.gpu_threads, hl.Func.gpu_lanes])
def test_a_row_of_threads_shares_a_stage_under_a_guard(inner):
    near = define("near", (x, y), x * x + y)
    out = define("out", (x, y), near[x, y] + near[x + 1, y])
    inner(out.tile(x, y, xi, yi, 4, 3, hl.TailStrategy.GuardWithIf).gpu_blocks(x, y).gpu_threads(yi), xi)
    inner(near.compute_at(out, yi), x)
    same(computed(out, 10, 7), np.add.outer(2 * np.arange(7), squares(10, 1)))


@on_gpu
def test_a_window_slides_inside_a_block():
    near = define("near", (x, y), x * y)
    out = define("out", (x, y), near[x + 1, y] - near[x, y + 2]).split(x, xo, xi, 8).reorder(xi, y, xo)
    out.gpu_blocks(xo).gpu_threads(xi)
    near.store_at(out, xo).compute_at(out, y).gpu_threads(x)
    same(computed(out, 20, 9), np.subtract.outer(np.arange(9), 2 * np.arange(20)))


@on_gpu
def test_a_failed_requirement_shows_its_values_and_the_next_run_works():
    limit = hl.Param(hl.Int(32), "limit", 15)
    out = define("out", x, hl.require(x < limit, x, "too far:", x, hl.f32(x) / 2)).gpu_tile(x, xi, 8)
    with refusal("too far: 15 7.5"):
        out.realize([16])
    limit.set(16)
    same(computed(out, 16), np.arange(16))


@on_gpu
@pytest.mark.parametrize(("width", "start"), [(16, 0), (18, 0), (16, 1)])
def test_vectors_at_any_alignment(width, start):
    data = noise(3 * 20).reshape(3, 20)
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set(hl.Buffer(data).cropped(0, start, width).translated(0, -start))
    out = define("out", (x, y), image[x, y] + 1).vectorize(x, 4).gpu_tile(x, y, xi, yi, 2, 1)
    same(computed(out, width, 3), data[:, start : start + width] + 1)


@on_gpu
def test_a_grid_past_65535_blocks():
    out = define("out", (x, y), x + y).gpu_blocks(x, y)
    same(computed(out, 2, 70_000), np.add.outer(np.arange(70_000), np.arange(2)))


@on_gpu
def test_kernels_inside_a_parallel_loop():
    row = define("row", (x, y), x * y)
    out = define("out", (x, y), row[x, y] + 1).parallel(y)
    row.compute_at(out, y).gpu_tile(x, xi, 8)
    same(computed(out, 16, 6), np.outer(np.arange(6), np.arange(16)) + 1)


@on_gpu
@pytest.mark.parametrize("other", ["OpenCL", "Vulkan"])
def test_stages_on_two_apis_mix(target, other):
    feature = getattr(hl.TargetFeature, other)
    if "CI" not in os.environ and not hl.host_supports_target_device(hl.get_host_target().with_feature(feature)):
        pytest.skip(f"there is no {other} device")
    first = define("first", x, x * x).compute_root()
    first.gpu_tile(x, xi, 8, hl.TailStrategy.Auto, getattr(hl.DeviceAPI, other))
    out = define("out", x, first[x] + first[x + 2])
    own = next(api for api in hl.DeviceAPI if target.has_feature(hl.target_feature_for_device_api(api)))
    out.gpu_tile(x, xi, 8, hl.TailStrategy.Auto, own)
    same(out.realize([20], target.with_feature(feature)), squares(20, 2))


@on_gpu
def test_a_negation_inside_three_way_extremes():
    low, high = hl.min(-(x / 2), x, 0), hl.max(-(x / 2), x, 1)
    same(computed(define("out", x, low * 100 + high).gpu_tile(x, xi, 4), 8), [1, 1, -98, -97, -196, -195, -294, -293])


EXTREMES = {
    "saturated": (lambda a, b: hl.saturating_cast(hl.UInt(8), a), lambda a, b: np.clip(a, 0, 255), 255),
    "clamped": (lambda a, b: hl.clamp(a, 0, 100), lambda a, b: np.clip(a, 0, 100), 100),
    "narrowed": (lambda a, b: hl.u8(hl.clamp(a, 0, 100)), lambda a, b: np.clip(a, 0, 100), 100),
    "capped": (lambda a, b: hl.min(a, 1), lambda a, b: np.minimum(a, 1), 1),
    "rectified": (lambda a, b: hl.max(hl.min(a, b), 0), lambda a, b: np.maximum(np.minimum(a, b), 0), 100),
}


@on_gpu
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32])
@pytest.mark.parametrize("name", EXTREMES)
def test_an_extreme_is_compared_with_its_limit(name, dtype):
    ours, numpys, limit = EXTREMES[name]
    values = np.random.default_rng(0).choice([-300, -1, 0, 1, 2, 99, 100, 101, 254, 255, 256], (10, 256)).astype(dtype)
    image, wide = hl.Buffer(values), values.astype(np.int64)
    got = [ours(image[x, row], image[x, row + 5]) for row in range(5)]
    want = [numpys(wide[row], wide[row + 5]) for row in range(5)]
    out = hl.Func("out")
    tests = [got[0] == limit, got[1] / limit, got[2] % limit, hl.select(got[3] == limit, got[3] / 3, got[3])]
    out[x, y] = hl.mux(y, [hl.i32(test) for test in [*tests, got[4] == image[x, 9]]])
    out.bound(y, 0, 5).reorder(y, x).unroll(y).gpu_tile(x, xi, 64)
    expected = [want[0] == limit, want[1] // limit, want[2] % limit, np.where(want[3] == limit, want[3] // 3, want[3])]
    same(computed(out, 256, 5), np.array([*expected, want[4] == wide[9]]))


@on_gpu
@pytest.mark.parametrize("width", [40, 63])
def test_a_long_unrolled_tail_reads_each_of_its_addresses(width):
    values = noise((5, width))
    image = hl.Buffer(values)
    out = define("out", (x, y), image[x, y] ^ image[x, y + 1])
    out.vectorize(x, 32, hl.TailStrategy.GuardWithIf).gpu_tile(y, yi, 4).unroll(x, 2, hl.TailStrategy.GuardWithIf)
    same(computed(out, width, 4), values[:-1] ^ values[1:])


@on_gpu
def test_a_long_loop_runs_to_its_end_or_is_refused():
    r = hl.RDom([(0, 100_000)])
    total = define("total", x, x)
    total[x] = total[x] * 3 % 1000 + r.x % 7
    total.gpu_tile(x, xi, 4).update().gpu_tile(x, xi, 4)
    want = np.arange(4)
    for step in range(100_000):
        want = want * 3 % 1000 + step % 7
    try:
        same(computed(total, 4), want)
    except hl.HalideError as error:
        assert "total: a thread's loops take over 65535 turns" in str(error)


def product(left, right, width, height, rows, depth, memory=Memory.GPUShared, slots=None):
    """Each thread sums `rows` by 4 values in registers, from tiles that the block stages in shared memory."""
    k, guard = hl.RDom([(0, left.width())]).x, hl.TailStrategy.GuardWithIf
    (xt, yt, turn), ko, ki = hl.vars("xt yt turn"), hl.RVar("ko"), hl.RVar("ki")
    dot = define("dot", (x, y), 0.0)
    dot[x, y] += left[k, y] * right[x, k]
    out = define("out", (x, y), dot[x, y]).tile(x, y, xo, yo, x, y, width, height, guard).gpu_blocks(xo, yo)
    for stage in (out, dot.compute_at(out, xo), dot.update()):
        stage.tile(x, y, xt, yt, xi, yi, 4, rows, guard).vectorize(xi).unroll(yi).gpu_threads(xt, yt)
    dot.update().split(k, ko, ki, depth).reorder(xi, yi, ki, xt, yt, ko).unroll(ki)
    for staged, across in ((left.in_(), depth), (right.in_(), width)):
        column, row = staged.compute_at(dot, ko).store_in(memory).args()
        if slots:
            staged.hoist_storage(out, xo).ring_buffer(slots)
        staged.split(column, column, xi, across, guard).split(xi, xt, xi, 4).fuse(xt, row, turn)
        staged.split(turn, turn, xt, width // 4 * height // rows, guard).split(xt, yt, xt, width // 4)
        staged.reorder(xi, turn, column, xt, yt).vectorize(xi).unroll(turn).unroll(column).gpu_threads(xt, yt)
    return out


def test_whole_tiles_of_a_product_have_no_guards_and_are_fetched_a_step_ahead(lowered):
    left, right = (hl.ImageParam(hl.Float(32), 2, name) for name in ("left", "right"))
    whole, cut = lowered(product(left, right, 64, 64, 8, 8))[1].split("for dot.ko")[1:]
    filling, summing, _ = whole.split("barrier")
    assert " if " not in whole and "= left[" in filling and "= right[" in filling and "left[" not in summing
    # At an edge the sums are guarded only along k.
    assert cut.split("barrier")[1].count(" if ") < 16


@on_gpu
@pytest.mark.parametrize("slots", [None, 2, 3, 5])
@pytest.mark.parametrize("memory", [Memory.GPUShared, Memory.GPUSharedAsync])
def test_a_product_is_right_at_any_size(memory, slots):
    left, right = hl.ImageParam(hl.Float(32), 2), hl.ImageParam(hl.Float(32), 2)
    out = product(left, right, 8, 4, 2, 4, memory, slots)
    for width, height, depth in [(20, 9, 16), (4, 1, 4), (16, 8, 12), (21, 7, 43)]:
        a, b = noise((height, depth), np.float32), noise((depth, width), np.float32, 1)
        left.set(a)
        right.set(b)
        close(computed(out, width, height), a @ b)


def test_a_ring_of_tiles_has_one_barrier_a_step_and_leaves_copies_under_way(lowered):
    left, right = (hl.ImageParam(hl.Float(32), 2, name) for name in ("left", "right"))
    kernel = lowered(product(left, right, 64, 64, 8, 8, Memory.GPUSharedAsync, 4))[1]
    before, whole = kernel.split("for dot.ko")[:2]
    assert before.count("await copies, but for 2") == 3
    step = whole[: whole.index("await copies, but for 2")]
    assert step.count("barrier") == 1 and step.index("barrier") < step.index("= left[")


@pytest.mark.parametrize(("capability", "is_async"), [("80", True), ("75", False)])
def test_copies_are_asynchronous_on_cards_that_can(capability, is_async, tmp_path):
    left, right = (hl.ImageParam(hl.Float(32), 2, name) for name in ("left", "right"))
    out = product(left, right, 64, 64, 8, 8, Memory.GPUSharedAsync)
    out.compile_to_c(
        str(tmp_path / "out.c"), [left, right], "out", hl.Target(f"host-cuda-cuda_capability_{capability}")
    )
    text = (tmp_path / "out.c").read_text()
    assert ("cp.async.cg.shared.global" in text) == ("cp.async.wait_group" in text) == is_async


def test_what_is_no_copy_cannot_be_asynchronous(lowered):
    near, out = stencil(1)
    near.store_in(Memory.GPUSharedAsync)
    with refusal("near is stored in GPUSharedAsync", "store it in GPUShared"):
        lowered(out)


def guarded_stencil(width=4, rows=2, unrolled=3):
    guard, turn = hl.TailStrategy.GuardWithIf, hl.Var("turn")
    near = define("near", (x, y), x * 100 + y * y)
    out = define("out", (x, y), near[x, y + 2] - near[x, y]).gpu_tile(x, y, xi, yi, width, rows * unrolled, guard)
    out.split(yi, yi, turn, unrolled).unroll(turn)
    near.compute_at(out, x).split(y, turn, yi, rows, guard).reorder(turn, x, yi).unroll(turn).gpu_threads(x, yi)
    return out


def test_a_block_that_no_edge_cuts_has_no_guards(lowered):
    stages = lowered(guarded_stencil())[1].split("\n  barrier")
    near, out = (stage.partition("\n  else:")[0] for stage in stages)
    assert near.count(" if ") == out.count(" if ") == 1 and out.count("out[") == 3


@on_gpu
def test_guarded_tiles():
    same(computed(guarded_stencil(), 9, 14), np.add.outer(4 * np.arange(14) + 4, np.zeros(9)))


def test_a_kernel_works_out_what_will_not_fit_among_its_parameters(lowered):
    scale = hl.Param(hl.Int(32), "scale")
    terms = sum((x ^ (scale * (scale + n)) for n in range(600)), hl.Expr(0))
    header = lowered(define("out", x, terms).gpu_tile(x, xi, 8))[1].partition("\n")[0]
    assert "scale" in header and header.count(":") < 10
    terms = sum((x ^ hl.Param(hl.Int(32)) for _ in range(600)), hl.Expr(0))
    assert "parameters" in lowered(define("out", x, terms).gpu_tile(x, xi, 8))[1].partition("\n")[0]
    terms = sum((hl.ImageParam(hl.Int(32), 1)[x] for _ in range(260)), hl.Expr(0))
    with pytest.raises(hl.HalideError, match=r"kernel of many needs .* more than a launch can pass"):
        lowered(define("many", x, terms).gpu_tile(x, xi, 8))


@on_gpu
def test_a_kernel_takes_hundreds_of_parameters():
    types = [hl.Bool(), hl.Int(8), hl.UInt(16), hl.Int(32), hl.UInt(32), hl.Float(32)]
    values = [(n % 4 == 0, -(n % 100), 60000 + n, -n, 2**31 + n, n + 0.5)[n % 6] for n in range(540)]
    params = [hl.Param(types[n % 6], f"p{n}", value) for n, value in enumerate(values)]
    picked = hl.f32(0)
    for n, param in enumerate(params):
        picked += hl.f32(hl.select(x == n, param, hl.cast(param.type(), 0)))
    same(computed(define("out", x, picked).gpu_tile(x, xi, 32), 540), np.array(values, np.float32))


def test_no_barrier_is_inside_the_test_for_whole_tiles(tmp_path):
    near = define("near", (x, y), x * y)
    out = define("out", (x, y), near[x, y] + near[x + 1, y + 2])
    out.gpu_tile(x, y, xi, yi, 16, 16, hl.TailStrategy.GuardWithIf).unroll(yi, 2)
    near.compute_at(out, x).gpu_threads(x, y)
    assert [line for line in kernels(out, tmp_path)[1].splitlines() if "barrier" in line] == ["  barrier"]


@pytest.mark.gpu
@pytest.mark.parametrize("memory", [hl.MemoryType.Auto, hl.MemoryType.Register])
def test_arrays_too_large_for_a_threads_stack_are_reused_by_waves_of_blocks(memory):
    """A slice for every thread would be 2.3 GiB."""
    r = hl.RDom([(0, 2)])
    own = define("own", (z, x, y), x + 1000 * y + z)
    f = define("f", (x, y), hl.sum(own[r, x, y] * (r + 1))).gpu_tile(x, y, xi, yi, 16, 4)
    own.compute_at(f, xi).bound_storage(z, 8192).store_in(memory)
    same(computed(f, 250, 301), 3 * (np.arange(250) + 1000 * np.arange(301)[:, None]) + 2)


@pytest.mark.gpu
def test_atomic_sums_keep_denormals_on_cuda(target):
    if not target.has_feature(hl.TargetFeature.CUDA):
        pytest.skip("other devices may flush them")
    tiny, least = np.float32(1e-42), np.finfo(np.float32).tiny
    terms = np.zeros((256, 4), np.float32)
    terms[:, 0], terms[0, 1], terms[:2, 2], terms[:, 3] = tiny, tiny, [1.5 * least, -least], 1
    r, values, f = hl.RDom([(0, 4), (0, 256)]), hl.Buffer(terms), define("f", x, hl.f32(0))
    f[r.x] += values[r.x, r.y]
    f.update().atomic().gpu_tile(r.y, hl.RVar("block"), hl.RVar("thread"), 32)
    same(computed(f, 4), terms.sum(0))


@pytest.mark.gpu
def test_barriers_in_nested_loops_between_guarded_work():
    """PoCL 3.1 gets this wrong if it is allowed to optimise the kernel."""
    pixels, count = noise((8, 24)), hl.Param(hl.Int(32), "count", 2)
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set(pixels)
    edge = hl.BoundaryConditions.repeat_edge(image)
    row = define("row", x, edge[3 * x + 2, x + 1])
    out = define("out", x, row[x + 2] + row[x + count + 2])
    across, down = edge.args()
    inner, a, b, thread = hl.vars("inner a b thread")
    row.compute_root().vectorize(x, 3).split(x, x, xi, 8, hl.TailStrategy.GuardWithIf)
    row.gpu_tile(x, thread, 3, hl.TailStrategy.RoundUp)
    edge.compute_at(row, xi).fold_storage(down, 8).vectorize(across, 3)
    edge.split(across, across, inner, 5, hl.TailStrategy.RoundUp)
    edge.tile(inner, across, a, b, 2, count, hl.TailStrategy.PredicateStores)
    edge.unroll(across, 3).gpu_threads(inner, across)
    at = np.arange(14)
    wanted = pixels[(at + 1).clip(0, 7), (3 * at + 2).clip(0, 23)]
    same(computed(out, 8), wanted[2:10] + wanted[4:12])


@pytest.mark.gpu
@pytest.mark.parametrize("step", ["constant", "parameter", "integer"])
def test_a_resampled_tile_takes_the_threads_and_memory_of_a_tile(step):
    """No device has the threads or the shared memory for a whole column of this image."""
    steps = {"constant": 1.25, "parameter": hl.Param(hl.Float(32), "step", 1.25)}
    first = y * hl.Param(hl.Int(32), "step", 5) / 4 if step == "integer" else hl.i32(hl.floor(y * steps[step]))
    rows = define("rows", (x, y), x + y)
    out = define("out", (x, y), rows[x, first] + rows[x, first + 3]).gpu_tile(x, y, xi, yi, 8, 8)
    rows.compute_at(out, x).gpu_threads(x, y)
    same(computed(out, 8, 20_000), 2 * (np.arange(8) + np.arange(20_000)[:, None] * 5 // 4) + 3)


def test_a_thread_keeps_only_the_span_between_its_reads(lowered):
    near, shift = define("near", x, x * x), hl.Param(hl.Int(32), "shift")
    shift.set_range(0, 4)
    out = define("out", x, near[x + shift] + near[x + 1]).gpu_tile(x, xi, 32)
    near.compute_at(out, xi)
    assert "allocate near: int32[4] in stack" in lowered(out)[1]


def ptx_of(func, inputs, folder):
    """That of the form for ordinary buffers."""
    func.compile_to_object(str(folder / "out.o"), inputs, "out", hl.Target("host-cuda"))
    forms = re.findall(r"\.version[^\0]*", (folder / "out.o").read_text("latin-1"))
    return min(forms, key=lambda form: form.count("ld.global"))


def test_blocks_that_no_boundary_affects_have_no_clamps(lowered):
    padded = hl.BoundaryConditions.mirror_image(hl.ImageParam(hl.Float(32), 2, "image"))
    out = define("out", (x, y), sum(padded[x + i, y + j] for i in (-1, 1) for j in (-1, 1)))
    kernel = lowered(out.gpu_tile(x, y, xi, yi, 32, 8))[1]
    (test,) = re.findall(r"(?m)^  if (.*):", kernel)
    assert "thread" not in test and " % " not in kernel.split(test + ":")[1].split("else")[0]
    assert "else" not in lowered(out.never_partition_all())[1]


def test_unrolled_neighbours_are_moved_at_once_and_summed_in_words(tmp_path, lowered):
    image = hl.ImageParam(hl.UInt(16), 2, "image")
    out = define("out", (x, y), image[x, y] * image[x, y] + 7).unroll(x, 4).gpu_tile(x, y, xi, yi, 32, 8)
    ptx = ptx_of(out, [image], tmp_path)
    assert ptx.count("ld.global") == ptx.count("st.global") == 1
    assert "+ 7u32" in lowered(out)[1]


@pytest.mark.gpu
def test_each_row_of_threads_makes_its_atomic_updates_of_bytes():
    """The update is a loop of exchanges, in a kernel that has barriers in a loop."""
    r, is_tiled = hl.RDom([(0, 2)]), hl.Param(hl.Bool(), "is_tiled", False)
    sums = define("sums", x, hl.u8(x))
    sums[x] += hl.u8(x + r)
    wide = define("wide", x, hl.i32(sums[x]))
    out = define("out", x, wide[x]).gpu_tile(x, xi, 4)
    sums.compute_at(out, x).update().atomic().gpu_threads(r.x, x)
    wide.compute_at(out, x).specialize(is_tiled).split(x, x, xi, 3).gpu_threads(xi)
    same(computed(out, 8), 3 * np.arange(8) + 1)


def test_a_loop_over_channels_joins_the_grid(tmp_path):
    out = define("out", (x, y, z), x + 10 * y + 100 * z).gpu_tile(x, y, xi, yi, 8, 4)
    assert "for " not in kernels(out, tmp_path)[0]


def test_a_scan_around_a_kernel_stays_on_the_host(tmp_path):
    r = hl.RDom([(1, 5)])
    out = define("out", (x, y), x + y).gpu_tile(x, xi, 8)
    out[x, r] += out[x, r - 1]
    out.update().reorder(x, r.x).gpu_tile(x, xi, 8)
    assert kernels(out, tmp_path)[0].count("for ") == 1
