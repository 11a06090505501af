"""Choosing from a file of unlabelled inputs, and writing the choice with the model's predictions."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError
from gmcrf.improve.selection.choice import Piece, budget_of, survey
from gmcrf.improve.selection.sources import excluded_inputs, rereadable
from gmcrf.io import conversion
from gmcrf.io.files import FilePath, Output, Source, name_of
from gmcrf.io.formats import format_named
from gmcrf.io.formats.base import Chunk, Format, ReadOptions
from gmcrf.io.new_files import names_folder, new_folder
from gmcrf.io.overwriting import FileKind, check_output
from gmcrf.io.writing import replacing
from gmcrf.model.crf import CRF
from gmcrf.model.thresholds import check_tagger
from gmcrf.tasks.tagging.reading import open_for

Part = tuple[Chunk, dict[int, Any]]  # a chunk, and the predictions for its chosen inputs by their places

# An earlier batch may have been corrected where it lies, so none is replaced.
_BATCH = FileKind("empty", lambda path: False)


class Selection(NamedTuple):
    """A batch of `numbers` of the `pool`'s inputs, best first; its `tokens`; and how many inputs were `skipped`."""

    numbers: list[int]
    tokens: int
    pool: int
    skipped: int


def select_file(
    model: CRF,
    source: Source,
    output: Output,
    n: int | None = None,
    *,
    tokens: int | None = None,
    exclude: FilePath | Iterable[FilePath] = (),
    to: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    text: bool = False,
    whole: bool = False,
) -> Selection:
    """`select` from a file, and write the batch pre-annotated, as `gmcrf select` does. The keywords are its options.

    Args:
        model: A tagger.
        source: The pool, as a path or a binary file.
        output: A new file, a new folder whose name ends in a slash, or a binary file. The batch keeps the pool's order.
        n: The most inputs to choose. Without `tokens`, it is 100 by default.

    Returns:
        The `numbers` of the chosen inputs, best first, and their `tokens`; the size of the `pool`; and how many of
        its inputs were `skipped` as duplicates, labelled, excluded or empty.
    """
    check_tagger(model, "selection")
    budget = budget_of(n, tokens)
    excluded = [exclude] if isinstance(exclude, str | os.PathLike) else list(exclude)
    if to is not None:
        format_named(to)
    if isinstance(output, str | os.PathLike) and not names_folder(output):
        check_output(output, _BATCH, source, *excluded)

    options = ReadOptions(encoding, whole=whole, is_guess=format is None)
    with rereadable(source) as reopen:
        pool_format, _, pool_options = open_for(model, reopen(), format, options, text)
        chunks = pool_format.chunks(reopen(), pool_options)
        pieces = (Piece(chunk.inputs, chunk.labelled() if chunk.labelled else ()) for chunk in chunks)
        others = (inputs for file in excluded for inputs in excluded_inputs(model, file, pool_format, options))
        shortlist = survey(model, pieces, budget, others)
        batch = shortlist.batch()
        if not len(batch.numbers):
            cause = f"has more than {tokens} tokens" if shortlist.candidates else "is labelled, excluded or empty"
            raise DataError(f"{name_of(source)}: there is nothing to select, since every input {cause}")

        # Reading again is cheaper than holding every chunk that has a candidate.
        parts = _annotate(model, pool_format.chunks(reopen(), pool_options), np.sort(batch.numbers))
        _write(model, parts, output, pool_format, to)
    skipped = shortlist.inputs - shortlist.candidates
    return Selection(batch.numbers.tolist(), int(batch.lengths.sum()), shortlist.inputs, skipped)


def _annotate(model: CRF, chunks: Iterable[Chunk], numbers: Array) -> Iterator[Part]:
    """Predict the inputs that have these rising numbers in the pool."""
    first = 0
    for chunk in chunks:
        begin, end = numbers.searchsorted([first, first + len(chunk.inputs)])
        places = (numbers[begin:end] - first).tolist()
        inputs = [chunk.inputs[place] for place in places]
        yield chunk, dict(zip(places, model.distribution(inputs).best() if inputs else ()))
        first += len(chunk.inputs)


def _write(model: CRF, parts: Iterable[Part], output: Output, format: Format, to: str | None) -> None:
    """Write the pool's own records if its format can, and otherwise a new file of their inputs alone."""
    records, X, y = list[bytes](), list[Any](), list[Any]()
    files: dict[str, bytes] = {}
    for chunk, answers in parts:
        if to is None and names_folder(output):
            files |= chunk.write_chosen_files(answers) if chunk.write_chosen_files else {}
        elif to is None and chunk.write_chosen:
            records.append(chunk.write_chosen(answers))
        X += [chunk.inputs[place] for place in answers]
        y += answers.values()
    if to is None and names_folder(output):
        if not files:
            raise DataError(f"{name_of(output)}: this names a folder; name a file, or give --to brat or --to inline")
        with new_folder(output) as add:
            for name, data in files.items():
                add(name, data)
        return
    if records:
        with replacing(output) if isinstance(output, str | os.PathLike) else nullcontext(output) as file:
            file.write(b"".join(records))
            file.flush()
        return
    if format.holds == "tokens" and format_named(to or format.name).holds == "texts":
        X = list(map(_as_text, X))
        y = model.spans(X)  # which, unlike tags, are written as predictions
    conversion.write(X, y, output, to or format.name)


def _as_text(tokens: Sequence[Any]) -> Text:
    """Join a sequence's words with spaces, and keep its tokens for the model."""
    words = [token if isinstance(token, str) else token[0] for token in tokens]
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return Text(
        " ".join(words), [(start, start + len(word), token) for start, word, token in zip(starts, words, tokens)]
    )
