"""Maturin's build backend, but for the wheel's tag.

Under pip, maturin tags a wheel `linux`, which PyPI refuses, and no setting in pyproject.toml changes that.
"""

from collections.abc import Mapping
from typing import Any

import maturin
from maturin import *  # noqa: F403


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    # With no value, the option picks the oldest `manylinux` tag that the code meets.
    arguments = [*maturin.get_maturin_pep517_args(config_settings), "--compatibility"]
    return maturin.build_wheel(wheel_directory, {"maturin.build-args": arguments}, metadata_directory)
