"""A tagger's predictions without the improbable ones. A prediction is a span, or under plain tags a token's label."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.checks import check_value, number
from gmcrf.data.arrays import Array, ranges
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError
from gmcrf.labels.spans import Found
from gmcrf.labels.spelling import background_of
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.distribution import Distribution
from gmcrf.structures.packed import PackedDistribution

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF

THRESHOLD = number(0, below=1)


def check_tagger(model: "CRF", purpose: str) -> None:
    """Refuse a model that does not give one label to each token of a sequence. One that is not fitted may yet do so."""
    if not hasattr(type(model), "task_"):
        raise TypeError(f"the model must be a gmcrf.CRF, not {model!r:.40}; open a file with gmcrf.load")
    if model.task_ is not None:
        raise DataError(f"{purpose} needs a tagger, but this model is for the task {model.task_.name}")
    if hasattr(model, "fitted_"):
        layer, *others = model.fitted_.structure.layers
        if model.fitted_.arrays or others or layer.source or not layer.on_tokens:
            raise DataError(f"{purpose} needs a tagger: a model that gives one label to each token of a sequence")


def has_span_tags(fitted: FittedModel) -> bool:
    """Whether the labels spell spans by a scheme, and are not each a kind of their own."""
    return fitted.span_readers[0].kinds != fitted.structure.layers[0].classes


def withheld_label(fitted: FittedModel) -> Any:
    """The label that predicts nothing: a background such as O, or else a question mark."""
    [layer] = fitted.structure.layers
    if has_span_tags(fitted):
        backgrounds = [layer.by_state[state] for state in np.flatnonzero(fitted.span_readers[0].tag_masks()["O"])]
    else:
        backgrounds = background_of(layer.classes)
    return backgrounds[0] if backgrounds else "??" if "?" in layer.classes else "?"


def best_with_probabilities(fitted: FittedModel, block: PackedDistribution) -> tuple[Array, Array]:
    """Each token's best class, and the probability of the prediction that it is in. Outside any span that is 1."""
    [states] = block.best(is_last=False)
    classes = block.layers[0].label_of[states]
    if not has_span_tags(fitted):
        return classes, block.confidence([states], is_last=False)
    start, end, _, probability = block.spans(fitted.span_readers[0], states, is_last=False)
    by_token = np.ones(len(states))
    by_token[ranges(start, end - start)] = probability.repeat(end - start)
    return classes, by_token


def probable_labels(
    fitted: FittedModel, distribution: Distribution, threshold: float, confidence: bool = False
) -> tuple[Column, Array | None]:
    """`Distribution.packed_best`, with the `withheld_label` for each prediction below the threshold.

    The confidence of a question mark is that of the label that it hides.
    """
    if not threshold:
        return distribution.packed_best(confidence)
    check_value("threshold", threshold, THRESHOLD)
    [layer], withheld = fitted.structure.layers, withheld_label(fitted)
    types = list(dict.fromkeys([*layer.classes, withheld]))

    def ask(block: PackedDistribution) -> tuple[Array, Array]:
        best, probabilities = best_with_probabilities(fitted, block)
        codes = np.where(probabilities < threshold, types.index(withheld), best).astype(np.int32)
        if not confidence:
            return codes, np.empty(0)
        shown = codes if withheld in layer.classes else best
        return codes, layer.class_marginals(block.marginals())[np.arange(len(shown)), shown]

    codes, confidences = map(np.concatenate, zip(*distribution.map(ask)))
    return Column(types, codes), confidences if confidence else None


def probable_answers(fitted: FittedModel, batch: Sequences, threshold: float, threads: int) -> list[list[Any]]:
    """The `probable_labels` of each sequence."""
    labels, _ = probable_labels(fitted, fitted.distribution(batch, threads), threshold)
    return packing.take_nested(*labels, batch.offsets)


def probable_spans(spans: Found, threshold: float) -> Found:
    """The spans that reach the threshold."""
    check_value("threshold", threshold, THRESHOLD)
    return Found._make(column[spans.probability >= threshold] for column in spans)
