"""Labelled text in a table: a row for each token, for each sequence, or for each raw text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from gmcrf.data.frames import as_answer, cells_of, check_not_spelt, names_of, with_class_names
from gmcrf.data.sequences import Column, Row
from gmcrf.errors import DataError
from gmcrf.io.columns.header import meaning_of
from gmcrf.io.columns.partial import with_partial_labels
from gmcrf.labels.spelling import is_tag, standard_tags

Names = str | int | Sequence[str | int] | None

# Names that `meaning_of` lacks, since no file of token rows has such a column. They match the lower-case letters.
_MORE_NAMES = {
    "token list": "tokenized(text)?|sentencetokens",
    "raw text": "(raw|full|source)texts?|content|body|document|(sentence|tweet|utterance)s?",
    "other label": ".*(tag|label)s?|bioes|spans|ents|annotations?",
}
# Meanings, best first.
INPUTS = ("word", "token list", "text", "raw text")
LABELS = ("label", "tag", "other label", "syntax")
DOCUMENTS = ("document",)

SAMPLE = 1000  # cells that a column is judged by
_CALL = "gmcrf.read_frame(table, {}=NAME)"


class FrameInputs(list[Any]):
    """A table's inputs. A model that is fitted on them reads later tables by the same `options`."""

    options: dict[str, Any]


def read_frame(
    table: Any,
    *,
    inputs: Names = None,
    label: str | int | bool | None = None,
    sentence: Names = None,
    names: Iterable[str] | None = None,
) -> tuple[list[Any], Any]:
    """Read a pandas DataFrame, a Hugging Face Dataset or a dict of columns as `X, y` for `CRF.fit`.

    A row holds a token, a list of tokens, or a raw text with its spans. Columns with the usual names are found.

    Args:
        table: The table.
        inputs: The column of words or texts; or several, of which the first holds the words.
        label: The column of tags or spans. False reads none, and y is then None.
        sentence: Where a row is a token: the column, or several, whose value changes with the sentence.
        names: The names of numbered tags, in order. A Dataset's ClassLabel brings its own.

    Returns:
        (X, y): the sequences or texts, and their labels or spans, in the order of the rows.

    Example:
        `gmcrf.read_frame(df, inputs=["Word", "POS"], label="Tag", sentence="Sentence #")`
    """
    options = {"inputs": inputs, "label": label, "sentence": sentence, "names": None if names is None else list(names)}
    return read_table(table, {key: value for key, value in options.items() if value is not None})


def read_table(
    table: Any, options: Mapping[str, Any], prefers_texts: bool = False, numbered: bool = False
) -> tuple[FrameInputs, Any]:
    """`read_frame` for a model, which may prefer raw texts to tokens, and may know its classes only as numbers."""
    frame = _Frame(table, numbered)
    label = options.get("label")
    inputs = _listed(options.get("inputs"))
    if label is None:
        label = _find_label(frame, inputs or _find_inputs(frame))
    if label is not False and not inputs:
        prefers_texts = frame.kind(label) == "records"
    inputs = inputs or [_best_input(frame, prefers_texts)]
    if label is not False and label in inputs:
        raise DataError(f"the column {label!r} is both an input and the label")
    has_token_rows = frame.kind(inputs[0]) == "values" and _has_token_rows(frame, inputs[0], label, options)
    gaps = frame.drop_blank_rows(inputs[0]) if has_token_rows else []
    columns = [
        frame.complete(name, "pandas.read_csv keeps words such as NA with keep_default_na=False") for name in inputs
    ]
    y = None if label is False else _read_labels(frame, label, options.get("names"))

    X: Any
    if frame.kind(inputs[0]) != "values":
        X = _join_lists(columns, inputs)
    elif has_token_rows:
        bounds = list(pairwise(_sentence_bounds(frame, _listed(options.get("sentence")), gaps, len(columns[0]))))
        words = [list(map(str, cells)) for cells in columns]
        tokens = words[0] if len(words) == 1 else list(map(Row, zip(*words)))
        X, y = ([cells[begin:end] for begin, end in bounds] if cells else cells for cells in (tokens, y))
    elif len(inputs) == 1:
        X = columns[0]
    else:
        raise DataError(f"raw texts are one column, but the inputs are {inputs}")
    if y is not None and frame.kind(label) != "records":
        _check_shapes(X, y, inputs[0], label)
        check_not_swapped(X, y)
        y = _with_unknown_labels(y)
    X = FrameInputs(X)
    X.options = {key: value for key, value in options.items() if value is not False}
    return X, y


