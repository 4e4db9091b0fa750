"""Automatic schedules: their values, their forms, their source, and Halide's names for them."""

import re

import numpy as np
import pytest
from kinds import KINDS
from support import c, close, computed, define, image_of, noise, refusal, same, x, xi, y, yi

import kallitype as hl

AVX2 = hl.Target("x86-64-linux-avx2")
CUDA = hl.Target("host-cuda")
TWO_CORES = hl.AutoschedulerParams("Kallitype", {"parallelism": 2})


def blur(size=(1920, 1080)):
    image = hl.ImageParam(hl.Float(32), 2, "image")
    padded = hl.BoundaryConditions.repeat_edge(image)
    across = define("across", (x, y), hl.sqrt(sum(padded[x + i, y] for i in range(-3, 4))))
    out = define("out", (x, y), sum(across[x, y + i] for i in range(-3, 4)))
    if size:
        image.set_estimates([(0, n) for n in size])
        out.set_estimates([(0, n) for n in size])
    return image, across, out


def blurred(values):
    padded = np.pad(values, 3, "edge")
    across = np.sqrt(sum(padded[:, i : i + values.shape[1]] for i in range(7)))
    return sum(across[j : j + values.shape[0]] for j in range(7))


def product(side=1024):
    left, right = hl.ImageParam(hl.Float(32), 2, "left"), hl.ImageParam(hl.Float(32), 2, "right")
    k = hl.RDom([(0, left.width())], "k")
    out = define("out", (x, y), hl.sum(left[k.x, y] * right[x, k.x]))
    for each in (left, right, out):
        each.set_estimates([(0, side)] * 2)
    return left, right, out


def results(pipeline, sizes, target):
    got = pipeline.realize(sizes, target)
    return [np.array(each, np.float64) for each in (got if isinstance(got, tuple) else [got])]


def lowered(pipeline, target, folder):
    pipeline.compile_to_lowered_stmt(folder / "lowered", [], hl.StmtOutputFormat.Text, target)
    return (folder / "lowered").read_text()


def plainly(kind, size):
    out, sizes = KINDS[kind](*size)
    pipeline = hl.Pipeline(out)
    for func in pipeline._pipeline.funcs():
        hl._func.func_of(func).compute_root()
    return results(pipeline, sizes, hl.Target("host"))


def check_kind(kind, size, target):
    """The schedule is for a photo, whatever it runs on."""
    out, sizes = KINDS[kind](*size)
    pipeline, (photo, photo_sizes) = hl.Pipeline(out), KINDS[kind](640, 480)
    for index in range(len(pipeline._pipeline.inputs())):
        model = hl.Pipeline(photo).get_input(index).get()
        pipeline.get_input(index).set_estimates([(0, model.dim(d).extent()) for d in range(model.dimensions())])
    pipeline.autoschedule(target, photo_sizes)
    for got, want in zip(results(pipeline, sizes, target), plainly(kind, size)):
        close(got, want, 1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_pipeline_keeps_its_values(kind, target):
    check_kind(kind, (203, 131), target)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["summed_area", "normalize", "histogram", "brightest", "gram_matrix", "transpose"])
def test_reductions_scans_and_tiles_on_a_gpu(kind, target):
    check_kind(kind, (203, 131), target)


@pytest.mark.any_target
def test_a_schedule_is_right_at_every_size(target):
    image, _, out = blur()
    hl.Pipeline(out).autoschedule(target)
    for width, height in [(1, 1), (3, 70), (67, 2), (300, 150)]:
        image.set(values := noise((height, width), np.float32))
        close(computed(out, width, height), blurred(values), 1e-4)


@pytest.mark.any_target
def test_a_blocked_product_is_right_at_every_size(target):
    left, right, out = product()
    hl.Pipeline(out).autoschedule(target)
    for rows, depth, columns in [(1, 1, 1), (70, 45, 133)]:
        left.set(a := noise((rows, depth), np.float32))
        right.set(b := noise((depth, columns), np.float32))
        close(computed(out, columns, rows), a @ b, 1e-4)


def test_a_stencil_slides_in_parallel_strips():
    source = hl.Pipeline(blur()[2]).apply_autoscheduler(AVX2, TWO_CORES).schedule_source
    assert "# across: slides along y in each tile of out" in source
    assert ".parallel(" in source and "across.store_at(out" in source


