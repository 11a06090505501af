"""Probabilities that can be used: a temperature that makes them true, and a threshold for a wanted precision."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gmcrf.checks import above, check_value
from gmcrf.data.arrays import Array
from gmcrf.display.tables import Cell, text_table
from gmcrf.errors import DataError
from gmcrf.improve.outcomes import Outcomes, outcomes_of
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import COLDEST, HOTTEST
from gmcrf.model.inputs import as_sequence

BIN_EDGES = (0, 0.5, 0.7, 0.9, 0.99, 1)
FEWEST_OUTCOMES = 10  # of right predictions, and of wrong ones
BISECTIONS = 7  # of a doubling, which leaves the temperature within 0.3%
THRESHOLDS = [n / 1000 for n in (*range(0, 900, 10), *range(900, 1000))]
Z = 1.96  # standard errors between the precision that is seen and the one that is promised


class Bin(NamedTuple):
    """The predictions of probability `low` to `high`: their mean probability, and the share that is right."""

    low: float
    high: float
    predictions: int
    probability: float
    precision: float


@dataclass(frozen=True, repr=False)
class Reliability:
    """How the probabilities of a model's predictions compare with the share that is right. It prints as a table.

    Attributes:
        error: The expected calibration error: the mean distance between the two, over the predictions of the bins.
        bins: (low, high, predictions, probability, precision) for each range of probability that has predictions.
        unit: What a prediction is: "spans", or "tags" if the labels are plain.
        temperature: The model's, which is 1 until it is calibrated.
    """

    error: float
    bins: list[Bin]
    unit: str
    temperature: float

    def __repr__(self) -> str:
        rows: list[list[Any]] = [["probability", self.unit, "mean", "right"]]
        for low, high, count, *shares in self.bins:
            rows.append([f"{low} to {high}", Cell(f"{count:,}"), *(Cell(f"{share:.3f}") for share in shares)])
        summary = f"Temperature {self.temperature:.3f}; expected calibration error {self.error:.3f}"
        return "\n".join([*text_table(rows), "", summary])


class Threshold(NamedTuple):
    """A threshold's `value`, and the precision, recall and number of the development predictions that reach it."""

    value: float
    precision: float
    recall: float
    predictions: int


def reliability(model: CRF, X: Any, y: Iterable[Any]) -> Reliability:
    """Measure how well a tagger's probabilities are calibrated.

    Args:
        model: A tagger.
        X: Texts or sequences that it was not trained on.
        y: Their spans or labels.

    Returns:
        The expected calibration error, and the table behind it.
    """
    outcomes = outcomes_of(model, X, y)
    if not len(outcomes.probability):
        raise DataError(f"the model predicts no {outcomes.unit} here, so there are no probabilities to measure")
    numbers, bins = np.digitize(outcomes.probability, BIN_EDGES[1:-1]), []
    for number in np.unique(numbers).tolist():
        stated, is_right = outcomes.probability[numbers == number], outcomes.is_right[numbers == number]
        low, high = BIN_EDGES[number : number + 2]
        bins.append(Bin(low, high, len(stated), float(stated.mean()), float(is_right.mean())))
    error = sum(one.predictions * abs(one.probability - one.precision) for one in bins) / len(numbers)
    return Reliability(error, bins, outcomes.unit, model.fitted_.temperature)


