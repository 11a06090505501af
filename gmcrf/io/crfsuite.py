"""CRFsuite's data files: a token on each line, with its label and then its attributes, divided by tabs."""

import re
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from gmcrf._kernels import attribute_lines, token_lines
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import TokenLists
from gmcrf.data.weights import with_weight
from gmcrf.errors import DataError, DataWarning
from gmcrf.io import files
from gmcrf.io.files import Source, TextBlock

_ATTRIBUTE = re.compile(r"[^=:]+[=:].")


class Items(TokenLists):
    """Sequences from such a file. Token t is from line `lines[t]` of `source`."""

    def __init__(self, sequences: list[list[Any]], source: str, lines: Array, first: int = 0) -> None:
        super().__init__(sequences, first)
        self.source, self.lines = source, lines

    def part(self, begin: int, end: int) -> Self:
        part = super().part(begin, end)
        part.lines = self.lines[self.offsets[begin] : self.offsets[end]]
        return part

    def place(self, token: int) -> str:
        return f"{self.source}, line {self.lines[token]}" if token < self.size else self.source


class Piece(NamedTuple):
    """Whole sequences, and the text that they are from. Its lines end in LF, where the file's had `newline`."""

    inputs: Items
    rows: attribute_lines.Rows
    text: bytes
    newline: bytes
    line: int


def recognises(head: str) -> bool:
    """Whether, after a label, nearly all fields look like `name=text` or `name:value`, up to the last."""
    if "\t" not in head:
        return False
    lines = re.split(r"[\r\n]+", head)[:-1][:1000]
    rows = [line.rstrip("\t").split("\t") for line in lines if "\t" in line.strip()]
    fields = [_ATTRIBUTE.match(field) is not None for row in rows for field in row[1:]]
    if len(rows) < 2 or sum(fields) < 0.6 * len(fields):
        return False
    # In a column file, the words come first, and are the most varied; and its rows have one width.
    variety = [len(set(column)) for column in zip(*rows)]
    if len(set(map(len, rows))) > 1:
        return variety[0] <= max(variety[1:]) or sum(fields) > 0.9 * len(fields)
    return variety[0] <= max(variety[1:]) and len(variety) > 2 and all(_ATTRIBUTE.match(row[-1]) for row in rows)


def read_crfsuite(source: Source, encoding: str = "utf-8") -> tuple[Items, list[list[str]]]:
    """Read a data file of CRFsuite as `X, y` for `CRF.fit`. Each sequence of X carries its `@weight`."""
    name = files.name_of(source)
    X: list[list[Any]] = []
    y, lines = [], []
    for piece in pieces(source, encoding):
        if "" in piece.rows.labels:
            raise DataError(f"{piece.inputs.place(piece.rows.labels.index(''))}: the line has no label before its tab")
        X += map(with_weight, piece.inputs, piece.rows.weights)
        y += _nest(piece.rows.labels, piece.rows)
        lines.append(piece.rows.lines)
    if not X:
        raise DataError(f"{name}: the file has no tokens")
    if not any(token.as_dict() for sequence in X for token in sequence):
        raise DataError(f"{name}: no token has an attribute; in CRFsuite's format, tabs divide the fields")
    return Items(X, name, np.concatenate(lines)), y


def pieces(source: Source, encoding: str) -> Iterator[Piece]:
    """Stream a file. It warns once of values that are not numbers."""
    name, first, warned = files.name_of(source), 0, False
    for block in files.blocks(source, encoding, token_lines.last_sequence_end):
        piece = parse_block(block, name, first, labelled=True)
        if piece.rows.doubt and not warned:
            line, field = piece.rows.doubt
            message = f"{name}, line {line}: in {field!r:.60}, what follows the colon is no number, and so counts as 0"
            warnings.warn(f"{message} or as its first digits; write a name's own colon as \\:", DataWarning, 3)
            warned = True
        first += len(piece.inputs)
        yield piece


def parse_block(block: TextBlock, source: str, first: int, labelled: bool) -> Piece:
    text, newline = block.text, b"\n"
    if b"\r" in text:
        newline = b"\r\n" if b"\r\n" in text else b"\r"
        text = re.sub(rb"\r{1,2}\n|\r", b"\n", text)
    try:
        rows = attribute_lines.Rows(text + b"\n\n", block.line, labelled)
    except attribute_lines.Unusable as error:
        raise DataError("{}, line {}: {}".format(source, *error.args)) from None
    return Piece(Items(_nest(rows.tokens, rows), source, rows.lines, first), rows, text, newline, block.line)


def _nest(flat: list[Any], rows: attribute_lines.Rows) -> list[list[Any]]:
    return [flat[begin:end] for begin, end in pairwise(rows.offsets.tolist())]


def escape_label(label: Any) -> bytes:
    if re.search(r"[\t\r\n]|^$", text := str(label)):
        raise DataError(f"the label {text!r} cannot be written in a field")
    return text.replace("\\", "\\\\").replace(":", "\\:").encode()


def relabel(piece: Piece, labels: list[bytes], tokens: slice, begin: int, end: int) -> bytes:
    """piece.text[begin:end], which holds these tokens, with new labels."""
    cuts = [begin, *piece.rows.spans[tokens].ravel().tolist(), end]
    parts = [b""] * (2 * len(labels) + 1)
    parts[::2] = map(piece.text.__getitem__, map(slice, cuts[::2], cuts[1::2]))
    parts[1::2] = labels if piece.rows.labels else [label + b"\t" for label in labels]
    return b"".join(parts)