def test_a_product_gets_twelve_accumulators_and_a_packed_operand():
    pipeline = hl.Pipeline(product()[2])
    source = pipeline.apply_autoscheduler(AVX2, TWO_CORES).schedule_source
    assert "# sum: in registers, 6 rows by 16 columns at a time" in source
    assert "# sum_right: a factor, packed" in source


def test_a_row_reduction_has_lanes_along_the_row_though_it_reads_a_value_for_each_row():
    image, means = hl.ImageParam(hl.Float(32), 2), hl.ImageParam(hl.Float(32), 1)
    r = hl.RDom([(0, 768)])
    out = define("out", y, hl.sum(hl.abs(image[r.x, y] - means[y])))
    assert re.search(r"rfactor\(.*lane", str(hl.Pipeline(out).autoschedule(AVX2, sizes=[4096])))


@pytest.mark.parametrize(("row", "rows", "lanes"), [(64, 1, 16), (32, 1, 8), (28, 28, 16)])
def test_so_have_short_rows_and_small_planes(row, rows, lanes):
    planes = np.random.default_rng(0).integers(0, 256, (500, rows, row), np.uint8)
    image, r = image_of(planes), hl.RDom([(0, row), (0, rows)])
    out = define("out", y, hl.sum(hl.i32(image[r.x, r.y, y])) + 1)
    assert re.search(
        rf", {lanes}, [^\n]*(\n *)?\.rfactor\(.*lane", str(hl.Pipeline(out).autoschedule(AVX2, sizes=[500]))
    )
    same(computed(out, 500), planes.sum((1, 2)) + 1)


def test_a_long_sum_of_narrow_products_takes_them_in_pairs(tmp_path):
    out, size = KINDS["byte_product"](2560, 1536)
    pipeline = hl.Pipeline(out)
    assert ".atomic()" in str(pipeline.autoschedule(AVX2, sizes=size))
    pipeline.compile_to_assembly(str(tmp_path / "code"), pipeline.infer_arguments(), "f", AVX2)
    code = (tmp_path / "code").read_text()
    assert "vpmaddwd" in code and "vpmulld" not in code


def test_on_a_gpu_it_stages_both_operands_and_accumulates_in_registers(tmp_path):
    pipeline = hl.Pipeline(product()[2])
    opencl = hl.Target("host-opencl")
    pipeline.autoschedule(opencl)
    shared = re.findall(r"shared (\w+):", lowered(pipeline, opencl, tmp_path))
    assert set(shared) == {"left_global_wrapper", "right_global_wrapper"}


def test_a_product_stays_short_for_compilers_of_shaders(tmp_path):
    pipeline, vulkan = hl.Pipeline(product()[2]), hl.Target("host-vulkan")
    pipeline.autoschedule(vulkan)
    assert lowered(pipeline, vulkan, tmp_path).count("\n") < 700


@pytest.mark.parametrize(("api", "threads", "kib"), [("cuda", 1024, 48), ("opencl", 256, 32), ("vulkan", 256, 16)])
@pytest.mark.parametrize("kind", ["summed_area", "normalize", "gram_matrix", "convolution", "enlarge_rgb"])
def test_blocks_fit_every_device_at_every_size(kind, api, threads, kib, tmp_path):
    out, sizes = KINDS[kind](1280, 720)
    pipeline, target = hl.Pipeline(out), hl.Target(f"host-{api}")
    pipeline.autoschedule(target, sizes)
    kernels = re.split(r"(?m)^\d+: ", lowered(pipeline, target, tmp_path))[1:]
    assert kernels
    for kernel in kernels:
        assert 32 <= np.prod([int(n) for n in re.search(r"\) of (\S+) x (\S+) x (\S+)", kernel).groups()]) <= threads
        ends = [int(start) + 4 * int(count) for count, start in re.findall(r"shared .*\[(.*)\] at byte (.*)", kernel)]
        assert max(ends, default=0) <= kib << 10
        assert "in heap" not in kernel


