"""Every directive, in each of Halide's spellings, leaves the result as it was."""

import numpy as np
import pytest
from support import c, computed, define, noise, refusal, same, x, xi, xo, y, yi, yo

import kallitype as hl

Tail = hl.TailStrategy
WIDTH, HEIGHT = 37, 21
IMAGE = noise((HEIGHT + 2, WIDTH + 2))
task = hl.Var("task")


def late_level(across, out):
    level = hl.LoopLevel()
    across.compute_at(level).store_at(hl.LoopLevel.root())
    level.set(hl.LoopLevel(out, y))


def specialized(across, out):
    shape = out.output_buffer()
    across.compute_at(out, y)
    out.specialize(shape.width() > 100).vectorize(x, 32)
    out.specialize(shape.width() > 8).vectorize(x, 8).specialize(shape.height() > 4).parallel(y)
    out.specialize_fail("too narrow")


BLUR_SCHEDULES = {
    "inline": lambda across, out: across.compute_inline(),
    "root": lambda across, out: across.compute_root().reorder(y, x).reorder_storage(y, x),
    "rows": lambda across, out: across.compute_at(out, y).store_in(hl.MemoryType.Heap),
    "points": lambda across, out: across.compute_at(f=out, var=x).unroll(y).store_in(hl.MemoryType.Register),
    "sliding": lambda across, out: across.store_root().compute_at(out, y).vectorize(x, 4),
    "sliding in two dimensions": lambda across, out: across.store_root().compute_at(out, x),
    "folded": lambda across, out: across.store_root().compute_at(out, y).fold_storage(y, 3),
    "strips": lambda across, out: across.store_at(out.split(y, yo, yi, 8).parallel(yo), yo).compute_at(out, yi),
    "tiles": lambda across, out: across.compute_at(out.tile(x, y, xo, yo, xi, yi, 8, 4).vectorize(xi), xo),
    "short tiles": lambda across, out: across.compute_at(out.tile(x, y, xi, yi, 8, 4, Tail.GuardWithIf), x),
    "tiles by name": lambda across, out: out.tile(x, y, xi=xi, yi=yi, xfactor=4, yfactor=2, tail=Tail.Predicate),
    "tiles by list": lambda across, out: out.tile([x, y], [xo, yo], [xi, yi], [4, 2]).reorder([yi, xi]).unroll(yi),
    "fused tiles": lambda across, out: across.compute_at(
        out.tile([x, y], [xi, yi], [8, 8]).fuse(x, y, task).parallel(task), task
    ).store_in(hl.MemoryType.Stack),
    "a whole float": lambda across, out: out.vectorize(x, 8 / 2),
    "renamed": lambda across, out: across.compute_at(out.rename(y, yo).parallel(yo).serial(yo), yo),
    "outermost": lambda across, out: across.compute_at(out, hl.Var.outermost()).parallel(y, task_size=5),
    "hoisted": lambda across, out: across.compute_at(out.tile(x, y, xi, yi, 8, 4), x).hoist_storage(out, y),
    "hoisted to the root": lambda across, out: across.compute_at(out, y).hoist_storage_root(),
    "aligned": lambda across, out: across.compute_root().align_storage(x, 16).bound_storage(y, 64),
    "async": lambda across, out: across.store_root().compute_at(out, y).fold_storage(y, 8).async_(),
    "ring buffer": lambda across, out: across.compute_at(out, y).hoist_storage_root().ring_buffer(2).async_(),
    "memoized": lambda across, out: across.compute_root().memoize(hl.EvictionKey(7)),
    "prefetch": lambda across, out: out.prefetch(across.compute_root(), y, y, 2, hl.PrefetchBoundStrategy.Clamp),
    "partitions": lambda across, out: out.never_partition([x]).partition(y, hl.Partition.Never),
    "wrapper": lambda across, out: across.compute_root().in_(out).compute_at(out, y).vectorize(x, 4),
    "global wrapper": lambda across, out: across.in_().compute_root().in_().compute_at(out, x),
    "clone": lambda across, out: across.clone_in([out]).compute_at(out, y),
    "copy": lambda across, out: across.compute_root().in_().compute_root().copy_to_host(),
    "bounds": lambda across, out: out.bound(x, 0, WIDTH).bound_extent(y, HEIGHT).set_estimates([(0, 9), (0, 9)]),
    "a factor that is a Param": lambda across, out: out.split(x, xo, xi, hl.Param(hl.Int(32), 5)),
    "late level": late_level,
    "specialized": specialized,
}


@pytest.mark.parametrize("schedule", BLUR_SCHEDULES)
def test_blur(schedule):
    image = hl.Buffer(IMAGE)
    across = define("across", (x, y), image[x, y] + 2 * image[x + 1, y] + image[x + 2, y])
    out = define("out", (x, y), across[x, y] + 2 * across[x, y + 1] + across[x, y + 2])
    BLUR_SCHEDULES[schedule](across, out)
    rows = IMAGE[:, :-2] + 2 * IMAGE[:, 1:-1] + IMAGE[:, 2:]
    same(computed(out, WIDTH, HEIGHT), rows[:-2] + 2 * rows[1:-1] + rows[2:])


