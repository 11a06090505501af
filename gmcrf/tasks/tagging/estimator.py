"""The CRF that tags tokens, with its built-in features and settings."""

import os
from typing import Any

from gmcrf.features.labels import MARGIN, span_margin
from gmcrf.features.vectors import WordVectors
from gmcrf.model.crf import CRF
from gmcrf.model.defaults import BuiltIn, word_vectors
from gmcrf.potentials.candidates import candidates as word_candidates
from gmcrf.structures.cliques import Chain, Cliques, End, Nodes, Start
from gmcrf.structures.graph.templates import Skip
from gmcrf.tasks import encoders

TUNED: dict[str, Any] = {"c1": 0.02, "c2": 0.15, "tol": 2e-2, "scheme": "auto"}  # chosen on development data
FROZEN: dict[str, Any] = {"c2": 1.0, "tol": 5e-3, "scheme": "auto"}
FINE_TUNED: dict[str, Any] = {"c2": 0.0, "scheme": "auto"}


def tagger(
    templates: list[Any] | None = None,
    vectors: WordVectors | str | os.PathLike[str] | None = None,
    structure: str = "chain",
    emitter: str | os.PathLike[str] | None = None,
    max_length: int | None = None,
    candidates: int | None = None,
    *,
    fine_tune: bool = False,
    device: str | None = None,
    margin: float | None = None,
    **params: Any,
) -> CRF:
    """Make the CRF that `gmcrf train` fits.

    Args:
        templates: Replace the built-in features, and the settings that were tuned for those.
        vectors: Word vectors to add as features; their path; or a Hugging Face encoder to make them from.
        structure: "skip" also joins repeated capitalised words, and needs whole documents as its sequences. "segments"
            also scores whole spans.
        emitter: A Hugging Face encoder, by its name or folder, whose vectors join the other features. "bilstm" replaces
            the built-in features with a network, beside any `templates`.
        max_length: The most tokens in a segment. None is the longest in the data.
        candidates: A word that occurs so often may have only the labels that it had.
        fine_tune: Train the encoder too. It then replaces the built-in features.
        device: Where the emitter runs in training, such as "cuda".
        margin: How far training keeps the labels of spans above the others, which finds more spans; 0 is plain
            likelihood. None is 3 for the built-in features without an emitter, and otherwise 0.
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
    if margin is None:
        margin = MARGIN if templates is None and emitter is None else 0
    if margin != 0:
        joins.append(Nodes(span_margin(margin)))
    encoders.check_options(emitter, fine_tune, device, params.get("trainer"))
    if vectors is not None and not isinstance(vectors, WordVectors):
        vectors = encoders.vectors_named(vectors)
    if emitter == encoders.BILSTM:
        from gmcrf.nn.emitters.bilstm import BiLSTM
        from gmcrf.tasks.tagging.neural import OverAllColumns

        params = {"scheme": "auto"} | params
        model = CRF([OverAllColumns(BiLSTM(vectors=vectors)), templates or [], *joins], **params)
        return encoders.train_on(model, device, BiLSTM.trainer)
    if vectors is not None:
        joins.append(word_vectors(vectors))
    if emitter is None:
        chosen: list[Any] = [BuiltIn() if templates is None else templates, *joins]
        return CRF(chosen, **(TUNED | params if templates is None else params))
    encoder, needed = encoders.encoder_named(emitter, fine_tune, device)
    if templates is None:
        templates = [Chain(), Start(), End()] if fine_tune else [BuiltIn()]
    model = CRF([templates, Nodes(encoder), *joins], **(FINE_TUNED if fine_tune else FROZEN) | needed | params)
    return encoders.train_on(model, device, encoder.trainer) if fine_tune else model