@pytest.mark.parametrize("on", [AVX2, CUDA], ids=["cpu", "gpu"])
@pytest.mark.parametrize("kind", ["normalize", "gram_matrix", "dilation", "summed_area"])
def test_the_source_can_be_pasted_and_the_schedule_saved(kind, on, tmp_path):
    def loops(pipeline):
        return re.sub(r"[\w$.]+'?\d*", "_", pipeline._pipeline.loop_nest(on._handle))

    first, second = (hl.Pipeline(KINDS[kind](640, 480)[0]) for _ in range(2))
    plain = loops(second)
    exec(first.autoschedule(on, KINDS[kind](640, 480)[1]).schedule_source, {"hl": hl, "pipeline": second})
    assert loops(first) == loops(second) != plain
    assert loops(hl.deserialize_pipeline(hl.serialize_pipeline(first))) == loops(first)


def test_names_stay_text_in_the_source():
    def build():
        u, v = hl.Var("for"), hl.Var("forv")
        inner = define("hl\nraise SystemExit", (u, v), hl.sin(hl.f32(u * v)))
        return hl.Pipeline(define("pipeline", (u, v), sum(inner[u + i, v + i] for i in range(9))))

    first, second = build(), build()
    exec(first.autoschedule(sizes=[500, 400]).schedule_source, {"hl": hl, "pipeline": second})
    close(second.realize([20, 9]), np.array(first.realize([20, 9])))


def test_it_is_deterministic_and_replaces_its_own_schedule():
    pipeline = hl.Pipeline(blur()[2])
    first = pipeline.autoschedule(AVX2).schedule_source
    assert "gpu_blocks" in pipeline.autoschedule(CUDA).schedule_source
    assert pipeline.autoschedule(AVX2).schedule_source == first == str(hl.Pipeline(blur()[2]).autoschedule(AVX2))


def test_pipelines_that_share_funcs_each_keep_their_own_schedule(tmp_path):
    image, across, out = blur()
    values = np.random.default_rng(0).random((30, 40), np.float32)
    image.set(values)
    other, plain = (
        define(name, (x, y), across[x, y - 2] + across[x, y] + across[x, y + 2]) for name in ("other", "plain")
    )
    first, second = hl.Pipeline(out), hl.Pipeline(other)
    unscheduled = lowered(hl.Pipeline(plain), AVX2, tmp_path)
    first.autoschedule()
    alone = lowered(first, AVX2, tmp_path)
    assert "across.store_at(other" in str(second.autoschedule())
    assert lowered(first, AVX2, tmp_path) == alone
    assert lowered(hl.Pipeline(plain), AVX2, tmp_path) == unscheduled
    close(computed(out, 40, 30), blurred(values), 1e-4)
    close(computed(other, 40, 30), computed(plain, 40, 30), 1e-4)
    assert "gpu_blocks" in str(hl.Pipeline(out).autoschedule(CUDA))


def test_one_of_several_outputs_keeps_the_schedule_of_all(tmp_path):
    _, across, out = blur()
    hl.Pipeline([out, define("other", (x, y), across[x, y + 1])]).autoschedule(AVX2)
    assert "parallel" in lowered(hl.Pipeline(out), AVX2, tmp_path)


def test_sizes_come_from_estimates_then_buffers_then_defaults():
    def size_of_output(estimate, bound):
        image, _, out = blur(estimate)
        if bound:
            image.set(np.zeros(bound[::-1], np.float32))
        return re.search(r"an output: (.*?),", str(hl.Pipeline(out).autoschedule(AVX2)))[1]

    assert size_of_output((64, 8), (16, 8)) == "2 KiB"
    assert size_of_output(None, (16, 8)) == "512 bytes"
    assert size_of_output(None, None) == "4.0 MiB"


def test_what_the_user_scheduled_is_kept(capsys):
    image, across, out = blur()
    doubled = define("doubled", (x, y, c), out[x, y] * c)
    out.compute_root().tile(x, y, xi, yi, 5, 3)
    across.compute_at(out, yi)
    source = hl.Pipeline(doubled).autoschedule(sizes=[1920, 1080, 3]).schedule_source
    assert "# out: left as it was scheduled" in source and "# across: left as it was scheduled" in source
    doubled.print_loop_nest()
    assert re.search(r"for yi in \[0, 2\]:\s+produce across", nest := capsys.readouterr().out) and "vectorized" in nest
    image.set(values := noise((9, 11), np.float32))
    close(computed(doubled, 11, 9, 3)[2], 2 * blurred(values), 1e-4)


