"""What would grow exponentially is refused, with a way out that works."""

import numpy as np
import pytest

import kallitype as hl

x, y = hl.Var("x"), hl.Var("y")


def pyramid(levels):
    funcs = [hl.BoundaryConditions.repeat_edge(hl.Buffer(np.ones((64, 64), np.float32)))]
    for n in range(levels):
        across, down = hl.Func(f"across{n}"), hl.Func(f"down{n}")
        across[x, y] = sum(w * funcs[-1][2 * x + i - 1, y] for i, w in enumerate((1, 3, 3, 1))) / 8
        down[x, y] = sum(w * across[x, 2 * y + i - 1] for i, w in enumerate((1, 3, 3, 1))) / 8
        funcs += [across, down]
    return funcs


def test_an_inlined_pyramid_is_refused_until_its_levels_have_a_place():
    funcs = pyramid(9)
    with pytest.raises(hl.HalideError, match=r"operations to down8, .* computes repeat_edge .* compute_root"):
        funcs[-1].realize([1, 1])
    for level in funcs[2::2]:
        level.compute_root()
    assert funcs[-1].realize([1, 1])[0, 0] == 1


def test_inlining_into_coordinates_has_the_same_limit():
    table = hl.Buffer(np.arange(256, dtype=np.uint8))
    step = hl.BoundaryConditions.repeat_edge(table)
    for n in range(40):
        before, step = step, hl.Func(f"step{n}")
        step[x] = table[before[2 * x] + before[2 * x + 1]]
    with pytest.raises(hl.HalideError, match=r"operations to step\d+, .* compute_root"):
        step.realize([4])


def test_a_long_inlined_chain_is_no_copy_and_so_has_no_limit():
    step = hl.Func()
    step[x] = x
    for _ in range(2000):
        before, step = step, hl.Func()
        step[x] = before[x + 1] ^ 1
    assert list(np.array(step.realize([3]))) == [2000, 2001, 2002]


def test_unrolled_loops_inside_each_other_are_refused():
    inner, funcs = hl.Var("inner"), [hl.Func("leaf")]
    funcs[0][x] = x
    for _ in range(24):
        half = hl.Func()
        half[x] = funcs[-1][2 * x] + funcs[-1][2 * x + 1]
        funcs[-1].compute_at(half.split(x, x, inner, 2).unroll(inner), inner)
        funcs.append(half)
    with pytest.raises(hl.HalideError, match=r"unrolling would add .* most of all to .* compute_root"):
        funcs[-1].compile_jit()


def test_each_copy_of_an_unrolled_mux_counts_as_one_choice():
    table = hl.Func("table")
    table[x] = hl.mux(x, [x * place for place in range(3000)])
    np.testing.assert_array_equal(table.bound(x, 0, 3000).unroll(x).realize([3000]), np.arange(3000) ** 2)


def test_unrolling_counts_the_size_of_what_it_copies():
    image, box = hl.ImageParam(hl.Float(32), 2), hl.Func("box")
    box[x, y] = sum(image[x + i, y + j] for i in range(24) for j in range(24))
    with pytest.raises(hl.HalideError, match="most of all to box, and the limit is 2000000"):
        box.unroll(x, 64).unroll(y, 64).compile_jit()


def test_a_func_memoized_by_rows_reads_its_input_once_in_a_call():
    """Reading all 16 MB for each of the rows would take many minutes."""
    rows = np.ones((16_384, 256), np.float32)
    doubled, out = hl.Func("doubled"), hl.Func("out")
    doubled[x, y] = hl.Buffer(rows)[x, y] * 2
    out[x, y] = doubled[x, y] + 1
    doubled.compute_at(out, y).memoize()
    for row in (0, 16_383):
        rows[row, 5] += 1
        assert np.array_equal(out.realize([256, 16_384]), rows * 2 + 1)


def test_a_memoized_strip_is_found_again_whatever_lies_beside_it(capsys):
    image = np.ones((4, 64), np.int32)
    noisy, out = hl.Func("noisy"), hl.Func("out")
    noisy[x, y] = hl.print(hl.Buffer(image[:, :2])[x, y])
    out[x, y] = noisy[x, y]
    noisy.compute_root().memoize()

    def points_computed():
        assert np.array_equal(out.realize([2, 4]), image[:, :2])
        return capsys.readouterr().out.count("\n")

    assert points_computed() == 8
    image[1, 30] = 5
    assert points_computed() == 0
    image[3, 1] = 5
    assert points_computed() == 8
