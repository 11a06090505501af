"""Writing a stretch of a file back: with predictions, with n-best lists, or only some sequences to be corrected."""

import codecs
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gmcrf._kernels import token_lines
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column, Columns
from gmcrf.errors import DataError
from gmcrf.io.columns import header
from gmcrf.io.columns.chunk import Reader, Row, Stretch
from gmcrf.io.columns.layout import split_label
from gmcrf.io.columns.matching import LabelledRows

Candidate = tuple[Sequence[Any], float]  # a labelling and its probability


@dataclass(frozen=True)
class ColumnChunk:
    """Whole sequences with the text around them. Any thread may write its labels."""

    inputs: Columns
    _file: Reader
    _stretch: Stretch
    _labelled: LabelledRows

    def write_labels(self, labels: Column, confidence: "Array | None" = None) -> bytes:
        """The text in its own format and encoding, with a label and perhaps a confidence for each token."""
        return self._encode(self._render(labels, confidence))

    def write_ranked(self, candidates: Sequence[Sequence[Candidate]]) -> bytes:
        """The text with each sequence once for each of its candidates, under a comment line.

        A table has no comments, so there the rank and the probability are columns.
        """
        if len(candidates) != len(self.inputs):
            raise ValueError(f"candidates for {len(candidates)} sequences, not {len(self.inputs)}")
        if not all(candidates):
            raise ValueError("every sequence needs a candidate")
        if self._file.is_table:
            return self._encode_text("".join(self._ranked_rows(candidates)))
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
        return self._encode(b"".join(output + best[done:]))

    def write_chosen(self, answers: Mapping[int, Sequence[Any]]) -> bytes:
        """The sequences at these places, as a training file with these labels. Call it for every chunk, in order."""
        if self._file.format == "conllu":
            return self._encode(b"".join(self._chosen_conllu(answers)))
        parts = [self._header_row(self._labelled.names())]
        rows, lines = (self._stretch.rows(), self._text_lines()) if answers else ([], [])
        for place, labels in answers.items():
            tokens = rows[self.inputs.offsets[place] : self.inputs.offsets[place + 1]]
            labelled = [self._labelled.row(row, self._cells_of(label)) for row, label in zip(tokens, labels)]
            parts.append(self._file.boundary(tokens[0], is_document=self.inputs.documents is not None))
            parts += self._sentences(place, labelled, lines)
        return self._encode_text("".join(parts))

    def _ranked_rows(self, candidates: Sequence[Sequence[Candidate]]) -> Iterator[str]:
        names = header.prediction_names(self._labelled.label_width)
        yield self._header_row([*self._file.names, *names, "rank", "probability"])
        rows = self._stretch.rows()
        for place, options in enumerate(candidates):
            tokens = rows[self.inputs.offsets[place] : self.inputs.offsets[place + 1]]
            for rank, (labels, probability) in enumerate(options, 1):
                ranking = [str(rank), f"{probability:.6f}"]
                ranked = [[*row, *self._cells_of(label), *ranking] for row, label in zip(tokens, labels, strict=True)]
                yield from self._sentences(place, ranked, ())

    def _chosen_conllu(self, answers: Mapping[int, Sequence[Any]]) -> Iterator[bytes]:
        newline = self._file.opening.newline
        if self._has_header():
            yield self._text_lines()[self._file.header_line - self._stretch.line].encode() + newline
        if not answers:
            return
        filler, lengths = next(iter(answers.values()))[:1], np.diff(self.inputs.offsets).tolist()
        lines = self._lines_at(0, [[(answers.get(i) or [*filler] * n, 1.0)] for i, n in enumerate(lengths)])
        extents = list(self._extents(lines))
        for place in answers:
            text = b"".join(lines[slice(*extents[place])])
            if self.inputs.documents is not None and b"newdoc" not in text:
                yield b"# newdoc" + newline
            yield text + newline

    def _sentences(self, place: int, rows: Sequence[Row], lines: Sequence[str]) -> Iterator[str]:
        """A sequence with these new rows, and with the comments that `lines` has above each of its sentences."""
        first, last = self.inputs.offsets[place : place + 2].tolist()
        bounds = self.inputs.sentences
        for begin, end in pairwise(bounds[bounds.searchsorted(first) : bounds.searchsorted(last) + 1].tolist()):
            if lines:
                yield from self._comments_above(begin, lines)
            yield self._file.sentence_text(rows[begin - first : end - first])

    def _comments_above(self, token: int, lines: Sequence[str]) -> list[str]:
        taken = max(self._stretch.last_lines[token - 1] if token else 0, self._file.header_line)
        begin = end = self.inputs.lines[token] - self._stretch.line
        while begin > max(taken + 1 - self._stretch.line, 0) and lines[begin - 1].startswith("#"):
            begin -= 1
        return [line + "\n" for line in lines[begin:end]]

    def _has_header(self) -> bool:
        """Whether the file's header lies in this stretch."""
        lines_above = self._file.header_line - self._stretch.line
        return lines_above >= 0 and lines_above < token_lines.line_count(self._stretch.text())

    def _header_row(self, names: Sequence[str]) -> str:
        return self._file.row_text(names) + "\n" if self._has_header() else ""

    def _text_lines(self) -> list[str]:
        return [line.decode() for line, _ in token_lines.each_line(self._stretch.text())]

    def _lines_at(self, rank: int, candidates: Sequence[Sequence[Candidate]]) -> list[bytes]:
        """The lines, labelled with the candidates of one rank. A sequence that has none repeats its last."""
        numbers: dict[Any, int] = {}
        labellings = (options[min(rank, len(options) - 1)][0] for options in candidates)
        codes = [numbers.setdefault(label, len(numbers)) for labels in labellings for label in labels]
        text = self._render(Column(list(numbers), np.array(codes, np.int32)), None)
        return [line + end for line, end in token_lines.each_line(text)]

    def _extents(self, lines: Sequence[bytes]) -> Iterator[tuple[int, int]]:
        """The lines of each sequence. In CoNLL-U they include its comments, ranges and empty nodes."""
        offsets, line = self.inputs.offsets, self._stretch.line
        firsts = (self.inputs.lines[offsets[:-1]] - line).tolist()
        ends = (self._stretch.last_lines[offsets[1:] - 1] + 1 - line).tolist()
        done = max(self._file.header_line + 1 - line, 0)
        for begin, end, limit in zip(firsts, ends, [*firsts[1:], len(lines)]):
            if self._file.format == "conllu":
                while begin > done and lines[begin - 1].strip():
                    begin -= 1
                while end < limit and lines[end][:1].isdigit():
                    end += 1
            yield begin, end
            done = end

    def _cells_of(self, label: Any) -> list[str]:
        text = str(label)
        if not text or "\t" in text or "\n" in text or "\r" in text:
            raise DataError(f"the label {text!r} cannot be written in a column")
        cells = split_label(text, self._labelled.label_width)
        self._file.check_label(cells)
        return cells

    def _render(self, labels: Column, confidence: "Array | None") -> bytes:
        size = self.inputs.size
        if len(labels.codes) != size or (confidence is not None and len(confidence) != size):
            raise ValueError(f"each of the {size} tokens needs one prediction")
        return self._stretch.render(list(map(self._cells_of, labels.types)), labels.codes, confidence)

    def _encode_text(self, text: str) -> bytes:
        return self._encode(text.encode().replace(b"\n", self._file.opening.newline))

    def _encode(self, text: bytes) -> bytes:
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
