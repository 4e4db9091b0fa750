"""Buffers: typed arrays with any mins and strides, shared with NumPy and with devices."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex

from . import _native
from ._enums import DeviceAPI
from ._errors import error
from ._expr import Expr, Value, expr_of, terms
from ._names import name_or_fresh
from ._native import View
from ._target import Target, gpu_api
from ._types import Type, type_of


class BufferDimension:
    """One dimension of a Buffer. The stride is in elements."""

    __slots__ = ("_extent", "_min", "_stride")

    def __init__(self, min: int, extent: int, stride: int) -> None:
        self._min, self._extent, self._stride = min, extent, stride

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


class Buffer(_native.Buffer):
    """`Buffer(array, name="", reverse_axes=True)` shares an array's or tensor's memory, and keeps it alive.
    `Buffer(type, sizes[, storage_order], name="")` allocates zeros.

    Dimension 0 is an array's last axis, so `buffer[x, y]` is `array[y, x]`. Indexed with integers, a Buffer gives or
    sets an element; indexed with Exprs, it is an input of the pipeline.
    """

    __slots__ = ("__weakref__", "_embedded")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._embedded: _native.Input | None = None
        if "type" in kwargs or (args and isinstance(args[0], Type)):
            self._allocate(*args, **kwargs)
        elif kwargs or (args and not isinstance(args[0], _native.Shared)):
            self._wrap(*args, **kwargs)

    def _allocate(self, type: Type, sizes: Sequence[int], storage_order: Any = None, name: str = "") -> None:
        if isinstance(storage_order, str):
            storage_order, name = None, storage_order
        self._view, self._name = _dense(type, sizes, storage_order).allocated(), name_or_fresh(name, "b")

    def _wrap(self, buffer: Any, name: str = "", reverse_axes: bool = True) -> None:
        if isinstance(buffer, Buffer):
            # What wrapping its array would give, but still in step with the devices.
            view = buffer._view
            for dim, (min, _, _) in enumerate(view.dims):
                view = view.translated(dim, -min)
        else:
            view = View.of(buffer)
        self._view, self._name = view if reverse_axes else _reversed(view), name_or_fresh(name, "b")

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
        return type_of(self._view.ty)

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
        self._view = self._view.allocated()

    def deallocate(self) -> None:
        """Lets go of the memory, and keeps the shape."""
        self._view = self._view.deallocated()

    def reverse_axes(self) -> Buffer:
        return buffer_of(_reversed(self._view))

    def cropped(self, dimension: Any = None, min: int = 0, extent: int | None = None, *, rect: Any = None) -> Buffer:
        """A part of this buffer: `cropped(dimension, min, extent)`, or `cropped([(min, extent), ...])`."""
        view = self._view
        for dim, bounds in enumerate(rect or dimension or ()) if extent is None else [(dimension, (min, extent))]:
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
        view = self._view
        for dim, step in enumerate(delta or dimension or ()) if dx is None else [(dimension, dx)]:
            view = view.translated(dim, step)
        return buffer_of(view)

    def transposed(self, d1: Any = None, d2: int | None = None, *, order: Sequence[int] | None = None) -> Buffer:
        """The same elements with two dimensions swapped, or with dimension `d` moved to `order[d]`."""
        if d2 is not None:
            return buffer_of(self._view.transposed(d1, d2))
        places = [operator.index(place) for place in order or d1 or ()]
        if sorted(places) != list(range(self.dimensions())):
            raise error(f"{places} is not an order of the {self.dimensions()} dimensions of {self._name}")
        return buffer_of(self._view.permuted([places.index(dim) for dim in range(len(places))]))

    def crop(self, *args: Any, **kwargs: Any) -> None:
        """As `cropped`, in place."""
        self._become(self.cropped(*args, **kwargs))

    def slice(self, dimension: int, pos: int | None = None) -> None:
        """As `sliced`, in place."""
        self._become(self.sliced(dimension, pos))

    def embed(self, dimension: int, pos: int = 0) -> None:
        """As `embedded`, in place."""
        self._become(self.embedded(dimension, pos))

    def add_dimension(self) -> None:
        self.embed(self.dimensions())

    def translate(self, *args: Any, **kwargs: Any) -> None:
        """As `translated`, in place."""
        self._become(self.translated(*args, **kwargs))

    def transpose(self, *args: Any, **kwargs: Any) -> None:
        """As `transposed`, in place."""
        self._become(self.transposed(*args, **kwargs))

    def set_min(self, mins: Sequence[int]) -> None:
        """Makes the first dimensions start at these coordinates."""
        if len(mins) > self.dimensions():
            raise ValueError(
                f"the Buffer {self._name} has {self.dimensions()} dimensions, but was given {len(mins)} mins"
            )
        self.translate([min - self.dim(dim).min() for dim, min in enumerate(mins)])

    def host_dirty(self) -> bool:
        return self._view.state[0]

    def device_dirty(self) -> bool:
        return self._view.state[1]

    def has_device_allocation(self) -> bool:
        return self._view.state[2]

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
        self._view.to_device(gpu_api(target, device_api), fill)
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

    def _input(self) -> _native.Input:
        """The input that stands for this buffer in expressions."""
        if self._embedded is None:
            self._embedded = _native.Input.embedded(self._name, self)
            self._embedded.assume_shape()
        return self._embedded

    def _become(self, other: Buffer) -> None:
        self._view = other._view
        if self._embedded is not None and self._embedded.shape.rank == self.dimensions():
            self._embedded.assume_shape()
        else:
            self._embedded = None

    def _call(self, index: Value | Iterable[Value]) -> Expr:
        return expr_of(self._input().call(terms(index)))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        sizes, mins = ([dim[field] for dim in self._view.dims] for field in (1, 0))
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
    made._view, made._name = view, name_or_fresh(name, "b")
    return made


def as_buffer(source: Any) -> Buffer:
    """A Buffer as it is, or a new one for a bare array."""
    return source if isinstance(source, Buffer) else buffer_of(View.of(source, is_bare=True))
