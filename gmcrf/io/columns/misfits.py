"""Whether a file's columns hold what the training file's did. Having the right number of them does not show it."""

import warnings
from collections.abc import Sequence

import numpy as np

from gmcrf.data.sequences import Column
from gmcrf.errors import DataError, DataWarning
from gmcrf.io.columns.layout import Layout

COMMON_VALUES = 100  # that a layout keeps of each column
LEAST_TOKENS = 20  # from which the lack of any known tag means something


def commonest(column: Column, most: int) -> dict[str, int]:
    """The `most` commonest values of a column with their counts, the commonest first."""
    counts = np.bincount(column.codes, minlength=len(column.types))
    least = np.partition(counts, -most)[-most] if len(counts) > most else 0
    codes = np.flatnonzero(counts >= least)
    order = codes[np.argsort(-counts[codes], kind="stable")][:most]
    return {column.types[code]: count for code, count in zip(order.tolist(), counts[order].tolist())}


def common_values(column: Column) -> tuple[str, ...]:
    """The values of a column that a layout keeps."""
    return tuple(commonest(column, COMMON_VALUES))


def check_columns(layout: Layout, columns: Sequence[Column], source: str) -> None:
    """Refuse a column that holds another's values, and warn of tags that the training file never had.

    `columns` are the layout's inputs, and then the labels if they are read. Unknown words alone are no sign of
    anything, since most words are rare.
    """
    known = [set(values) for values in layout.common_values]
    for number, (column, expected) in enumerate(zip(columns, known)):
        counts = dict(zip(column.types, np.bincount(column.codes, minlength=len(column.types)).tolist()))
        as_expected = sum(counts.get(value, 0) for value in expected)
        for other, values in enumerate(known):
            foreign = [value for value in layout.common_values[other] if value in counts and value not in expected]
            # A value of both columns, such as O, does not tell them apart.
            as_both = sum(counts.get(value, 0) for value in values & expected)
            as_other = sum(counts[value] for value in foreign)
            is_mostly_other = 2 * as_other > len(column.codes) - as_both and as_other > 3 * (as_expected - as_both)
            are_distinct = 2 * len(values & expected) < min(len(values), len(expected))
            is_telling = len(foreign) > 1 or (number > 0 and other == len(known) - 1)
            if are_distinct and is_telling and is_mostly_other:
                raise DataError(
                    f"{source}: {_role(layout, number)} should hold values such as {_sample(layout, number)}, but it "
                    f"has {foreign[:3]}, which in the training file were {_role(layout, other)}; "
                    "a column is missing, or they are in another order"
                )
        is_tag_set = number > 0 and len(expected) < COMMON_VALUES
        if is_tag_set and len(column.codes) >= LEAST_TOKENS and 20 * as_expected < len(column.codes):
            message = (
                f"{source}: {_role(layout, number)} has values such as {column.types[:3]}, "
                f"but the training file had others, such as {_sample(layout, number)}"
            )
            warnings.warn(message, DataWarning, stacklevel=2)


def _role(layout: Layout, number: int) -> str:
    return f"input {number}" if number < len(layout.common_values) - 1 else "the label"


def _sample(layout: Layout, number: int) -> list[str]:
    return list(layout.common_values[number][:3])
