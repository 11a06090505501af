"""Tagging and scoring CRFsuite's data files."""

import codecs
from collections.abc import Iterator
from typing import Any

from gmcrf._kernels import feature_dicts
from gmcrf.errors import DataError
from gmcrf.io.crfsuite import Piece, escaped, parsed, pieces, read_crfsuite, relabelled
from gmcrf.io.files import Block, Source, Write
from gmcrf.metrics.tags import evaluate
from gmcrf.model.crf import CRF
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.tasks.tagging import best_labels
from gmcrf.threads import streamed, thread_count


def _knows_any(model: CRF, tokens: list[Any]) -> bool:
    tables = (p.vocabulary for own in model.fitted_.potentials for p in own if isinstance(p, SparseWeights))
    return any((feature_dicts.read(tokens, table, False, str)[1] >= 0).any() for table in tables)


def _check_format(model: CRF, tokens: list[Any], name: str) -> None:
    if not _knows_any(model, tokens):
        raise DataError(
            f"{name}: the model reads attributes, but knows none of those at the start of this file; use it from "
            "Python, or give a file of a label and attributes between tabs (--format crfsuite skips this check)"
        )


def _to_tag(model: CRF, source: Source, encoding: str, guessed: bool) -> Iterator[Piece]:
    """The opening tokens show whether the file has labels."""
    labelled = None
    for piece in pieces(source, encoding):
        if labelled is None and piece.inputs.size:
            firsts = set(piece.rows.labels)
            labelled = bool(firsts & {"", *map(str, model.classes_)}) or not _knows_any(model, [list(firsts)])
            if guessed and labelled:
                _check_format(model, piece.inputs.tokens, piece.inputs.source)
        if labelled is False:
            bare = parsed(Block(piece.text, piece.line), piece.inputs.source, piece.inputs.first, labelled=False)
            piece = bare._replace(newline=piece.newline)
        yield piece


def tag_attributes(
    model: CRF,
    source: Source,
    write: Write,
    encoding: str = "utf-8",
    confidence: bool = False,
    n_best: int | None = None,
    guessed: bool = False,
) -> None:
    """Write the file back with predictions as its labels. `guessed` says that nobody named the format."""
    fields = {label: escaped(label) for label in model.classes_}

    def tagged(piece: Piece) -> bytes:
        if n_best is not None:
            text = _ranked(piece, model.predict_n_best(piece.inputs, n_best), fields)
        else:
            column, probabilities = best_labels(model, piece.inputs, confidence, threads=1)
            labels = list(map(fields.__getitem__, column.values()))
            if probabilities is not None:
                labels = [b"%b:%.6f" % pair for pair in zip(labels, probabilities.tolist())]
            text = relabelled(piece, labels, slice(None), 0, len(piece.text))
        return text if piece.newline == b"\n" else text.replace(b"\n", piece.newline)

    def encoded(text: bytes) -> None:
        write(text if codecs.lookup(encoding).name == "utf-8" else encoder.encode(text.decode()))

    encoder = codecs.getincrementalencoder(encoding)()
    streamed(tagged, _to_tag(model, source, encoding, guessed), encoded, thread_count(model.n_jobs))


def _ranked(piece: Piece, candidates: list[Any], fields: dict[Any, bytes]) -> bytes:
    """Each sequence once for each labelling, under its probability."""
    parts, offsets, spans = [], piece.rows.offsets.tolist(), piece.rows.spans
    for first, last, options in zip(offsets, offsets[1:], candidates):
        begin, end = spans[first, 0], piece.text.find(b"\n", spans[last - 1, 1])
        for labels, probability in options:
            lines = relabelled(
                piece, [fields[y] for y in labels], slice(first, last), begin, len(piece.text) if end < 0 else end
            )
            parts.append(b"@probability:%.6f\n%b\n\n" % (probability, lines))
    return b"".join(parts)


def evaluate_attributes(
    model: CRF,
    source: Source,
    encoding: str = "utf-8",
    strict: bool = False,
    guessed: bool = False,
    background: Any = "auto",
) -> dict[str, Any]:
    X, y = read_crfsuite(source, encoding)
    if guessed:
        _check_format(model, X.tokens[:10_000], X.source)
        if set(map(str, model.classes_)).isdisjoint(label for labels in y for label in labels):
            raise DataError(
                f"{X.source}: no line starts with a label of the model; in CRFsuite's format it comes first"
            )
    return evaluate(y, [list(map(str, labels)) for labels in model.predict(X)], strict=strict, background=background)
