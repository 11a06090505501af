"""A tagger's predictions on labelled data: how probable it finds each, and whether each is right."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column, Sequences
from gmcrf.io.annotations.answers import answered_spans
from gmcrf.io.annotations.repairs import checked_spans
from gmcrf.labels.layer import flat_labels, number_labels
from gmcrf.metrics.scored_spans import scored_spans
from gmcrf.model.crf import CRF
from gmcrf.model.entities import are_texts
from gmcrf.model.inputs import as_sequence, pack_inputs
from gmcrf.model.thresholds import best_with_probabilities, check_tagger, has_span_tags, withheld_label
from gmcrf.threads import thread_count


class Outcomes(NamedTuple):
    """An entry for each prediction that the gold can judge: a span, or a plain tag other than the background."""

    probability: Array
    is_right: Array
    input: Array  # the number of its sequence or text
    gold: int  # how many predictions would be right
    unit: str  # "spans" or "tags"


def outcomes_of(model: CRF, X: Any, y: Iterable[Any]) -> Outcomes:
    """Predict labelled texts or sequences, and judge the predictions."""
    check_tagger(model, "calibration")
    X = as_sequence(X)
    return _of_texts(model, X, y) if are_texts(X) else _of_tokens(model, pack_inputs(X), y)


def _of_texts(model: CRF, texts: list[str], y: Iterable[Any]) -> Outcomes:
    gold = checked_spans(texts, y)
    predicted = answered_spans(gold, model.spans(texts))
    rows = [
        (span.probability, (span.start, span.end, str(span.label)) in true, number)
        for number, (spans, true) in enumerate(zip(predicted, map(set, gold)))
        for span in spans
    ]
    probability, is_right, numbers = np.reshape(rows, (-1, 3)).T
    return Outcomes(probability, is_right.astype(bool), numbers.astype(int), sum(map(len, gold)), "spans")


def _of_tokens(model: CRF, batch: Sequences, y: Iterable[Any]) -> Outcomes:
    fitted, numbers = model.fitted_, dict[Any, int]()
    [layer] = fitted.structure.layers
    blocks = fitted.distribution(batch, thread_count(model.n_jobs)).map(partial(best_with_probabilities, fitted))
    best, probabilities = map(np.concatenate, zip(*blocks))
    [labels] = flat_labels(y, [layer.name], batch.offsets)
    codes = number_labels(labels, numbers, batch.place, grow=True).values  # -1 where the gold is in doubt
    gold, predicted = Column(list(map(str, numbers)), codes), Column(list(map(str, layer.classes)), best)
    withheld, is_of_spans = withheld_label(fitted), has_span_tags(fitted)
    background = "auto" if is_of_spans else withheld if withheld in layer.classes else None
    true, guessed = scored_spans(gold, predicted, batch.sentences, background=background, model_scheme=layer.scheme)
    rows = [(span[0], span in true) for span in sorted(guessed)]
    starts, is_right = np.array(rows, int).reshape(-1, 2).T
    inputs = np.repeat(np.arange(len(batch)), np.diff(batch.offsets))[starts]
    return Outcomes(probabilities[starts], is_right.astype(bool), inputs, len(true), "spans" if is_of_spans else "tags")
