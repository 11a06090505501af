"""What the readers of tokens have in common: their cells, and writing a stretch back with predictions."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import token_lines
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.sequences import Column, Columns
from gmcrf.errors import DataError
from gmcrf.io.columns.layout import split_label
from gmcrf.io.columns.opening import Opening

LONGEST_DOCUMENT = 20_000  # lines; a file without markers would otherwise take memory as one graph

Candidate = tuple[Sequence[Any], float]  # a labelling and its probability
# From the cells of each distinct label, each token's label and perhaps its confidence, to the text in UTF-8.
Render = Callable[[list[list[str]], Array, "Array | None"], bytes]


class Cells(NamedTuple):
    """Some columns of whole sequences. `documents` are the sequences that follow the start of a document."""

    columns: list[Column]
    offsets: Offsets
    lines: Array
    documents: list[int]


class Stretch(NamedTuple):
    """A piece of a file to tag, which begins on `line`. `last_lines` are those on which its tokens end."""

    cells: Cells
    render: Render
    line: int
    last_lines: Array


class Reader(ABC):
    """A file of tokens that is being read. It is read once, by `read` or by `stretches`."""

    format = "columns"  # as a `Layout` has it
    width: int
    first_line: int  # 0 in a file without tokens
    rows: list[list[str]]  # the opening ones
    names: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()
    joiner = ""

    def __init__(self, opening: Opening) -> None:
        self.opening, self.name = opening, opening.name

    def place(self) -> str:
        """The first row, in words for an error message."""
        return f"{self.name}, line {self.first_line}"

    def read(self, columns: Sequence[int]) -> Cells:
        """These columns of the whole file."""
        return join_cells([stretch.cells for stretch in self.stretches(columns, (), False)], len(columns))

    @abstractmethod
    def stretches(self, inputs: Sequence[int], label: Sequence[int], documents: bool) -> Iterator[Stretch]:
        """The `inputs` of whole sequences or `documents`, piece by piece. `label` is where any gold is."""


@dataclass(frozen=True)
class ColumnChunk:
    """Whole sequences with the text around them. It never changes, so any thread may write it out."""

    inputs: Columns
    _file: Reader
    _stretch: Stretch
    _label_width: int

    def write_labels(self, labels: Column, confidence: "Array | None" = None) -> bytes:
        """The text in its own format and encoding, with a label and perhaps a confidence for each token."""
        return self._encoded(self._with(labels, confidence))

    def write_ranked(self, candidates: Sequence[Sequence[Candidate]]) -> bytes:
        """The text with each sequence once for each of its candidates, under a comment line."""
        if len(candidates) != len(self.inputs):
            raise ValueError(f"candidates for {len(candidates)} sequences, not {len(self.inputs)}")
        if not all(candidates):
            raise ValueError("every sequence needs a candidate")
        ranks = range(max(map(len, candidates), default=1))
        versions = [self._lines_at(rank, candidates) for rank in ranks]
        newline, best = self._file.opening.newline, versions[0]
        output: list[bytes] = []
        done = 0
        for (begin, end), options in zip(self._extents(best), candidates):
            output += best[done:begin]
            for rank, (_, probability) in enumerate(options):
                comment = b"# rank = %d probability = %.6f" % (rank + 1, probability)
                output += [newline * (rank > 0), comment, newline, *versions[rank][begin:end]]
            done = end
        return self._encoded(b"".join(output + best[done:]))

    def write_chosen(self, answers: Mapping[int, Sequence[Any]]) -> bytes:
        """The text of only the sequences at these places, with these labels."""
        if not answers:
            return self._encoded(b"")
        filler, lengths = next(iter(answers.values()))[:1], np.diff(self.inputs.offsets).tolist()
        lines = self._lines_at(0, [[(answers.get(i) or [*filler] * n, 1.0)] for i, n in enumerate(lengths)])
        extents, newline = list(self._extents(lines)), self._file.opening.newline
        needs_marker = self.inputs.documents is not None and self._file.format != "conllu"
        opening = (b"-DOCSTART-" + 2 * newline) * needs_marker
        return self._encoded(b"".join(opening + b"".join(lines[slice(*extents[i])]) + newline for i in answers))

    def _lines_at(self, rank: int, candidates: Sequence[Sequence[Candidate]]) -> list[bytes]:
        """The lines, labelled with the candidates of one rank. A sequence that has none repeats its last."""
        numbers: dict[Any, int] = {}
        labellings = (options[min(rank, len(options) - 1)][0] for options in candidates)
        codes = [numbers.setdefault(label, len(numbers)) for labels in labellings for label in labels]
        text = self._with(Column(list(numbers), np.array(codes, np.int32)), None)
        return [line + end for line, end in token_lines.each_line(text)]

    def _extents(self, lines: Sequence[bytes]) -> Iterable[tuple[int, int]]:
        """The lines of each sequence. In CoNLL-U they include its comments, ranges and empty nodes."""
        offsets, line = self.inputs.offsets, self._stretch.line
        firsts = (self.inputs.lines[offsets[:-1]] - line).tolist()
        ends = (self._stretch.last_lines[offsets[1:] - 1] + 1 - line).tolist()
        done = 0
        for begin, end, limit in zip(firsts, ends, [*firsts[1:], len(lines)]):
            if self._file.format == "conllu":
                while begin > done and lines[begin - 1].strip():
                    begin -= 1
                while end < limit and lines[end][:1].isdigit():
                    end += 1
            yield begin, end
            done = end

    def _with(self, labels: Column, confidence: "Array | None") -> bytes:
        size = self.inputs.size
        if len(labels.codes) != size or (confidence is not None and len(confidence) != size):
            raise ValueError(f"each of the {size} tokens needs one prediction")
        parts = [split_label(str(label), self._label_width) for label in labels.types]
        for label in map(str, labels.types):
            if not label or "\t" in label or "\n" in label or "\r" in label:
                raise DataError(f"the label {label!r} cannot be written in a column")
        return self._stretch.render(parts, labels.codes, confidence)

    def _encoded(self, text: bytes) -> bytes:
        encoding = self._file.opening.encoding
        if codecs.lookup(encoding).name == "utf-8":
            return text
        encoder = codecs.getincrementalencoder(encoding)()
        if self._stretch.line > 1:
            encoder.encode("")  # uses up the byte-order mark, which only the first chunk may have
        try:
            return encoder.encode(text.decode(), final=True)
        except UnicodeEncodeError as error:
            raise DataError(
                f"{self._file.name}: a label holds {error.object[error.start]!r}, which {encoding} lacks; "
                "convert the file to UTF-8"
            ) from None


def join_cells(parts: Sequence[Cells], width: int) -> Cells:
    """Pieces of a file, end to end."""
    none = np.zeros(0, np.int64)
    firsts = offsets_from(len(part.offsets) - 1 for part in parts).tolist()
    return Cells(
        [join_columns([part.columns[column] for part in parts]) for column in range(width)],
        offsets_from(np.concatenate([none, *(np.diff(part.offsets) for part in parts)])),
        np.concatenate([none, *(part.lines for part in parts)]),
        [first + start for part, first in zip(parts, firsts) for start in part.documents],
    )


def join_columns(parts: Sequence[Column]) -> Column:
    """Columns end to end, with each type once."""
    numbers: dict[str, int] = {}
    codes = [np.zeros(0, np.int32)]
    for part in parts:
        codes.append(np.array([numbers.setdefault(text, len(numbers)) for text in part.types], np.int32)[part.codes])
    return Column(list(numbers), np.concatenate(codes))


def map_column(change: Callable[[str], str], column: Column) -> Column:
    """A column with each value changed. Values that become equal are one type."""
    types = list(map(change, column.types))
    return column if types == column.types else join_columns([Column(types, column.codes)])


def sentence_runs(cells: Cells) -> Offsets | None:
    """The documents that features may look into, as offsets over sentences. Those before any marker stand alone."""
    if not cells.documents or cells.documents[0] == len(cells.offsets) - 1:
        return None
    return document_bounds(cells.offsets, cells.lines, [*range(cells.documents[0]), *cells.documents])


def document_bounds(offsets: Offsets, lines: Array, starts: Iterable[int]) -> Offsets:
    """The documents of sentences, as offsets over those. A long one is divided every LONGEST_DOCUMENT lines."""
    bounds, lines = sorted({0, *starts, len(offsets) - 1}), lines[offsets[:-1]]
    for begin, end in pairwise(list(bounds)):
        while lines[end - 1] - lines[begin] >= LONGEST_DOCUMENT:
            begin = int(lines.searchsorted(lines[begin] + LONGEST_DOCUMENT))
            bounds.append(begin)
    return np.array(sorted(bounds), np.int64)
