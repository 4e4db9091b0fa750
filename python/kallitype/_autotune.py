"""Times automatic schedules on the caller's buffers, and keeps the fastest that agrees with the first."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._buffer import Buffer, buffer_of
from ._errors import HalideError, error
from ._target import Target

if TYPE_CHECKING:
    import numpy as np

# A challenger has to be this much faster, since two timings of one schedule differ too.
_MARGIN = 1.02
# The search gives up after this many variations in a row that it has seen before.
_PATIENCE = 12


@dataclass
class _Timed:
    variation: int
    automatic: _native.Automatic
    seconds: float


@dataclass
class Tuner:
    make: Callable[[int], _native.Automatic]
    """Gives a variation of the schedule, and attaches it."""
    run: Callable[[Sequence[Buffer]], None]
    outputs: Sequence[Buffer]
    report: Callable[[str], object]

    def tune(self, seconds: float, conditions: str) -> _native.Automatic:
        deadline, first = time.perf_counter() + seconds, self.make(0)
        conditions += f" {os.cpu_count()} {os.environ.get('HL_NUM_THREADS')} {os.environ.get('HL_GPU_DEVICE')}"
        conditions += f" {math.floor(math.log2(max(seconds, 1)))}"
        if (known := first.recall(conditions)) is not None:
            self.report(f"using schedule {known}, which won before")
            return self.make(known)

        budget, start = min(seconds / 40, 0.25), [each.copy() for each in self.outputs]
        expected = self._results(start)
        best = usual = _Timed(0, first, self._time(budget, math.inf))
        self.report(f"schedule 0: {best.seconds * 1e3:.3f} ms")
        seen, variation, repeats = {first.source(False)}, 0, 0
        while time.perf_counter() < deadline and repeats < _PATIENCE:
            variation += 1
            automatic = self.make(variation)
            repeats = repeats + 1 if (source := automatic.source(False)) in seen else 0
            if repeats:
                continue
            seen.add(source)
            try:
                if not all(map(_agree, self._results(start), expected)):
                    self.report(f"schedule {variation}: left out, because its values differ from those of schedule 0")
                    continue
                taken = self._time(budget, best.seconds)
            except HalideError as refusal:
                self.report(f"schedule {variation}: left out: {refusal}")
                continue
            if taken * _MARGIN < best.seconds:
                best = _Timed(variation, automatic, taken)
            left = max(0.0, deadline - time.perf_counter())
            self.report(
                f"schedule {variation}: {taken * 1e3:.3f} ms; best {best.seconds * 1e3:.3f} ms; {left:.0f} s left"
            )
        first.remember(conditions, best.variation)
        self.report(
            f"kept schedule {best.variation} of {len(seen)}, {usual.seconds / best.seconds:.2f} times as fast as 0"
        )
        return best.automatic

    def _results(self, start: Sequence[Buffer]) -> list[np.ndarray[Any, Any]]:
        """A pipeline may read its outputs, so each schedule starts from the same values."""
        import numpy as np

        for output, values in zip(self.outputs, start):
            output.copy_from(values)
        self.run(self.outputs)
        return [np.array(each) for each in self.outputs]

    def _time(self, budget: float, to_beat: float) -> float:
        best, calls, end = math.inf, 1, time.perf_counter() + budget
        for sample in range(1000):
            start = time.perf_counter()
            for _ in range(calls):
                self.run(self.outputs)
            self.outputs[0].device_sync()
            now = time.perf_counter()
            best = min(best, (now - start) / calls)
            calls = min(50, math.ceil(1e-3 / best))
            if best > 3 * to_beat or (now > end and sample >= 2):
                break
        return best


def _agree(got: np.ndarray[Any, Any], expected: np.ndarray[Any, Any]) -> bool:
    """Integers must be equal, and floats as close as reassociation leaves them."""
    import numpy as np

    if expected.dtype.kind != "f":
        # An integer that was rounded from a float can land on the other side.
        gaps = np.abs(got.astype(np.float64) - expected)
        return bool(np.array_equal(got, expected) or (gaps.max() <= 1 and gaps.mean() < 1e-2))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    tolerance = math.sqrt(np.finfo(expected.dtype).eps)
    return bool(np.allclose(got, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True))


@contextlib.contextmanager
def resident_inputs(pipeline: _native.Pipeline, target: Target) -> Iterator[None]:
    """For a GPU, binds each input to a copy that stays on the device, so that no time goes to uploading arrays."""
    inputs = pipeline.inputs() if target.has_gpu_feature() else []
    bound = [(each, Buffer(each.bound)) for each in inputs if each.bound is not None]
    try:
        for each, buffer in bound:
            if not buffer.device_dirty():
                resident = buffer_of(buffer._view.allocated())
                resident.copy_from(buffer)
                each.bind(resident)
        yield
    finally:
        for each, buffer in bound:
            each.bind(buffer)


def reporter(progress: bool | Callable[[str], object]) -> Callable[[str], object]:
    if callable(progress):
        return progress
    return lambda line: progress and print(f"autotune: {line}", file=sys.stderr, flush=True)


def check_seconds(seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise error(f"autotune needs a positive number of seconds, not {seconds}")
