"""The programs whose saved forms are in this folder. Together they use every record, operation and directive.

Kallitype 0.1.0 wrote the files, with `write`. They stand for what users have on their disks, so they are
never written again, and this file is only a record of what they hold. Each program gives a Pipeline of two dimensions.
`c_call.kallitype` came from Rust, since only that has `call_extern`: it is C's `abs` of `image - 100`.
"""

import pickle
from pathlib import Path

import numpy as np

import kallitype as hl

x, y, xo, yo, xi, yi, t, u = hl.vars("x y xo yo xi yi t u")
Tail = hl.TailStrategy
PROGRAMS = {}


def program(build):
    PROGRAMS[build.__name__] = build
    return build


def func(name, value):
    made = hl.Func(name)
    made[x, y] = value
    return made


def edge():
    return hl.BoundaryConditions.repeat_edge(hl.ImageParam(hl.Int(32), 2, "image"))


def chain(count):
    """Stencils, each of the one before."""
    stages = [edge()]
    for number in range(count):
        last = stages[-1]
        stages.append(func(f"stage{number}", (last[x - 1, y] + 2 * last[x, y + 1] + last[x, y - 1] + number) % 251))
    return stages[1:]


@program
def integers():
    image = edge()
    a, b = image[x, y] - 100, image[x + 1, y] - 50
    p, q = hl.u8(a), hl.u8(b)
    arithmetic = [a + b, a - b, a * b, a // b, a % b, hl.min(a, b), hl.max(a, b), -a, hl.abs(a), hl.absd(a, b)]
    logic = [a == b, a != b, a < b, a <= b, (a < b) & (x < y), (a < b) | (x < y), hl.logical_not(a < b)]
    bits = [a & b, a | b, a ^ b, ~a, a << (x % 4), a >> (x % 4), hl.reinterpret(hl.UInt(32), a)]
    counts = [hl.popcount(p), hl.count_leading_zeros(p), hl.count_trailing_zeros(p)]
    choices = [hl.select(a < b, a, x), hl.mux(x % 3, [a, b, y]), hl.likely(a), hl.unsafe_promise_clamped(x, 0, 99)]
    fixed = [hl.u8_sat(a), hl.saturating_add(p, q), hl.saturating_sub(p, q), hl.halving_add(p, q), hl.halving_sub(p, q)]
    rounded = [hl.rounding_halving_add(p, q), hl.rounding_shift_right(p, 2), hl.mul_shift_right(p, q, 8)]
    others = [hl.rounding_mul_shift_right(p, q, 8), hl.lerp(p, q, p), hl.widening_mul(p, q), hl.random_int(7)]
    sizes = [hl.cast(kind(width), a) for kind in (hl.Int, hl.UInt) for width in (8, 16, 64)]
    return func("integers", arithmetic + logic + bits + counts + choices + fixed + rounded + others + sizes)


@program
def floats():
    image = edge()
    a, b = hl.f32(image[x, y] + 1) / 256, hl.f32(image[x + 1, y] + 1) / 64
    names = "sqrt floor ceil round trunc exp log sin cos tan asin acos atan sinh cosh tanh asinh atanh erf"
    fast = "fast_exp fast_log fast_sin fast_cos fast_inverse fast_inverse_sqrt"
    unary = [getattr(hl, name)(a) for name in f"{names} {fast}".split()]
    binary = [hl.pow(a, b), hl.fast_pow(a, b), hl.atan2(a, b), hl.acosh(1 + b), -a, hl.strict_float(a * b + 0.25)]
    tests = [hl.is_nan(hl.sqrt(a - 0.5)), hl.is_inf(1 / hl.floor(b)), hl.is_finite(1 / hl.floor(b))]
    sizes = [hl.f64(a) * 0.1, hl.cast(hl.Float(16), a), hl.f32(hl.cast(hl.BFloat(16), b)), hl.random_float()]
    return func("floats", unary + binary + tests + sizes)


@program
def updates():
    image, r = edge(), hl.RDom([(0, 5), (1, 3)], "r")
    r.where(r.x != r.y)
    window, pair = hl.Func("window"), func("pair", (image[x, y], x))
    window[x, y] += image[x + r.x, y + r.y]
    window[3, y] *= 2
    pair[x, y][1] += y
    swapped, k = func("swapped", image[x, y]), hl.RDom([(0, 8)], "k")
    swapped[hl.scatter([k.x, 15 - k.x]), y] = hl.gather([swapped[15 - k.x, y], swapped[k.x, y]])
    near = image[x + k.x, y]
    reduced = [hl.sum(near), hl.product(near % 3 + 1), hl.minimum(near), hl.maximum(near), *hl.argmax(near)]
    reduced += [*hl.argmin(near), hl.minimum(hl.f32(near)), hl.maximum(hl.f32(near)), hl.sum(hl.Expr(near > 99))]
    return func("updates", [window[x, y], *pair[x, y], swapped[x, y], *reduced])


@program
def arguments():
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.dim(0).set_min(0).set_stride(hl.Expr()).set_estimate(0, 640)
    image.dim(1).set_stride(image.width()).set_extent(image.height() // 2 * 2)
    image.set_host_alignment(8)
    gain, shift, flag = (
        hl.Param(hl.Float(32), "gain", 1.5),
        hl.Param(hl.Int(8), "shift", -3),
        hl.Param(hl.Bool(), "on", 1),
    )
    gain.set_range(0.0, 4.0)
    shift.set_estimate(2)
    table = hl.Buffer(np.arange(12, dtype=np.int16).reshape(3, 4) * -300, "table").translated(0, -1)
    halves, truths = (
        hl.Buffer(np.array([0.5, 65504], np.float16), "halves"),
        hl.Buffer(np.array([True, False]), "truths"),
    )
    value = hl.print_when(gain > 3, hl.require(shift < 0, image[x, y] * gain + shift, "shift is", shift), "at", x)
    constants = [table[x % 4 - 1, y % 3], halves[x % 2], truths[y % 2] & flag]
    target = [
        hl.target_arch_is(hl.TargetArch.Hexagon),
        hl.target_os_is(hl.TargetOS.QuRT),
        hl.target_has_feature(hl.TargetFeature.StrictFloat),
        hl.target_bits() >= 32,
        hl.target_natural_vector_size(hl.UInt(8)) >= 8,
    ]
    out = func("arguments", [value, *constants, *target, hl.reinterpret(hl.UInt(64), hl.user_context_value())])
    out.output_buffers()[0].dim(0).set_bounds(0, image.width()).dim(1).set_estimate(0, 480)
    made = hl.Pipeline([out, func("second", image[x, y] + image.width())])
    made.add_requirement(gain != 2, "gain is", gain)
    return made


@program
def loops():
    a, b, c, d, e, f, out = chain(7)
    a.compute_root().tile(x, y, xo, yo, xi, yi, 8, 4).fuse(xo, yo, t).parallel(t).vectorize(xi).unroll(yi)
    b.compute_root().split(x, xo, xi, 4).reorder(y, xi, xo).rename(xo, t).parallel(t).serial(t)
    c.compute_root().parallel(y, 2).vectorize(x, 8).never_partition([x]).partition(y, hl.Partition.Auto)
    d.compute_root().unroll(x, 2).never_partition_all()
    e.compute_root().prefetch(d, y, y, 2)
    f.compute_root().vectorize(x, 4)
    wide, narrow = hl.Param(hl.Bool(), "wide", False), hl.Param(hl.Bool(), "narrow", True)
    out.specialize(wide).vectorize(x, 16)
    out.specialize(narrow).specialize(out.output_buffer().width() > 4).vectorize(x, 4)
    out.specialize_fail("neither wide nor narrow")
    return out


@program
def tails():
    image = edge()
    strategies = [each for each in Tail if each is not Tail.Auto]
    stages = [func(each.name, image[x, y] + number) for number, each in enumerate(strategies)]
    for stage, strategy in zip(stages, strategies):
        stage.compute_root().split(x, xo, xi, 5, strategy)
    image.compute_root().always_partition(image.args()[:1])
    return func("tails", [stage[x, y] for stage in stages])


@program
def storage():
    a, b, c, d, e, f, g, out = chain(8)
    out.bound(x, 0, 32).align_bounds(y, 4).set_estimates([(0, 32), (0, 16)]).split(y, yo, yi, 4)
    a.compute_root().memoize(hl.EvictionKey(hl.Param(hl.Int(32), "key", 1))).store_in(hl.MemoryType.Heap)
    b.compute_root().reorder_storage(y, x).align_storage(y, 8).align_extent(x, 2).store_in(hl.MemoryType.Auto).memoize()
    c.compute_root().async_()
    d.compute_at(out, yo).hoist_storage_root().ring_buffer(2).async_()
    late = hl.LoopLevel()
    e.compute_at(late).bound_storage(y, 16).store_in(hl.MemoryType.Stack)
    late.set(hl.LoopLevel(out, yo, 0))
    f.compute_inline()
    g.store_at(out, yo).compute_at(out, yi).fold_storage(y, 4)
    return out


@program
def shared_loops():
    image = edge()
    stages = [func(f"fused{number}", image[x, y] * number).compute_root() for number in range(5)]
    for stage, parent, align in zip(stages[1:], stages, hl.LoopAlignStrategy):
        stage.compute_with(parent, y, align)
    return func("shared_loops", [stage[x, y + number] for number, stage in enumerate(stages)])


@program
def derived():
    image, r = hl.ImageParam(hl.Int(32), 2, "image"), hl.RDom([(0, 32)], "r")
    staged = image.in_().compute_root()
    base = func("base", image[x, y] * 3)
    total, counts, marks = hl.Func("total"), hl.Func("counts"), func("marks", 0)
    total[y] += base[r.x, y]
    counts[x, y] = 0
    counts[staged[r.x, y] % 32, y] += 1
    counts[r.x, y] += 2
    counts[0, y] += 1
    marks[r.x * 7 % 32, y] = r.x
    left, right = func("left", base[x, y] + 1), func("right", base[x, y] - 1)
    ro, ri = hl.RVar("ro"), hl.RVar("ri")
    total.compute_root().update().split(r.x, ro, ri, 8).rfactor(ri, u).compute_root().update().vectorize(u)
    counts.compute_root().update(0).atomic().parallel(r.x)
    counts.update(1).atomic(True).parallel(r.x)
    counts.update(2).unscheduled()
    marks.compute_root().update().allow_race_conditions().parallel(r.x)
    base.in_(left).compute_root()
    base.clone_in(right).compute_root().vectorize(x, 4)
    return func("derived", [total[y], counts[x, y], marks[x, y], left[x, y], right[x, y]])


@program
def automatic():
    made = hl.Pipeline(chain(3)[-1].set_estimates([(0, 1024), (0, 1024)]))
    made.parameters()["image"]._subject.set_estimates([(0, 1024), (0, 1024)])
    made.autoschedule(hl.Target("x86-64-linux-avx2"))
    return made


@program
def traced():
    corner = func("corner", edge()[x, y]).compute_root().trace_loads().trace_stores().trace_realizations()
    corner.add_trace_tag("a tag").debug_to_file("corner.npy")
    return func("traced", corner[x % 2, 0])


@program
def extern():
    shifted = hl.Func("shifted")
    shifted.define_extern("first_release_shift", [chain(1)[0].compute_root(), hl.Expr(3)], hl.Int(32), [x, y])
    return func("extern", shifted.compute_root()[x, y] + 1)


@program
def kernels():
    a, b, c, d, e, f, out = chain(7)
    a.compute_root().gpu_single_thread()
    b.compute_root().split(x, xo, xi, 8).gpu_blocks(xo, y).gpu_threads(xi)
    c.compute_root().split(x, xo, xi, 8).gpu_blocks(xo, y).gpu_lanes(xi)
    d.compute_root().split(x, xo, xi, 8).gpu(xo, xi)
    out.gpu_tile(x, y, xi, yi, 8, 4, Tail.GuardWithIf)
    e.compute_at(out, x).gpu_threads(x, y).store_in(hl.MemoryType.GPUShared)
    f.compute_at(out, xi).store_in(hl.MemoryType.Register)
    return out


@program
def named_apis():
    """No machine has all of these, so it is only loaded."""
    names = ["CUDA", "OpenCL", "Vulkan", "Metal", "D3D12Compute", "WebGPU", "OpenGLCompute"]
    stages = chain(len(names))
    for stage, name in zip(stages, names):
        stage.compute_root().gpu_tile(x, xi, 8, device_api=getattr(hl.DeviceAPI, name))
    on_device = hl.Func("on_device")
    on_device.define_extern("elsewhere", [stages[-1]], hl.Int(32), 2, device_api=hl.DeviceAPI.CUDA)
    return func("named_apis", on_device.compute_root()[x, y])


def write(folder):
    from test_first_release import IMAGE, load_extern_stage, results_of

    results = {"c_call.0": abs(IMAGE - 100)}
    load_extern_stage(Path.cwd())
    for name, build in PROGRAMS.items():
        built = build()
        pipeline = built if isinstance(built, hl.Pipeline) else hl.Pipeline(built)
        hl.serialize_pipeline(pipeline, folder / f"{name}.kallitype")
        if name != "named_apis":
            pipeline.parameters()["image"].set_buffer(hl.Buffer(IMAGE))
            target = hl.Target("host-opencl" if name == "kernels" else "host")
            results |= {f"{name}.{at}": each for at, each in enumerate(results_of(pipeline, target))}
    np.savez_compressed(folder / "results.npz", **results)

    pipeline, out = arguments(), loops()
    for each in (pipeline, out):
        each.parameters()["image"].set_buffer(hl.Buffer(IMAGE, "bound"))
    others = [hl.Buffer(IMAGE, "moved").translated(1, -2), hl.Target("arm-64-linux-opencl"), hl.BFloat(16)]
    (folder / "objects.pickle").write_bytes(pickle.dumps([pipeline, out, *others]))
