"""What the profiler measured, as data."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class FuncProfile:
    """One Func's part in a run, with the Funcs that are inlined into it."""

    name: str
    time: float
    """Its share of the elapsed time, in seconds. A GPU kernel's time goes to the last Func that it computes."""
    threads: float
    """The mean number of threads that were busy meanwhile."""
    peak_bytes: int
    """The most that it held at once, on the heap and on devices."""
    allocations: int
    """How often it allocated there."""
    allocated_bytes: int
    """The sum of those allocations."""
    stack_bytes: int
    """The most that it takes of one thread's stack."""


@dataclass(frozen=True)
class Profile:
    """Where one run spent its time and memory. It prints as Halide's report does."""

    name: str
    """The name of the first output."""
    time: float
    """Seconds from the start of the run until every device had finished."""
    copy_time: float
    """The part of `time` that went to allocating on devices, and to copies to and from them."""
    samples: int
    """How often the threads were sampled. Funcs that share a loop are told apart only by samples."""
    threads: float
    """The mean number of busy threads."""
    peak_bytes: int
    """The most that intermediates held at once, on the heap and on devices."""
    funcs: tuple[FuncProfile, ...]
    """The Funcs that are not inlined, producers first."""
    _report: str = field(repr=False)

    def __str__(self) -> str:
        return self._report
