"""DLPack both ways, on the host. What needs PyTorch or CUDA is in test_torch.py."""

import gc
import weakref

import numpy as np
import pytest
from support import define, noise, refusal, same, x, y

import kallitype as hl


class Tensor:
    """An array that has only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("kind", [Tensor, OldTensor])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float32", "float64"])
def test_memory_is_shared_both_ways(kind, dtype):
    array = noise((4, 6)).astype(dtype)[::-1, 1::2]
    buffer = hl.Buffer(kind(array))
    assert (buffer.width(), buffer.height(), buffer.type()) == (3, 4, hl.Buffer(array).type())
    back = np.from_dlpack(kind(buffer))
    assert (back.dtype, back.strides, back.ctypes.data) == (array.dtype, array.strides, array.ctypes.data)
    assert buffer.__dlpack_device__() == (1, 0)


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_tensors(shape):
    assert np.from_dlpack(hl.Buffer(Tensor(np.ones(shape)))).shape == shape


@pytest.mark.any_target
def test_tensors_go_wherever_arrays_do():
    image, array = hl.ImageParam(hl.Int(32), 2), noise((3, 5))
    f, results = define("f", (x, y), image[x, y] * 2), np.zeros((3, 3, 5), np.int32)
    f.compile_to_callable([image])(Tensor(array), Tensor(results[0]))
    image.set(Tensor(array))
    f.realize(Tensor(results[1]))
    f.realize([Tensor(results[2])])
    same(results, [array * 2] * 3)


@pytest.mark.parametrize("kind", [Tensor, OldTensor])
def test_memory_lives_as_long_as_any_user(kind):
    array = np.arange(3)
    alive, buffer = weakref.ref(array), hl.Buffer(kind(array))
    back, unused = np.from_dlpack(kind(buffer)), kind(buffer).__dlpack__()
    del array, buffer
    same(back, [0, 1, 2])
    del back
    assert alive() is not None
    del unused
    gc.collect()
    assert alive() is None


def test_read_only_memory_stays_so():
    array = noise(3)
    array.flags.writeable = False
    buffer = hl.Buffer(Tensor(array))
    with refusal("read-only"):
        define("f", x, x).realize(buffer)
    assert not np.from_dlpack(buffer).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        buffer.__dlpack__()
    copy = np.from_dlpack(buffer, copy=True)
    assert copy.flags.writeable and not np.shares_memory(copy, array)


def test_bfloat16_passes_between_buffers():
    buffer = hl.Buffer(hl.BFloat(16), [2])
    hl.Buffer(Tensor(buffer))[1] = 1.5
    assert buffer[1] == 1.5


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(ValueError, match="integers, floats or bools"):
        hl.Buffer(Tensor(np.zeros(2, np.complex64)))
    with pytest.raises(TypeError, match="array or a tensor"):
        hl.Buffer(object())
    used = np.zeros(2).__dlpack__()
    stale = type("Stale", (), {"__dlpack__": lambda self, **options: used})()
    hl.Buffer(stale)
    with pytest.raises(TypeError, match="fresh"):
        hl.Buffer(stale)
    buffer = hl.Buffer(hl.Int(32), [2])
    with pytest.raises(BufferError, match="only there or to the CPU"):
        buffer.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="no streams"):
        buffer.__dlpack__(stream=1)
    with refusal("no memory"):
        hl.Buffer.make_bounds_query(hl.Int(32), [2]).__dlpack__()
