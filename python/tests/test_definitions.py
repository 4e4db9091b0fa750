"""Pure definitions, updates, tuples, implicit variables, reductions and boundary conditions."""

import numpy as np
import pytest
from support import computed, define, noise, refusal, same, x, y

import kallitype as hl


def test_asking_about_a_func():
    f, r = hl.Func("asked"), hl.RDom([(2, 5)], "r")
    assert not f.defined() and f.args() == []
    f[x, y] = (x, hl.f32(y))
    f[r, y] = (r + 1, 0.5)
    assert (f.name(), f.dimensions(), f.outputs(), f.types()) == ("asked", 2, 2, [hl.Int(32), hl.Float(32)])
    assert [each.name() for each in f.args() + f.rvars()] == ["x", "y", "r$x"]
    assert (f.has_update_definition(), f.num_update_definitions(), f.is_extern()) == (True, 1, False)
    assert [len(each) for each in (f.values(), f.update_args(), f.update_values(), f.output_buffers())] == [2] * 4
    assert f.update().name() == "asked.update(0)"
    for question in (f.type, f.value, f.update_value, f.output_buffer, lambda: f.update(1)):
        with refusal("asked"):
            question()


def test_a_definition_can_be_reused():
    f = define("f", x, x * x)
    same(computed(define("g", x, f.value() + 1), 3), [1, 2, 5])


def test_declared_types_and_dimensions():
    f = hl.Func(hl.UInt(8), 2, "declared")
    assert (f.type(), f.dimensions(), f.defined()) == (hl.UInt(8), 2, False)
    with refusal("declared", "uint8", "int32"):
        f[x, y] = x
    with refusal("declared", "dimensions"):
        f[x] = hl.u8(x)
    f[x, y] = hl.u8(x + y)
    same(computed(f, 2, 2), [[0, 1], [1, 2]])


def test_no_dimensions():
    image = hl.ImageParam(hl.Int(32), 0)
    scalar = hl.Buffer.make_scalar(hl.Int(32))
    scalar[()] = 20
    image.set(scalar)
    assert define("f", (), image[()] + 1).realize()[()] == 21


def test_accumulating_into_an_undefined_func():
    r = hl.RDom([(1, 4)])
    total, product, difference, spelled = hl.funcs("total product difference spelled")
    total[x] += r * x
    product[x] *= hl.f32(r)
    difference[x] -= r
    spelled[x] = spelled[x] + 2
    same(computed(hl.Pipeline([total, product, difference, spelled]), 2), [[0, 10], [24, 24], [-10, -10], [2, 2]])


def test_adding_to_an_undefined_func_makes_one_update():
    f = hl.Func(hl.UInt(8), 1, "f")
    value = f[x] + 1
    with refusal("may never end"):
        f[x] = value + 1
    f[x] = value
    with refusal("had no definition"):
        f[x] = value
    np.testing.assert_array_equal(computed(f, 2), np.ones(2, np.uint8), strict=True)


def test_the_conditions_of_a_select_are_all_tuples_or_none():
    with refusal("all be tuples"):
        hl.select((x < 1, x < 2), (1, 2), x < 3, (3, 4), (5, 6))


def test_adding_to_a_call_does_not_update_the_func():
    f = define("f", x, x)
    value = f[x]
    value += 10
    same(computed(define("g", x, value), 2), [10, 11])
    assert not f.has_update_definition()


def test_refused_definitions():
    f, unknown, r = define("first", x, x), hl.Func("unknown"), hl.RDom([(0, 4)])
    for words, index, value in [
        (["first", "float32"], x, lambda: 0.5),
        (["first", "y"], x, lambda: y),
        (["first", "x"], x, lambda: f[x + 1]),
        (["first", "dimensions"], (x, y), lambda: 0),
        (["first", "float32"], x, lambda: f[0.5]),
        (["unknown", "no definition"], x, lambda: unknown[x] + 1),
        (["unknown", "no definition"], x, lambda: hl.sin(unknown[x])),
        (["two reduction domains"], r, lambda: hl.RDom([(0, 2)])),
    ]:
        with refusal(*words):
            f[index] = value()
    with refusal("unknown", "not a Var"):
        unknown[x + 1] = x
    same(computed(define("g", x, f[x]), 3), [0, 1, 2])
    with refusal("first", "already"):
        f[0] = 1


def test_updates_run_in_order():
    f, r = define("f", (x, y), x + y), hl.RDom([(1, 3)])
    f[3, 0] = 50
    f[x, 1] = f[x, 0] * 2
    f[r, y] += f[r - 1, y]
    want = np.add.outer(np.arange(3), np.arange(5))
    want[0, 3] = 50
    want[1] = want[0] * 2
    want[:, :4] = want[:, :4].cumsum(1)
    same(computed(f, 5, 3), want)