@pytest.mark.parametrize("tail", Tail.__members__)
def test_tail_strategies(tail):
    source = hl.BoundaryConditions.repeat_edge(hl.Buffer(IMAGE[0]))
    inner = define("inner", x, source[x] * 2).compute_root().vectorize(x, 8, getattr(Tail, tail))
    same(computed(define("out", x, inner[x]), 19), IMAGE[0, :19] * 2)


@pytest.mark.parametrize("tail", ["Auto", "GuardWithIf", "RoundUp", "ShiftInwardsAndBlend", "RoundUpAndBlend"])
def test_tail_strategies_of_an_update(tail):
    inner = define("inner", x, x).compute_root()
    inner[x] += x * x
    inner.update().vectorize(x, 8, getattr(Tail, tail))
    same(computed(define("out", x, inner[x]), 19), np.arange(19) * np.arange(1, 20))


def test_aligned_bounds():
    inner = define("inner", (x, y), x * y).compute_root().align_bounds(x, 4, 1).align_extent(y, 2).unroll(y, 2)
    same(computed(define("out", (x, y), inner[x + 2, y]), 5, 3), np.outer(range(3), range(2, 7)))


ro, ri = hl.RVar("ro"), hl.RVar("ri")

HISTOGRAM_SCHEDULES = {
    "plain": lambda update, r: update.unscheduled(),
    "unrolled": lambda update, r: update.unroll(r.x, 4),
    "swapped": lambda update, r: update.reorder(r.y, r.x),
    "atomic rows": lambda update, r: update.atomic().parallel(r.y),
    "atomic vectors": lambda update, r: update.atomic().vectorize(r.x, 8),
    "factored rows": lambda update, r: update.rfactor(r.y, y).compute_root().update().parallel(y),
    "factored lanes": lambda update, r: (
        update.split(r.x, ro, ri, 4).rfactor([(ri, c), (r.y, y)]).compute_root().update().vectorize(c)
    ),
}


@pytest.mark.parametrize("schedule", HISTOGRAM_SCHEDULES)
def test_histogram(schedule):
    image, counts = hl.Buffer(IMAGE), define("counts", x, 0)
    r = hl.RDom(image)
    counts[hl.clamp(image[r.x, r.y], 0, 99)] += 1
    HISTOGRAM_SCHEDULES[schedule](counts.update(), r)
    same(computed(counts, 100), np.bincount(IMAGE.ravel(), minlength=100))


def test_a_factored_argmin():
    image, r = hl.Buffer(noise(1000, np.float32)), hl.RDom([(0, 1000)])
    best = define("best", (), (hl.Float(32).max(), 0))
    best[()] = (hl.min(best[()][0], image[r]), hl.select(best[()][0] < image[r], best[()][1], r))
    best.update().split(r, ro, ri, 64).rfactor(ro, x).compute_root().update().parallel(x)
    assert computed(best) == (np.min(image), np.argmin(image))


def test_a_vectorised_dot_product():
    a, b = noise((3, 64), np.uint8), noise(64, np.int8)
    r, dot = hl.RDom([(0, 64)]), hl.Func("dot")
    dot[y] += hl.i32(hl.Buffer(a)[r, y]) * hl.Buffer(b)[r]
    dot.update().atomic().vectorize(r, 16)
    same(computed(dot, 3), a.astype(int) @ b)


def test_a_producer_inside_a_reduction():
    r, square, total = hl.RDom([(0, 5)]), define("square", x, x * x), hl.Func("total")
    total[x] += square[x + r]
    square.compute_at(total, r)
    same(computed(total, 4), [sum(i * i for i in range(n, n + 5)) for n in range(4)])


@pytest.mark.parametrize("align", hl.LoopAlignStrategy.__members__)
def test_compute_with(align):
    first, second = define("first", (x, y), x + y).compute_root(), define("second", (x, y), x * y).compute_root()
    out = define("out", (x, y), first[x - 1, y + 1] + second[x + 2, y - 2])
    second.compute_with(first, y, [(y, getattr(hl.LoopAlignStrategy, align))])
    j, i = np.mgrid[:6, :7]
    same(computed(out, 7, 6), i + j + (i + 2) * (j - 2))


