"""Pipelines over Dask arrays, one chunk at a time. Axes are NumPy's: the last is the Func's first dimension."""

from __future__ import annotations

import functools
import hashlib
import itertools
import math
import pickle
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from numpy.typing import NDArray

from . import _native
from ._buffer import Buffer, as_buffer
from ._dtypes import dtype_of
from ._errors import error
from ._func import Func
from ._image import ImageParam
from ._parameter import Param
from ._pipeline import Pipeline
from ._program import Style
from ._serialize import deserialize_pipeline
from ._target import Target, or_jit_target

__all__ = ["realize"]

_Box = tuple[range, ...]
_Chunks = tuple[tuple[int, ...], ...]
# The extent of each dimension, first dimension first, and whether it is in several chunks.
_Spans = list[tuple[int, bool]]


def realize(
    func: Func | Pipeline,
    inputs: Mapping[ImageParam | Param, Any] | None = None,
    *,
    shape: Sequence[int] | int | None = None,
    chunks: Any = None,
    target: Target | None = None,
) -> Any:
    """A lazy array of `func`'s values, or a tuple of arrays if it has several. They equal those of `func.realize`.

    `inputs` gives ImageParams their arrays and Params their values; any others keep what they are set to now. Each
    chunk of the result reads only what it needs of a Dask array. Other arrays go to each worker whole.

    `shape` and `chunks` are as for any Dask array, and default to those of the first array in `inputs`. With no
    `target`, each worker compiles for its own `HL_JIT_TARGET`, or else for its processor.
    """
    if not isinstance(func, Func | Pipeline):
        raise TypeError(f"expected a Func or a Pipeline, not {func!r}")
    return _realize(func, inputs or {}, shape, chunks, Style(False, target))


def _realize(func: Func | Pipeline, inputs: Mapping[Any, Any], shape: Any, chunks: Any, style: Style) -> Any:
    values, given = _arguments(func, inputs)
    arrays = {name: value for name, value in given.items() if isinstance(value, da.Array)}
    outputs = [func] if isinstance(func, Func) else func.outputs()
    dtypes = _dtypes(outputs)
    chunks = _output_chunks(outputs[0], given, shape, chunks, dtypes[0])
    spans = {name: _spans(array.chunks) for name, array in arrays.items()}
    target = style.target and str(style.target)
    job = _Job(
        pickle.dumps((_native.save(func._pipeline), values, spans, _spans(chunks), target, style.is_in_axis_order))
    )

    token = hashlib.sha256(repr((job.token, chunks, [array.name for array in arrays.values()])).encode()).hexdigest()
    name = f"kallitype-{token[:32]}"
    graph = HighLevelGraph.from_collections(name, _tasks(name, job, arrays, chunks), list(arrays.values()))
    if len(dtypes) == 1:
        return da.Array(graph, name, chunks, dtypes[0])
    blocks = list(itertools.product(*(range(len(sizes)) for sizes in chunks)))

    def value(position: int) -> da.Array:
        own = f"kallitype-value{position}-{token[:32]}"
        layer = {(own, *block): Task((own, *block), _pick, TaskRef((name, *block)), position) for block in blocks}
        whole = HighLevelGraph({**graph.layers, own: layer}, {**graph.dependencies, own: {name}})
        return da.Array(whole, own, chunks, dtypes[position])

    return tuple(map(value, range(len(dtypes))))


