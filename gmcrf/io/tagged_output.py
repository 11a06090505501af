"""Telling what `gmcrf tag` wrote earlier from gold files, and from files of any other kind."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from gmcrf.io.columns.layout import Layout
from gmcrf.io.files import FilePath, Source, open_source
from gmcrf.io.overwriting import HEAD_SIZE, head_of
from gmcrf.io.writing import tagged_mark

WORDS_COMPARED = 300
WORDS_SEARCHED = 4000  # more, since labels and keys come between them

_PROBABILITY = re.compile(r"[01]\.\d{6}")
_RANKS_OR_CONFIDENCES = re.compile(
    r"""
      \A(?:\#.*\n|-DOCSTART-.*\n|\s)*?(?:\#\ rank\ =\ 1\ probability\ =\ |@probability:)[01]\.\d{6}  # n-best
    | [\t|]Confidence=[01]\.\d{6}\r?$  # CoNLL-U
    | \A[^\t\n]+:[01]\.\d{6}\t  # CRFsuite
    | \A\s*\((?s:.*?)\([^\s()]+:[01]\.\d{4}\s  # trees
    | \([^\s()]+:[01]\.\d{4}\*\)*(?:\t|\ \ |\r?$)  # columns of roles
    | \A\s*<(?s:.*?)-confidence="[01]\.\d{4}"  # XML and HTML
    """,
    re.MULTILINE | re.VERBOSE,
)


def is_tagged_output(
    path: FilePath, data: Source, labels: Collection[str], layout: Layout | None, encoding: str
) -> bool:
    """Whether a file is earlier output, and so may be replaced by a model's tagging of `data`.

    In most formats gold and predictions look alike, so output is marked where the file system allows. A file without
    the mark may have come from a redirection, and passes if it holds something that gold does not.
    """
    mark = tagged_mark(path)
    if mark in ("intact", "edited"):
        return mark == "intact"
    old, new = _opening(path, encoding), _opening(data, encoding)
    cells = {*labels, *(part for label in labels for part in label.split("+"))}  # a label may fill several columns
    return (
        _RANKS_OR_CONFIDENCES.search(old) is not None
        or _has_confidence_column(_rows(old), cells)
        or (layout is not None and _adds_labels_to_gold(_rows(old), _rows(new), cells, layout))
        or (old.startswith('{"text": ') and _has_only_predicted_spans(path))
        or (mark == "unsupported" and _is_same_text(_opening(path, encoding, 8 * HEAD_SIZE), new, labels))
    )


def _opening(source: Source, encoding: str, size: int = HEAD_SIZE) -> str:
    """The first lines of a file or stream, or of the first file in a folder."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        first = min(Path(source).glob("[!.]*"), default=None)
        return "" if first is None else _opening(first, encoding, size)
    head = head_of(source, size)
    try:
        text = head.decode(encoding if b"\0" in head else "utf-8", "replace").removeprefix("\ufeff")
    except LookupError:  # the reader has the message for this
        return ""
    return text if len(head) < size else text.rpartition("\n")[0] or text


def _rows(text: str) -> list[list[str]]:
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith(("#", "-DOCSTART-")))
    return [line.strip().split("\t" if "\t" in line else None) for line in lines]


def _has_confidence_column(rows: list[list[str]], labels: Collection[str]) -> bool:
    return bool(rows) and all(len(row) > 2 and row[-2] in labels and _PROBABILITY.fullmatch(row[-1]) for row in rows)


def _adds_labels_to_gold(old: list[list[str]], new: list[list[str]], labels: Collection[str], layout: Layout) -> bool:
    """Whether the `old` rows are the `new` ones, which have their gold already, with predictions after them."""

    def is_tagging(tagged: list[str], row: list[str]) -> bool:
        columns = layout.at_width(len(row))
        if columns is None or not columns.label or len(tagged) != len(row) + len(columns.label):
            return False
        gold, predicted = [row[column] for column in columns.label], tagged[len(row) :]
        return tagged[: len(row)] == row and all(cell in labels for cell in gold + predicted)

    return 0 < len(old) <= len(new) and all(map(is_tagging, old, new))


def _has_only_predicted_spans(path: FilePath) -> bool:
    """Whether this is the JSON of `--text`: it has spans, each with a probability, and no annotation tool's keys."""
    has_spans = False
    with open_source(path) as lines:
        for line in lines:
            try:
                record = json.loads(line)
                if set(record) - {"text", "spans", "source"} or any("probability" not in s for s in record["spans"]):
                    return False
            except (KeyError, RecursionError, TypeError, ValueError):
                return False
            has_spans = has_spans or bool(record["spans"])
    return has_spans


def _is_same_text(old: str, new: str, labels: Collection[str]) -> bool:
    """Whether nearly all the first words of `new` come early in `old`. What tagging may replace does not count."""
    tokens = set(re.findall(r"\w+", new)[:WORDS_COMPARED]) - set(re.findall(r"\w+", " ".join(labels)))
    words = {token for token in tokens if token.isalpha() and not token.isupper()} or tokens
    return len(words.intersection(re.findall(r"\w+", old)[:WORDS_SEARCHED])) > 0.9 * len(words)
