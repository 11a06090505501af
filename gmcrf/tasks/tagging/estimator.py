"""The CRF that tags tokens, with its built-in features and settings."""

import os
from typing import Any

from gmcrf.features.labels import span_margin
from gmcrf.features.vectors import WordVectors
from gmcrf.model.crf import CRF
from gmcrf.model.defaults import BuiltIn, word_vectors
from gmcrf.potentials.candidates import candidates as word_candidates
from gmcrf.structures.cliques import Cliques, Nodes
from gmcrf.structures.graph.templates import Skip

TUNED: dict[str, Any] = {"c1": 0.02, "c2": 0.15, "tol": 1e-2, "scheme": "auto"}  # chosen on development data


def tagger(
    templates: list[Cliques] | None = None,
    vectors: WordVectors | str | os.PathLike[str] | None = None,
    structure: str = "chain",
    emitter: str | None = None,
    max_length: int | None = None,
    candidates: int | None = None,
    **params: Any,
) -> CRF:
    """Make the CRF that `gmcrf train` fits.

    Args:
        templates: Replace the built-in features, and the settings that were tuned for those.
        vectors: Word vectors to add as features, or their path.
        structure: "skip" also joins repeated capitalised words, and needs whole documents as its sequences. "segments"
            also scores whole spans.
        emitter: "bilstm" replaces the built-in features with a network, beside any `templates`.
        max_length: The most tokens in a segment. None is the longest in the data.
        candidates: A word that occurs so often may have only the labels that it had.
        params: Parameters of `gmcrf.CRF`.

    Returns:
        A model that is not yet fitted.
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
        if emitter != "bilstm":
            raise ValueError(f'emitter must be "bilstm", not {emitter!r}')
        from gmcrf.nn.emitters.bilstm import BiLSTM
        from gmcrf.tasks.tagging.neural import OverAllColumns

        params = {"scheme": "auto"} | params
        return CRF([OverAllColumns(BiLSTM(vectors=vectors)), templates or [], *joins], **params)
    chosen: list[Any] = [BuiltIn() if templates is None else templates, *joins]
    if vectors is not None:
        chosen.append(word_vectors(vectors if isinstance(vectors, WordVectors) else WordVectors.read(vectors)))
    if templates is None:
        chosen.append(Nodes(span_margin()))
    return CRF(chosen, **(TUNED | params if templates is None else params))
