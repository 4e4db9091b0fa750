"""realize, Params, Callables, bounds queries, messages, and many runs in one process."""

import ctypes
import gc
import inspect
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import computed, define, noise, refusal, same, x, xi, y

import kallitype as hl


@pytest.fixture
def stencil():
    image, gain = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "gain")
    return define("out", x, (image[x] + image[x + 2]) * gain), image, gain


def test_realizing_into_buffers():
    f = define("f", (x, y), (x + 10 * y, hl.u8(y)))
    first, second = hl.Buffer(hl.Int(32), [2, 2]), hl.Buffer(hl.UInt(8), [2, 2])
    for each in (first, second):
        each.set_min([3, 5])
    assert f.realize([first, second]) is None
    same([first, second], [[[53, 54], [63, 64]], [[5, 5], [6, 6]]])


def test_arrays_serve_as_buffers(stencil):
    out, image, gain = stencil
    image.set(np.arange(5, dtype=np.int32))
    gain.set(np.int16(2))
    got = np.zeros((1, 3), np.int32)
    define("rows", (x, y), out[x]).realize(got)
    same(got, [[4, 8, 12]])
    same(out.realize(sizes=(1,), target=hl.Target()), [4])


def test_an_array_of_integers_is_sizes_only_where_it_cannot_be_filled():
    line, point = define("line", x, x + 5), define("point", (), (7, 8))
    for size in (1, 3):
        got = np.full(size, 2, np.int32)
        assert line.realize(got) is None
        same(got, range(5, 5 + size))
    with refusal("int32", "int64"):
        line.realize(np.array([2]))
    same(define("table", (x, y), line[x]).realize(np.array([2, 1])), [[5, 6]])
    same(line.realize([np.array(2)]), [5, 6])
    pair = [np.zeros((), np.int32), np.zeros((), np.int32)]
    point.realize(pair)
    same(pair, [7, 8])


def test_memoized_values_can_be_evicted_and_limited(capsys):
    kept = define("kept", x, hl.print(x)).compute_root().memoize(hl.EvictionKey(-7))
    out = define("out", x, kept[x] + 1)

    def is_computed():
        same(computed(out, 1), [1])
        return bool(capsys.readouterr().out)

    assert is_computed()
    hl.release_cached_memory()
    hl.evict_memoized(7)
    assert not is_computed()
    hl.evict_memoized(-7)
    assert is_computed()
    try:
        hl.set_memoization_limit(0)
        assert is_computed() and is_computed()
    finally:
        hl.set_memoization_limit(64 << 20)
    with refusal("negative"):
        hl.set_memoization_limit(-1)


def test_outputs_of_different_shapes():
    line = define("line", x, x).compute_root()
    table = define("table", (x, y), line[x] * line[y])
    outputs = [hl.Buffer(hl.Int(32), [4]), hl.Buffer(hl.Int(32), [3, 2])]
    pipeline = hl.Pipeline([line, table])
    pipeline.realize(outputs)
    same(outputs[0], range(4))
    same(outputs[1], [[0, 0, 0], [0, 1, 2]])
    assert [each.name() for each in (*pipeline.outputs(), pipeline.get_func(0))] == ["line", "table", "line"]


def test_new_buffers_suit_the_schedule_and_constraints():
    same(computed(define("f", x, x).split(x, x, xi, 4, hl.TailStrategy.RoundUp), 6), range(6))
    same(computed(define("f", x, x).vectorize(x, 8), 3), range(3))
    same(computed(define("f", x, x).bound(x, 0, 8), 6), range(6))
    f = define("f", (x, y), x + y)
    f.output_buffer().dim(0).set_stride(3).dim(1).set_stride(1).set_extent(3)
    assert f.realize([4, 3]).dim(0).stride() == 3


def test_changes_take_effect_without_asking():
    image = hl.ImageParam(hl.Int(32), 1, "image")
    image.set(hl.Buffer(noise(8)))
    f = define("f", x, image[x])
    pipeline = hl.Pipeline(f)
    pipeline.realize(hl.Buffer(hl.Int(32), [6]))
    f.bound(x, 0, 4)
    with refusal("f"):
        pipeline.realize(hl.Buffer(hl.Int(32), [6]))
    same(computed(pipeline, 4), noise(8)[:4])
    image.dim(0).set_extent(9)
    with refusal("image", "9"):
        pipeline.realize([4])


