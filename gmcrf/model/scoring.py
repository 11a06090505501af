"""What `CRF.evaluate` and `CRF.score` compute, for inputs of any form."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gmcrf.data.arrays import Array
from gmcrf.model.entities import are_texts, score_texts, spans_by_layer
from gmcrf.model.evaluator import Evaluator, checked_sample_weight
from gmcrf.model.inputs import flat_answers, labelled_for, pack_inputs
from gmcrf.threads import thread_count

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF


def layer_scores(
    model: "CRF", X: Any, y: Iterable[Any] | None, strict: bool = False, sample_weight: Iterable[float] | None = None
) -> list[dict[str, Any]]:
    """Each layer's scores. Without y, X is a table that holds the answers too."""
    fitted = model.fitted_
    X, answers = labelled_for(model, X, y)
    if not are_texts(X) or fitted.arrays:
        X = pack_inputs(X, fitted.arrays)
    weights = None if sample_weight is None else checked_sample_weight(sample_weight, len(X))
    if not are_texts(X):
        evaluator = Evaluator(fitted, X, flat_answers(X, answers), thread_count(model.n_jobs))
        return evaluator.scores(fitted.weights, strict, weights)
    layers = fitted.structure.layers
    golds = spans_by_layer(layers, answers)
    return [_text_scores(model, X, gold, layer.name, weights) for layer, gold in zip(layers, golds)]


def _text_scores(model: "CRF", texts: list[str], y: Any, layer: str, weights: Array | None) -> dict[str, Any]:
    from gmcrf.io.annotations.answers import answered_spans
    from gmcrf.io.annotations.repairs import checked_spans

    gold = checked_spans(texts, y)
    return score_texts(model.tokenizer_, texts, gold, answered_spans(gold, model.spans(texts, layer=layer)), weights)
