"""Sizes of memory, as people write them."""

import math
import re
from contextlib import suppress
from numbers import Real

_UNITS = {"": 1, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def bytes_of(size: float | str) -> float:
    """From a number of bytes, or a text such as "4GB" or "2 GiB"."""
    if isinstance(size, Real) and not isinstance(size, bool) and float(size) >= 0:
        return float(size)
    found = re.fullmatch(r"([0-9][0-9.]*(?:e\+?[0-9]+)?|inf) *([KMGT]?)(i?)B?", str(size).strip(), re.IGNORECASE)
    with suppress(ValueError):
        if found:
            unit = _UNITS[found[2].upper()]
            return float(found[1]) * (1024 ** round(math.log(unit, 1000)) if found[3] else unit)
    raise ValueError(f'memory must be a number of bytes or a size such as "4GB", not {size!r}')


def in_words(size: float) -> str:
    unit = max((name for name, worth in _UNITS.items() if worth <= size), key=_UNITS.__getitem__, default="")
    return f"{size / _UNITS[unit]:.3g} {unit}B".replace("KB", "kB")
