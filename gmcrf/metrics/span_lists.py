"""Precision, recall and F1 of lists of spans, which need no tokens."""

from collections.abc import Iterable, Mapping
from itertools import chain
from numbers import Integral
from typing import Any

from gmcrf.errors import DataError
from gmcrf.labels.marks import PartialSpans, marks_of
from gmcrf.metrics.confusion import Confusion


def are_spans(answers: Iterable[Any]) -> bool:
    """Whether these answers are lists of spans rather than of labels. The first item of any of them decides."""
    for answer in answers:
        if isinstance(answer, Mapping):
            return "entities" in answer and (not answer["entities"] or are_spans([answer["entities"]]))
        if isinstance(answer, list | tuple) and answer:
            return _is_span(answer[0])
    return False


def _is_span(item: Any) -> bool:
    if isinstance(item, Mapping):
        return not item.keys().isdisjoint(("start", "start_offset", "start_char"))
    if hasattr(item, "start") and hasattr(item, "label"):
        return True
    is_triple = isinstance(item, list | tuple) and len(item) == 3
    return is_triple and all(map(isinstance, item, (Integral, Integral, str)))


def compare_spans(y_true: list[Any], y_pred: list[Any]) -> tuple[Confusion, list[bool]]:
    """Count the spans, and say of each text whether it is wholly right. A text whose gold is None is left out."""
    if len(y_true) != len(y_pred):
        raise DataError(f"y_true has {len(y_true)} texts, but y_pred has {len(y_pred)}")
    if any(isinstance(spans, PartialSpans) for spans in y_true):
        raise DataError("y_true has partly annotated texts; score those with model.evaluate(texts, spans)")
    scored = [i for i, spans in enumerate(y_true) if spans is not None]
    gold, predicted = (
        [{(i, *mark[:3]) for mark in marks_of(y[i], f"{side}, text {i}")} for i in scored]
        for side, y in (("y_true", y_true), ("y_pred", y_pred))
    )
    confusion = Confusion.of_spans(chain.from_iterable(gold), chain.from_iterable(predicted))
    return confusion, [true == guessed for true, guessed in zip(gold, predicted)]
