"""Tagging the tokens of column and CoNLL-U files."""

import os
from dataclasses import replace
from typing import Any

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError
from gmcrf.features.fields import Field, Given
from gmcrf.features.vectors import WordVectors
from gmcrf.io.columns.chunk import Chunk
from gmcrf.io.columns.corpus import chunks, read_corpus
from gmcrf.io.columns.layout import Layout, layout_for_inputs
from gmcrf.io.columns.partial import settled
from gmcrf.io.files import Source, Write
from gmcrf.model.crf import CRF
from gmcrf.model.defaults import BuiltIn, word_vectors
from gmcrf.potentials.candidates import candidates as word_candidates
from gmcrf.structures.cliques import Cliques, Nodes
from gmcrf.structures.components import components_of
from gmcrf.structures.graph.templates import Skip
from gmcrf.threads import streamed, thread_count

TUNED: dict[str, Any] = {"c1": 0.02, "c2": 0.15, "tol": 1e-3, "scheme": "auto"}  # chosen on development data


def tagger(
    templates: list[Cliques] | None = None,
    vectors: WordVectors | str | os.PathLike[str] | None = None,
    structure: str = "chain",
    emitter: str | None = None,
    max_length: int | None = None,
    candidates: int | None = None,
    **params: Any,
) -> CRF:
    """The CRF that `gmcrf train` fits. `templates` replace the built-in features and the settings for those.

    The `structure` "skip" also joins repeated capitalised words, and needs whole documents as its sequences.
    The `structure` "segments" also scores whole spans, of up to `max_length` tokens.
    The `emitter` "bilstm" replaces the built-in features with a network, beside any `templates`.
    A word that occurs `candidates` times may have only the labels that it had.
    """
    if structure not in ("chain", "skip", "segments"):
        raise ValueError(f'structure must be "chain", "skip" or "segments", not {structure!r}')
    joins: list[Cliques] = [Skip()] if structure == "skip" else []
    if structure == "segments":
        from gmcrf.tasks.segments import segments

        joins.append(segments(max_length))
    elif max_length is not None:
        raise ValueError("a maximum length is only for the structure segments")
    if candidates is not None:
        joins.append(Nodes(word_candidates(min_count=candidates)))
    if emitter is not None:
        from gmcrf.tasks.neural import emitter_named

        params = {"scheme": "auto"} | params
        return CRF([emitter_named(emitter, vectors), templates or [], *joins], **params)
    chosen: list[Any] = [BuiltIn() if templates is None else templates, *joins]
    if vectors is not None:
        chosen.append(word_vectors(vectors if isinstance(vectors, WordVectors) else WordVectors.read(vectors)))
    return CRF(chosen, **(TUNED | params if templates is None else params))


def layout_of(model: CRF) -> Layout:
    """Which columns of a file the model reads."""
    structure = model.fitted_.structure
    if len(structure.layers) > 1:
        raise DataError("the model has several layers of labels; use it from Python")
    if model.layout_ is not None:
        return model.layout_
    parts = components_of(tuple(structure.templates))
    sources = [part.source for part in parts if isinstance(part, Field) and isinstance(part.source, int | str)]
    numbers = [source for source in sources if isinstance(source, int) and source >= 0]
    if len(numbers) < len(sources) or any(isinstance(part, Given) for part in parts):
        raise DataError("the model reads features that were built in Python, not columns; use it from Python")
    return replace(layout_for_inputs(max(numbers, default=0) + 1), documents=structure.on_documents)


def best_labels(model: CRF, batch: Sequences, confident: bool, threads: int) -> tuple[Column, Array | None]:
    """The best labels, packed, and if `confident` the marginal probability of each."""
    return model.fitted_.distribution(batch, threads).packed_best(confident)


def tag_file(
    model: CRF,
    source: Source,
    write: Write,
    encoding: str = "utf-8",
    confidence: bool = False,
    n_best: int | None = None,
) -> None:
    """Write the file's text with predictions, piece by piece."""

    def tagged(chunk: Chunk) -> bytes:
        if n_best is not None:
            return chunk.ranked(model.predict_n_best(chunk.inputs, n_best))
        return chunk.annotated(*best_labels(model, chunk.inputs, confidence, threads=1))

    streamed(tagged, chunks(source, layout_of(model), encoding), write, thread_count(model.n_jobs))


def evaluate_file(
    model: CRF, source: Source, encoding: str = "utf-8", strict: bool = False, background: Any = "auto", **marks: Any
) -> dict[str, Any]:
    """`marks` are `unknown` and `either`. Labels in doubt are not scored."""
    from gmcrf.metrics.tags import score

    corpus = read_corpus(source, layout_of(model), encoding=encoding, **marks)
    predicted, _ = best_labels(model, corpus.inputs, confident=False, threads=thread_count(model.n_jobs))
    classes = Column([str(label) for label in predicted.types], predicted.codes)  # a file's labels are text
    scheme = model.fitted_.structure.layers[0].scheme
    gold, offsets = settled(corpus.labels), corpus.inputs.sentences
    return score(gold, classes, offsets, strict=strict, background=background, model_scheme=scheme)
