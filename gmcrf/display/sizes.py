"""Sizes of memory, as people write them."""

import math
import re
from contextlib import suppress
from numbers import Real

_UNITS = {"": 1, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def bytes_of(size: float | str) -> float:
    """Convert a number of bytes, or a text such as "4GB" or "2 GiB", to bytes."""
    if isinstance(size, Real) and not isinstance(size, bool) and float(size) >= 0:
        return float(size)
    match = re.fullmatch(r"([0-9][0-9.]*(?:e\+?[0-9]+)?|inf) *([KMGT]?)(i?)B?", str(size).strip(), re.IGNORECASE)
    with suppress(ValueError):
        if match:
            unit = _UNITS[match[2].upper()]
            return float(match[1]) * (1024 ** round(math.log(unit, 1000)) if match[3] else unit)
    raise ValueError(f'memory must be a number of bytes or a size such as "4GB", not {size!r}')


def in_words(size: float) -> str:
    """Format a number of bytes, as in "1.5 GB"."""
    unit = max((name for name, worth in _UNITS.items() if worth <= size), key=_UNITS.__getitem__, default="")
    return f"{size / _UNITS[unit]:.3g} {unit}B".replace("KB", "kB")
