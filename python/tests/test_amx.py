"""`MemoryType.AMXTile`. On a processor that has AVX-512 but no AMX, a C program emulates its instructions."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import computed, define, image_of, noise, printed_by, refusal, same, x, xi, y, yi

import kallitype as hl

AMX = hl.Target("x86-64-linux-avx512_sapphirerapids")
EMULATOR = Path(__file__).parent / "c" / "tiles.c"
ROWS = {
    "tdpbssd": (np.int8, np.int8),
    "tdpbsud": (np.int8, np.uint8),
    "tdpbusd": (np.uint8, np.int8),
    "tdpbuud": (np.uint8, np.uint8),
    "tdpbf16ps": (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
}
ri, rt = hl.RVar("ri"), hl.RVar("rt")
xt, yt = hl.vars("xt yt")


def factor(shape, dtype, seed):
    is_float = dtype == ml_dtypes.bfloat16
    return (noise(shape, np.int8, seed) if is_float else noise(shape, dtype, seed)).astype(dtype)


def summed(left, right):
    widen = hl.f32 if left.type().is_float() else hl.i32
    total = define("total", (x, y), widen(0))
    total[x, y] += widen(left) * widen(right)
    return total


def in_tiles(total, rows, columns, *depth):
    total.store_in(hl.MemoryType.AMXTile).vectorize(x, columns)
    update = total.update().tile(x, y, xt, yt, columns, rows).atomic()
    for lanes in (*depth, xt, yt):
        update.vectorize(lanes)
    return update


def packed_product(left, right):
    """Four tiles of sums at a time, from factors of any size."""
    a, b = image_of(left, "a"), image_of(right, "b")
    r = hl.RDom([(0, a.width())]).x
    total = summed(a[r, y], b[x, r])
    for each in total.pack_factors(x, r, ri, 4 // left.itemsize, a.type(), b.type(), 16):
        each.compute_root()
    out = define("product", (x, y), total[x, y]).tile(x, y, xi, yi, 32, 32).vectorize(xi, 16).parallel(y)
    total.compute_at(out, x).update().split(r, r, rt, 16)
    in_tiles(total, 16, 16, ri, rt).reorder(ri, rt, xt, yt, x, y, r).unroll(x).unroll(y)
    return out, [a, b]


@pytest.mark.parametrize("mnemonic", ROWS)
def test_each_instruction_multiplies_as_the_definition_does(mnemonic, tmp_path):
    left, right = factor((70, 150), ROWS[mnemonic][0], 0), factor((150, 45), ROWS[mnemonic][1], 1)
    want = left.astype(np.int64) @ right.astype(np.int64)
    out, arguments = packed_product(left, right)
    same(computed(out, 45, 70), want)

    out.compile_to_assembly(str(tmp_path / "text"), arguments, "product", AMX)
    assert mnemonic in (tmp_path / "text").read_text()
    if not hl.get_host_target().has_feature(hl.TargetFeature.AVX512_Zen4):
        pytest.skip("this processor cannot run the code around the tiles")
    out.compile_to_static_library(str(tmp_path / "product"), arguments, "product", AMX)
    printed_by(
        "cc", "-I.", EMULATOR, "product.a", "-o", "program", "-Wl,--wrap=syscall", "-lpthread", "-lm", cwd=tmp_path
    )
    (tmp_path / "factors").write_bytes(left.tobytes() + right.tobytes())
    for words, way in [([], "tiles"), (["refuse"], "vectors")]:
        assert printed_by("./program", "70", "45", "150", *words, cwd=tmp_path).strip() == way
        same(np.fromfile(tmp_path / "sums", np.int32 if left.itemsize == 1 else np.float32).reshape(70, 45), want)


@pytest.mark.parametrize(("rows", "columns", "depth"), [(2, 2, 8), (8, 8, 4), (16, 4, 32)])
def test_a_right_factor_that_comes_in_groups(rows, columns, depth, tmp_path):
    left, right = noise((32, 64), np.uint8), noise((16, 32, 4), np.int8, 1)
    r = hl.RDom([(0, 64)]).x
    total = summed(hl.Buffer(left)[r, y], hl.Buffer(right)[r % 4, x, r / 4])
    out = total.in_().tile(x, y, xi, yi, columns, rows).vectorize(xi).vectorize(yi)
    total.compute_at(out, x).update().split(r, r, ri, depth)
    in_tiles(total, rows, columns, ri).reorder(ri, xt, yt, r, x, y)
    same(computed(out, 32, 32), left.astype(int) @ right.transpose(0, 2, 1).reshape(64, 32))
    out.compile_to_assembly(str(tmp_path / "text"), [], "product", AMX)
    assert "tdpbusd" in (tmp_path / "text").read_text()
    out.compile_to_c(str(tmp_path / "text"), [], "product", AMX)


def test_a_sum_that_no_instruction_takes_is_refused():
    r = hl.RDom([(0, 16)]).x
    square = hl.Buffer(noise((16, 16), np.int16))
    total = summed(square[r, y], square[x, r])
    out = total.in_().tile(x, y, xi, yi, 16, 16)
    in_tiles(total.compute_at(out, x), 16, 16, r)
    with refusal("total is stored in AMXTile, but no product of whole tiles"):
        computed(out, 16, 16)
