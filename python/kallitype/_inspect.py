"""What `profile`, `remarks` and `explain` give."""

from __future__ import annotations

import html
import os
from dataclasses import dataclass, field
from pathlib import Path

from ._enums import RemarkKind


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


@dataclass(frozen=True)
class Remark:
    """Says why some of a pipeline's code is slower than its schedule suggests. It prints as one line."""

    kind: RemarkKind
    func: str
    """The name of the Func whose code it is."""
    file: str
    line: int
    """That of the directive, or else the definition, that it is about."""
    reason: str
    advice: str
    """What would help."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


class Explanation(str):
    """The text of a self-contained HTML page, which a notebook shows inline."""

    __slots__ = ()

    def save(self, filename: str | os.PathLike[str]) -> None:
        """Writes the page, for a browser to open."""
        Path(filename).write_text(self, encoding="utf-8")

    def _repr_html_(self) -> str:
        # A sandboxed frame keeps the page's styles and script apart from the notebook's.
        style = "width:100%;height:720px;box-sizing:border-box;border:1px solid #8884;border-radius:8px;resize:vertical"
        return f'<iframe title="Stages" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self)}"></iframe>'

    def __repr__(self) -> str:
        return f"<an HTML page of {len(self)} characters; save(filename) writes it>"
