"""Buffers: typed arrays with any mins and strides, shared with NumPy and with devices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex

from . import _native
from ._enums import DeviceAPI
from ._errors import error
from ._expr import Expr, Source, Type, Value, expr_of, terms
from ._native import View
from ._target import Target, target_handle


class BufferDimension:
    """One dimension of a Buffer. The stride is in elements."""

    __slots__ = ("_extent", "_min", "_stride")

    def __init__(self, min: int, extent: int, stride: int) -> None:
        self._min = min
        self._extent = extent
        self._stride = stride

    def min(self) -> int:
        return self._min

    def extent(self) -> int:
        return self._extent

    def stride(self) -> int:
        return self._stride

    def max(self) -> int:
        return self._min + self._extent - 1


def _reversed(view: View) -> View:
    return view.permuted(range(len(view.dims))[::-1])


def _dense(type: Type, sizes: Sequence[int], order: Sequence[int] | None = None) -> View:
    return View.dense(type, sizes, range(len(sizes)) if order is None else order)


class Buffer(_native.Buffer, Source):
    """`Buffer(array, name="", reverse_axes=True)` shares an array's or tensor's memory, and keeps it alive.
    `Buffer(type, sizes[, storage_order], name="")` allocates zeros.

    Dimension 0 is an array's last axis, so `buffer[x, y]` is `array[y, x]`. Indexed with integers, a Buffer gives or
    sets an element; indexed with Exprs, it is an input of the pipeline.
    """

    __slots__ = ("__weakref__",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if "type" in kwargs or (args and isinstance(args[0], Type)):
            self._allocate(*args, **kwargs)
        elif kwargs or (args and not isinstance(args[0], _native.Shared)):
            self._wrap(*args, **kwargs)

    def _allocate(self, type: Type, sizes: Sequence[int], storage_order: Any = None, name: str = "") -> None:
        if isinstance(storage_order, str):
            name = storage_order
            storage_order = None
        self._start(_dense(type, sizes, storage_order).allocated(), name or "")

    def _wrap(self, buffer: Any, name: str = "", reverse_axes: bool = True) -> None:
        # Of a Buffer, what wrapping its array would give, but still in step with the devices.
        view = buffer._view.with_mins([0] * buffer.dimensions()) if isinstance(buffer, Buffer) else View.of(buffer)
        self._start(view if reverse_axes else _reversed(view), name or "")

    @staticmethod
    def make_bounds_query(type: Type, sizes: Sequence[int], name: str = "") -> Buffer:
        """A shape with no memory. A pipeline that is given one does not run, but sets the shape that it needs."""
        return buffer_of(_dense(type, sizes), name)

    @staticmethod
    def make_scalar(type: Type, name: str = "") -> Buffer:
        return Buffer(type, [], name=name)

    @staticmethod
    def make_interleaved(type: Type, width: int, height: int, channels: int, name: str = "") -> Buffer:
        return Buffer(type, [width, height, channels], [2, 0, 1], name)

    @staticmethod
    def make_with_shape_of(src: Buffer, name: str = "") -> Buffer:
        return buffer_of(src._view.blank(), name)

    def name(self) -> str:
        return self._name

    def set_name(self, name: str, /) -> None:
        self._name = name

    def type(self) -> Type:
        return self._view.ty

    def dimensions(self) -> int:
        return len(self._view.dims)

    def dim(self, dimension: int) -> BufferDimension:
        dims = self._view.dims
        if not 0 <= dimension < len(dims):
            raise error(f"the Buffer {self._name} has {len(dims)} dimensions, so none is number {dimension}")
        return BufferDimension(*dims[dimension])

    def _extent(self, dimension: int) -> int:
        dims = self._view.dims
        return dims[dimension][1] if dimension < len(dims) else 1

    def width(self) -> int:
        return self._extent(0)

    def height(self) -> int:
        return self._extent(1)

    def channels(self) -> int:
        return self._extent(2)

    def left(self) -> int:
        return self.dim(0).min()

    def right(self) -> int:
        return self.dim(0).max()

    def top(self) -> int:
        return self.dim(1).min()

    def bottom(self) -> int:
        return self.dim(1).max()

    def number_of_elements(self) -> int:
        return math.prod(extent for _, extent, _ in self._view.dims)

    def size_in_bytes(self) -> int:
        """From the lowest element to the end of the highest."""
        return self._view.span

    def contains(self, coords: Sequence[int]) -> bool:
        """Whether the first `len(coords)` dimensions have these coordinates."""
        return all(self.dim(d).min() <= at <= self.dim(d).max() for d, at in enumerate(coords))

    def for_each_element(self, f: Callable[[list[int]], object]) -> None:
        """Calls `f` with the coordinates of each element, dimension 0 changing fastest."""
        axes = (range(min, min + extent) for min, extent, _ in reversed(self._view.dims))
        for point in itertools.product(*axes):
            f(list(reversed(point)))

    def fill(self, value: float) -> None:
        self._view.fill(value)

    def all_equal(self, value: float) -> bool:
        return self._view.all_equal(value)

    def copy(self) -> Buffer:
        """A copy with the same coordinates and order of dimensions, and no gaps."""
        return buffer_of(self._view.copy())

    def copy_from(self, source: Any, /) -> None:
        """Copies the elements whose coordinates are in both."""
        self._view.copy_from(as_buffer(source)._view)

    def allocate(self) -> None:
        """Gives this shape new memory, which is zeroed."""
        self._assign(self._view.allocated())

    def deallocate(self) -> None:
        """Lets go of the memory, and keeps the shape."""
        self._assign(self._view.deallocated())

    def reverse_axes(self) -> Buffer:
        return buffer_of(_reversed(self._view))

    def cropped(self, dimension: Any = None, min: int = 0, extent: int | None = None, *, rect: Any = None) -> Buffer:
        """A part of this buffer: `cropped(dimension, min, extent)`, or `cropped([(min, extent), ...])`."""
        if extent is not None:
            return buffer_of(self._view.cropped(dimension, min, extent))
        view = self._view
        for dim, bounds in enumerate(rect or dimension or ()):
            view = view.cropped(dim, *bounds)
        return buffer_of(view)

    def sliced(self, dimension: int, pos: int | None = None) -> Buffer:
        """The elements at one coordinate of a dimension, by default its first, without that dimension."""
        return buffer_of(self._view.sliced(dimension, self.dim(dimension).min() if pos is None else pos))

    def embedded(self, dimension: int, pos: int = 0) -> Buffer:
        """The same elements with one more dimension, which has the one coordinate `pos`."""
        return buffer_of(self._view.embedded(dimension, pos))

    def translated(self, dimension: Any = None, dx: int | None = None, *, delta: Any = None) -> Buffer:
        """The same elements at other coordinates: `translated(dimension, dx)`, or `translated([dx, dy, ...])`."""
        if dx is not None:
            return buffer_of(self._view.translated(dimension, dx))
        view = self._view
        for dim, step in enumerate(delta or dimension or ()):
            view = view.translated(dim, step)
        return buffer_of(view)

    def transposed(self, d1: Any = None, d2: int | None = None, *, order: Sequence[int] | None = None) -> Buffer:
        """The same elements with two dimensions swapped, or with dimension `d` moved to `order[d]`."""
        if d2 is not None:
            return buffer_of(self._view.transposed(d1, d2))
        return buffer_of(self._transposed(list(order or d1 or ())))

    def crop(self, *args: Any, **kwargs: Any) -> None:
        """As `cropped`, in place."""
        self._reshape(self.cropped(*args, **kwargs)._view)

    def slice(self, dimension: int, pos: int | None = None) -> None:
        """As `sliced`, in place."""
        self._reshape(self.sliced(dimension, pos)._view)

    def embed(self, dimension: int, pos: int = 0) -> None:
        """As `embedded`, in place."""
        self._reshape(self.embedded(dimension, pos)._view)

    def add_dimension(self) -> None:
        self.embed(self.dimensions())

    def translate(self, *args: Any, **kwargs: Any) -> None:
        """As `translated`, in place."""
        self._reshape(self.translated(*args, **kwargs)._view)

    def transpose(self, *args: Any, **kwargs: Any) -> None:
        """As `transposed`, in place."""
        self._reshape(self.transposed(*args, **kwargs)._view)

    def set_min(self, mins: Sequence[int]) -> None:
        """Makes the first dimensions start at these coordinates."""
        if len(mins) > self.dimensions():
            raise ValueError(
                f"the Buffer {self._name} has {self.dimensions()} dimensions, but was given {len(mins)} mins"
            )
        self._reshape(self._view.with_mins(list(mins)))

    def host_dirty(self) -> bool:
        return self._view.host_dirty

    def device_dirty(self) -> bool:
        return self._view.device_dirty

    def has_device_allocation(self) -> bool:
        return self._view.has_device_memory

    def set_host_dirty(self, dirty: bool = True) -> None:
        """After `copy_to_device`, says that the array that this buffer wraps was written, so devices fetch it again."""
        self._view.set_dirty(on_device=False, dirty=dirty)

    def set_device_dirty(self, dirty: bool = True) -> None:
        self._view.set_dirty(on_device=True, dirty=dirty)

    def copy_to_host(self) -> int:
        """Fetches newer values from a device. Only an array that was left there by `copy_to_device` needs this."""
        self._view.to_host()
        return 0

    def copy_to_device(
        self, device_api: DeviceAPI | Target = DeviceAPI.Default_GPU, target: Target | None = None
    ) -> int:
        """Puts the values on a device. Those of a wrapped array then stay there between runs, until `device_free`:
        call `copy_to_host` before reading the array, and `set_host_dirty` after writing it.
        """
        return self._to_device(device_api, target, fill=True)

    def device_malloc(
        self, device_api: DeviceAPI | Target = DeviceAPI.Default_GPU, target: Target | None = None
    ) -> int:
        return self._to_device(device_api, target, fill=False)

    def _to_device(self, device_api: DeviceAPI | Target, target: Target | None, fill: bool) -> int:
        if isinstance(device_api, Target):
            return self._to_device(DeviceAPI.Default_GPU, device_api, fill)
        self._view.to_device(device_api, target_handle(target), fill)
        return 0

    def device_sync(self) -> int:
        """Waits for the work queued on each device that has this buffer."""
        self._view.device_sync()
        return 0

    def device_free(self) -> int:
        """Frees the memory on devices, after fetching any newer values. A wrapped array is then in step again."""
        self._view.device_free()
        return 0

    def device_deallocate(self) -> None:
        self.device_free()

    def device_detach_native(self) -> int:
        """As `device_free`."""
        return self.device_free()

    def _source(self) -> _native.Input:
        return _native.Input.of_buffer(self)

    def _call(self, index: Value | Iterable[Value]) -> Expr:
        return expr_of(self._source().call(terms(index)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """NumPy asks for this where the buffer protocol fails, and would otherwise make an array of one object."""
        # Importing the package does not import NumPy.
        from ._dtypes import array_of

        array = array_of(self._view)
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        mins = [min for min, _, _ in self._view.dims]
        sizes = [extent for _, extent, _ in self._view.dims]
        return _unpickle, (self.type(), sizes, mins, self._name, self._view.to_bytes(), self._view.faithful_strides)

    def __repr__(self) -> str:
        if not self.defined():
            return "<undefined halide.Buffer>"
        shape = ",".join(f"[{min},{extent},{stride}]" for min, extent, stride in self._view.dims)
        return f"<halide.Buffer of type {self.type()} shape:[{shape}]>"


def _unpickle(
    type: Type, sizes: list[int], mins: list[int], name: str, data: bytes, strides: list[int] | None = None
) -> Buffer:
    view = View.from_bytes(type, sizes, data)
    made = buffer_of(view if strides is None else view.with_strides(strides), name)
    made.set_min(mins)
    return made


def buffer_of(view: View, name: str = "") -> Buffer:
    made = Buffer()
    made._start(view, name or "")
    return made


def as_buffer(source: Any) -> Buffer:
    """A Buffer as it is, or a new one for a bare array."""
    return source if isinstance(source, Buffer) else buffer_of(View.of(source, is_bare=True))


def bound_to(input: _native.Input) -> Buffer:
    """An undefined Buffer if there is none."""
    return Buffer() if input.bound is None else Buffer(input.bound)
