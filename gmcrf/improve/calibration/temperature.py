"""How true a tagger's probabilities are, and the temperature that makes them so."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gmcrf.display.tables import Cell, text_table
from gmcrf.errors import DataError
from gmcrf.improve.calibration.outcomes import Outcomes, outcomes_of, read_development
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import COLDEST, HOTTEST
from gmcrf.tasks.tagging.labelled import LabelledData

BIN_EDGES = (0, 0.5, 0.7, 0.9, 0.99, 1)
FEWEST_OUTCOMES = 10  # of right predictions, and of wrong ones
BISECTIONS = 7  # of a doubling, which leaves the temperature within 0.3%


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
        temperature: The model's. Until it is calibrated that is 1, or more if it was trained with a margin.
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


def reliability(model: CRF, X: Any, y: Iterable[Any] | None = None, **reading: Any) -> Reliability:
    """Measure how well a tagger's probabilities are calibrated.

    Args:
        model: A tagger.
        X: Texts or sequences that it was not trained on; or without `y`, a labelled file or table.
        y: Their spans or labels.
        reading: As for `calibrate`.

    Returns:
        The expected calibration error, and the table behind it.
    """
    return reliability_on(model, read_development(model, X, y, **reading))


def reliability_on(model: CRF, data: LabelledData) -> Reliability:
    """`reliability` on data that have been read."""
    outcomes = outcomes_of(model, data)
    if not len(outcomes.probability):
        raise DataError(f"the model predicts no {outcomes.unit} here, so there are no probabilities to measure")
    numbers, bins = np.digitize(outcomes.probability, BIN_EDGES[1:-1]), []
    for number in np.unique(numbers).tolist():
        stated, is_right = outcomes.probability[numbers == number], outcomes.is_right[numbers == number]
        low, high = BIN_EDGES[number : number + 2]
        bins.append(Bin(low, high, len(stated), float(stated.mean()), float(is_right.mean())))
    error = sum(one.predictions * abs(one.probability - one.precision) for one in bins) / len(numbers)
    return Reliability(error, bins, outcomes.unit, model.fitted_.temperature)


def calibrate(model: CRF, X: Any, y: Iterable[Any] | None = None, **reading: Any) -> Reliability:
    """Give a tagger the temperature at which its predictions are, on average, as probable as they are often right.

    The temperature divides every score, so it reaches all probabilities and changes no prediction. It is saved with
    the model, and lasts until the model is fitted again. An error leaves the model as it was.

    Args:
        model: A tagger, which is changed.
        X: Development texts or sequences, which it was not trained on; or without `y`, a labelled file or table.
        y: Their spans or labels.
        reading: For a file: the command's `format`, `encoding`, `labels`, `unknown`, `either` and `tag_names`.

    Returns:
        The `reliability` of the calibrated model on these data.
    """
    return calibrate_on(model, read_development(model, X, y, **reading))


def calibrate_on(model: CRF, data: LabelledData) -> Reliability:
    """`calibrate` on data that have been read."""
    outcomes = outcomes_of(_at_temperature(model, 1), data)
    _check_enough(outcomes)

    def is_overconfident(temperature: float) -> bool:
        return outcomes_of(_at_temperature(model, temperature), data).probability.mean() > outcomes.is_right.mean()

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
    return reliability_on(model, data)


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
