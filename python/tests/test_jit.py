"""`jit` on NumPy's arrays."""

import functools
import pickle
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jitted import brighten, brighten_in_numpy, c, form_count, grid, halve, halve_in_numpy, photo, shear, shear_in, x, y
from numpy.testing import assert_allclose, assert_array_equal

import kallitype as hl

pytestmark = pytest.mark.any_target


def counted(function, **options):
    """A fresh function under `jit`, and a list that gets an item each time that it is traced."""
    traces = []

    @functools.wraps(function)
    def counting(*args, **kwargs):
        traces.append(args)
        return function(*args, **kwargs)

    return hl.jit(counting, **options), traces


def twice(function, *args, **kwargs):
    """The second call takes the shortcut."""
    first = function(*args, **kwargs)
    assert_array_equal(function(*args, **kwargs), first, strict=True)
    return first


LAYOUTS = {
    "plain": lambda image: image,
    "fortran": np.asfortranarray,
    "planar": lambda image: np.moveaxis(np.moveaxis(image, 2, 0).copy(), 0, 2),
    "bgr": lambda image: image[..., ::-1],
    "upside_down": lambda image: image[::-1],
    "mirrored": lambda image: image[:, ::-1],
    "crop": lambda image: image[3:-5, 7:-2],
    "every_other": lambda image: image[::2, ::2],
    "no_alpha": lambda image: np.dstack([image, image[..., :1]])[..., :3],
    "broadcast": lambda image: np.broadcast_to(image[..., :1], image.shape),
    "one_channel": lambda image: image[..., 1:2],
    "one_row": lambda image: image[:1],
    "empty": lambda image: image[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_strides_give_the_same_values(layout):
    image = layout(photo())
    result = twice(brighten, image, 1.5)
    assert_array_equal(result, brighten_in_numpy(image, 1.5), strict=True)
    assert result.flags.c_contiguous
    assert_array_equal(twice(halve, image), halve_in_numpy(image) if len(image) > 1 else halve(image), strict=True)


@pytest.mark.parametrize("name", ["plain", "fortran", "planar", "bgr", "crop", "no_alpha"])
def test_out_is_filled_and_returned(name):
    out = LAYOUTS[name](np.zeros((78, 99, 3), np.uint8))
    image = photo(*out.shape)
    for gain in (0.5, 2.0):
        assert brighten(image, gain, out=out) is out
        assert_array_equal(out, brighten_in_numpy(image, gain))


def test_out_gives_the_shape_at_every_call():
    @hl.jit
    def layers(image):
        out = hl.Func()
        out[y, x, c] = image[y, x] + c
        return out

    image = np.arange(48, dtype=np.int32).reshape(6, 8)
    for rows, depth in [(6, 3), (6, 3), (4, 2)]:
        out = layers(image, out=np.zeros((rows, 8, depth), np.int32))
        assert_array_equal(out, image[:rows, :, None] + np.arange(depth))
    with pytest.raises(hl.HalideError, match="or pass out="):
        layers(image)
    with pytest.raises(hl.HalideError, match=r"dimensions|axes"):
        layers(image, out=np.zeros_like(image))


def test_out_may_be_the_input():
    image = grid()
    expected = shear_in(np, image, 2)
    shear(image, 2.0, out=image)
    assert_allclose(image, expected)


def test_an_unsuitable_out_is_refused():
    image = photo()
    halve(image)
    with pytest.raises(hl.HalideError, match=r"shape \(35, 45, 3\), not \(30, 45, 3\)"):
        halve(image, out=np.empty((30, 45, 3), np.uint8))
    with pytest.raises(hl.HalideError, match="holds uint8, not ndarray of float32"):
        brighten(image, 1.0, out=np.empty(image.shape, np.float32))
    with pytest.raises(hl.HalideError, match="uint8"):
        halve(image, out=np.empty((35, 45, 3), np.int8))
    with pytest.raises(hl.HalideError, match="read-only"):
        brighten(image, 1.0, out=np.broadcast_to(image.copy(), image.shape))


def test_new_values_and_similar_sizes_compile_nothing():
    function, traces = counted(brighten.__wrapped__)
    for size, gain in [((300, 400), 1.5), ((301, 399), 0.25), ((280, 450), 3.0)]:
        assert_array_equal(function(photo(*size), gain), brighten_in_numpy(photo(*size), gain))
    assert (len(traces), form_count(function)) == (1, 1)
    function(photo(300, 400, 4), 1.0)
    function(np.asfortranarray(photo(300, 400)), 1.0)
    function(photo(10, 12), 1.0)
    assert (len(traces), form_count(function)) == (1, 4)
    function(photo().astype(np.uint16), 1.0)
    assert len(traces) == 2


def test_numbers_have_the_types_that_numpy_users_expect():
    scale = hl.jit(lambda values, factor: hl.lambda_func(x, values[x] * factor))
    for dtype, factor, result in [
        (np.float32, 0.1, np.float32),
        (np.float64, 0.1, np.float64),
        (np.float32, np.float32(0.1), np.float32),
        (np.uint8, 3, np.int32),
        (np.uint8, np.uint8(3), np.uint8),
        (np.float32, np.array(0.1, np.float32), np.float32),
        (np.int32, True, np.int32),
    ]:
        values = np.arange(50).astype(dtype)
        assert_array_equal(twice(scale, values, factor), values.astype(result) * factor, strict=True)
    with pytest.raises(hl.HalideError, match="factor is a int32: it cannot hold"):
        scale(np.arange(3, dtype=np.uint8), 2**40)


def test_static_arguments_are_constants():
    def smooth(values, radius, *, mode="edge", bias=None):
        extend = hl.BoundaryConditions.repeat_edge if mode == "edge" else hl.BoundaryConditions.repeat_image
        total = sum(extend(values)[x + i] for i in range(-radius, radius + 1))
        return hl.lambda_func(x, total if bias is None else total + bias)

    function, traces = counted(smooth, static_argnames=("radius", "mode"))
    values = np.arange(40, dtype=np.int32)
    for radius, mode, bias in [(1, "edge", None), (2, "edge", None), (2, "wrap", 5), (1, "edge", None), (2, "wrap", 7)]:
        expected = np.convolve(np.pad(values, radius, mode), np.ones(2 * radius + 1), "valid") + (bias or 0)
        assert_array_equal(twice(function, values, radius=radius, mode=mode, bias=bias), expected)
    assert len(traces) == 3
    with pytest.raises(TypeError, match="radius must be hashable"):
        function(values, [1])


def test_static_values_that_are_equal_can_still_differ():
    scale = hl.jit(lambda values, by: hl.lambda_func(x, values[x] * by), static_argnames="by")
    ones = np.ones(3, np.int32)
    assert [scale(ones, by).dtype for by in (1, 1.0, 1)] == [np.int32, np.float32, np.int32]
    signed = hl.jit(lambda values, by: hl.lambda_func(x, hl.f32(by)), static_argnames="by")
    assert [np.signbit(signed(ones, by))[0] for by in (0.0, -0.0)] == [False, True]


def test_a_parameter_in_an_if_names_the_way_out():
    function = hl.jit(lambda values, flag: values if flag else hl.lambda_func(x, -values[x]))
    with pytest.raises(hl.HalideError, match="static_argnames='flag'"):
        function(np.ones(3), True)
    with pytest.raises(TypeError, match="static_argnames='flag'"):
        function(np.ones(3), "yes")


def test_the_shape_is_symbolic_until_python_needs_its_value():
    def flipped_mean(image):
        height, _, channels = image.shape
        out = hl.Func()
        total = sum(hl.i32(image[height - 1 - y, x, i]) for i in range(channels))
        out[y, x] = total if channels == 1 else total // channels
        return out

    function, traces = counted(flipped_mean, shape=lambda image: image.shape[:2])
    for size in [(20, 30, 3), (25, 31, 3), (20, 30, 1), (20, 30, 7), (21, 30, 3), (20, 30, 8)]:
        assert_array_equal(twice(function, photo(*size)), photo(*size)[::-1].sum(2) // size[2])
    assert len(traces) == 4


def test_reductions_and_several_results():
    @hl.jit(shape=lambda image: [(256,), (), image.shape[:1]])
    def summary(image):
        pixel, column = hl.RDom(image), hl.RDom([(0, image.shape[1])])
        counts, rows = hl.Func(), hl.Func()
        counts[x] = 0
        counts[image[pixel]] += 1
        rows[y] = hl.maximum(image[y, column])
        return counts, hl.sum(hl.i32(image[pixel])) / image.size, rows

    image = photo()[..., 0]
    for _ in range(2):
        counts, mean, rows = summary(image)
        assert_array_equal(counts, np.bincount(image.ravel(), minlength=256))
        assert (mean.shape, mean) == ((), int(image.mean()))
        assert_array_equal(rows, image.max(1))


def test_inputs_tuples_and_repeats_can_be_returned():
    @hl.jit
    def several(*arrays):
        pair = hl.Func()
        pair[x] = (arrays[0][x] + arrays[-1][x], arrays[0][x] > 2)
        return pair, arrays[0], pair

    first, last = np.arange(5, dtype=np.int16), np.ones(5, np.int16)
    expected = [first + last, first > 2, first, first + last, first > 2]
    for _ in range(2):
        for found, wanted in zip(several(first, first, last), expected, strict=True):
            assert_array_equal(found, wanted, strict=True)
    assert_array_equal(several(first)[0], 2 * first)


def test_one_function_calls_another_and_they_fuse():
    @hl.jit(shape=lambda image: halve._options.shape(image))
    def both(image):
        small = halve(brighten(image, 1.5))
        return hl.lambda_func(y, x, c, hl.BoundaryConditions.repeat_edge(small)[y, x + 1, c])

    expected = halve_in_numpy(brighten_in_numpy(photo(), 1.5))
    assert_array_equal(both(photo()), np.concatenate([expected[:, 1:], expected[:, -1:]], 1))


def test_unusual_arrays_give_the_values_of_plain_ones():
    image = grid()
    expected = shear(image, 2.0)
    assert_array_equal(twice(shear, image.astype(">f4"), 2.0), expected)
    assert_array_equal(twice(shear, hl.Buffer(image), 2.0), expected)
    with pytest.raises(hl.HalideError, match="masked"):
        shear(np.ma.masked_less(image, 0.5), 2.0)
    with pytest.raises(hl.HalideError, match="image holds complex64"):
        shear(image.astype(np.complex64), 2.0)


def test_lists_and_bfloat16(target):
    if target.has_gpu_feature():
        pytest.skip("some devices have no 64-bit types")
    assert_allclose(shear(grid().tolist(), 2.0), shear_in(np, grid(), 2), 1e-6)
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    double = hl.jit(lambda values: hl.lambda_func(x, (hl.f32(values[x]) * 2).astype(values.dtype)))
    values = np.arange(0, 60, 1.5).astype(bfloat16)[::2]
    assert_array_equal(twice(double, values), values + values, strict=True)


def test_errors_speak_of_the_users_axes_and_line():
    @hl.jit
    def right(image):
        return hl.lambda_func(y, x, image[y, x + 1])

    with pytest.raises(hl.HalideError, match="image is read from 1 to 33 in dimension 1") as caught:
        right(grid(20, 33))
    assert __file__ in str(caught.value)
    with pytest.raises(hl.HalideError, match=r"has 2 axes.*jit\(shape="):
        hl.jit(lambda image: hl.lambda_func(y, x, image[y, x, 0]))(photo())
    with pytest.raises(hl.HalideError, match="must return a Func"):
        hl.jit(lambda image: None)(photo())
    with pytest.raises(hl.HalideError, match="one element at a time"):
        hl.jit(lambda image: image[:, :, 0])(photo())
    with pytest.raises(TypeError, match="divide with //"):
        hl.jit(lambda image: image, shape=lambda image: (image.shape[0] / 2,))(np.ones(4))
    with pytest.raises(TypeError, match="static_argnames has 'gian'"):
        hl.jit(brighten.__wrapped__, static_argnames="gian")


def test_floats_give_no_warning():
    ramp = hl.jit(lambda values: hl.lambda_func(x, 0.1 * values[x] + 0.3 * x))
    assert_allclose(ramp(np.ones(9, np.float32)), 0.1 + 0.3 * np.arange(9), 1e-6)
    assert (hl.lambda_func(x, hl.f32(x))[x] * 0.1).type() == hl.Float(32)


def test_the_users_own_directives_are_kept():
    @hl.jit
    def kept(image):
        squares = hl.Func("squares")
        squares[y, x] = image[y, x] * image[y, x]
        squares.compute_root()
        return hl.lambda_func(y, x, squares[y, x] + 1)

    assert "squares: at the root, as it has to be" in str(kept.schedule(grid()))
    assert_allclose(kept(grid()), grid() ** 2 + 1, 1e-6)


def test_explain_and_schedule_are_for_the_arguments():
    function = hl.jit(brighten.__wrapped__)
    function(photo(300, 400), 1.0)
    page = function.explain(photo(310, 410), gain=1.25)
    assert "310" in page and "410" in page and "1.25" in page and "assumed" not in page
    assert "expect(" in function.schedule(photo(300, 400), 1.0).schedule_source
    assert form_count(function) == 1


def test_autotuning_serves_later_calls():
    function = hl.jit(shear.__wrapped__)
    lines = []
    tuned = function.autotune(grid(200, 300), 2.0, seconds=0.5, progress=lines.append)
    assert lines[-1].startswith("kept schedule")
    assert function.schedule(grid(201, 301), 3.0).schedule_source == tuned.schedule_source
    assert_allclose(function(grid(200, 300), 2.0), shear_in(np, grid(200, 300), 2), 1e-6)


def test_threads_share_a_function():
    function = hl.jit(brighten.__wrapped__)
    barrier = threading.Barrier(4)

    def work(index):
        barrier.wait()
        return [function(photo(60 + index), 1.0 + step) for step in range(5)][-1]

    with ThreadPoolExecutor(4) as pool:
        for index, result in enumerate(pool.map(work, range(4))):
            assert_array_equal(result, brighten_in_numpy(photo(60 + index), 5.0))


def negate(values):
    return hl.lambda_func(x, -values[x])


def test_pickling(tmp_path):
    assert pickle.loads(pickle.dumps(halve)) is halve
    assert_array_equal(pickle.loads(pickle.dumps(hl.jit(negate)))(np.ones(3, np.int8)), -1)
    pytest.importorskip("cloudpickle")
    writer = """
        import cloudpickle, sys, kallitype as hl
        @hl.jit(shape=lambda values: (len(values) - 1,))
        def steps(values):
            x = hl.Var()
            return hl.lambda_func(x, values[x + 1] - values[x])
        open(sys.argv[1], "wb").write(cloudpickle.dumps(steps))
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(writer), tmp_path / "saved"], check=True, timeout=60)
    steps = pickle.loads((tmp_path / "saved").read_bytes())
    assert_array_equal(steps(np.array([1, 4, 9], np.int32)), [3, 5])


def test_a_method():
    class Scaler:
        factor = 3

        @hl.jit(static_argnames="self")
        def scale(self, values):
            return hl.lambda_func(x, values[x] * self.factor)

    assert_array_equal(Scaler().scale(np.ones(4, np.int32)), 3)