def test_a_place_alone_is_kept_and_gets_loops():
    _, across, out = blur()
    across.compute_root()
    assert re.search(
        r"# across: at the root, as it has to be.*tasks", str(hl.Pipeline(out).apply_autoscheduler(AVX2, TWO_CORES))
    )


@pytest.mark.any_target
def test_effects_run_once_and_in_order(capsys, target):
    noisy = define("noisy", x, hl.print(x))
    out = define("out", x, noisy[x] + noisy[x + 1])
    hl.Pipeline(out).autoschedule(target)
    same(computed(out, 3), [1, 3, 5])
    assert capsys.readouterr().out.split() == ["0", "1", "2", "3"]


def test_an_index_map_stays_bounded():
    half = define("half", x, hl.i32(hl.sqrt(hl.f32(x))))
    table = hl.Buffer(np.arange(10, dtype=np.int32) * 7)
    out = define("out", (x, y), table[half[x]] + y)
    hl.Pipeline(out).autoschedule(sizes=[100, 4000])
    same(computed(out, 100, 2)[0], np.sqrt(np.arange(100)).astype(int) * 7)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Mullapudi2016", {"parallelism": "2", "balance": "40", "experimental_gpu_schedule": "0"}),
        ("Adams2019", {"parallelism": "2", "beam_size": "1"}),
        ("Anderson2021", {"parallelism": 2}),
        ("Li2018", {"parallelism": "2"}),
    ],
)
def test_halides_names_give_the_same_schedule(name, settings):
    hl.load_plugin(f"libautoschedule_{name.lower()}.so")
    found = hl.Pipeline(blur()[2]).apply_autoscheduler(AVX2, hl.AutoschedulerParams(name, settings))
    assert found.schedule_source == str(hl.Pipeline(blur()[2]).apply_autoscheduler(AVX2, TWO_CORES))
    assert (found.target, found.autoscheduler_params.name) == (AVX2, name)


@pytest.mark.parametrize("target", ["host", "host-cuda-cuda_capability_86"])
def test_settings_for_mullapudis_gpu_search_do_not_describe_the_machine(target):
    settings = {"parallelism": 4096, "last_level_cache_size": 10000, "experimental_gpu_schedule": 1}
    given, plain = hl.AutoschedulerParams("Mullapudi2016", settings), hl.AutoschedulerParams("Kallitype")
    schedules = {str(hl.Pipeline(blur()[2]).apply_autoscheduler(hl.Target(target), each)) for each in (given, plain)}
    assert len(schedules) == 1


def test_bad_settings_are_refused_and_change_nothing():
    pipeline = hl.Pipeline(blur()[2])
    before = pipeline._pipeline.loop_nest(AVX2._handle)
    for words, name, settings in [
        (["no autoscheduler named 'Best'", "Adams2019"], "Best", {}),
        (["no parameter 'beam_size'"], "Kallitype", {"beam_size": 3}),
        (["no parameter 'paralelism'"], "Adams2019", {"paralelism": 3}),
        (["parallelism must be a positive"], "Li2018", {"parallelism": "0"}),
    ]:
        with refusal(*words):
            pipeline.apply_autoscheduler(AVX2, hl.AutoschedulerParams(name, settings))
    with refusal("cannot load 'libmine.so'"):
        hl.load_plugin("libmine.so")
    with refusal("positive number of seconds"):
        pipeline.autotune(seconds=0)
    with refusal("image is not bound"):
        pipeline.autotune(seconds=1)
    assert pipeline._pipeline.loop_nest(AVX2._handle) == before


@pytest.mark.any_target
def test_autotune_reports_keeps_the_buffers_and_remembers(target):
    def tune():
        (image, _, out), lines = blur(None), []
        image.set(values)
        source = hl.Pipeline(out).autotune(target, seconds=1, sizes=hl.Buffer(into), progress=lines.append)
        return out, str(source), lines

    values, into = noise((60, 90), np.float32), np.full((60, 90), 7, np.float32)
    (out, source, lines), (_, again, later) = [tune() for _ in range(2)]
    assert lines[0].startswith("schedule 0: ") and lines[-1].startswith("kept schedule")
    assert not any("left out" in line for line in lines)
    assert again == source and len(later) == 1 and "won before" in later[0]
    same(into, 7)
    close(computed(out, 90, 60), blurred(values), 1e-4)


