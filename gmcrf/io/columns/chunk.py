"""A stretch of a file to tag, and how it is written back with predictions."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import splicing, token_lines
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Column, Columns
from gmcrf.errors import DataError
from gmcrf.io.columns import conllu
from gmcrf.io.columns.layout import split_label
from gmcrf.io.columns.token_file import TokenFile, cells
from gmcrf.io.files import TextBlock

Candidate = tuple[Sequence[Any], float]  # a labelling and its probability


class Edit(NamedTuple):
    """Span t of a text becomes piece `codes[t]`, and piece i is `pieces[bounds[i]:bounds[i + 1]]`."""

    spans: Array
    codes: Array
    pieces: bytes
    bounds: Array


@dataclass(frozen=True)
class ColumnChunk:
    """Whole sequences with the text around them. It never changes, so any thread may write it out."""

    inputs: Columns
    _file: TokenFile
    _block: TextBlock
    _label: tuple[int, ...]
    _spans: dict[int, Array]  # by column, where predictions go
    _markers: Array  # the -DOCSTART- lines: the span of their trailing blanks, and their width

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
        newline, best = self._file.newline, versions[0]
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
        extents, newline = list(self._extents(lines)), self._file.newline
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
        rows, offsets = self.inputs.lines - self._block.line, self.inputs.offsets
        firsts, ends = rows[offsets[:-1]].tolist(), (rows[offsets[1:] - 1] + 1).tolist()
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
        parts = [split_label(str(label), len(self._label)) for label in labels.types]
        for label in map(str, labels.types):
            if not label or "\t" in label or "\n" in label or "\r" in label:
                raise DataError(f"the label {label!r} cannot be written in a column")
        edits_for = self._conllu_edits if self._file.format == "conllu" else self._column_edits
        edits = edits_for(parts, labels.codes, confidence is not None)
        if confidence is not None:
            ends = edits[-1].spans[:, 1].repeat(2).reshape(size, 2)
            digits = splicing.decimals(np.ascontiguousarray(confidence, np.float64))
            bounds = np.arange(size + 1, dtype=np.int64) * splicing.DECIMAL_SIZE
            edits.append(Edit(ends, np.arange(size, dtype=np.int32), digits, bounds))
        return splicing.splice(self._block.text, edits)

    # In both formats, the last edit leads up to the confidence.

    def _column_edits(self, labels: Sequence[list[str]], codes: Array, confident: bool) -> list[Edit]:
        width, separator = self._file.width, self._file.separator
        # conlleval wants as many columns on a -DOCSTART- line as on any other.
        paddings = [
            (separator + "O") * (max(width - count, 0) + len(self._label)) + (separator + "1.000000") * confident
            for count in self._markers[:, 2].tolist()
        ]
        additions = [separator + separator.join(parts) + separator * confident for parts in labels]
        return [
            _edit(self._markers[:, :2].copy(), Column(paddings, np.arange(len(paddings)))),
            _edit(self._spans[width], Column(additions, codes)),
        ]

    def _conllu_edits(self, labels: Sequence[list[str]], codes: Array, confident: bool) -> list[Edit]:
        new = {column: Column([parts[i] for parts in labels], codes) for i, column in enumerate(self._label)}
        if confident:
            misc = new.get(conllu.MISC) or cells(self._block.text, self._spans[conllu.MISC])
            new[conllu.MISC] = Column(list(map(conllu.before_confidence, misc.types)), misc.codes)
        return [_edit(self._spans[column], new[column]) for column in sorted(new)]

    def _encoded(self, text: bytes) -> bytes:
        encoding = self._file.encoding
        if codecs.lookup(encoding).name == "utf-8":
            return text
        encoder = codecs.getincrementalencoder(encoding)()
        if self._block.line > 1:
            encoder.encode("")  # uses up the byte-order mark, which only the first chunk may have
        try:
            return encoder.encode(text.decode(), final=True)
        except UnicodeEncodeError as error:
            raise DataError(
                f"{self._file.name}: a label holds {error.object[error.start]!r}, which {encoding} lacks; "
                "convert the file to UTF-8"
            ) from None


def _edit(spans: Array, values: Column) -> Edit:
    pieces = [value.encode() for value in values.types]
    codes = np.ascontiguousarray(values.codes, np.int32)
    return Edit(spans, codes, b"".join(pieces), offsets_from(map(len, pieces)))
