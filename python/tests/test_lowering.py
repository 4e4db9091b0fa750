"""What lowering makes of a schedule, counted in the lowered statement, and that the values stay right."""

import re

import numpy as np
import pytest
from support import computed, define, noise, same, x, xi, xo, y, yi, yo

import kallitype as hl


@pytest.fixture
def lowered(tmp_path):
    def text(func, *arguments):
        path = tmp_path / "lowered.stmt"
        func.compile_to_lowered_stmt(
            str(path), list(arguments), hl.StmtOutputFormat.Text, hl.Target("x86-64-linux-avx2")
        )
        return path.read_text().partition("body:")[2]

    return text


def stores(body, name):
    return [line for line in body.splitlines() if re.match(rf"\s*{name}\[.*\] = ", line)]


def clamped_stencil(image):
    padded = hl.BoundaryConditions.repeat_edge(image)
    return define("out", (x, y), padded[x - 2, y - 1] + 3 * padded[x + 1, y + 1])


@pytest.mark.parametrize("tail", [hl.TailStrategy.ShiftInwards, hl.TailStrategy.GuardWithIf])
def test_a_clamped_stencil_has_one_dense_body_and_one_scalar_border(lowered, tail):
    image = hl.ImageParam(hl.Int(32), 2, "image")
    out = clamped_stencil(image).vectorize(x, 8, tail)
    interior, border = stores(lowered(out, image), "out")
    assert interior.count("; 8]") == 2 and "min(" not in interior and "shuffle" not in interior
    assert "; 8]" not in border
    for width in (8, 10, 11, 16, 19, 27, 40):
        data = noise((5, width))
        image.set(hl.Buffer(data))
        wide = np.pad(data, 2, "edge")
        same(computed(out, width, 5), wide[1:-3, :-4] + 3 * wide[3:-1, 3:-1])


@pytest.mark.parametrize(
    "clamped", [lambda last: hl.clamp(x - 1, 0, last), lambda last: hl.min(x + 1, last), lambda last: hl.max(x - 1, 0)]
)
def test_a_plain_clamp_is_partitioned_like_a_boundary_condition(lowered, clamped):
    image = hl.ImageParam(hl.Int(32), 1, "image")
    out = define("out", x, image[clamped(image.width() - 1)]).vectorize(x, 8)
    interior = stores(lowered(out, image), "out")[0]
    assert "; 8]" in interior and "min(" not in interior and "max(" not in interior


def test_a_shifted_tail_shares_the_body_and_stays_out_of_its_addresses(lowered):
    image = hl.ImageParam(hl.Int(32), 1, "image")
    out = define("out", x, image[x] * 2).vectorize(x, 8)
    (store,) = stores(lowered(out, image), "out")
    assert "min(" not in store


def test_a_sliding_stage_computes_each_row_once_in_folded_storage(lowered, capfd):
    rows = define("rows", (x, y), x + 10 * y).store_root().trace_stores()
    out = define("out", (x, y), rows[x, y - 1] + rows[x, y + 1])
    rows.compute_at(out, y)
    same(computed(out, 2, 6), 2 * np.arange(2) + 20 * np.arange(6)[:, None])
    assert "".join(capfd.readouterr()).count("Store rows") == 2 * 8
    assert re.search(r"allocate rows: int32\[[^\]]+, 4\]", lowered(out))


def test_a_transposition_loads_whole_vectors(lowered):
    image = hl.ImageParam(hl.Float(32), 2, "image")
    out = define("out", (x, y), image[y, x]).tile(x, y, xi, yi, 8, 8).vectorize(xi).unroll(yi)
    loads = set(re.findall(r"image\[[^\]]*\]", lowered(out, image)))
    assert len(loads) == 16 and all("; 4" in load for load in loads)
    data = noise((19, 21), np.float32)
    image.set(hl.Buffer(data))
    same(computed(out, 19, 21), data.T)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("taps", [2, 3, 4, 7, 16])
