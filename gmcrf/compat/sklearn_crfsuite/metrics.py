"""scikit-learn's metrics over the tokens of sequences. Options are passed on to them."""

from collections.abc import Iterable
from typing import Any

from gmcrf.compat.sklearn_crfsuite.utils import flatten
from gmcrf.errors import DataError

Labels = Iterable[Iterable[Any]]


def _check_lengths(y_true: Labels, y_pred: Labels) -> tuple[list[list[Any]], list[list[Any]]]:
    gold, predicted = list(y_true), list(y_pred)
    if any(isinstance(labels, str | bytes) for labels in gold + predicted):
        raise DataError("y_true and y_pred hold a list of labels for each sequence, not the labels themselves")
    true, guessed = list(map(list, gold)), list(map(list, predicted))
    if len(true) != len(guessed):
        raise DataError(f"y_true has {len(true)} sequences, but y_pred has {len(guessed)}")
    for i, (one, other) in enumerate(zip(true, guessed)):
        if len(one) != len(other):
            raise DataError(f"sequence {i} has {len(one)} labels in y_true, but {len(other)} in y_pred")
    return true, guessed


def _flat(metric: str, y_true: Labels, y_pred: Labels, **options: Any) -> Any:
    from sklearn import metrics

    return getattr(metrics, metric)(*map(flatten, _check_lengths(y_true, y_pred)), **options)


def flat_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    return _flat("accuracy_score", y_true, y_pred)


def flat_precision_score(y_true: Labels, y_pred: Labels, **kwargs: Any) -> Any:
    return _flat("precision_score", y_true, y_pred, **kwargs)


def flat_recall_score(y_true: Labels, y_pred: Labels, **kwargs: Any) -> Any:
    return _flat("recall_score", y_true, y_pred, **kwargs)


def flat_f1_score(y_true: Labels, y_pred: Labels, **kwargs: Any) -> Any:
    return _flat("f1_score", y_true, y_pred, **kwargs)


def flat_fbeta_score(y_true: Labels, y_pred: Labels, beta: float, **kwargs: Any) -> Any:
    return _flat("fbeta_score", y_true, y_pred, beta=beta, **kwargs)


def flat_classification_report(y_true: Labels, y_pred: Labels, labels: Any = None, **kwargs: Any) -> Any:
    return _flat("classification_report", y_true, y_pred, labels=labels, **kwargs)


def sequence_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    """The share of sequences whose labels are all right."""
    true, predicted = _check_lengths(y_true, y_pred)
    return sum(one == other for one, other in zip(true, predicted)) / max(len(true), 1)
