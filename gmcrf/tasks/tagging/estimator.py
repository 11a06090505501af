"""The CRF that tags tokens, with its built-in features and settings."""

import os
from typing import Any

from gmcrf.features.vectors import WordVectors
from gmcrf.model.crf import CRF
from gmcrf.model.defaults import BuiltIn, word_vectors
from gmcrf.potentials.candidates import candidates as word_candidates
from gmcrf.structures.cliques import Cliques, Nodes
from gmcrf.structures.graph.templates import Skip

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
        from gmcrf.tasks.tagging.segments import segments

        joins.append(segments(max_length))
    elif max_length is not None:
        raise ValueError("a maximum length is only for the structure segments")
    if candidates is not None:
        joins.append(Nodes(word_candidates(min_count=candidates)))
    if emitter is not None:
        from gmcrf.tasks.tagging.neural import emitter_named

        params = {"scheme": "auto"} | params
        return CRF([emitter_named(emitter, vectors), templates or [], *joins], **params)
    chosen: list[Any] = [BuiltIn() if templates is None else templates, *joins]
    if vectors is not None:
        chosen.append(word_vectors(vectors if isinstance(vectors, WordVectors) else WordVectors.read(vectors)))
    return CRF(chosen, **(TUNED | params if templates is None else params))
