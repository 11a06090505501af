"""Writing labelled data in any format that can hold it."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gmcrf.data.frames import answers_of, cells_of, feature_of, is_column, is_frame
from gmcrf.data.sequences import Columns, Sequences, Token
from gmcrf.data.tokenizers import place_of
from gmcrf.errors import DataError, DataWarning, OptionError, warn
from gmcrf.io.annotations.record import written_spans
from gmcrf.io.annotations.repairs import checked_spans
from gmcrf.io.annotations.tagged_tokens import as_texts, as_tokens, keep_longest
from gmcrf.io.columns.layout import Layout, count_of
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.formats import format_for_output, format_named, format_of
from gmcrf.io.formats.base import Examples, Format, ReadOptions
from gmcrf.io.formats.columns import TokenRows
from gmcrf.io.frames import read_frame
from gmcrf.io.overwriting import has_content
from gmcrf.io.writing import check_not_input
from gmcrf.labels.marks import Exact, PartialSpans

__all__ = ["convert", "write"]


def convert(
    source: Source,
    output: Output,
    to: str | None = None,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    inputs: str | None = None,
    label: str | None = None,
    trust_columns: bool = False,
    labels: str | Sequence[str] | None = None,
    tag_names: str | Sequence[str] | None = None,
    tokenizer: Callable[[str], Iterable[Any]] | None = None,
    longest: bool = False,
) -> None:
    """Write a labelled file in another format, as `gmcrf convert` does. The keywords are that command's options.

    A span or a tag that the new format cannot hold is a `DataError`. Annotation of other kinds, such as relations,
    is left out with a warning.

    Args:
        source: A path or a binary file.
        output: A new file or folder, or a binary file. It is written in UTF-8.
        to: The format to write. By default the ending of the output's name tells.
        format: The format to read. By default it is recognised.
        tokenizer: As for `write`.
    """
    if isinstance(output, str | os.PathLike):
        check_not_input(output, source)
        if has_content(output):  # it may be someone's only gold, and nothing tells that from an earlier conversion
            raise DataError(f"{name_of(output)}: this file exists already; name another, or remove this one first")
    reader, source = format_of(source, format, encoding)
    target = _target(output, to, reader.holds)
    if reader.holds == "attributes" or reader.name == "plain":
        raise DataError(f"{name_of(source)}: the format {reader.name} holds no words with labels to convert")
    options = ReadOptions(encoding, inputs, label, labels, tag_names=tag_names, reports_unread=True)
    options = options._replace(trust_columns=trust_columns)
    reader.check_options(source, options)
    X, y = reader.read(source, options)
    if isinstance(X, Columns) and X.layout is not None:
        _report_unread(X.layout, name_of(source))
    if isinstance(X, Columns) and len(X.document_lines) > 1:
        if isinstance(target, TokenRows):
            X, y = _in_documents(X, y)
        else:
            warn(f"{name_of(source)}: the format {target.name} does not mark where documents begin", DataWarning)
    _write(target, X, y, output, tokenizer, longest, "utf-8")


def write(
    X: Iterable[Any],
    y: Iterable[Any] | None,
    output: Output,
    format: str | None = None,
    *,
    tokenizer: Callable[[str], Iterable[Any]] | None = None,
    longest: bool = False,
    encoding: str = "utf-8",
) -> None:
    """Write tokens with tags, or texts with spans, as a new file. Each becomes the other if the format needs that.

    What the format cannot hold is a `DataError`.

    Args:
        X: Sequences of words or of rows of columns; texts; or a table, as `read_frame` reads it.
        y: Each sequence's labels, or each text's spans. Those from `CRF.spans` are written as predictions. None
            takes them from the table.
        output: A path, which is replaced in one step, or a binary file.
        format: Such as "doccano" or "columns". By default the ending of the file's name tells.
        tokenizer: Splits texts for a format of tokens, as `str.split` does. By default the built-in rules do.
        longest: Of spans that overlap, keep only the longest.
    """
    X, y = _examples(X, y)
    target = _target(output, format, "texts" if X and isinstance(X[0], str) else "tokens")
    _write(target, X, y, output, tokenizer, longest, encoding)


def _examples(X: Any, y: Iterable[Any] | None) -> Examples:
    """X and y as lists, where they may be a table or its columns."""
    if is_frame(X):
        X, labels = read_frame(X, label=None if y is None else False)
        y = labels if y is None else y
    elif is_column(X):
        X = cells_of(X, feature_of(X))
    if y is None:
        raise TypeError("y is needed, unless X is a table that holds the labels too")
    return X if isinstance(X, Sequences) else list(X), list(answers_of(y))


def _target(output: Output, name: str | None, holds: str) -> Format:
    """The format to write."""
    target = format_named(name) if name else format_for_output(name_of(output), holds)
    if not target.writes():
        raise OptionError(f"files of the format {target.name} are read and tagged, but none is written anew")
    return target


def _report_unread(layout: Layout, source: str) -> None:
    """Warn of the columns that are left out. Those of ids are no annotation."""
    names = layout.column_names() or list(map(str, range(layout.width)))
    known = {*layout.inputs, *layout.label, *layout.ids}
    if unread := [name for column, name in enumerate(names) if column not in known and name != "ID"]:
        columns = f"the column{'s' * (len(unread) > 1)} {', '.join(unread)}"
        warn(f"{source}: only the inputs and the label are kept, and not {columns}", DataWarning)


def _in_documents(X: Columns, y: Sequence[Any]) -> Examples:
    """The sentences of each document as one sequence, which the formats of token rows write with its marks."""
    firsts = X.offsets.searchsorted(X.lines.searchsorted(X.document_lines))
    bounds = np.append(firsts, len(X))
    return X.in_documents(bounds), [list(chain.from_iterable(y[begin:end])) for begin, end in pairwise(bounds)]


def _write(
    target: Format,
    X: Sequence[Any],
    y: Sequence[Any],
    output: Output,
    tokenizer: Callable[[str], Iterable[Any]] | None,
    longest: bool,
    encoding: str,
) -> None:
    if X and isinstance(X[0], str):
        y = _spans_to_write(X, y, longest)
        if target.holds == "tokens":
            X, y = as_tokens(X, y, tokenizer)
    else:
        X, y = _tokens_to_write(X, y)
        if target.holds == "texts":
            X, y = as_texts(X, y)
            y = checked_spans(X, y)
    target.write(X, y, output, encoding)


def _spans_to_write(texts: Sequence[str], y: Sequence[Any], longest: bool) -> list[list[Any]]:
    """Each text's spans, checked and in order. Predictions keep their probabilities."""
    if not all(isinstance(text, str) for text in texts):
        raise DataError("X mixes texts with other inputs")
    for number, (text, spans) in enumerate(zip(texts, y)):
        if isinstance(spans, PartialSpans):
            raise DataError(
                f"{place_of(text, number)}: the text is only partly annotated, by yes-or-no answers, "
                "and a new file would say that it has no other spans"
            )
    checked: list[list[Any]]
    if all(isinstance(spans, list) and all(hasattr(span, "probability") for span in spans) for spans in y):
        checked_spans(texts, [[Exact(span[:3]) for span in spans] for spans in y])
        checked = [sorted(written_spans(text, spans)) for text, spans in zip(texts, y)]
    else:
        checked = checked_spans(texts, y)
    return list(map(keep_longest, checked)) if longest else checked


def _tokens_to_write(X: Sequence[Any], y: Sequence[Any]) -> Examples:
    if len(X) != len(y):
        raise DataError(f"there are {count_of(len(X), 'sequence')}, but labels for {len(y)}")
    for number, (tokens, labels) in enumerate(zip(X, y)):
        if len(tokens) != len(labels):
            raise DataError(f"sequence {number} has {count_of(len(tokens), 'token')}, but labels for {len(labels)}")
    first = next((token for tokens in X for token in tokens), "")
    if not isinstance(first, str | tuple):
        raise DataError(f"only words and tuples of columns are written as tokens, not {first!r:.40}")
    return ([[token.word for token in tokens] for tokens in X] if isinstance(first, Token) else X), y