def _arguments(func: Func | Pipeline, inputs: Mapping[Any, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """By name: all that goes to each worker whole, and then the arrays among `inputs`."""
    parameters = func.parameters()
    values: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    for name, each in parameters.items():
        if each.is_buffer() and each.buffer().defined():
            values[name] = each.buffer()
        elif not each.is_buffer() and each._handle.scalar().is_set:
            values[name] = each.scalar()
    for key, value in inputs.items():
        if not isinstance(key, ImageParam | Param):
            raise TypeError(f"the keys of inputs must be ImageParams and Params, not {key!r}")
        name = key.name()
        if name not in parameters or not parameters[name].same_as(key.parameter()):
            raise error(f"the pipeline does not use {name}; its arguments are {', '.join(parameters) or 'none'}")
        if isinstance(key, Param) or isinstance(value, Buffer):
            values[name] = value
        else:
            values.pop(name, None)
            _native.refuse_masked(value._meta if isinstance(value, da.Array) else value)
            value = value if isinstance(value, da.Array) else np.asarray(value)
            if (value.dtype.newbyteorder("="), value.ndim) != (dtype_of(key.type()), key.dimensions()):
                wanted = f"{key.dimensions()} dimensions of {key.type()}"
                raise error(f"the input {name} has {wanted}, but was given {value.ndim} of {value.dtype}")
            if any(map(math.isnan, value.shape)):
                raise error(f"the shape of the array for {name} is unknown; call its compute_chunk_sizes")
            if isinstance(value, np.ndarray):
                values[name] = value.astype(dtype_of(key.type()), order="C")
        if isinstance(key, ImageParam):
            arrays[name] = value
    return values, arrays


def _dtypes(outputs: list[Func]) -> list[np.dtype[Any]]:
    return [dtype_of(each) for output in outputs for each in output.types()]


def _output_chunks(output: Func, arrays: dict[str, Any], shape: Any, chunks: Any, dtype: np.dtype[Any]) -> _Chunks:
    first: Any = next(iter(arrays.values()), None)
    has_like_input = first is not None and np.ndim(first) == output.dimensions()
    if shape is None and has_like_input:
        shape = np.shape(first)
    shape = [shape] if isinstance(shape, int) else shape
    if shape is None or len(shape) != output.dimensions() or not all(0 <= extent < 2**31 for extent in shape):
        raise error(f"{output.name()} needs a shape of {output.dimensions()} sizes below 2**31, last dimension first")
    if chunks is None and has_like_input and isinstance(first, da.Array):
        axes = zip(first.chunks, first.chunksize, shape)
        chunks = tuple(sizes if sum(sizes) == extent else max(size, 1) for sizes, size, extent in axes)
    return tuple(normalize_chunks("auto" if chunks is None else chunks, tuple(map(int, shape)), dtype=dtype))


def _spans(chunks: _Chunks) -> _Spans:
    return [(int(sum(sizes)), len(sizes) > 1) for sizes in reversed(chunks)]


def _ranges(sizes: Sequence[int]) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise(itertools.accumulate(sizes, initial=0))))


def _region(box: _Box) -> list[tuple[int, int]]:
    return [(axis.start, len(axis)) for axis in reversed(box)]


@dataclass(frozen=True)
class _Job:
    """The pipeline, its schedule and its small arguments. A graph has it once, however many chunks there are."""

    pickled: bytes

    @functools.cached_property
    def token(self) -> str:
        return hashlib.sha256(self.pickled).hexdigest()

    def __sizeof__(self) -> int:
        return len(self.pickled)


class _Program:
    """A job in this process."""

    def __init__(self, job: _Job) -> None:
        saved, values, spans, output, target, is_in_axis_order = pickle.loads(job.pickled)
        pipeline = deserialize_pipeline(saved)
        parameters = pipeline.parameters()
        for name, value in values.items():
            if parameters[name].is_buffer():
                parameters[name].set_buffer(as_buffer(value))
            else:
                parameters[name].set_scalar(value)
        arrays = [(parameters[name]._handle.input(), dims) for name, dims in spans.items()]
        self.input_dtypes = [dtype_of(parameters[name].type()) for name in spans]
        self.output_dtypes = _dtypes(pipeline.outputs())
        self.extents: list[list[int]] = [[extent for extent, _ in dims] for dims in spans.values()]
        self.is_in_axis_order: bool = is_in_axis_order
        target = or_jit_target(target and Target(target))
        self.native = _native.Chunked(pipeline._pipeline, arrays, output, target._handle, is_in_axis_order)

    def indices(self, crop: int, array: int, dim: int, start: int, extent: int) -> NDArray[np.intp]:
        """The array's index for each of a crop's. What reads past the array is never needed, and gets its edge."""
        wrapped = self.native.wrapped(crop, dim, start, start + extent)
        indices = np.arange(start, start + extent) if wrapped is None else np.array(wrapped, np.intp)
        return indices.clip(0, self.extents[array][dim] - 1)


