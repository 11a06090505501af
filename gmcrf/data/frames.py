"""The cells of tables, such as those of pandas, Arrow, Polars and Hugging Face, without importing any of them."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from gmcrf.errors import DataError

UNLABELLED = (-1, -100)  # Hugging Face's numbers for a hidden label, and for a token that is not scored


def is_frame(value: Any) -> bool:
    """Whether this is a table with named columns, which would not iterate over its inputs."""
    return not isinstance(value, Sequence | Mapping) and names_of(value) is not None


def names_of(frame: Any) -> list[Any] | None:
    """The names of a table's columns, or None if it is no table."""
    names = frame if isinstance(frame, Mapping) else getattr(frame, "column_names", getattr(frame, "columns", None))
    return None if names is None else list(names)


def is_column(value: Any) -> bool:
    return any(hasattr(value, name) for name in ("to_list", "to_pylist", "column_name"))


def cells_of(column: Any, feature: Any = None) -> list[Any]:
    """A column's cells as Python's own values. `feature` is its Hugging Face type, whose classes are then named."""
    if hasattr(column, "column_name") and isinstance(column, Sequence):  # a lazy column is slow to read row by row
        column = column[:]
    method = next((name for name in ("to_pylist", "to_list") if hasattr(column, name)), None)
    cells = list(column) if method is None else getattr(column, method)()
    if cells and _is_flat_array(cells[0]):  # as Parquet files and tensor formats give them
        cells = [cell.tolist() if _is_flat_array(cell) else cell for cell in cells]
    return with_class_names(cells, feature)


def _is_flat_array(cell: Any) -> bool:
    return getattr(cell, "ndim", 2) < 2 and hasattr(cell, "tolist")


def feature_of(column: Any) -> Any:
    """The Hugging Face type of one of its lazy columns, and None for any other."""
    features = getattr(getattr(column, "source", None), "features", None)
    return features[column.column_name] if isinstance(features, Mapping) else None


def with_class_names(cells: list[Any], feature: Any) -> list[Any]:
    """Name the classes in cells whose type is a ClassLabel, or lists or dicts of those at any depth."""
    if not _has_names(feature):
        return cells
    if hasattr(feature, "names"):
        return name_numbers(cells, feature.names)
    if isinstance(feature, Mapping):
        columns = [with_class_names([cell and cell[key] for cell in cells], feature[key]) for key in feature]
        return [cell and dict(zip(feature, row)) for cell, row in zip(cells, zip(*columns))]
    return [cell and with_class_names(cell, _item_of(feature)) for cell in cells]


def _item_of(feature: Any) -> Any:
    return feature[0] if isinstance(feature, list) else getattr(feature, "feature", None)


def _has_names(feature: Any) -> bool:
    if isinstance(feature, Mapping):
        return any(map(_has_names, feature.values()))
    return feature is not None and (hasattr(feature, "names") or _has_names(_item_of(feature)))


def name_numbers(numbers: list[Any], names: Sequence[str]) -> list[Any]:
    """The name of each number, or None where it marks a token as unlabelled."""
    name_of: dict[Any, str | None] = dict(enumerate(names))
    name_of |= dict.fromkeys([*UNLABELLED, None])
    try:
        return list(map(name_of.__getitem__, numbers))
    except (KeyError, TypeError):
        wrong = next(n for n in numbers if not isinstance(n, Integral | None) or n not in name_of)
        raise DataError(f"the label {wrong!r:.40} has no name: they are for 0 to {len(names) - 1}") from None


def check_not_spelt(cell: Any, what: str) -> None:
    """Refuse a list that has become a string, as it does in a CSV file."""
    if isinstance(cell, str) and re.fullmatch(r"""(?s)\[\s*(['"].*['"]|[(\[{].*[)\]}]|[-\d,\s]+[,\s]\d+)\s*\]""", cell):
        raise DataError(f"{what} holds strings that spell lists, as {cell!r:.40} does; map it by ast.literal_eval")


def as_answer(cell: Any) -> Any:
    """A cell of labels or spans. Hugging Face may keep a list of spans as a dict of lists."""
    if isinstance(cell, dict) and any(key in cell for key in ("start", "start_offset", "start_char")):
        return [dict(zip(cell, fields)) for fields in zip(*cell.values())]
    return cell


def answers_of(y: Any, numbered: bool = False) -> Any:
    """y as a list if it is a column, with the names of its classes unless they are to stay `numbered`."""
    if not is_column(y):
        return y
    answers = cells_of(y, None if numbered else feature_of(y))
    if answers and isinstance(answers[0], str | Integral):
        check_not_spelt(answers[0], "the column of labels")
        raise DataError(
            f"the column of labels holds one in each row, such as {answers[0]!r:.40}, but an input needs a list; "
            "for a table with a row for each token, use X, y = gmcrf.read_frame(table)"
        )
    return list(map(as_answer, answers))