def calibrate(model: CRF, X: Any, y: Iterable[Any]) -> Reliability:
    """Give a tagger the temperature at which its predictions are, on average, as probable as they are often right.

    The temperature divides every score, so it reaches all probabilities and changes no prediction. It is saved with
    the model, and lasts until the model is fitted again. An error leaves the model as it was.

    Args:
        model: A tagger, which is changed.
        X: Development texts or sequences, which it was not trained on.
        y: Their spans or labels.

    Returns:
        The `reliability` of the calibrated model on these data.
    """
    X, y = as_sequence(X), list(y)
    outcomes = outcomes_of(_at_temperature(model, 1), X, y)
    _check_enough(outcomes)

    def is_overconfident(temperature: float) -> bool:
        return outcomes_of(_at_temperature(model, temperature), X, y).probability.mean() > outcomes.is_right.mean()

    # Doubling outwards from 1 avoids extreme temperatures, at which inference is slow.
    must_warm = outcomes.probability.mean() > outcomes.is_right.mean()
    step = 2 if must_warm else 0.5
    near, far = 1.0, step
    while is_overconfident(far) == must_warm:
        near, far = far, far * step
        if not COLDEST <= far <= HOTTEST:
            raise DataError(
                f"{outcomes.is_right.mean():.1%} of the predicted {outcomes.unit} are right, and no temperature "
                "gives that probability; check that the data has the model's labels"
            )
    for _ in range(BISECTIONS):
        middle = math.sqrt(near * far)
        near, far = (middle, far) if is_overconfident(middle) == must_warm else (near, middle)
    model.fitted_ = replace(model.fitted_, temperature=math.sqrt(near * far))
    return reliability(model, X, y)


def _at_temperature(model: CRF, temperature: float) -> CRF:
    twin = copy.copy(model)
    twin.fitted_ = replace(model.fitted_, temperature=temperature)
    return twin


def _check_enough(outcomes: Outcomes) -> None:
    right = int(outcomes.is_right.sum())
    wrong = len(outcomes.is_right) - right
    if min(right, wrong) < FEWEST_OUTCOMES:
        advice = "that the model was not trained on" if wrong < right else "with the model's labels"
        raise DataError(
            f"calibration needs {FEWEST_OUTCOMES} right and {FEWEST_OUTCOMES} wrong {outcomes.unit}, but the model "
            f"predicts {right:,} right and {wrong:,} wrong; give more data {advice}"
        )


def choose_threshold(model: CRF, X: Any, y: Iterable[Any], precision: float) -> Threshold:
    """Find the lowest threshold at which a tagger can be expected to reach a precision on new data of the same kind.

    The precision on these data must exceed the wanted one by a margin for chance. If no threshold does, as when the
    data are too few, that is a `DataError`. Calibrating changes the probabilities, so do that first.

    Args:
        model: A tagger.
        X: Development texts or sequences, which it was not trained on.
        y: Their spans or labels.
        precision: The share of the predictions that must be right, such as 0.95.

    Returns:
        The threshold, whose `value` is for `predict`, `spans` and `--threshold`, and what it gives on these data.
    """
    check_value("precision", precision, above(0, 1)._replace(wanted="a number between 0 and 1, such as 0.95"))
    return lowest_threshold(outcomes_of(model, X, y), precision)


def lowest_threshold(outcomes: Outcomes, precision: float) -> Threshold:
    """`choose_threshold` for predictions that have been judged."""
    best = 0.0
    for value in THRESHOLDS:
        is_kept = outcomes.probability >= value
        is_right = outcomes.is_right[is_kept]
        bound = _least_precision(is_right, outcomes.input[is_kept])
        if bound >= precision:
            return Threshold(value, float(is_right.mean()), int(is_right.sum()) / outcomes.gold, len(is_right))
        best = max(best, bound)
    needed = math.ceil(Z**2 * precision / (1 - precision))
    raise DataError(
        f"no threshold is shown to reach a precision of {precision}: the {len(outcomes.is_right):,} predicted "
        f"{outcomes.unit} can show at most {math.floor(best * 1000) / 1000}. Ask for less, or give more data: "
        f"it takes {needed:,} {outcomes.unit} even if all are right"
    )


def _least_precision(is_right: Array, inputs: Array) -> float:
    """The lower end of Wilson's interval. Errors that come together in one input count as fewer observations."""
    if not is_right.any():
        return 0.0
    count, share = float(len(is_right)), float(is_right.mean())
    if share < 1:
        variance = np.square(np.bincount(inputs, is_right - share)).sum() / count**2
        count = min(count, share * (1 - share) / max(variance, 1e-12))
    margin = Z * math.sqrt(share * (1 - share) / count + (Z / count) ** 2 / 4)
    return (share + Z**2 / (2 * count) - margin) / (1 + Z**2 / count)