def test_neighbouring_table_entries_and_strided_taps_are_right(dtype, taps):
    table, keys = noise(64 * taps + 300, dtype), noise(64, np.uint8)
    entries, key = hl.Buffer(table), hl.i32(hl.Buffer(keys)[x])
    for at, where in ((key, keys.astype(int)), (taps * x, taps * np.arange(64))):
        out = define("out", x, tuple(entries[at + tap] for tap in range(taps))).vectorize(x, 32)
        for tap, got in enumerate(computed(out, 64)):
            same(got, table[where + tap])


def test_interleaved_channels_are_one_store(lowered):
    channel = hl.Var("channel")
    out = define("out", (channel, x), hl.u8(x * 3 + channel)).bound(channel, 0, 3).unroll(channel).vectorize(x, 16)
    out.output_buffer().dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    assert len(stores(lowered(out), "out")) == 1
    same(computed(out, 3, 50).ravel(), np.arange(150))


def test_upsampling_needs_no_gather(lowered):
    image = hl.ImageParam(hl.Float(32), 1, "image")
    out = define("out", x, image[x // 2]).vectorize(x, 8)
    assert [load.endswith("; 4]") for load in re.findall(r"image\[[^\]]*\]", lowered(out, image))] == [True, True]


def test_the_next_rows_are_prefetched_during_the_heavy_stage(lowered):
    image = hl.ImageParam(hl.Float(32), 2, "image")
    light = define("light", (x, y), image[x, y] * 2)
    heavy = define("heavy", (x, y), sum(light[x + i, y + j] * (i + 3 * j + 2) for i in range(3) for j in range(3)))
    heavy.split(y, yo, yi, 16).vectorize(x, 8)
    light.store_at(heavy, yo).compute_at(heavy, yi).vectorize(x, 8)
    lines = lowered(heavy, image).splitlines()
    (at,) = [at for at, line in enumerate(lines) if "prefetch image" in line]
    assert lines[at - 1].lstrip().startswith("heavy[")


def test_a_guard_limits_what_inner_producers_read():
    image = hl.ImageParam(hl.Int(32), 1, "image")
    inner = define("inner", x, image[x] + 1)
    out = define("out", x, inner[x] * 2).split(x, xo, xi, 16, hl.TailStrategy.GuardWithIf)
    inner.compute_at(out, xi)
    data = noise(21)
    image.set(hl.Buffer(data))
    same(computed(out, 21), 2 * data + 2)


def test_a_guarded_fused_loop_beside_an_asynchronous_stage():
    first, second = define("first", x, x * 2), define("second", x, x + 5)
    out = define("out", x, first[x] + second[x])
    first.compute_root().async_().vectorize(x, 4, hl.TailStrategy.GuardWithIf).fuse(x, hl.Var.outermost(), xo)
    second.compute_root()
    same(computed(out, 11), 3 * np.arange(11) + 5)


@pytest.mark.parametrize(
    ("coordinate", "needed"),
    [
        (lambda p, byte: hl.select(x < p, x, p), (0, 3)),
        (lambda p, byte: hl.select(x < 2, 3 - x, x >= 10, 19 - x, x), (0, 9)),
        (lambda p, byte: hl.abs(x - 7), (0, 12)),
        (lambda p, byte: hl.absd(x, p), (0, 16)),
        (lambda p, byte: x - x % 4, (0, 16)),
        (lambda p, byte: hl.i64(x) * p / 3, (0, 19)),
        (lambda p, byte: hl.log(hl.f32(x + 1)), (0, 2)),
        (lambda p, byte: hl.i32(byte) % p, (0, 2)),
        (lambda p, byte: hl.rounding_shift_right(byte, 2), (0, 64)),
        (lambda p, byte: ~x, (-20, -1)),
    ],
)
def test_bounds_are_tight(coordinate, needed):
    image, p = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "p", 3)
    out = define("out", x, image[hl.i32(coordinate(p, hl.Buffer(noise(20, np.uint8))[x]))])
    out.infer_input_bounds([20])
    assert (image.get().dim(0).min(), image.get().dim(0).max()) == needed


def test_a_prefetch_covers_what_inner_producers_read(lowered):
    image = hl.ImageParam(hl.Int(32), 2, "image")
    inner = define("inner", (x, y), image[x, y] + 1)
    out = define("out", (x, y), inner[x, y] * 2).prefetch(image, y, y, 2)
    inner.compute_at(out, y)
    assert lowered(out, image).count("prefetch image") == 1


@pytest.mark.parametrize(
    ("align", "order"),
    [
        (hl.LoopAlignStrategy.NoAlign, "a0 a1 b1 a2 b2 a3"),
        (hl.LoopAlignStrategy.AlignStart, "a0 b1 a1 b2 a2 a3"),
        (hl.LoopAlignStrategy.AlignEnd, "a0 a1 a2 b1 a3 b2"),
    ],
)
def test_shared_loops_line_up_as_asked(align, order, capfd):
    a, b = (define(name, x, x).compute_root().trace_stores() for name in "ab")
    b.compute_with(a, x, align)
    same(computed(define("out", x, a[x] + a[x + 2] + b[x + 1]), 2), [3, 6])
    stored = re.findall(r"Store (\w)\S*\((\d)\)", "".join(capfd.readouterr()))
    assert " ".join(map("".join, stored)) == order


def test_a_stored_value_that_wraps_can_be_a_coordinate():
    wrapped = define("wrapped", x, hl.i32(1 - hl.i64(x + x))).compute_root()
    out = define("out", x, wrapped[hl.i32(hl.u8(wrapped[x]) >> 6)])
    same(computed(out, 4), [1, -5, -5, -5])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.uint64])
