"""Buffers, and sharing memory with NumPy."""

import array
import copy
import ctypes
import gc
import hashlib
import pickle
import weakref

import numpy as np
import pytest
from support import computed, define, noise, refusal, same, x, y

import kallitype as hl

DTYPES = [bool, "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def shape(buffer):
    return [(d.min(), d.extent(), d.stride()) for d in map(buffer.dim, range(buffer.dimensions()))]


@pytest.mark.parametrize("dtype", DTYPES)
def test_memory_is_shared_both_ways(dtype):
    data = np.zeros((2, 3), dtype)
    buffer = hl.Buffer(data)
    view = np.asarray(buffer)
    assert (str(buffer.type()), view.dtype, view.shape) == (data.dtype.name, data.dtype, data.shape)
    buffer[2, 1], view[0, 1] = True, 1
    assert data[1, 2] == data[0, 1] == buffer[1, 0] == 1 and type(buffer[0, 0]) is type(data.item(0))


def test_axes_are_reversed():
    data = noise((2, 3, 4))
    assert shape(hl.Buffer(data)) == [(0, 4, 1), (0, 3, 4), (0, 2, 12)]
    assert (
        shape(hl.Buffer(data, reverse_axes=False)) == shape(hl.Buffer(data).reverse_axes()) == shape(hl.Buffer(data.T))
    )
    same(hl.Buffer(data).reverse_axes(), data.T)


@pytest.mark.parametrize("index", [np.s_[::-1], np.s_[:, ::-2], np.s_[1:, 2:5], np.s_[::3, 1:2], np.s_[:0]])
def test_any_strides(index):
    view = noise((5, 6))[index]
    same(hl.Buffer(view), view)
    same(hl.Buffer(view).copy(), view)
    image = hl.ImageParam(hl.Int(32), 2)
    image.dim(0).set_stride(hl.Expr())
    image.set(hl.Buffer(view))
    same(computed(define("f", (x, y), image[x, y]), *view.shape[::-1]), view)


def test_a_strided_array_can_be_read_directly():
    view = noise((5, 6))[::-1, ::2]
    same(computed(define("f", (x, y), hl.Buffer(view)[x, y]), 3, 5), view)


def test_a_buffer_can_be_reshaped_after_it_is_used():
    buffer = hl.Buffer(np.arange(4))
    f = define("f", x, buffer[x])
    same(computed(f, 2), [0, 1])
    buffer.set_min([-2])
    same(computed(f, 2), [2, 3])


def test_other_exporters():
    same(hl.Buffer(array.array("h", [1, 2])), [1, 2])
    same(hl.Buffer((ctypes.c_float * 2 * 1)((1, 2))), [[1, 2]])
    assert list(hl.Buffer(b"ab")) == [97, 98]
    assert hl.Buffer(np.array(2.5))[()] == 2.5


@pytest.mark.parametrize("dtype", [complex, object, ">i4", "U3", "i4,i4", np.longdouble])
def test_unsupported_elements(dtype):
    with pytest.raises(ValueError, match=r"Buffer holds|order"):
        hl.Buffer(np.zeros(2, dtype))


def test_strides_that_are_not_whole_elements():
    with refusal("strides"):
        hl.Buffer(np.zeros(3, "i1,i4")["f1"])


def test_read_only_arrays_are_inputs_only():
    data = noise((2, 4))
    data.flags.writeable = False
    buffer = hl.Buffer(data)
    f = define("f", (x, y), buffer[x, y] + 1)
    same(computed(f, 4, 2), data + 1)
    assert not np.asarray(buffer).flags.writeable
    for write in (lambda: buffer.fill(0), lambda: buffer.__setitem__((0, 0), 1), lambda: f.realize(buffer)):
        with refusal("read-only"):
            write()


def test_an_array_lives_as_long_as_something_can_read_it():
    data = noise(8)
    want, alive, image = data * 2, weakref.ref(data), hl.ImageParam(hl.Int(32), 1)
    image.set(hl.Buffer(data))
    f = define("f", x, hl.Buffer(data).cropped(0, 0, 8)[x] + image[x])
    del data, image
    gc.collect()
    same(computed(f, 8), want)
    del f
    assert alive() is None


def test_a_view_outlives_its_buffer():
    buffer = define("f", x, x).realize([100_000])
    view = np.asarray(buffer)
    buffer.deallocate()
    del buffer
    same(view, np.arange(100_000))


def test_consumers_that_need_contiguous_memory():
    buffer = hl.Buffer(noise((3, 4)))
    assert hashlib.sha1(buffer).digest() == hashlib.sha1(np.array(buffer)).digest()
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha1(buffer.transposed(0, 1))


def test_allocating():
    assert shape(hl.Buffer(hl.Int(8), [2, 3, 4], [2, 0, 1])) == [(0, 2, 4), (0, 3, 8), (0, 4, 1)]
    interleaved = hl.Buffer.make_interleaved(type=hl.UInt(8), width=5, height=2, channels=3, name="rgb")
    assert shape(interleaved) == [(0, 5, 3), (0, 2, 15), (0, 3, 1)] and interleaved.all_equal(0)
    assert shape(hl.Buffer.make_with_shape_of(interleaved)) == shape(interleaved)
    buffer = hl.Buffer(hl.Float(32), [4, 2], "named")
    assert (buffer.name(), buffer.number_of_elements(), buffer.size_in_bytes(), buffer.channels()) == (
        "named",
        8,
        32,
        1,
    )
    assert repr(buffer) == "<halide.Buffer of type float32 shape:[[0,4,1],[0,2,4]]>"
    assert repr(hl.Buffer()) == "<undefined halide.Buffer>" and not hl.Buffer().defined()


@pytest.mark.parametrize("sizes", [[-1], [2**30] * 3, [2**30, 2**20]])
def test_impossible_sizes(sizes):
    with refusal():
        hl.Buffer(hl.Int(32), sizes)


def test_elements_are_checked():
    buffer = hl.Buffer(hl.UInt(8), [3, 2])
    buffer.set_min([10, 20])
    assert (buffer.left(), buffer.right(), buffer.top(), buffer.bottom()) == (10, 12, 20, 21)
    assert buffer.contains([12, 21]) and not buffer.contains([13])
    with pytest.raises(IndexError, match="index 9 is out of bounds for axis 0 with min=10, extent=3"):
        buffer[9, 20]
    with pytest.raises(IndexError):
        buffer[10, 2**40] = 1
    with pytest.raises(ValueError, match="dimensions"):
        buffer[10]
    with refusal("300", "uint8"):
        buffer[10, 20] = 300
    buffer[np.int64(11), np.int32(21)] = np.uint8(7)
    assert [buffer[[11, 21]], buffer[np.array([11, 21])]] == [7, 7]


def test_reshaping_shares_memory():
    data = noise((2, 3, 4))
    buffer = hl.Buffer(data)
    same(buffer.cropped([(1, 2), (2, 1)]), data[:, 2:, 1:3])
    same(buffer.sliced(1, 2), data[:, 2])
    same(buffer.embedded(1), data[:, :, None])
    same(buffer.transposed(0, 2), data.T)
    assert [extent for _, extent, _ in shape(buffer.transposed([1, 2, 0]))] == [2, 4, 3]
    assert buffer.translated([5, 6])[5, 6, 0] == buffer.translated(dimension=2, dx=-1)[0, 0, -1] == data[0, 0, 0]
    buffer.crop(dimension=0, min=1, extent=2)
    buffer.slice(2, 1)
    buffer.transpose(0, 1)
    buffer.translate(0, 7)
    buffer.add_dimension()
    assert [each[:2] for each in shape(buffer)] == [(7, 3), (1, 2), (0, 1)]
    buffer.fill(-1)
    assert (data == -1).sum() == 6 and (data[1, :, 1:3] == -1).all()
    for misuse in (lambda: buffer.cropped(0, 7, 4), lambda: buffer.sliced(5), lambda: buffer.transposed([0, 0, 1])):
        with refusal():
            misuse()


def test_copying():
    data = noise((3, 4))
    moved = hl.Buffer(data).translated([2, 1]).copy()
    target = hl.Buffer(hl.Int(32), [4, 3])
    target.copy_from(moved)
    same(target, np.pad(data[:2, :2], ((1, 0), (2, 0))))
    assert not np.shares_memory(moved, data) and not moved.same_as(target)
    restored = pickle.loads(pickle.dumps(moved.transposed(0, 1)))
    same(restored, data.T)
    assert (restored.left(), restored.top()) == (1, 2)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda buffer: pickle.loads(pickle.dumps(buffer))])
