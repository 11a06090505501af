"""CRFsuite's data files as a format."""

import codecs
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from gmcrf.errors import DataError
from gmcrf.io import crfsuite
from gmcrf.io.crfsuite import Piece
from gmcrf.io.files import Source, TextBlock
from gmcrf.io.formats.base import Chunk, Examples, Format, Prediction, Ranking, ReadOptions


class AttributeLines(Format):
    """A token on each line: its label, which a file to tag may lack, and then its attributes."""

    name = "crfsuite"
    holds = "attributes"

    def recognises(self, head: str, filename: str) -> bool:
        return crfsuite.recognises(head)

    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        has_labels, writer = None, None
        for piece in crfsuite.pieces(source, options.encoding):
            tokens, name = piece.inputs.tokens, piece.inputs.source
            if has_labels is None and tokens:
                has_labels = _are_labels(set(piece.rows.labels), options)
                if has_labels:
                    _check_guess(tokens, name, options)
            if has_labels is False:
                bare = crfsuite.parse_block(TextBlock(piece.text, piece.line), name, piece.inputs.first, labelled=False)
                piece = bare._replace(newline=piece.newline)
            writer = writer or _Writer(options.encoding)  # by now the reader has checked the encoding
            yield Chunk(
                piece.inputs,
                partial(writer.best, piece),
                write_n_best=partial(writer.n_best, piece),
                write_chosen=partial(writer.chosen, piece),
            )

    def read(self, source: Source, options: ReadOptions) -> Examples:
        X, y = crfsuite.read_crfsuite(source, options.encoding)
        _check_guess(X.tokens[:10_000], X.source, options)
        if options.is_guess and options.classes and all(map(set(options.classes).isdisjoint, y)):
            raise DataError(
                f"{X.source}: no line starts with a label of the model; in CRFsuite's format it comes first"
            )
        return X, y


def _are_labels(first_fields: set[str], options: ReadOptions) -> bool:
    """Whether lines that start with these fields start with labels, rather than with attributes."""
    if options.knows_any is None or first_fields & {"", *options.classes}:
        return True
    return not options.knows_any([list(first_fields)])


def _check_guess(tokens: list[Any], name: str, options: ReadOptions) -> None:
    if options.is_guess and options.knows_any and not options.knows_any(tokens):
        raise DataError(
            f"{name}: the model reads attributes, but knows none of those at the start of this file; use it from "
            "Python, or give a file of a label and attributes between tabs (--format crfsuite skips this check)"
        )


class _Writer:
    """Writes one file's pieces back, in its own encoding and line endings."""

    def __init__(self, encoding: str) -> None:
        self._encoder = None if codecs.lookup(encoding).name == "utf-8" else codecs.getincrementalencoder(encoding)()
        self._field = cache(crfsuite.escape_label)

    def best(self, piece: Piece, prediction: Prediction) -> bytes:
        labels = list(map(self._field, prediction.packed_labels.values()))
        if prediction.packed_confidence is not None:
            labels = [b"%b:%.6f" % pair for pair in zip(labels, prediction.packed_confidence.tolist())]
        return self._encode(piece, crfsuite.relabel(piece, labels, slice(None), 0, len(piece.text)))

    def n_best(self, piece: Piece, rankings: Sequence[Ranking]) -> bytes:
        """Write each sequence once for each labelling, under its probability."""
        parts = [
            b"@probability:%.6f\n%b" % (probability, self._sequence(piece, place, labels))
            for place, ranking in enumerate(rankings)
            for labels, probability in ranking
        ]
        return self._encode(piece, b"".join(parts))

    def chosen(self, piece: Piece, answers: Mapping[int, Sequence[Any]]) -> bytes:
        return self._encode(piece, b"".join(self._sequence(piece, *pair) for pair in answers.items()))

    def _sequence(self, piece: Piece, place: int, labels: Sequence[Any]) -> bytes:
        first, last = piece.rows.offsets[place : place + 2].tolist()
        begin, end = piece.rows.spans[first, 0], piece.text.find(b"\n", piece.rows.spans[last - 1, 1])
        end = len(piece.text) if end < 0 else end
        return crfsuite.relabel(piece, list(map(self._field, labels)), slice(first, last), begin, end) + b"\n\n"

    def _encode(self, piece: Piece, text: bytes) -> bytes:
        text = text if piece.newline == b"\n" else text.replace(b"\n", piece.newline)
        return text if self._encoder is None else self._encoder.encode(text.decode())
