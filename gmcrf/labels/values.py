"""Labels as values: which of them stand for an unknown one, and arrays of them."""

import sys
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, a masked entry, or the NA or NaT of pandas."""
    if value is None or isinstance(value, str):
        return value is None
    if isinstance(value, float | np.floating):
        return bool(value != value)
    # Only a module that has been imported can have made the value.
    markers = (("pandas", "NA"), ("pandas", "NaT"), ("numpy.ma", "masked"))
    return any(value is getattr(sys.modules.get(module), name, None) for module, name in markers)


def label_array(labels: list[Any]) -> Array:
    """The labels in numpy's type for them if they are all of one plain type, and otherwise as objects."""
    kinds = set(map(type, labels))
    return np.array(labels) if len(kinds) == 1 and kinds < {bool, int, float, str} else np.fromiter(labels, object)