def test_a_duplicate_keeps_the_layout(duplicate):
    pixels = noise((5, 6, 4))
    for data in (pixels.transpose(2, 0, 1), pixels[..., :3], pixels[::-1, 1:4], pixels[..., 2], pixels[:0]):
        buffer = hl.Buffer(data).translated([3, -4])
        buffer.set_name("photo")
        made = duplicate(buffer)
        same(made, data)
        assert (shape(made), made.name()) == (shape(buffer), "photo") and not np.shares_memory(made, pixels)
    strip = np.zeros((1000, 1000, 3), np.uint8)[:, :4, 1]
    assert shape(duplicate(hl.Buffer(strip))) == [(0, 4, 3), (0, 1000, 16)]
    rows = hl.Buffer(np.broadcast_to(noise(4), (3, 4)))
    assert shape(duplicate(rows)) == shape(rows.copy()) == [(0, 4, 1), (0, 3, 4)]


def test_any_nonzero_byte_is_true():
    flags = np.array([0, 1, 2, 128, 255], np.uint8).view(bool)
    buffer = hl.Buffer(flags)
    saved = hl.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline(define("f", x, hl.u8(buffer[x])))))
    same(saved.realize([5]), [0, 1, 1, 1, 1])
    for each in (buffer, buffer.copy(), copy.deepcopy(buffer)):
        assert [each[i] for i in range(5)] == flags.tolist() and each.cropped(0, 1, 4).all_equal(True)