SCATTERED = {
    "flip": lambda b, size: b[x, y] + b[x, size - 1 - y],
    "flip across": lambda b, size: b[x, y] + b[size - 1 - x, y],
    "transpose": lambda b, size: b[x, y] + b[y, x],
    "middle row": lambda b, size: b[x, y] + b[x, size / 2],
    "half way down": lambda b, size: b[x, y] + b[x, y + size / 2],
    "zoom about the middle": lambda b, size: b[x, y] + b[x, y / 2 + size / 4],
    "fold": lambda b, size: b[x, hl.select(x % 2 == 0, y, size - 1 - y)],
    "wrap": lambda b, size: b[x, y] + b[x, (y + 1) % size],
    "warp": lambda b, size: b[x, y] + b[x, hl.clamp(hl.i32(b[x, y]), 0, size - 1)],
}


@pytest.mark.parametrize("side", [128, 3000])
@pytest.mark.parametrize("kind", SCATTERED)
def test_reads_that_lie_far_apart_do_not_repeat_work_at_any_size(kind, side):
    image, _, blurry = blur(size=None)
    image.set_estimates([(0, side)] * 2)
    pipeline = hl.Pipeline(define("far", (x, y), SCATTERED[kind](blurry, image.height())))
    pipeline.autoschedule(AVX2, [side, side])
    image.set_estimates([(0, 16_000)] * 2)
    work = re.search(r"<dt>Work</dt><dd><b>([\d.,]+)", pipeline.explain([16_000, 16_000], AVX2))
    assert float(work[1].replace(",", "")) < 2.5


def burst(frames, shape):
    """The sum of many inputs: one after another, in pairs, or all in one Func."""
    terms = [hl.Buffer(np.full((40, 40), n, np.float32)) for n in range(frames)]
    while len(terms) > 1:
        taken = terms if shape == "at once" else terms[:2]
        partial = define("partial", (x, y), sum(term[x, y] for term in taken))
        terms = [partial, *terms[2:]] if shape == "chain" else [*terms[len(taken) :], partial]
    return hl.Pipeline(terms[0])


@pytest.mark.gpu
@pytest.mark.parametrize("shape", ["chain", "pairs", "at once"])
def test_a_gpu_schedule_merges_a_burst_of_frames(shape, target):
    pipeline = burst(48, shape)
    source = str(pipeline.autoschedule(target, [40, 40]))
    assert ("on the host" in source) == (shape == "at once" and "cannot bind so many buffers" in source)
    same(results(pipeline, [40, 40], target)[0], np.full((40, 40), sum(range(48))))


@pytest.mark.parametrize(("api", "most"), [("vulkan", 8), ("opencl", 59)])
def test_a_long_sum_is_cut_into_few_kernels_that_every_device_can_bind(api, most, tmp_path):
    frames, target = most + 20, hl.Target(f"host-{api}")
    pipeline = burst(frames, "chain")
    assert "on the host" not in str(pipeline.autoschedule(target, [40, 40]))
    pipeline.compile_to_lowered_stmt(str(tmp_path / "stmt"), [], hl.StmtOutputFormat.Text, target)
    requests = re.findall(r"request \d+\(.*", (tmp_path / "stmt").read_text())
    buffers = [count for count in (request.count(".mirror") for request in requests) if count > 1]
    assert 2 <= len(buffers) <= 2 + frames // (most - 2) and max(buffers) <= most


def test_a_func_that_is_read_along_a_diagonal_is_not_computed_over_the_square():
    image, taps = hl.ImageParam(hl.UInt(8), 2, "image"), hl.RDom([(0, 3)])
    costly = define("costly", (x, y), hl.sum(image[x + taps.x, y]))
    pipeline = hl.Pipeline(define("diagonal", x, costly[x, x] + costly[x + 1, x]))
    source = str(pipeline.autoschedule(AVX2, [24]))
    assert "compute_root" not in source and "outermost" not in source


def box_sums():
    image, taps = hl.ImageParam(hl.Int(32), 2, "image"), hl.RDom([(0, 3), (0, 3)])
    values = np.random.default_rng(0).integers(0, 100, (2002, 2002), dtype=np.int32)
    image.set(hl.Buffer(values))
    sums = define("sums", (x, y), hl.sum(image[x + taps.x, y + taps.y], "window"))
    return sums, sum(values[j : j + 2000, i : i + 2000] for i in range(3) for j in range(3))


