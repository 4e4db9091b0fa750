"""Labels for what the user left unnamed."""

import itertools

_numbers = itertools.count()


def name_or_fresh(name: str | None, prefix: str) -> str:
    if name is not None and not isinstance(name, str):
        raise TypeError(f"a name is a string, not {name!r}")
    return name or f"{prefix}{next(_numbers)}"