def test_a_constant_divisor_that_is_zero_in_one_lane_gives_zero_there(dtype):
    data = noise(4, dtype) | 1
    value = hl.Buffer(data)[x]
    divisor = hl.cast(value.type(), x)
    quotients, remainders = computed(
        define("out", x, (value / divisor, value % divisor)).bound(x, 0, 4).vectorize(x), 4
    )
    same(quotients, np.array([0, *(data[1:] // np.arange(1, 4, dtype=dtype))], dtype))
    same(remainders, np.array([0, *(data[1:] % np.arange(1, 4, dtype=dtype))], dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int32])
@pytest.mark.parametrize("lanes", [1, 8])
def test_constants_past_the_first_hundreds_stay_out_of_llvms_pool(dtype, lanes, monkeypatch, capfd):
    values, weights = (np.arange(816) % 3).astype(dtype), np.arange(-400, 2000, 3).astype(dtype)
    image, at, f = hl.Buffer(values), hl.Var("at"), hl.Func("f")
    f[at] = sum(image[at + n] * weight for n, weight in enumerate(weights))
    f.bound(at, 0, 16).vectorize(at, lanes)
    monkeypatch.setenv("KALLITYPE_DUMP", "llvm")
    np.testing.assert_array_equal(f.realize([16]), [values[n : n + 800] @ weights for n in range(16)])
    is_pooled = lanes > 1 or np.issubdtype(dtype, np.floating)
    assert (capfd.readouterr().err.count("load volatile") > 200) == is_pooled


@pytest.mark.parametrize("width", [24, 128])
def test_a_wide_tile_at_the_border_keeps_its_vectors(lowered, width):
    image = hl.ImageParam(hl.Int(32), 2, "image")
    out = clamped_stencil(image).tile(x, y, xi, yi, width, 32).vectorize(xi, 8)
    body = lowered(out, image).splitlines()
    (scalar,) = [at for at, line in enumerate(body) if stores(line, "out") and "; 8]" not in line]
    assert "for side" in [line for line in body[:scalar] if line.lstrip().startswith("for ")][-2]
    values = noise((40, 300))
    image.set(values)
    padded = np.pad(values, 2, "edge")
    same(computed(out, 300, 40), padded[1:41, :300] + 3 * padded[3:43, 3:303])


def test_a_loop_fused_over_packed_channels_is_dense(lowered):
    c, image = hl.Var("c"), hl.ImageParam(hl.Int(32), 2, "image")
    out = define("out", (c, x), image[c, x] + c).bound(c, 0, 3).fuse(c, x, xo).vectorize(xo, 8)
    for buffer in (image, out.output_buffer()):
        buffer.dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    assert all(line.count("; 8]") == 1 and "shuffle" not in line for line in stores(lowered(out, image), "out"))
    image.set(values := noise((11, 3)))
    same(computed(out, 3, 11), values + np.arange(3))