def documents_of(table: Any) -> list[Any]:
    """Each row's document, if a column such as doc_id marks several. An empty cell goes on with the one above."""
    frame = _Frame(table, numbered=True)
    names = [name for name in frame.called(*DOCUMENTS) if frame.kind(name) == "values"]
    if not names:
        return []
    frame.drop_blank_rows(names[0])
    cells = frame.cells(names[0])
    starts = sorted({0, *_changes(cells), len(cells)})
    documents = [str(cells[first]) for first, end in pairwise(starts) for _ in range(first, end)]
    return documents if len(starts) > 2 else []


class _Frame:
    """A table whose columns are read when they are first needed."""

    def __init__(self, table: Any, numbered: bool) -> None:
        if (names := names_of(table)) is None:
            raise DataError(f"expected a table with named columns, not a {type(table).__name__}")
        if isinstance(table, Mapping) and any(hasattr(split, "column_names") for split in table.values()):
            raise DataError(f"this is a dict of splits; give one of them, such as [{names[0]!r}]")
        self.names, self._read = names, dict[Any, list[Any]]()
        self._features = table.features if hasattr(table, "column_names") and hasattr(table, "features") else None
        self._table = table.with_format(None) if hasattr(table, "with_format") else table
        self._numbered = numbered
        self._kept: list[int] | None = None  # the rows that are read, if not all are

    def cells(self, name: Any) -> list[Any]:
        if name not in self._read:
            if self.names.count(name) != 1:
                raise DataError(f"the table needs one column {name!r}, but has {self.names!r:.200}")
            feature = None if self._numbered or not self._features else self._features[name]
            cells = cells_of(self._table[name], feature)
            self._read[name] = cells = cells if self._kept is None else [cells[row] for row in self._kept]
            if not cells:
                raise DataError("the table has no rows")
            check_not_spelt(next((cell for cell in cells if not isinstance(cell, str) or cell != "[]"), ""), repr(name))
        return self._read[name]

    def complete(self, name: Any, advice: str) -> list[Any]:
        """The cells of a column in which none may be missing."""
        cells = self.cells(name)
        if not set(map(type, cells)) <= {str, int, list}:
            row = next((row for row, cell in enumerate(cells) if _is_missing(cell)), None)
            if row is not None:
                raise DataError(f"the column {name!r} has no value in row {self.number(row)}; {advice}")
        return cells

    def drop_blank_rows(self, words: Any) -> list[int]:
        """Leave out the rows without any value, which end sentences. Return the places of the rows after them."""
        cells = self.cells(words)
        if set(map(type, cells)) == {str} and "" not in cells:
            return []
        blank = [row for row, cell in enumerate(cells) if _is_blank(cell)]
        for column in map(self.cells, self.names if blank else ()):
            blank = [row for row in blank if _is_blank(column[row])]
        if blank:
            self._kept = sorted(set(range(len(cells))).difference(blank))
            self._read.clear()
        return [row - dropped for dropped, row in enumerate(blank)]

    def number(self, row: int) -> int:
        """A row's number in the table, blank rows included."""
        return row if self._kept is None else self._kept[row]

    def kind(self, name: Any) -> str:
        """What a column's cells are: "values", "lists" of values, or "records" such as lists of spans."""
        for cell in self.cells(name):
            if isinstance(cell, list | tuple):
                if len(cell):
                    return "lists" if isinstance(cell[0], str | int | float | set | frozenset | None) else "records"
            elif not _is_missing(cell):
                return "records" if isinstance(cell, Mapping) else "values"
        return "records"

    def called(self, *meanings: str) -> list[Any]:
        """The columns whose names have these meanings, in the order of the meanings."""
        return [name for meaning in meanings for name in self.names if _has_meaning(str(name), meaning)]

    def missing(self, what: str, option: str, candidates: Sequence[Any] = ()) -> DataError:
        cause = f"{list(candidates)} could each hold" if candidates else f"none of {self.names!r:.200} is known to hold"
        return DataError(f"of the table's columns, {cause} {what}; name it, as in {_CALL.format(option)}")


