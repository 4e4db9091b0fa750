"""Fast Fourier transforms, with NumPy's signs and scaling.

`lengths` has a constant for each dimension that is transformed, whose factors are 2, 3, 5 and 7. Those dimensions are
`dims`, by default the first ones. A complex Func has two values, which `Complex` takes.
"""

from __future__ import annotations

from collections.abc import Sequence

from ._enums import Filter
from ._expr import Source, Value, terms
from ._func import Func
from ._library import filtered

__all__ = ["fft", "ifft", "irfft", "rfft"]


def _transform(kind: Filter, source: Source, lengths: Value | Sequence[Value], dims: Sequence[int] | None) -> Func:
    return filtered(kind, [source], range(len(terms(lengths))) if dims is None else dims, lengths)[0]


def fft(source: Source, lengths: Value | Sequence[Value], dims: Sequence[int] | None = None) -> Func:
    """The spectrum of a real or complex source. It repeats, so negative frequencies can be read too."""
    return _transform(Filter.fft, source, lengths, dims)


def ifft(source: Source, lengths: Value | Sequence[Value], dims: Sequence[int] | None = None) -> Func:
    """The complex Func that has this spectrum."""
    return _transform(Filter.ifft, source, lengths, dims)


def rfft(source: Source, lengths: Value | Sequence[Value], dims: Sequence[int] | None = None) -> Func:
    """As `fft` of a real source, with half the work if the first of `dims` is read only up to half its length."""
    return _transform(Filter.rfft, source, lengths, dims)


def irfft(source: Source, lengths: Value | Sequence[Value], dims: Sequence[int] | None = None) -> Func:
    """The real Func that has this half of a spectrum."""
    return _transform(Filter.irfft, source, lengths, dims)
