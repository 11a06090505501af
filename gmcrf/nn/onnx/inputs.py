"""The inputs of an exported tagger, as gmcrf itself reads sentences. It needs no package of ONNX's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from gmcrf.data.arrays import Array, Offsets, offsets_from, ranges
from gmcrf.data.sequences import Sequences
from gmcrf.data.trees import Trees
from gmcrf.errors import DataError
from gmcrf.features.fields import Numeric
from gmcrf.features.vectors import WordVectors
from gmcrf.features.word_pieces import WordPieces
from gmcrf.model.crf import CRF
from gmcrf.model.entities import are_texts, tokenise
from gmcrf.model.fitted import FittedModel, check_words
from gmcrf.model.inputs import Inputs, pack_inputs
from gmcrf.nn.emitters.bilstm import BiLSTM
from gmcrf.nn.emitters.inputs import PADDING, RESERVED, UNKNOWN, Input, Spelling, pack, shift, shorten
from gmcrf.nn.emitters.potential import EmitterWeights
from gmcrf.nn.onnx.parts import parts_of

FEATURE_SCORES = "feature_scores"


def onnx_inputs(model: CRF, X: Inputs) -> dict[str, Array]:
    """Build all the inputs of a model's ONNX file. The emitter is not run.

    Args:
        model: The model that was exported.
        X: Sentences, as for `predict`. They are read with their documents, if they have any.

    Returns:
        The arrays by name. The graph's outputs then have a row for each sentence; a `Document` or a raw text that is
        divided into several sentences has a row for each of those.

    Example:
        `paths, emissions = session.run(None, onnx_inputs(model, [["Ann", "left"]]))`
    """
    parts, structure, X = parts_of(model), model.fitted_.structure, model._clear_inputs(X)
    batch: Sequences
    if are_texts(X):
        batch = tokenise(model.tokenizer_, list(X)).cut(model.tokenizer_.for_corpus, structure.on_documents)
    else:
        batch = pack_inputs(X)
    if isinstance(batch, Trees):
        raise DataError("an exported model reads sentences, not trees")
    check_words(structure, batch)
    if isinstance(parts.emitter, BiLSTM):
        assert isinstance(parts.potential, EmitterWeights)
        inputs = dict(_for_bilstm(parts.emitter, parts.potential, batch))
    else:
        owner = parts.emitter if isinstance(parts.potential, EmitterWeights) else parts.emitter.network
        inputs = _for_encoder(owner.architecture.pieces, batch)
    if parts.others is not None:
        inputs[FEATURE_SCORES] = _pad(_node_scores(parts.others, batch), batch.sentences)
    return inputs


def input_names(emitter: BiLSTM) -> list[str]:
    """The name in the graph of each of a BiLSTM's sources."""
    names = ["words"] * bool(emitter.embedding) + ["characters", "shapes"] * bool(emitter.characters)
    names += ["vectors"] * (emitter.vectors is not None)
    return names + [f"column_{number}" for number in range(1, len(emitter.columns) + 1)]


def table_of(source: Input) -> Any:
    """A source's `WordVectors`, if they are a table of whole words, which the graph then holds."""
    return source.vectors if isinstance(source, Numeric) and type(source.vectors) is WordVectors else None


def _pad(values: Array, offsets: Offsets, filler: int = PADDING) -> Array:
    """Packed values as a row for each share of them."""
    lengths = np.diff(offsets)
    mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
    padded = np.full((*mask.shape, *values.shape[1:]), filler, values.dtype)
    padded[mask] = values
    return padded


def _node_scores(fitted: FittedModel, batch: Sequences) -> Array:
    blocks = [score().node_scores() for score in fitted.blocks(batch)] if batch.size else []
    return np.concatenate([np.empty((0, *fitted.structure.states), np.float32), *blocks])


def _for_encoder(pieces: WordPieces, batch: Sequences) -> dict[str, Array]:
    """Each text is a whole document. The graph adds the special pieces."""
    corpus, documents, tokens = batch.context()
    ids, starts = pieces.split_column(corpus.column(0))
    numbers = ranges(np.zeros(len(documents) - 1, np.int64), np.diff(documents))  # of the words, each in its text
    word_ids = _pad(numbers.astype(np.int64).repeat(np.diff(starts)), starts[documents], -1)
    lengths = np.diff(batch.sentences)
    sentences = np.zeros((len(lengths), 3), np.int64)
    firsts = tokens[batch.sentences[:-1][lengths > 0]]
    sentences[lengths > 0, 0] = documents.searchsorted(firsts, side="right") - 1
    sentences[lengths > 0, 1] = numbers[firsts]
    sentences[:, 2] = sentences[:, 1] + lengths
    return {
        "input_ids": _pad(ids, starts[documents]),
        "attention_mask": (word_ids >= 0).astype(np.int64),
        "word_ids": word_ids,
        "sentences": sentences,
    }


def _for_bilstm(emitter: BiLSTM, potential: EmitterWeights, batch: Sequences) -> Iterator[tuple[str, Array]]:
    yield "lengths", np.diff(batch.sentences).astype(np.int64)
    for name, source, numbers in zip(input_names(emitter), emitter.sources(), potential._numbers):
        yield name, _pad(_token_values(source, batch, numbers), batch.sentences)


def _token_values(source: Any, batch: Sequences, numbers: Any) -> Array:
    """What a BiLSTM reads of each token: an id, the ids of its characters, or a vector."""
    if isinstance(source, Spelling):
        types, codes = source.field.distinct(batch)
        words = [*map(shorten, types), ""]  # the last is for an offset that leads out of the sentence
        letters = np.array([numbers.get(letter, UNKNOWN) for letter in "".join(words)], np.int64)
        return _pad(letters, offsets_from(map(len, words)))[shift(codes, source.field, batch)]
    if (vectors := table_of(source)) is not None:
        types, codes = source.field.distinct(batch)
        rows = vectors.rows_of([*types, None])[shift(codes, source.field, batch)]
        return np.where(rows < 0, UNKNOWN, rows + RESERVED)
    everywhere = np.arange(batch.size), np.ones(batch.size, bool)
    return pack(source, batch, numbers).padded(*everywhere, False, torch.device("cpu")).numpy()