def _listed(names: Names) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell) or type(cell).__name__ == "NAType"


def _is_blank(cell: Any) -> bool:
    return cell == "" if isinstance(cell, str) else _is_missing(cell)


def _has_meaning(name: str, meaning: str) -> bool:
    if meaning not in _MORE_NAMES:
        return meaning_of(name) == meaning
    is_free = meaning_of(name) in (None, "sentence", "document")  # those two may hold ids or texts
    return is_free and bool(re.fullmatch(_MORE_NAMES[meaning], re.sub(r"[\s_.:-]", "", name.lower())))


def _find_inputs(frame: _Frame) -> list[Any]:
    """The columns that may be the input: tokens first, and then texts."""
    if len(frame.names) == 1:
        return frame.names
    columns = frame.called(*INPUTS)
    columns = [name for name in columns if not all(isinstance(cell, int) for cell in frame.cells(name)[:SAMPLE])]
    if not columns:
        raise frame.missing("the words or texts", "inputs")
    return columns


def _best_input(frame: _Frame, prefers_texts: bool) -> Any:
    columns = _find_inputs(frame)
    if frame.kind(columns[0]) == "values":  # words, or texts without tokens
        return columns[0]
    return next((name for name in columns if prefers_texts and frame.kind(name) == "values"), columns[0])


def _find_label(frame: _Frame, inputs: list[Any]) -> Any:
    """The one column with a label's name whose cells suit those of the inputs."""
    kinds = {frame.kind(name) for name in inputs}
    has_lists = frame.kind(inputs[0]) != "values"
    suitable = {"lists" if has_lists else "values", *["records"] * ("values" in kinds)}
    for meaning in LABELS:
        columns = [name for name in frame.called(meaning) if name not in inputs and frame.kind(name) in suitable]
        if len(columns) > 1:
            raise frame.missing("the labels", "label", columns)
        if columns:
            return columns[0]
    raise frame.missing(f"the labels of {inputs[0]!r}", "label")


def _read_labels(frame: _Frame, label: Any, names: list[str] | None) -> list[Any]:
    cells, kind = frame.complete(label, "give it a tag such as O, or an empty list for no spans"), frame.kind(label)
    if kind == "records":
        return list(map(as_answer, cells))
    if kind == "values" and "" in cells:
        row = frame.number(cells.index(""))
        raise DataError(f"the column {label!r} is blank in row {row}; give it a tag such as O")
    if names is None or isinstance(cells[0] if kind == "values" else next(chain.from_iterable(cells)), str):
        return cells
    classes = SimpleNamespace(names=names)
    return with_class_names(cells, classes if kind == "values" else [classes])


def _join_lists(columns: list[list[Any]], inputs: list[Any]) -> list[Any]:
    if len(columns) == 1:
        return columns[0]
    sequences = []
    for row, cells in enumerate(zip(*columns)):
        if not all(isinstance(cell, list | tuple) and len(cell) == len(cells[0]) for cell in cells):
            raise DataError(f"row {row}: the columns {inputs} must hold lists of one length")
        sequences.append(list(map(Row, zip(*cells))))
    return sequences