_LOADING = threading.Lock()
_load = functools.lru_cache(maxsize=16)(_Program)


def _program(job: _Job) -> _Program:
    with _LOADING:
        return _load(job)


class _Stretch(NamedTuple):
    """What is read of one block, along one axis."""

    block: int
    block_span: range
    span: range


def _stretches(indices: NDArray[np.intp], sizes: Sequence[int]) -> list[_Stretch]:
    """`indices` are in order, and `sizes` are those of the blocks."""
    blocks = np.searchsorted(np.cumsum(sizes), indices, "right")
    spans = _ranges(sizes)
    owned = ((int(block), indices[blocks == block]) for block in np.unique(blocks))
    return [_Stretch(block, spans[block], range(own[0], own[-1] + 1)) for block, own in owned]


def _tasks(name: str, job: _Job, arrays: dict[str, da.Array], chunks: _Chunks) -> dict[Any, Any]:
    program = _program(job)
    sources = list(arrays.values())
    if all(map(sum, chunks)):
        _check_whole(program, list(arrays), chunks)

    @functools.cache
    def along(crop: int, array: int, dim: int, start: int, extent: int) -> tuple[int, list[_Stretch]]:
        indices = np.unique(program.indices(crop, array, dim, start, extent))
        return len(indices), _stretches(indices, sources[array].chunks[-1 - dim])

    job_key = f"kallitype-pipeline-{job.token[:32]}"
    tasks: dict[Any, Any] = {job_key: DataNode(job_key, job)}

    def fetch(array: int, piece: tuple[_Stretch, ...]) -> tuple[Any, tuple[int, ...]]:
        """The key of a task that has a piece of an array, and where in the array that task's values start."""
        block = (sources[array].name, *(axis.block for axis in piece))
        if 2 * math.prod(len(axis.span) for axis in piece) >= math.prod(len(axis.block_span) for axis in piece):
            return block, tuple(axis.block_span.start for axis in piece)
        # A thin piece is cut where its block is, so that the block need not travel, or wait in memory.
        key = (name.replace("-", "-halo-", 1), len(tasks))
        cut = tuple(slice(span.start - whole.start, span.stop - whole.start) for _, whole, span in piece)
        tasks[key] = Task(key, _cut, TaskRef(block), cut)
        return key, tuple(axis.span.start for axis in piece)

    # The arrays that every chunk so far has read all of.
    greedy = {array for array, source in enumerate(sources) if source.npartitions > 1}
    for place in itertools.product(*(enumerate(_ranges(sizes)) for sizes in chunks)):
        key = (name, *(index for index, _ in place))
        box = tuple(axis for _, axis in place)
        pieces = {}
        read_whole = set()
        for crop, array, region in program.native.needs(_region(box)) if all(box) else []:
            axes = [along(crop, array, dim, *span) for dim, span in enumerate(region)][::-1]
            if math.prod(count for count, _ in axes) == sources[array].size > math.prod(map(len, box)):
                read_whole.add(array)
            for piece in itertools.product(*(stretches for _, stretches in axes)):
                source, start = fetch(array, piece)
                pieces[source, array] = start
        greedy &= read_whole
        layout = tuple((array, start) for (_, array), start in pieces.items())
        tasks[key] = Task(key, _compute, TaskRef(job_key), box, layout, *(TaskRef(source) for source, _ in pieces))
    if greedy and any(len(sizes) > 1 for sizes in chunks) and (greedy := greedy & _read_from_afar(program, chunks)):
        raise error(
            f"every chunk of the result needs the whole of the input {list(arrays)[min(greedy)]}, as for a histogram, "
            "a scan, or coordinates that come from data. Compute that step by itself and pass its result as an input, "
            "or clamp the coordinates to near x and y. If the array fits in a worker's memory, pass its rechunk(-1)"
        )
    return tasks


