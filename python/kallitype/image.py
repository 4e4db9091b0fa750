"""Building blocks for images: filters, resampling, pyramids and colour.

A filter works along `dims`, and reads its source beyond each point. A Buffer or an ImageParam is mirrored at its edges
for that; give a Func from `BoundaryConditions` for any other border. Linear filters give floats.
"""

from __future__ import annotations

from collections.abc import Sequence

from . import _native
from ._enums import Filter, Interpolation, Routine
from ._expr import Expr, Source, Value, expr_of, terms
from ._func import Func
from ._library import filtered, routine, source_of
from ._loops import own_region
from .BoundaryConditions import mirror_image

__all__ = [
    "Interpolation",
    "box_blur",
    "collapse",
    "convolve",
    "dilate",
    "downsample",
    "erode",
    "gaussian",
    "gaussian_pyramid",
    "hsv_to_rgb",
    "interpolate",
    "laplacian_pyramid",
    "linear_to_srgb",
    "median_filter",
    "resize",
    "rgb_to_gray",
    "rgb_to_hsv",
    "rgb_to_ycbcr",
    "separable",
    "srgb_to_linear",
    "upsample",
    "warp_affine",
    "ycbcr_to_rgb",
]

_PLANE = (0, 1)


def _endless(source: Source) -> Source:
    """An array in `jit` is a Func that has edges."""
    return mirror_image(source) if isinstance(source, Func) and hasattr(source, "shape") else source


def _filter(kind: Filter, source: Source, dims: Sequence[int], numbers: Value | Sequence[Value] = ()) -> Func:
    return filtered(kind, [_endless(source)], dims, numbers)[0]


def _sizes(source: Source) -> list[Value]:
    return [extent for _, extent in own_region(source) or []]


def gaussian(source: Source, sigma: Value, dims: Sequence[int] = _PLANE) -> Func:
    """Blurs with the standard deviation `sigma`, out to four times that."""
    return _filter(Filter.gaussian, source, dims, sigma)


def box_blur(source: Source, radius: Value, dims: Sequence[int] = _PLANE) -> Func:
    """The mean of a window that reaches `radius` to each side."""
    return _filter(Filter.box_blur, source, dims, radius)


def erode(source: Source, radius: Value, dims: Sequence[int] = _PLANE) -> Func:
    """The least value of a window that reaches `radius` to each side."""
    return _filter(Filter.erode, source, dims, radius)


def dilate(source: Source, radius: Value, dims: Sequence[int] = _PLANE) -> Func:
    """The greatest value of a window that reaches `radius` to each side."""
    return _filter(Filter.dilate, source, dims, radius)


def median_filter(source: Source, radius: int, dims: Sequence[int] = _PLANE) -> Func:
    """The median of a window that reaches `radius` to each side, and has at most 256 points."""
    return _filter(Filter.median_filter, source, dims, radius)


def separable(source: Source, weights: Sequence[Value], dims: Sequence[int] = _PLANE) -> Func:
    """Convolves along each of `dims` with `weights`, whose centre is at half their count."""
    return _filter(Filter.separable, source, dims, weights)


def convolve(source: Source, kernel: Source, size: Sequence[Value] = (), dims: Sequence[int] = _PLANE) -> Func:
    """Convolves with `kernel`, whose centre is at half its size. A Func needs that `size`, and starts at zero."""
    size = size or (_sizes(kernel) if isinstance(kernel, Func) else ())
    return filtered(Filter.convolve, [_endless(source), kernel], dims, size)[0]


def resize(
    source: Source,
    size: Sequence[Value],
    method: Interpolation = Interpolation.Linear,
    old_size: Sequence[Value] = (),
    dims: Sequence[int] = _PLANE,
) -> Func:
    """Stretches an image that starts at zero to `size`, and repeats its edge. A Func needs its `old_size`."""
    own = _sizes(source)
    old_size = old_size or [own[dim] for dim in dims if dim < len(own)]
    return filtered(Filter.resize, [source], dims, [*size, *old_size], method)[0]


def interpolate(source: Source, place: Sequence[Value], method: Interpolation = Interpolation.Linear) -> Expr:
    """The value at `place`, whose coordinates may be floats. Any warp is this, at a place that depends on the point."""
    return expr_of(_native.interpolate(source_of(_endless(source)), terms(place), method))


def warp_affine(
    source: Source,
    matrix: Sequence[Sequence[Value]],
    method: Interpolation = Interpolation.Linear,
    dims: Sequence[int] = _PLANE,
) -> Func:
    """The point `(x, y)` has the value of `source` at `matrix @ (x, y, 1)`."""
    return filtered(Filter.warp_affine, [_endless(source)], dims, [entry for row in matrix for entry in row], method)[0]


def downsample(source: Source, dims: Sequence[int] = _PLANE) -> Func:
    """Blurs with the weights 1 4 6 4 1, and keeps every second point."""
    return _filter(Filter.downsample, source, dims)


def upsample(source: Source, dims: Sequence[int] = _PLANE) -> Func:
    """Puts a point between each two, and blurs with the weights 1 4 6 4 1."""
    return _filter(Filter.upsample, source, dims)


def gaussian_pyramid(source: Source, levels: int, dims: Sequence[int] = _PLANE) -> list[Func]:
    """`source`, and then each level downsampled from the last."""
    return filtered(Filter.gaussian_pyramid, [_endless(source)], dims, levels)


def laplacian_pyramid(source: Source, levels: int, dims: Sequence[int] = _PLANE) -> list[Func]:
    """What each level of the Gaussian pyramid adds to the next, and then the last of them."""
    return filtered(Filter.laplacian_pyramid, [_endless(source)], dims, levels)


def collapse(levels: Sequence[Source], dims: Sequence[int] = _PLANE) -> Func:
    """The image that has this Laplacian pyramid."""
    return filtered(Filter.collapse, list(map(_endless, levels)), dims)[0]


def rgb_to_gray(red: Value, green: Value, blue: Value) -> Expr:
    """The luma of ITU-R BT.601."""
    return routine(Routine.rgb_to_gray, [red, green, blue])[0]


def rgb_to_ycbcr(red: Value, green: Value, blue: Value) -> tuple[Expr, ...]:
    """As in JPEG, for values from zero to one."""
    return routine(Routine.rgb_to_ycbcr, [red, green, blue])


def ycbcr_to_rgb(luma: Value, blueness: Value, redness: Value) -> tuple[Expr, ...]:
    return routine(Routine.ycbcr_to_rgb, [luma, blueness, redness])


def rgb_to_hsv(red: Value, green: Value, blue: Value) -> tuple[Expr, ...]:
    """The hue is in degrees."""
    return routine(Routine.rgb_to_hsv, [red, green, blue])


def hsv_to_rgb(hue: Value, saturation: Value, value: Value) -> tuple[Expr, ...]:
    return routine(Routine.hsv_to_rgb, [hue, saturation, value])


def srgb_to_linear(value: Value) -> Expr:
    """For a value from zero to one."""
    return routine(Routine.srgb_to_linear, [value])[0]


def linear_to_srgb(value: Value) -> Expr:
    return routine(Routine.linear_to_srgb, [value])[0]
