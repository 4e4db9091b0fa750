"""One table of good and bad calls, which the JIT's runtime and that of libraries must answer alike."""

import ctypes
import subprocess
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from support import define, x, xi, y, yi

import kallitype as hl

PIPELINES = {}


def pipeline(build):
    PIPELINES[build.__name__] = build
    return build


def image(rank, name="source", type=None):
    return hl.ImageParam(type or hl.Int(32), rank, name)


def any_strides(*buffers):
    for buffer in buffers:
        buffer.dim(0).set_stride(hl.Expr())


@pipeline
def stencil():
    source, gain = image(2), hl.Param(hl.Int(32), "gain")
    gain.set_range(1, 9)
    out = define("out", (x, y), (source[x, y] + source[x + 2, y + 1]) * gain).tile(x, y, xi, yi, 4, 2).vectorize(xi)
    made = hl.Pipeline(out)
    made.add_requirement(gain != 7, "unlucky", gain)
    made.add_requirement(gain != 8)
    return made, [source, gain]


@pipeline
def mirrored():
    source = image(1)
    out = define("out", x, (source[7 - x], x))
    any_strides(source, *out.output_buffers())
    return out, [source]


@pipeline
def constrained():
    source = image(2).set_host_alignment(16)
    source.dim(0).set_min(0).dim(1).set_stride(source.width())
    out = define("out", (x, y), source[x, y])
    out.output_buffer().dim(0).set_extent(out.output_buffer().width() // 2 * 2).dim(1).set_bounds(0, 2)
    return out, [source]


@pipeline
def updated():
    """Its output's constraint takes several rounds to settle."""
    source = image(1)
    out = define("out", x, source[x + 1])
    out[x] += 3
    out.update().vectorize(x, 4)
    width = out.output_buffer().width()
    out.output_buffer().dim(0).set_bounds(0, hl.select(width < 22, width + 1, width))
    return out, [source]


@pipeline
def counted():
    source, at = hl.Buffer(hl.Int(32), [4], "source"), hl.Param(hl.Int(32), "at")
    return define("out", x, hl.sum(source[hl.RDom([(0, source[hl.i32(0) + at])]).x])), [source, at]


@pipeline
def scheduled():
    factor, reach = hl.Param(hl.Int(32), "factor"), hl.Param(hl.Int(32), "reach")
    ramp = define("ramp", x, x).compute_root().bound(x, 0, 16)
    out = define("out", x, ramp[x + reach]).split(x, x, xi, factor, hl.TailStrategy.GuardWithIf)
    out.specialize(factor < 50)
    out.specialize_fail("too coarse")
    return out, [factor, reach]


@pipeline
def shifted():
    source, shift = image(1), hl.Param(hl.Int(32), "shift")
    return define("out", x, hl.BoundaryConditions.repeat_edge(source)[x + shift]).vectorize(x, 4), [source, shift]


@pipeline
def hungry():
    size = hl.Param(hl.Int(32), "size")
    cube = hl.Func("cube")
    cube[x, y, xi] = x + y + xi
    far = x * size
    return define("out", x, cube.compute_root()[far, far, far]), [size]


@pipeline
def chatty():
    value, flag = hl.Param(hl.Float(32), "value"), hl.Param(hl.Bool(), "flag")
    shown = [hl.f64(value), hl.cast(hl.Float(16), value), hl.cast(hl.BFloat(16), value), hl.i8(value), hl.u64(value)]
    checked = hl.require(hl.logical_not(value == 13), value, "refused:", value)
    return define("out", x, hl.i32(hl.print(checked, "%d", flag, *shown)) + hl.i32(flag)), [value, flag]


@pipeline
def remembered():
    source, gain = image(1), hl.Param(hl.Int(32), "gain")
    return define("out", x, define("kept", x, source[x] * gain).compute_root().memoize()[x]), [source, gain]


class Memory:
    """Makes the buffers of one call, all from one array, so that a write outside them shows."""

    def __init__(self):
        room = np.empty(4096 + 16, np.int32)
        self.all = room[-room.ctypes.data % 64 // 4 :][:4096]
        self.all[:] = np.arange(4096) * 7 % 5
        self.used = 0

    def array(self, *shape):
        start, self.used = self.used, self.used + 256
        return self.all[start : start + int(np.prod(shape))].reshape(shape)

    def at(self, mins, array):
        buffer = hl.Buffer(array)
        buffer.set_min(mins)
        return buffer

    def query(self, *sizes, mins=None, type=None):
        buffer = hl.Buffer.make_bounds_query(type or hl.Int(32), list(sizes), "query")
        buffer.set_min(mins or [0] * len(sizes))
        return buffer


def overlapping_rows(memory):
    return np.lib.stride_tricks.as_strided(memory.array(40), (8, 10), (4, 4))


END = 2**31 - 1
FLOATS = [0.1, -0.0, -2.5e30, 1e-40, np.nan, -np.inf]


class Call(NamedTuple):
    pipeline: Callable
    name: str
    arguments: Callable
    # The library's error code, and words that are in the messages of both.
    code: int = 0
    words: str = ""


CALLS = [
    Call(stencil, "plain", lambda m: [m.array(9, 12), 2, m.array(8, 10)]),
    Call(stencil, "smaller than a tile", lambda m: [m.array(2, 3), 2, m.array(1, 1)]),
    Call(stencil, "moved", lambda m: [m.at([-5, 3], m.array(9, 12)), 2, m.at([-4, 4], m.array(4, 5))]),
    Call(stencil, "rows upside down", lambda m: [m.array(9, 12)[::-1], 2, m.array(8, 10)[::-1]]),
    Call(stencil, "one column, with any stride", lambda m: [m.array(9, 12), 2, m.array(8, 10)[:, ::10]]),
    Call(stencil, "in place", lambda m: [(a := m.array(9, 12)), 2, a[1:, 1:11]]),
    Call(stencil, "empty output", lambda m: [m.array(1, 1), 0, m.array(0, 4)]),
    Call(
        stencil, "last coordinates", lambda m: [m.at([END - 6, 0], m.array(3, 6)), 1, m.at([END - 6, 0], m.array(2, 4))]
    ),
    Call(
        stencil,
        "past the last",
        lambda m: [m.at([END - 6, 0], m.array(3, 6)), 1, m.at([END - 4, 0], m.array(2, 4))],
        -4,
        "read from 2147483643 to 2147483648",
    ),
    Call(
        stencil,
        "wrong type",
        lambda m: [m.array(9, 12).view(np.float32), 2, m.array(8, 10)],
        -3,
        "but was given a buffer of float32",
    ),
    Call(
        stencil,
        "wrong type, though empty",
        lambda m: [m.array(9, 12), 2, m.array(0, 4).view(np.uint32)],
        -3,
        "a buffer of uint32",
    ),
    Call(stencil, "wrong rank", lambda m: [m.array(9, 12), 2, m.array(8)], -43, "has 2 dimensions, but was given 1"),
    Call(
        stencil, "input too small", lambda m: [m.array(8, 12), 2, m.array(8, 10)], -4, "read from 0 to 8 in dimension 1"
    ),
    Call(stencil, "input empty", lambda m: [m.array(0, 12), 2, m.array(8, 10)], -4, "beyond the 0 to -1"),
    Call(
        stencil,
        "gaps in rows",
        lambda m: [m.array(9, 24)[:, ::2], 2, m.array(8, 10)],
        -8,
        "stride 1 in dimension 0, but was given 2",
    ),
    Call(stencil, "gain too small", lambda m: [m.array(9, 12), 0, m.array(8, 10)], -9, "must be at least 1"),
    Call(stencil, "gain too large", lambda m: [m.array(9, 12), 10, m.array(8, 10)], -10, "must be at most 9"),
    Call(stencil, "requirement", lambda m: [m.array(9, 12), 7, m.array(8, 10)], -27, "unlucky 7"),
    Call(stencil, "requirement with no words", lambda m: [m.array(9, 12), 8, m.array(8, 10)], -27, "does not hold"),
    Call(stencil, "gaps and a bad gain", lambda m: [m.array(9, 24)[:, ::2], 0, m.array(8, 10)], -9, "at least 1"),
    Call(stencil, "too small and a bad gain", lambda m: [m.array(2, 2), 10, m.array(8, 10)], -10, "at most 9"),
    Call(
        stencil,
        "rows on one another",
        lambda m: [m.array(9, 12), 2, overlapping_rows(m)],
        -8,
        "make its elements overlap",
    ),
    Call(stencil, "that, and too small", lambda m: [m.array(2, 2), 2, overlapping_rows(m)], -4, "source is read"),
    Call(stencil, "query of the input", lambda m: [m.query(0, 0), 2, m.at([3, -1], m.array(8, 10))]),
    Call(stencil, "query of both", lambda m: [m.query(0, 0), 2, m.query(3, 1, mins=[5, 5])]),
    Call(stencil, "query of nothing", lambda m: [m.query(5, 5), 2, m.query(0, 4)]),
    Call(stencil, "query of another type", lambda m: [m.query(0, 0, type=hl.UInt(8)), 2, m.array(8, 10)]),
    Call(stencil, "query of the wrong rank", lambda m: [m.query(0), 2, m.array(8, 10)], -43, "has 2 dimensions"),
    Call(stencil, "query with a bad gain", lambda m: [m.query(0, 0), 0, m.array(8, 10)]),
    Call(
        stencil,
        "query past the last",
        lambda m: [m.query(0, 0), 1, m.query(4, 2, mins=[END - 4, 0])],
        -6,
        "would need a shape past 32 bits",
    ),
    Call(mirrored, "channels of one array", lambda m: [m.array(8), *m.array(8, 2).T]),
    Call(mirrored, "in place", lambda m: [(a := m.array(8)), a, m.array(8)]),
    Call(mirrored, "in place, reversed", lambda m: [(a := m.array(8))[::-1], m.array(8), a]),
    Call(mirrored, "one value broadcast", lambda m: [np.broadcast_to(m.array(1), 8), m.array(8), m.array(8)]),
    Call(mirrored, "outputs overlap", lambda m: [m.array(8), (a := m.array(12))[:8], a[4:]], -8, "out.0 overlaps"),
    Call(mirrored, "outputs differ in size", lambda m: [m.array(8), m.array(8), m.array(7)], -8, "to extent 8"),
    Call(mirrored, "one output is empty", lambda m: [m.array(8), m.array(8), m.array(0)], -8, "to extent 8"),
    Call(mirrored, "query of one output", lambda m: [m.array(8), m.array(5), m.query(0)]),
    Call(constrained, "plain", lambda m: [m.array(2, 6), m.array(2, 6)]),
    Call(constrained, "min", lambda m: [m.at([-1, 0], m.array(2, 8)), m.array(2, 6)], -8, "to min 0"),
    Call(constrained, "odd width", lambda m: [m.array(2, 6), m.array(2, 5)], -8, "to extent 4"),
    Call(constrained, "height", lambda m: [m.array(3, 6), m.array(3, 6)], -8, "to extent 2"),
    Call(constrained, "padded rows", lambda m: [m.array(2, 8)[:, :6], m.array(2, 6)], -8, "to stride 6"),
    Call(constrained, "misaligned", lambda m: [m.array(13)[1:].reshape(2, 6), m.array(2, 6)], -24, "aligned to 16"),
    Call(
        constrained, "misaligned, in place", lambda m: [(a := m.array(13)[1:].reshape(2, 6)), a], -24, "aligned to 16"
    ),
    Call(constrained, "query", lambda m: [m.query(0, 0), m.query(6, 1, mins=[3, 1])]),
    Call(updated, "not whole tiles", lambda m: [m.array(24), m.array(23)]),
    Call(updated, "query", lambda m: [m.query(0), m.query(7, mins=[2])]),
    Call(counted, "plain", lambda m: [m.array(4), 1, m.array(2)]),
    Call(
        counted,
        "count past the input",
        lambda m: [np.add(m.array(4), 5, out=m.array(4)), 1, m.array(2)],
        -4,
        "read from 0 to 6",
    ),
    Call(counted, "count outside the input", lambda m: [m.array(4), 4, m.array(2)], -4, "outside"),
    Call(counted, "that, with an empty output", lambda m: [m.array(4), 4, m.array(0)]),
    Call(counted, "query of the counts", lambda m: [m.query(4), 1, m.array(2)], -34, "no memory"),
    Call(scheduled, "plain", lambda m: [3, 2, m.array(8)]),
    Call(scheduled, "no factor", lambda m: [0, 2, m.array(8)], -46, "positive"),
    Call(scheduled, "past the bound", lambda m: [3, 9, m.array(8)], -2, "from 0 to 15"),
    Call(scheduled, "no specialisation", lambda m: [50, 2, m.array(8)], -31, "too coarse"),
    Call(shifted, "plain", lambda m: [m.array(8), 2, m.array(8)]),
    Call(shifted, "so far that it wraps", lambda m: [m.array(8), END - 2, m.array(8)]),
    Call(hungry, "plain", lambda m: [3, m.array(2)]),
    Call(hungry, "more than there is", lambda m: [1 << 16, m.array(2)], -11, "memory"),
    Call(hungry, "a size that overflows", lambda m: [1 << 30, m.array(2)], -5, "its size overflows"),
    *(Call(chatty, f"prints {value}", lambda m, v=value: [v, True, m.array(1)]) for value in FLOATS),
    Call(chatty, "require", lambda m: [13.0, False, m.array(1)], -27, "refused: 13.000000"),
    Call(remembered, "plain", lambda m: [m.array(8), 2, m.array(8)]),
    Call(remembered, "another gain", lambda m: [m.array(8), 3, m.array(8)]),
    Call(remembered, "other values", lambda m: [m.array(9)[1:], 3, m.array(8)]),
]


class RawBuffer(ctypes.Structure):
    _fields_ = (
        ("device", ctypes.c_uint64),
        ("device_interface", ctypes.c_void_p),
        ("host", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("type", ctypes.c_uint8 * 4),
        ("dimensions", ctypes.c_int32),
        ("dim", ctypes.POINTER(ctypes.c_int32 * 4)),
        ("padding", ctypes.c_void_p),
    )


class Library:
    """All the pipelines, with handlers that keep what they are told."""

    def __init__(self, path):
        self.code = ctypes.CDLL(path)
        self.errors, self.printed = [], []
        handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)
        self.on_error = handler(lambda _, text: self.errors.append(text.decode()))
        self.on_print = handler(lambda _, text: self.printed.append(text.decode()))
        self.code.halide_set_error_handler(self.on_error)
        self.code.halide_set_custom_print(self.on_print)

    def call(self, name, arguments):
        """The error code, and the type and shape that each buffer is left with."""
        self.errors.clear()
        self.printed.clear()
        raw = [to_c(each) for each in arguments]
        code = getattr(self.code, f"{name}_argv")((ctypes.c_void_p * len(raw))(*map(ctypes.addressof, raw)))
        buffers = [each for each in raw if isinstance(each, RawBuffer)]
        return code, [(each.type[:2], [dim[:3] for dim in each.dim[: each.dimensions]]) for each in buffers]


def to_c(argument):
    if not isinstance(argument, hl.Buffer):
        return {int: ctypes.c_int32, float: ctypes.c_float, bool: ctypes.c_bool}[type(argument)](argument)
    element, shape = described(argument)
    dims = (ctypes.c_int32 * 4 * len(shape))(*map(tuple, shape))
    host = None if argument.name() == "query" else np.asarray(argument).ctypes.data
    return RawBuffer(host=host, type=(*element, 1), dimensions=len(shape), dim=dims)


def described(buffer):
    dims = map(buffer.dim, range(buffer.dimensions()))
    return [int(buffer.type().code()), buffer.type().bits()], [[dim.min(), dim.extent(), dim.stride()] for dim in dims]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder, callables = tmp_path_factory.mktemp("library"), {}
    for name, build in PIPELINES.items():
        made, arguments = build()
        made.compile_to_object(folder / f"{name}.o", arguments, name, hl.Target("host-no_runtime"))
        callables[name] = made.compile_to_callable(arguments)
    hl.compile_standalone_runtime(str(folder / "runtime.o"), hl.Target("host"))
    subprocess.run(["cc", "-shared", *folder.glob("*.o"), "-lm", "-pthread", "-o", folder / "all.so"], check=True)
    return callables, Library(folder / "all.so")


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"{call.pipeline.__name__}: {call.name}")
def test_both_answer_alike(compiled, call, capsys):
    (callables, library), name = compiled, call.pipeline.__name__
    memories = Memory(), Memory()
    ahead, just_in_time = (
        [hl.Buffer(each) if isinstance(each, np.ndarray) else each for each in call.arguments(memory)]
        for memory in memories
    )
    code, shapes = library.call(name, ahead)
    errors = []
    try:
        callables[name](*just_in_time)
    except hl.HalideError as error:
        errors.append(str(error))

    assert code == call.code
    for messages in (errors, library.errors):
        assert [call.words in message for message in messages] == ([True] if code else []), messages
    assert shapes == [described(each) for each in just_in_time if isinstance(each, hl.Buffer)]
    assert capsys.readouterr().out == "".join(library.printed)
    np.testing.assert_array_equal(memories[0].all, memories[1].all)
