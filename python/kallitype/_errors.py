"""Errors that point to the user's line."""

from ._native import HalideError, located_error as error

__all__ = ["HalideError", "error"]