def test_where():
    f, r = define("f", (x, y), 0), hl.RDom([(0, 7), (0, 7)])
    r.where((r.x - 3) ** 2 + (r.y - 3) ** 2 <= 9)
    r.where(r.x != r.y)
    f[r.x, r.y] = 1
    j, i = np.mgrid[:7, :7]
    same(computed(f, 7, 7), ((i - 3) ** 2 + (j - 3) ** 2 <= 9) & (i != j))
    with refusal("already"):
        r.where(r.x > 0)


def test_where_narrows_what_is_read():
    f, r = define("f", x, 0), hl.RDom([(0, 100)])
    r.where(r == x + 1)
    f[x] += hl.Buffer(np.arange(4, dtype=np.int32))[r]
    same(computed(f, 3), [1, 2, 3])


def test_a_tuple_of_no_dimensions_updates_at_once():
    fibonacci, r = define("fibonacci", (), (0, 1)), hl.RDom([(0, 10)])
    fibonacci[()] = (fibonacci[()][1] + 0 * r, fibonacci[()][0] + fibonacci[()][1])
    assert computed(fibonacci) == (55, 89)


def test_domains_of_buffers():
    data = noise((3, 5))
    buffer, image = hl.Buffer(data), hl.ImageParam(hl.Int(32), 2)
    buffer.set_min([10, -4])
    image.set(buffer)
    for source in (buffer, image):
        r = hl.RDom(source)
        assert len(r) == r.dimensions() == 2 and r[1].name() == r.y.name() and r.same_as(r)
        assert hl.evaluate((hl.sum(source[r.x, r.y]), r.x.min(), r.y.extent())) == (data.sum(), 10, 3)


def test_inline_reductions():
    data = noise((4, 6)) % 7
    source, r = hl.Buffer(data), hl.RDom([(0, 6)])
    row = source[r, y]
    values = (hl.sum(row), hl.product(row), hl.minimum(row), hl.maximum(r, row, "top"), hl.sum(r, y))
    want = [data.sum(1), data.prod(1), data.min(1), data.max(1), 6 * np.arange(4)]
    same(computed(define("f", y, values), 4), want)
    both = (*hl.argmin(row), *hl.argmax(row))
    same(computed(define("f", y, both), 4), [data.argmin(1), data.min(1), data.argmax(1), data.max(1)])


def test_tuples():
    pair = define("pair", x, (x, x * 10))
    swapped = define("swapped", x, (pair[x][1], pair[x][0]))
    same(computed(define("copy", x, swapped[x]), 3), [[0, 10, 20], [0, 1, 2]])
    assert (len(pair[x]), pair[x].size(), pair[x][1].index()) == (2, 2, 1)
    for misuse in (lambda: pair[x][2], lambda: pair[x] + 1, lambda: hl.sin(pair[x])):
        with refusal("pair"):
            misuse()


def test_tuples_unpack_and_accumulate():
    r, moments = hl.RDom([(0, 4)]), hl.Func("moments")
    moments[x] += (r, r * r)
    moments[x] *= (2, x)
    moments[x][0] += 100
    first, second = moments[x]
    same(computed(define("f", x, first + second), 3), [112, 126, 140])


def test_any_sequence_is_a_tuple():
    class Complex:
        def __init__(self, real, imaginary):
            self.parts = real, imaginary

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return self.parts[index]

    f = define("f", x, Complex(x, 1))
    same(computed(define("g", Complex(x, y), hl.select(x > 0, f[x], Complex(7, y))), 2, 1), [[[7, 1]], [[0, 1]]])


def test_a_call_is_an_index():
    data = noise(9, np.uint8)
    lut, codes = define("lut", x, x * 3), define("codes", x, hl.Buffer(data)[x])
    table = hl.Buffer(np.arange(256, dtype=np.int32) * 3)
    same(computed(define("f", x, (lut[codes[x]], table[codes[x]])), 9), [data * np.int32(3)] * 2)
    seen, r = define("seen", x, hl.u8(0)), hl.RDom([(0, 9)])
    seen[codes[r]] = hl.u8(1)
    same(computed(seen, 256), np.isin(np.arange(256), data))


