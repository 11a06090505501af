"""The spans behind the counts of `gmcrf.metrics.tags.score`."""

import warnings
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.sequences import Column
from gmcrf.errors import DataWarning
from gmcrf.labels import schemes
from gmcrf.labels.marks import Triple
from gmcrf.metrics.span_tags import as_span_tags, word_pieces
from gmcrf.metrics.tags import _UNTYPED, _drop_unscored, score


def scored_spans(
    gold: Column,
    predicted: Column,
    offsets: Offsets,
    *,
    strict: bool = False,
    background: Any = "auto",
    model_scheme: str | None = None,
) -> tuple[set[Triple], set[Triple]]:
    """List the gold and the predicted (first token, end, type) that `score` counts. A plain tag is a span of one."""
    scores = score(gold, predicted, offsets, strict=strict, background=background, model_scheme=model_scheme)
    every_label = list(dict.fromkeys([*predicted.types, *gold.types]))
    tokens = np.arange(len(gold.codes))
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # `score` has given them
        if background == "auto" and (is_piece := word_pieces(gold, every_label)) is not None:
            tokens = tokens[~is_piece]
        gold, predicted = _drop_unscored(*(Column(side.types, side.codes[tokens]) for side in (gold, predicted)))
        if scores["scheme"] == "plain":
            return _tags(gold, tokens, scores["background"]), _tags(predicted, tokens, scores["background"])
        offsets = tokens.searchsorted(offsets)
        scheme, gold, predicted = as_span_tags(gold, predicted, offsets, every_label, "auto", model_scheme)
    true = schemes.spans(*gold, offsets, scheme, strict)
    guessed = schemes.spans(*predicted, offsets, model_scheme or scheme, strict)
    return _triples(true, tokens), _triples(guessed, tokens)


def _tags(labels: Column, tokens: Array, background: list[str]) -> set[Triple]:
    pairs = ((token, labels.types[code]) for token, code in zip(tokens.tolist(), labels.codes.tolist()) if code >= 0)
    return {(token, token + 1, label) for token, label in pairs if label not in background}


def _triples(spans: schemes.Spans, tokens: Array) -> set[Triple]:
    kinds = [spans.kinds[kind] or _UNTYPED for kind in spans.kind.tolist()]
    return set(zip(tokens[spans.start].tolist(), (tokens[spans.end - 1] + 1).tolist(), kinds))