def test_bad_arguments(stencil):
    out, image, gain = stencil
    with refusal("gain"):
        out.realize([4])
    gain.set(1)
    with refusal("image", "not bound"):
        out.realize([4])
    with refusal("image", "int32", "float32"):
        image.set(hl.Buffer(hl.Float(32), [6]))
    for words, source, destination in [
        (["image", "5"], [5], [4]),
        (["image", "dimensions"], [6, 6], [4]),
        (["out", "dimensions"], [6], [4, 4]),
        (["out", "uint8"], [6], hl.Buffer(hl.UInt(8), [4])),
        (["output buffers"], [6], [hl.Buffer(hl.Int(32), [4])] * 2),
        (["-1"], [6], [-1]),
    ]:
        image.set(hl.Buffer(hl.Int(32), source))
        with refusal(*words):
            out.realize(destination)
    with pytest.raises(TypeError, match=r"\[4\]"):
        out.realize(4)
    with refusal("nothing", "no definition"):
        hl.Func("nothing").realize([1])
    same(computed(out, 4), [0] * 4)


def test_an_error_gives_the_line_of_its_cause():
    producer = define("producer", x, x)
    consumer = define("consumer", x, producer[x])
    line = inspect.currentframe().f_lineno + 1
    producer.compute_at(consumer, y)
    with refusal(f"{__file__}:{line}: ", "producer", "consumer"):
        consumer.realize([4])
    with refusal(f"{__file__}:{line + 4}: ", "consumer", "y"):
        consumer.vectorize(y, 4)


@pytest.mark.parametrize(
    ("type", "value"),
    [
        (hl.Bool(), True),
        (hl.Int(8), -128),
        (hl.UInt(32), 2**32 - 1),
        (hl.Int(64), -(2**63)),
        (hl.UInt(64), 2**64 - 1),
        (hl.Float(16), 0.375),
        (hl.Float(32), 0.5),
        (hl.Float(64), 0.1),
    ],
    ids=str,
)
def test_a_param_keeps_its_value(type, value):
    param = hl.Param(type, value)
    assert hl.evaluate(param) == param.parameter().scalar() == value


def test_param_ranges():
    index = hl.Param(hl.Int(32), "index", 2)
    index.set_range(0, 3)
    f = define("f", (), hl.Buffer(np.arange(4) * 2)[index])
    assert (f.realize()[()], hl.evaluate(index.max_value())) == (4, 3)
    index.set(4)
    with refusal("index", "4"):
        f.realize()
    with refusal("1.5", "int32"):
        index.set(1.5)


def test_parameter_describes_either_kind(stencil):
    out, image, gain = stencil
    image.set_estimates([(0, 100)]).set_host_alignment(16).dim(0).set_min(0)
    gain.set_estimate(3)
    described = image.parameter()
    assert (described.name(), described.is_buffer(), described.dimensions(), described.host_alignment()) == (
        "image",
        True,
        1,
        16,
    )
    assert described.min_constraint(0).defined() and not described.extent_constraint(0).defined()
    assert hl.evaluate((described.extent_constraint_estimate(0), gain.parameter().estimate())) == (100, 3)
    assert described.same_as(image.parameter()) and not described.same_as(gain.parameter())
    kinds = [(each.name, each.kind, each.dimensions) for each in out.infer_arguments()]
    assert kinds == [("image", hl.ArgumentKind.InputBuffer, 1), ("gain", hl.ArgumentKind.InputScalar, 0)]


def test_requirements(stencil):
    out, image, gain = stencil
    image.set(hl.Buffer(noise(6)))
    gain.set(-3)
    pipeline = hl.Pipeline(out)
    pipeline.realize([4])
    pipeline.add_requirement(gain > 0, "the gain is", gain)
    with refusal("the gain is -3"):
        pipeline.realize([4])
    f = define("f", x, hl.require(x < 3, x, "too far:", x))
    same(computed(f, 3), range(3))
    with refusal("too far: 3"):
        f.realize([4])


def test_callable(stencil):
    out, image, gain = stencil
    unused = hl.Param(hl.Float(32), "unused")
    call = out.compile_to_callable([gain, image, unused])
    data, got = noise(6), np.zeros(4, np.int32)
    for factor, run in enumerate(
        [
            lambda: call(1, data, 0.5, got),
            lambda: call(2, hl.Buffer(data), 0, hl.Buffer(got)),
            lambda: call(3, out=got, unused=1, image=data),
            lambda: out.compile_to_callable(out.infer_arguments())(data, np.int8(4), got),
        ],
        start=1,
    ):
        assert run() is None
        same(got, (data[:4] + data[2:]) * factor)
    for words, run in [
        (["out"], lambda: call(1, data, 0)),
        (["at most 4"], lambda: call(1, data, 0, got, got)),
        (["gain", "more than once"], lambda: call(1, data, 0, got, gain=1)),
        (["unknown", "other"], lambda: call(1, data, 0, other=got)),
        (["gain", "1.5"], lambda: call(1.5, data, 0, got)),
        (["gain", "int32"], lambda: call(data, data, 0, got)),
        (["image", "Buffer"], lambda: call(1, None, 0, got)),
        (["image", "int64"], lambda: call(1, np.arange(6), 0, got)),
        (["gain", "list of arguments"], lambda: out.compile_to_callable([image])),
    ]:
        with refusal(*words):
            run()