@pytest.mark.parametrize(
    ("coordinate", "values"),
    [
        (hl.abs(x - 4), [4, 3, 2, 1, 0, 1, 2, 3]),
        (3 - hl.i32(hl.abs(3 - hl.i32(hl.abs(x - 2)))), [2, 1, 0, 1, 2, 3, 2, 1]),
        (hl.rounding_shift_right(hl.saturating_add(hl.u8(x * 40) / 2, hl.u8(9)), 5), [0, 1, 2, 2, 3, 3, 4, 1]),
        (hl.absd(x, 2), [2, 1, 0, 1, 2, 3, 4, 5]),
        (hl.exp(hl.f32(x) / 4 + 0.125), [1, 1, 1, 2, 3, 3, 5, 6]),
        (hl.log(hl.f32(x + 1)) * 3, [0, 2, 3, 4, 4, 5, 5, 6]),
        (hl.sin(x) * 3 + 3.5, [3, 6, 6, 3, 1, 0, 2, 5]),
    ],
)
def test_coordinates_that_need_no_clamp(coordinate, values):
    same(computed(define("f", x, hl.Buffer(np.arange(7))[hl.i32(coordinate)]), 8), values)


def test_an_undefined_coordinate_skips_the_store():
    f, r = define("f", x, 0), hl.RDom([(0, 4)])
    f[hl.clamp(hl.select(r % 2 == 0, r, hl.undef(hl.Int(32))), 0, 3)] = 7
    same(computed(f, 4), [7, 0, 7, 0])


def test_implicit_variables():
    source = hl.Buffer(noise((2, 3, 4)))
    doubled = define("doubled", hl._, source[hl._] * 2)
    shifted = define("shifted", (x, hl._), doubled[x + 1, hl._] + hl._1)
    shifted[x, hl._] += 1
    assert [each.name() for each in shifted.args()] == ["x", "_0", "_1"]
    same(computed(shifted, 3, 3, 2), np.array(source)[..., 1:] * 2 + np.arange(2)[:, None, None] + 1)
    same(computed(hl.Func(source), 4, 3, 2), source)
    same(computed(hl.Func(hl._0 * 2), 2), [0, 2])
    same(computed(hl.lambda_func(x, y, x - y), 2, 2), [[0, 1], [-1, 0]])


def test_undef_leaves_the_output_alone():
    f, r = define("f", x, hl.undef(hl.Int(32))), hl.RDom([(1, 2)])
    f[r] *= 2
    data = np.arange(4, dtype=np.int32)
    f.realize(hl.Buffer(data))
    same(data, [0, 2, 4, 3])


def test_scatter_and_gather():
    f, r = define("f", x, x), hl.RDom([(0, 3)])
    f[hl.scatter([r, 5 - r])] = hl.gather([f[5 - r], f[r]])
    same(computed(f, 6), [5, 4, 3, 2, 1, 0])


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("kind", ["buffer", "image", "func"])
@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("repeat_edge", "edge"),
        ("repeat_image", "wrap"),
        ("mirror_image", "symmetric"),
        ("mirror_interior", "reflect"),
        ("constant_exterior", "constant"),
    ],
)
def test_boundary_conditions(name, mode, kind, lanes):
    data = noise((3, 5), np.uint8)
    buffer, image = hl.Buffer(data), hl.ImageParam(hl.UInt(8), 2)
    image.set(buffer)
    source, *bounds = {"buffer": [buffer], "image": [image], "func": [hl.Func(buffer), [(0, 5), (0, 3)]]}[kind]
    extended = getattr(hl.BoundaryConditions, name)(source, *[0] * (mode == "constant"), *bounds)
    f = define("f", (x, y), extended[x - 11, y - 11]).vectorize(x, lanes)
    same(computed(f, 27, 25), np.pad(data, 11, mode))


def test_a_boundary_condition_in_one_dimension():
    clamped = hl.BoundaryConditions.repeat_edge(define("f", (x, y), x + 10 * y), [(hl.Expr(), hl.Expr()), (1, 1)])
    same(computed(clamped, 2, 3), [[10, 11]] * 3)


@pytest.mark.parametrize("factored", [False, True])
def test_the_bounds_of_a_domain_can_read_a_buffer_at_each_run(factored):
    values, row = np.array([2, 5, -1], np.int8), hl.Param(hl.Int(32), "row", 1)
    lengths, f = hl.Buffer(values, "lengths"), hl.Func("f")
    r = hl.RDom([(lengths[row - 1], lengths[row] + 1)])
    f[x] = x
    f[x] += r.x
    if factored:
        f.update().split(r.x, outer := hl.RVar(), hl.RVar(), 4).rfactor(outer, y).compute_root()
    assert list(np.asarray(f.realize([2]))) == [27, 28]
    values[1] = 2
    assert list(np.asarray(f.realize([2]))) == [9, 10]
    row.set(2)
    assert list(np.asarray(f.realize([2]))) == [0, 1]
    row.set(3)
    with pytest.raises(hl.HalideError, match="reduction domain read lengths"):
        f.realize([2])