def _has_token_rows(frame: _Frame, name: Any, label: Any, options: Mapping[str, Any]) -> bool:
    """Whether the strings of this column are words rather than texts."""
    sample = frame.cells(name)[:SAMPLE]
    are_words = "sentence" in options or 2 * sum(" " in str(cell).strip() for cell in sample) < len(sample)
    if label is not False and frame.kind(label) == "values" and not are_words:
        raise DataError(
            f"{name!r} holds texts, but {label!r} one value for each; give each text a list of spans, or split both "
            "into lists of tokens and tags. To classify whole texts, use gmcrf.tasks.sequences"
        )
    if label is not False:
        return frame.kind(label) == "values"
    if "sentence" in options or not are_words or len(frame.names) == 1:
        return "sentence" in options
    ids = [frame.cells(other)[:SAMPLE] for other in frame.called("sentence") if other != name]
    return name in frame.called("word") or any(len(set(map(str, cells))) < len(cells) for cells in ids)


def _sentence_bounds(frame: _Frame, names: list[Any], gaps: list[int], rows: int) -> list[int]:
    """The first row of each sentence, and then the number of rows. An empty cell goes on with the sentence above."""
    sentences = names or frame.called("sentence")[:1]
    signs = {name: _changes(frame.cells(name)) for name in names or [*sentences, *frame.called(*DOCUMENTS)[:1]]}
    if not sentences:
        signs |= {name: starts for name in frame.called("id", "number") if (starts := _id_starts(frame.cells(name)))}
    if not signs and not gaps:
        advice = frame.missing("the sentence of each row", "sentence")
        raise DataError(f"with one label in a row, each row is a token; but {advice}")
    starts = sorted({0, *gaps, *chain.from_iterable(signs.values())} - {rows})
    if signs and (len(starts) == rows > 2 or 1.5 * len(starts) > rows > 10):
        name = max(signs, key=lambda name: len(signs[name]))
        raise DataError(
            f"{name!r} changes at {len(starts):,} of {rows:,} rows, so it would give sentences of one token; "
            "keep each sentence's rows together and in order, and split or shuffle X and y from gmcrf.read_frame(table)"
        )
    return [*starts, rows]


def _id_starts(cells: list[Any]) -> list[int]:
    """The rows where numbers of tokens start again, or where an id that sentences share changes."""
    if set(map(type, cells)) <= {int, float} and cells[0] in (0, 1):
        starts = [row for row, (before, number) in enumerate(pairwise(cells), 1) if number != before + 1]
        if 2 * len(starts) < len(cells) and all(cells[row] == cells[0] for row in starts):
            return starts
    starts = _changes(cells)
    return starts if 2 * len(starts) < len(cells) else []


def _changes(cells: list[Any]) -> list[int]:
    """The rows with a value that the row before lacks."""
    values = [cell if type(cell) in (int, str) else "" if _is_missing(cell) else cell for cell in cells]
    return [row for row, (before, value) in enumerate(pairwise(values), 1) if value != before and value != ""]


def _check_shapes(X: list[Any], y: list[Any], name: Any, label: Any) -> None:
    for row, (tokens, tags) in enumerate(zip(X, y)):
        if isinstance(tokens, str) or not isinstance(tags, list | tuple) or len(tokens) != len(tags):
            raise DataError(f"row {row}: {label!r} must hold a tag for each item of a list in {name!r}")


def check_not_swapped(X: Iterable[Any], y: Iterable[Any]) -> None:
    """Refuse span tags as the words, unless the labels are span tags too."""
    if _are_span_tags(X) and not _are_span_tags(y):
        raise DataError("the inputs are span tags and the labels are not; give the words first, and then the tags")


def _are_span_tags(sequences: Iterable[Any]) -> bool:
    cells = list(islice(chain.from_iterable(cell for cell in sequences if isinstance(cell, list)), SAMPLE))
    tags = standard_tags(sorted({cell for cell in cells if isinstance(cell, str)}))
    return all(map(is_tag, tags)) and any(len(tag) > 2 for tag in tags)


def _with_unknown_labels(y: list[Any]) -> list[Any]:
    """Read ? and A|B among span tags as a file's are read."""
    if set(map(type, chain.from_iterable(y))) != {str}:
        return y
    tags = sorted(set(chain.from_iterable(y)))
    meanings = with_partial_labels(Column(tags, np.empty(0, np.int32)), None, None, "the table").types
    label_of = dict(zip(tags, meanings))
    return y if meanings == tags else [[label_of[tag] for tag in labels] for labels in y]