def test_an_output_may_be_the_input():
    image = hl.ImageParam(hl.Int(32), 1)
    data = np.arange(8, dtype=np.int32)
    define("f", x, image[7 - x]).compile_to_callable([image])(data, data)
    same(data, range(7, -1, -1))


def test_a_query_reports_the_shape_that_the_output_must_have():
    source = hl.ImageParam(hl.Int(32), 1, "source")
    out = define("out", x, source[x + 1])
    out[x] += 3
    out.update().vectorize(x, 4)
    out.output_buffer().dim(0).set_min(0)
    query = hl.Buffer.make_bounds_query(hl.Int(32), [7])
    query.set_min([2])
    out.infer_input_bounds(query)
    assert [(each.dim(0).min(), each.dim(0).extent()) for each in (query, source.get())] == [(0, 12), (1, 12)]
    same(computed(out, 9), [3] * 9)


def test_infer_input_bounds(stencil):
    out, image, gain = stencil
    gain.set(1)
    assert not image.get().defined()
    out.infer_input_bounds([10])
    assert (image.get().left(), image.get().width()) == (0, 12)
    image.get().fill(1)
    same(computed(out, 10), [2] * 10)
    image.reset()
    out.infer_input_bounds(hl.Buffer(hl.Int(32), [3]).translated(0, 5))
    assert (image.get().left(), image.get().width()) == (5, 5)


def test_bounds_queries(stencil):
    out, image, gain = stencil
    gain.set(1)
    result = hl.Buffer(hl.Int(32), [4]).translated(0, -1)
    for ask in (
        lambda query: (image.set(query), out.realize(result)),
        lambda query: out.compile_to_callable([image, gain])(query, 1, result),
    ):
        query = hl.Buffer.make_bounds_query(hl.Int(32), [0])
        ask(query)
        assert (query.left(), query.width()) == (-1, 6)


def test_print(capsys):
    f = define("f", x, hl.print(x * 2, "at", x, hl.f32(x) / 4) + hl.print_when(x == 1, 0, "once"))
    same(computed(f, 2), [0, 2])
    assert sorted(capsys.readouterr().out.splitlines()) == ["0 at 0 0.000000", "0 once", "2 at 1 0.250000"]


def test_print_from_many_threads(capsys):
    define("f", x, hl.print(x)).parallel(x).realize([50])
    assert sorted(map(int, capsys.readouterr().out.split())) == list(range(50))


def test_tracing(capsys):
    producer = define("producer", x, x * 2).compute_root().trace_loads().trace_realizations()
    define("consumer", x, producer[x] + 1).trace_stores().realize([2])
    lines = capsys.readouterr().out.splitlines()
    wanted = ["Begin realization producer.0(0, 2)", "Load producer.0(1) = 2", "Store consumer.0(1) = 3"]
    assert [line for line in lines if line in wanted] == wanted


def test_a_vector_is_traced_on_one_line(capsys):
    define("f", x, x * 2).bound(x, 0, 4).vectorize(x, 4).trace_stores().realize([4])
    assert "Store f.0(<0, 1, 2, 3>) = <0, 2, 4, 6>" in capsys.readouterr().out.splitlines()


def test_the_feature_debug_prints_the_arguments(capsys, target):
    define("f", x, x * hl.Param(hl.Int(32), "gain", 3)).realize([5], target.with_feature(hl.TargetFeature.Debug))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Entering Pipeline f") and lines[-1] == "Exiting Pipeline f"
    assert lines[1:-1] == [" Input int32 gain: 3", " Output Buffer f: int32 (min 0, extent 5)"]


def test_print_loop_nest(capsys):
    producer = define("producer", (x, y), x + y)
    consumer = define("consumer", (x, y), producer[x, y]).parallel(y)
    producer.compute_at(consumer, y)
    consumer.print_loop_nest()
    starts = [line.split()[0].partition("(")[0] for line in capsys.readouterr().out.splitlines()]
    assert [word for word in starts if word != "for"] == [
        "produce",
        "parallel",
        "produce",
        "producer",
        "consume",
        "consumer",
    ]


