"""What Kallitype asks of the other GPU libraries in the process. It imports none of them itself."""

from __future__ import annotations

import sys
from typing import Any


def _torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_initialized() else None


def release_cached_memory(ordinal: int) -> None:
    if torch := _torch_on_gpu():
        with torch.cuda.device(ordinal):
            torch.cuda.empty_cache()
    if cupy := sys.modules.get("cupy"):
        with cupy.cuda.Device(ordinal):
            cupy.get_default_memory_pool().free_all_blocks()


def owner_of_stream(ordinal: int, address: int) -> object | None:
    """The library's own object for its current stream, if that has this address and lives as long as the object."""
    if torch := _torch_on_gpu():
        stream: Any = torch.cuda.current_stream(ordinal)
        # A stream that PyTorch only borrows has its address as its id.
        if stream.cuda_stream == address and stream.stream_id != address:
            return stream  # type: ignore[no-any-return]
    if cupy := sys.modules.get("cupy"):
        stream = cupy.cuda.get_current_stream(ordinal)
        if stream.ptr == address and isinstance(stream, cupy.cuda.Stream):
            return stream  # type: ignore[no-any-return]
    return None