def test_interleaved_and_planar_specialisations():
    image = hl.ImageParam(hl.UInt(8), 3)
    image.dim(0).set_stride(hl.Expr())
    out = define("out", (x, y, c), image[x, y, c] / 2).bound(c, 0, 3)
    out.specialize(image.dim(0).stride() == 1).vectorize(x, 16)
    out.specialize((image.dim(0).stride() == 3) & (image.dim(2).stride() == 1)).reorder(c, x).unroll(c).vectorize(x, 16)
    planar = noise((3, 4, 40), np.uint8)
    for layout in (planar, planar.transpose(1, 2, 0).copy().transpose(2, 0, 1), planar[:, :, ::2]):
        image.set(hl.Buffer(layout))
        same(computed(out, *layout.shape[::-1]), layout // 2)


def test_memoize_follows_its_parameters(capsys):
    scale = hl.Param(hl.Int(32), "scale", 2)
    table = define("table", x, hl.print_when(x == 0, x * scale)).compute_root().memoize()
    out = define("out", x, table[x])
    for value in (2, 2, 3, 2):
        scale.set(value)
        same(computed(out, 3), np.arange(3) * value)
    assert capsys.readouterr().out == "0\n0\n"


def test_memoize_follows_its_inputs():
    data = noise(4)
    out = define("out", x, define("table", x, hl.Buffer(data)[x] * 2).compute_root().memoize()[x])
    for _ in range(2):
        data += 1
        same(computed(out, 4), data * 2)


def test_refused_schedules():
    r = hl.RDom([(1, 7)], "r")
    for words, misuse in [
        (["scan", "c"], lambda scan, out: scan.split(c, xo, xi, 2)),
        (["scan", "r.x"], lambda scan, out: scan.update().parallel(r)),
        (["scan"], lambda scan, out: scan.update().rfactor(r, y)),
        (["out"], lambda scan, out: out.split(x, xi, xi, 2)),
        (["out"], lambda scan, out: out.split(x, xo, xi, 0)),
        (["out"], lambda scan, out: out.vectorize(x)),
        (["out"], lambda scan, out: out.tile([x], [xi], [1, 2])),
        (["out"], lambda scan, out: out.copy_to_host()),
        (["scan"], lambda scan, out: scan.compute_root().store_at(out, x)),
        (["scan", "GPUTexture"], lambda scan, out: scan.store_in(hl.MemoryType.GPUTexture)),
        (["LoopLevel"], lambda scan, out: scan.compute_at(hl.LoopLevel())),
        (["out", "GPU"], lambda scan, out: out.gpu_tile(x, xi, 8)),
        (["never"], lambda scan, out: (out.specialize(False), out.specialize_fail("never"))),
    ]:
        scan = define("scan", x, x)
        scan[r] += scan[r - 1]
        out = define("out", x, scan[x] + 1)
        with refusal(*words):
            misuse(scan, out)
            out.realize([8])


def test_wrong_kinds_of_argument():
    f = define("f", (x, y), x)
    for misuse in (
        lambda: f.vectorize("x"),
        lambda: f.vectorize(x + 1),
        lambda: f.split(x, xo, xi, 4, 1),
        lambda: f.tile(x, y, xi, yi, 4),
        lambda: f.gpu_tile(x, xi, size=4),
        lambda: f.compute_at(f),
        lambda: f.in_(x),
    ):
        with pytest.raises(TypeError):
            misuse()


def test_a_prefetch_of_an_inlined_func_warns():
    inlined = define("inlined", x, x * x)
    out = define("out", x, inlined[x]).prefetch(inlined, x, x, 2)
    with pytest.warns(RuntimeWarning, match=r"prefetch\(inlined\) has no effect"):
        same(computed(out, 4), [0, 1, 4, 9])


def marks(value):
    r, seen = hl.RDom([(0, 6), (0, 5)]), define("seen", (x, y), 0)
    seen[(r.x * r.y) % 7, y] = value(r)
    return seen, r


def test_stores_of_one_value_may_come_in_any_order():
    seen, r = marks(lambda r: y + 1)
    wanted = computed(seen, 8, 3)
    seen.update().reorder(r.y, r.x).atomic().parallel(r.x)
    with pytest.warns(RuntimeWarning, match="have atomic instructions"):
        same(computed(seen, 8, 3), wanted)
    same(wanted[2], [3] * 7 + [0])


@pytest.mark.parametrize("value", [lambda r: r.x, lambda r: hl.random_int()])
def test_stores_of_different_values_keep_their_order(value):
    seen, r = marks(value)
    with refusal("seen"):
        seen.update().reorder(r.y, r.x)
        seen.realize([8, 3])


def test_bound_extent_sizes_the_registers_of_a_func_that_updates_scatter_into():
    count, slots = hl.Param(hl.Int(32), "count", 3), hl.Func("slots")
    r = hl.RDom([(1, count)])
    slots[x, y] = hl.undef(hl.Int(32))
    slots[x, 0] = x
    slots[x, r] = slots[x, r - 1] * 2
    out = define("out", x, slots[x, count])
    slots.compute_at(out, x).bound_extent(y, 8).store_in(hl.MemoryType.Register)
    same(computed(out, 3), [0, 8, 16])


def test_bound_extent_gives_storage_a_constant_size_under_a_split_by_a_param():
    factor, ramp = hl.Param(hl.Int(32), "factor", 5), define("ramp", x, x)
    out = define("out", x, ramp[x] * 2).split(x, xo, xi, factor)
    ramp.compute_at(out, xo).bound_extent(x, 8).store_in(hl.MemoryType.Register)
    same(computed(out, 20), np.arange(20) * 2)
    factor.set(10)
    with refusal("bounds given for x of ramp"):
        out.realize([20])