def test_lowered_statement(tmp_path):
    f = define("a<b", x, x * 12345)
    f.compile_to_lowered_stmt(tmp_path / "text", [])
    f.compile_to({hl.OutputFileType.stmt_html: str(tmp_path / "page")}, [], "f")
    assert "12345" in (tmp_path / "text").read_text()
    assert "a&lt;b" in (tmp_path / "page").read_text()


def test_an_update_that_was_left_unscheduled_warns():
    f = define("f", x, x)
    f[x] += 1
    with pytest.warns(RuntimeWarning, match="unscheduled"):
        f.vectorize(x, 4).realize([8])
    f.update().unscheduled()
    same(computed(f, 8), range(1, 9))


SHIFT = """
#include <stdint.h>
typedef struct { int32_t min, extent, stride, flags; } Dim;
typedef struct { uint64_t device; void *api; int32_t *host; uint64_t flags; int32_t type, rank; Dim *dim; } Buffer;

int kallitype_test_shift(Buffer *in, int32_t by, Buffer *out) {
    if (!in->host) {
        in->dim->min = out->dim->min + by;
        in->dim->extent = out->dim->extent;
    } else if (out->host) {
        for (int i = 0; i < out->dim->extent; i++) out->host[i] = in->host[out->dim->min + i + by - in->dim->min];
    }
    return by < 0;
}
"""


def test_an_extern_stage(tmp_path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "shift.so"], input=SHIFT.encode(), check=True
    )
    ctypes.CDLL(tmp_path / "shift.so", ctypes.RTLD_GLOBAL)
    by, shifted = hl.Param(hl.Int(32), "by", 3), hl.Func("shifted")
    shifted.define_extern("kallitype_test_shift", [define("squares", x, x * x).compute_root(), by], hl.Int(32), 1)
    out = define("out", x, shifted.compute_root()[x + 1])
    assert (shifted.is_extern(), shifted.extern_function_name()) == (True, "kallitype_test_shift")
    same(computed(out, 3), [16, 25, 36])
    by.set(-1)
    with refusal("shifted"):
        out.realize([3])
    missing = hl.Func("missing")
    missing.define_extern("no_such_function", [], [hl.Int(32)], [x])
    with refusal("no_such_function"):
        missing.realize([1])


def test_checking_every_access(monkeypatch):
    monkeypatch.setenv("KALLITYPE_CHECK", "1")
    keys = hl.Buffer(np.array([1, 9], np.int32))
    table = define("table", x, x).compute_root()
    with refusal("table", "9"):
        define("f", x, table[hl.unsafe_promise_clamped(keys[x], 0, 3)]).realize([2])


def test_threads_compile_and_run_at_once():
    image, gain = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32))
    shared = define("shared", x, image[x] * gain).parallel(x, 8).compile_to_callable([image, gain])

    def work(factor):
        got = np.zeros(64, np.int32)
        shared(computed(define("own", x, x + factor).parallel(x, 8), 64), factor, got)
        return got

    with ThreadPoolExecutor(4) as pool:
        same(list(pool.map(work, range(8))), [(np.arange(64) + factor) * factor for factor in range(8)])


def test_python_runs_while_a_pipeline_does(monkeypatch):
    class Waits:
        """Stands for stdout, and hands each line to another Python thread before it returns."""

        def write(self, text):
            helper = threading.Thread(target=seen.append, args=[threading.get_ident()])
            helper.start()
            helper.join()

    # A worker can print only if the caller, which waits for it, has let go of the interpreter.
    seen = []
    monkeypatch.setattr(sys, "stdout", Waits())
    define("f", x, hl.print(x)).parallel(x).realize([64])
    assert len(seen) == 64


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_compiles_and_runs():
    f = define("f", x, x).parallel(x, 4)
    f.realize([64])
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = int(computed(f, 64).sum() + computed(define("g", x, -x).parallel(x, 4), 64).sum() != 0)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_nothing_is_left_behind(stencil):
    out, image, gain = stencil
    call, data, got = out.compile_to_callable([image, gain]), noise(6), np.zeros(4, np.int32)
    counts = sys.getrefcount(data), sys.getrefcount(got)
    for _ in range(100):
        call(data, 1, got)
        with pytest.raises(hl.HalideError):
            call(data[:5], 1, got)
    gc.collect()
    assert (sys.getrefcount(data), sys.getrefcount(got)) == counts

    alive, r = weakref.ref(data), hl.RDom([(0, 4)])
    total = define("total", x, 0)
    total[x] += hl.Buffer(data)[r]
    total.update().rfactor(r, y).compute_root()
    define("last", x, total[x]).realize([1])
    total.in_()
    del data, total
    assert alive() is None