def test_a_masked_array_must_be_filled():
    masked, plain = np.ma.masked_equal(np.float32([1, -9999]), -9999), np.zeros(2, np.float32)
    image, gain = hl.ImageParam(hl.Float(32), 1), hl.Param(hl.Float(32), "gain", 1)
    f = define("f", x, image[x] * gain)
    call = f.compile_to_callable([image, gain])
    image.set(masked.filled(0))
    uses = [hl.Buffer, image.set, f.realize, hl.Buffer(plain).copy_from, lambda it: f.realize([it])]
    for use in [*uses, lambda it: call(it, 1, plain), lambda it: call(plain.copy(), 1, it)]:
        with refusal("masked", "fill"):
            use(masked)
    for use in [gain.set, hl.Expr, hl.Buffer(plain).fill, lambda it: image[x] * it, lambda it: call(plain, it, plain)]:
        for scalar in (masked[1], np.ma.array(3, mask=True)):
            with refusal("masked", "fill"):
                use(scalar)


def test_other_subclasses_are_their_values(tmp_path):
    mapped = np.memmap(tmp_path / "values", np.int16, "w+", shape=(2, 3))
    mapped[:] = 4
    same(hl.Buffer(mapped), mapped)
    same(hl.Buffer(np.rec.fromarrays([[1, 2], [3, 4]], names="a,b").b), [3, 4])


def test_records_that_call_themselves_bytes():
    class Either(ctypes.Union):
        _fields_ = [("whole", ctypes.c_int32), ("real", ctypes.c_float)]

    with pytest.raises(ValueError, match="Buffer holds"):
        hl.Buffer((Either * 2)())


def test_an_axis_that_is_too_long():
    assert hl.Buffer(np.broadcast_to(np.uint8(1), 2**31 - 1)).width() == 2**31 - 1
    with pytest.raises(ValueError, match="2147483648 elements"):
        hl.Buffer(np.broadcast_to(np.uint8(1), 2**31))


def test_for_each_element():
    points = []
    hl.Buffer(hl.Bool(), [2, 2]).translated(1, 5).for_each_element(points.append)
    assert points == [[0, 5], [1, 5], [0, 6], [1, 6]]


def test_a_shape_with_no_memory():
    query = hl.Buffer.make_bounds_query(hl.Int(32), [3])
    for read in (lambda: query[0], lambda: memoryview(query), lambda: hl.Buffer().width()):
        with refusal():
            read()
    query.allocate()
    same(query, [0, 0, 0])


def test_bfloat16_has_elements_and_an_array_but_no_memoryview():
    buffer = hl.Buffer(hl.BFloat(16), [2])
    buffer[1] = 1.5
    assert list(buffer) == [0, 1.5] == list(pickle.loads(pickle.dumps(buffer)))
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(buffer)
    array, copy = np.asarray(buffer), np.array(buffer)
    buffer[0] = -2
    assert (array.dtype.name, array.tolist(), copy.tolist()) == ("bfloat16", [-2, 1.5], [0, 1.5])
    same(np.asarray(buffer, np.float32), [-2, 1.5])


def test_a_buffer_with_no_memory_is_no_array():
    with pytest.raises(hl.HalideError, match="memory"):
        np.asarray(hl.Buffer.make_bounds_query(hl.Int(32), [2]))


def test_a_pipeline_sees_later_writes():
    data = noise(4)
    f = define("f", x, hl.Buffer(data)[x])
    f.compile_jit()
    data[:] = 5
    same(computed(f, 4), data)


def test_three_gibibytes():
    # Only the rows that are touched are ever in memory.
    huge = hl.Buffer(hl.UInt(8), [2**16, 3 * 2**14])
    last = huge.height() - 1
    huge[7, last] = 42
    assert huge.size_in_bytes() == 3 * 2**30
    define("f", (x, y), hl.u8(x)).realize(huge.cropped(1, last - 1, 1))
    same(computed(define("g", x, huge[x, last] + huge[x, last - 1]), 9), [0, 1, 2, 3, 4, 5, 6, 49, 8])