def _read_from_afar(program: _Program, chunks: _Chunks) -> set[int]:
    """The arrays that even a point far outside the result reads all of. The others are just smaller than a halo."""
    far = [(-(2**20), 1) if is_cut else (0, extent) for extent, is_cut in _spans(chunks)]
    return {
        array
        for _, array, region in program.native.needs(far)
        if all(start <= 0 and start + extent >= size for (start, extent), size in zip(region, program.extents[array]))
    }


def _check_whole(program: _Program, names: list[str], chunks: _Chunks) -> None:
    """Refuses what `realize` would refuse on one machine."""
    for crop, array, region in program.native.needs([(0, extent) for extent, _ in _spans(chunks)]):
        for dim, (start, extent) in enumerate(region if all(extent for _, extent in region) else []):
            wrapped = program.native.wrapped(crop, dim, start, start + extent)
            size = program.extents[array][dim]
            low, high = (start, start + extent - 1) if wrapped is None else (min(wrapped), max(wrapped))
            if low < 0 or high >= size:
                dim = len(region) - 1 - dim if program.is_in_axis_order else dim
                raise error(
                    f"the input {names[array]} is read from {low} to {high} in dimension {dim}, but has only 0 to "
                    f"{size - 1}; give it a boundary condition, or give the result a smaller shape"
                )


def _cut(block: Any, cut: tuple[slice, ...]) -> NDArray[Any]:
    return np.array(_plain(block[cut]))


def _plain(block: Any) -> NDArray[Any]:
    """A block may be masked though its array does not say so."""
    _native.refuse_masked(block)
    return np.asarray(block)


def _pick(values: tuple[NDArray[Any], ...], position: int) -> NDArray[Any]:
    return values[position]


def _compute(job: _Job, box: _Box, layout: Sequence[tuple[int, tuple[int, ...]]], *pieces: Any) -> Any:
    """One chunk. `layout` has the array of each piece, and where in it the piece starts."""
    program = _program(job)
    region = _region(box)

    def gathered(crop: int, array: int, needed: list[tuple[int, int]]) -> NDArray[Any]:
        indices = [program.indices(crop, array, dim, *span) for dim, span in enumerate(needed)][::-1]
        own = [(start, _plain(piece)) for (source, start), piece in zip(layout, pieces) if source == array]
        return _gather(indices, own, program.input_dtypes[array])

    if all(box):
        crops = [gathered(*need) for need in program.native.needs(region)]
        results = [np.asarray(Buffer(each), order="C") for each in program.native.run(region, crops)]
    else:
        results = [np.empty([len(axis) for axis in box], dtype) for dtype in program.output_dtypes]
    return results[0] if len(results) == 1 else tuple(results)


def _gather(
    indices: list[NDArray[np.intp]], pieces: list[tuple[tuple[int, ...], NDArray[Any]]], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """What `array[np.ix_(*indices)]` would be, from pieces of the array."""
    crop = np.empty([len(axis) for axis in indices], dtype)
    is_filled = np.zeros(crop.shape, bool)
    for start, piece in pieces:
        if not np.can_cast(piece.dtype, dtype, "same_kind" if dtype.kind == "f" else "safe"):
            raise error(f"a Dask array declares {dtype}, but has a block of {piece.dtype}; give it its true dtype")
        places = [
            np.flatnonzero((first <= axis) & (axis < first + size))
            for axis, first, size in zip(indices, start, piece.shape)
        ]
        where = _index(places)
        crop[where] = piece[_index([axis[at] - first for axis, at, first in zip(indices, places, start)])]
        is_filled[where] = True
    if not is_filled.all():
        raise error(
            "a chunk lacks part of its input: either the blocks of an array are not the sizes that it declares, or "
            "this worker's target needs more than the client's, and both should be given one with target="
        )
    return crop


def _index(axes: list[NDArray[np.intp]]) -> Any:
    """`np.ix_`, but with slices if they will do for all axes but one, being much faster."""
    index = tuple(slice(a[0], a[-1] + 1) if len(a) and (np.diff(a) == 1).all() else a for a in axes)
    return index if sum(not isinstance(each, slice) for each in index) <= 1 else np.ix_(*axes)
