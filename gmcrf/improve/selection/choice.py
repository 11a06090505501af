"""What to label next: the inputs of an unlabelled pool that a tagger would learn most from."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from gmcrf.checks import COUNT, check_value, optional
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.sequences import Column, Row, Sequences
from gmcrf.improve.selection.shortlist import WORDS, Budget, Shortlist
from gmcrf.model.crf import CRF
from gmcrf.model.entities import are_texts, tokenise
from gmcrf.model.inputs import inputs_for, pack_inputs
from gmcrf.model.thresholds import check_tagger
from gmcrf.threads import stream, thread_count

BATCH = 100  # inputs, if no size is given
PIECE = 1000  # inputs that are scored together


class Piece(NamedTuple):
    """A stretch of a pool, and the places in it of any inputs that have their labels already."""

    inputs: Sequence[Any]
    labelled: Sequence[int] = ()


def select(
    model: CRF, pool: Iterable[Any], n: int | None = None, *, tokens: int | None = None, exclude: Iterable[Any] = ()
) -> list[int]:
    """Choose a batch of inputs to label next: those with many doubtful words that are common in the pool.

    Duplicates and empty inputs are skipped. The same arguments give the same batch.

    Args:
        model: A tagger that was trained on what is labelled so far.
        pool: Unlabelled texts or sequences, or a table of them. An iterator is never held whole.
        n: The most inputs to choose. Without `tokens`, it is 100 by default.
        tokens: The most tokens that they may have in all.
        exclude: Texts or sequences never to choose, such as those that are labelled. Spacing is ignored.

    Returns:
        The inputs' numbers in the pool, best first.
    """
    check_tagger(model, "selection")
    shortlist = survey(model, map(Piece, _in_pieces(model, pool)), budget_of(n, tokens), _in_pieces(model, exclude))
    return shortlist.batch().numbers.tolist()


def _in_pieces(model: CRF, inputs: Iterable[Any]) -> Iterable[Sequence[Any]]:
    if isinstance(inputs, Iterator):
        return iter(lambda: list(islice(inputs, PIECE)), [])
    listed = inputs_for(model, inputs)
    return (listed[first : first + PIECE] for first in range(0, len(listed), PIECE))


def budget_of(n: int | None, tokens: int | None) -> Budget:
    """Check the size of a batch."""
    check_value("n", n, optional(COUNT))
    check_value("tokens", tokens, optional(COUNT))
    return Budget(n or (math.inf if tokens else BATCH), tokens or math.inf)


def survey(model: CRF, pool: Iterable[Piece], budget: Budget, exclude: Iterable[Sequence[Any]]) -> Shortlist:
    """Predict a whole pool, on several threads, and keep its best candidates."""
    excluded = chain.from_iterable(_fingerprints(model, inputs) for inputs in exclude if len(inputs))
    shortlist = Shortlist(budget, np.fromiter(excluded, np.int64))
    pieces = (piece for piece in pool if len(piece.inputs))
    stream(partial(_assess, model), pieces, lambda arrays: shortlist.add(*arrays), thread_count(model.n_jobs))
    return shortlist


def _assess(model: CRF, piece: Piece) -> tuple[Array, Array, Offsets, Array, Array]:
    """The arguments of `Shortlist.add`."""
    batch: Sequences
    if are_texts(piece.inputs):
        texts = tokenise(model.tokenizer_, list(piece.inputs))
        offsets = texts.offsets  # before a model of sentences cuts the texts
        batch = texts.cut(model.tokenizer_.for_corpus, model.fitted_.structure.on_documents)
    else:
        batch = pack_inputs(piece.inputs)
        offsets = batch.offsets
    _, confidence = model.fitted_.distribution(batch).packed_best(confidence=True)
    assert confidence is not None
    words = _words(model, batch)
    numbers = np.array([crc32(word.encode(errors="surrogatepass")) % WORDS for word in words.types], int)
    is_open = np.ones(len(piece.inputs), bool)
    is_open[list(piece.labelled)] = False
    return np.array(_fingerprints(model, piece.inputs)), is_open, offsets, numbers[words.codes], 1 - confidence


def _words(model: CRF, batch: Sequences) -> Column:
    """Each token's word. For tokens that are features, all the features stand in for it."""
    if batch.size and (model.fitted_.structure.on_words or isinstance(batch.first_token(), str | Row)):
        types, codes = batch.column(0)
        return Column(list(map(str, types)), codes)
    return Column(list(map(repr, batch.tokens)), np.arange(batch.size, dtype=np.int32))


def _fingerprints(model: CRF, inputs: Sequence[Any]) -> list[int]:
    """A hash of each input's characters without the spaces, so that a text is the same as its tokens."""
    texts = inputs
    if not are_texts(inputs):
        batch = pack_inputs(inputs)
        words = _words(model, batch).values()
        texts = ["".join(words[begin:end]) for begin, end in pairwise(batch.offsets.tolist())]
    return [hash("".join(text.split())) for text in texts]