@pytest.mark.parametrize(("count", "is_parallel"), [(100, False), (9001, True)])
def test_a_few_points_along_a_curve_do_not_bring_the_whole_image(count, is_parallel):
    sums, expected = box_sums()
    pipeline = hl.Pipeline(define("curve", x, sums[x * x % 2000, x * 7 % 1999]).set_estimates([(0, count)]))
    source = pipeline.apply_autoscheduler(hl.get_host_target(), TWO_CORES).schedule_source
    assert "compute_" not in source and ("parallel(" in source) == is_parallel
    steps = np.arange(count)
    assert np.array_equal(pipeline.realize([count]), expected[steps * 7 % 1999, steps * steps % 2000])


def test_a_few_points_that_data_chooses_are_read_from_an_image_that_is_computed_once():
    # With no schedule, each would bring all that the clamps allow.
    sums, _ = box_sums()
    places = hl.ImageParam(hl.Int(32), 2, "places")
    out = define("samples", x, sums[hl.clamp(places[x, 0], 0, 1999), hl.clamp(places[x, 1], 0, 1999)])
    assert "compute_" in str(hl.Pipeline(out).autoschedule(AVX2, [100]))


@pytest.mark.parametrize("tiles", [1, 64])
def test_a_histogram_that_is_then_scanned_is_still_counted_in_shared_memory(tiles):
    image, r, step = hl.ImageParam(hl.UInt(8), 2, "image"), hl.RDom([(0, 100_000)]), hl.RDom([(1, 255)])
    counts = define("counts", (x, y), 0)
    counts[hl.i32(image[r.x, y]), y] += 1
    below = define("below", (x, y), counts[x, y])
    below[step.x, y] += below[step.x - 1, y]
    out = define("out", (x, y), below[hl.i32(image[x, y]), y])
    source = str(hl.Pipeline(out).autoschedule(CUDA, [100_000, tiles]))
    assert "# counts_intm: shared by each block of the copy of counts_intm" in source
    assert ("split_scan" in source) == (tiles > 1)


def test_a_value_that_is_never_read_brings_no_work_with_it():
    image, _, blurry = blur()
    pair = hl.Func("pair")
    pair[x, y] = (blurry[x, y], hl.exp(hl.sin(image[x, y])))
    pipeline = hl.Pipeline(define("second", (x, y), sum(pair[x + i, y + i][1] for i in range(5))))
    assert "# pair: inlined" in str(pipeline.autoschedule(AVX2, [1000, 1000]))


@pytest.mark.parametrize("target", [AVX2, CUDA], ids=["cpu", "gpu"])
def test_a_long_chain_is_fused_from_end_to_end(target):
    image = hl.ImageParam(hl.Float(32), 2, "image")
    func = hl.BoundaryConditions.repeat_edge(image)
    for index in range(200):
        dx, dy = index % 2, 1 - index % 2
        func = define(f"step{index}", (x, y), (func[x - dx, y - dy] + func[x, y] + func[x + dx, y + dy]) / 3)
    source = str(hl.Pipeline(func).autoschedule(target, [3000, 2000]))
    at_root = [int(index) for index in re.findall(r"# step(\d+): at the root", source)]
    for first in range(0, 200, 50):
        assert sum(first <= index < first + 50 for index in at_root) <= 20


@pytest.mark.parametrize("size", [(512, 256), (1920, 1080)])
def test_the_printed_repetition_is_what_runs(capfd, size):
    image, across, out = blur(size)
    image.set(hl.Buffer(noise(size[::-1], np.float32)))
    pipeline = hl.Pipeline(out)
    source = pipeline.apply_autoscheduler(AVX2, TWO_CORES).schedule_source
    reason = re.search(r"# across: .*", source)[0]
    said = re.search(r"about ([\d.]+) times", reason)
    assert said or "few points if any are computed twice" in reason
    across.trace_stores()
    pipeline.realize(list(size))
    stores = re.findall(r"Store across\..* = (.*)", "".join(capfd.readouterr()))
    times = sum(values.count(",") + 1 for values in stores) / (size[0] * (size[1] + 6))
    assert times == pytest.approx(float(said[1]) if said else 1, abs=0.06)
