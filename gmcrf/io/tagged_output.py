"""Telling what `gmcrf tag` wrote earlier from gold files, and from files of any other kind."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

from gmcrf.io.files import FilePath, Source
from gmcrf.io.overwriting import HEAD_SIZE, head_of
from gmcrf.io.writing import is_marked_as_tagged

WORDS_COMPARED = 200

_PROBABILITY = re.compile(r"[01]\.\d{6}")
_SPANS_OF_TEXT = re.compile(r'\{"text": ".*", "spans": \[(\]|\{"start".*"probability": )')


def is_tagged_output(path: FilePath, data: Source, labels: Collection[str], encoding: str) -> bool:
    """Whether a file can be earlier output, judged beside the `data` to tag now and the model's `labels`.

    In most formats gold and predictions look alike, so output is marked where the file system allows. A file without
    the mark may still have come from a redirection or a copy, and its opening decides.
    """
    is_marked = is_marked_as_tagged(path)
    if is_marked:
        return True
    old, new = _opening(path, encoding), _opening(data, encoding)
    if "\0" in old:
        return False
    if _SPANS_OF_TEXT.match(old):
        return True
    old_rows, new_rows = _rows(old), _rows(new)
    if new_rows and _ends_in_labels(old_rows, labels):
        return len(old_rows[0]) != len(new_rows[0])  # tagging adds a column, so a file as wide is more data
    if is_marked is None:
        return _is_same_text(old, new) or _has_labels(old, labels)
    return old != new and _is_same_text(old, new)


def _opening(source: Source, encoding: str) -> str:
    head = head_of(source)
    try:
        text = head.decode(encoding if b"\0" in head else "utf-8", "replace").removeprefix("\ufeff")
    except LookupError:  # the reader has the message for this
        return ""
    return text if len(head) < HEAD_SIZE else text.rpartition("\n")[0] or text


def _rows(text: str) -> list[list[str]]:
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith(("#", "-DOCSTART-")))
    return [line.strip().split("\t" if "\t" in line else None) for line in lines]


def _ends_in_labels(rows: list[list[str]], labels: Collection[str]) -> bool:
    """Whether this is a table whose last column, confidences apart, is mostly of these labels."""
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    endings = {*labels, *(label.rpartition("+")[2] for label in labels)}  # a label may fill several columns
    cells = [row[-2] if _PROBABILITY.fullmatch(row[-1]) else row[-1] for row in rows]
    return 2 * sum(cell in endings for cell in cells) > len(cells)


def _is_same_text(old: str, new: str) -> bool:
    """Whether nearly the same words come in the same order. Words in capitals are left out, as most are labels."""
    old_words, new_words = (
        [word for word in re.findall(r"[^\W\d_]+", text) if not word.isupper()][:WORDS_COMPARED] for text in (old, new)
    )
    return bool(new_words) and SequenceMatcher(None, old_words, new_words, autojunk=False).ratio() > 0.8


def _has_labels(text: str, labels: Collection[str]) -> bool:
    """Whether the text names a label as annotations do: after a bracket, quote or tab, or at either end of a line."""
    names = {re.sub(r"^[BIESLU]-", "", label) for label in labels}
    choice = "|".join(map(re.escape, names))
    return (
        re.search(rf'[(<"\t-](?:{choice})\b|^(?:[A-Z]-)?(?:{choice})[\t:]| (?:{choice})$', text, re.MULTILINE)
        is not None
    )
