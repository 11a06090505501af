"""The threshold at which a tagger's predictions reach a wanted precision."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gmcrf.checks import above, check_value
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.improve.calibration.outcomes import Outcomes, outcomes_of, read_development
from gmcrf.model.crf import CRF

THRESHOLDS = [n / 1000 for n in (*range(0, 900, 10), *range(900, 1000))]
Z = 1.96  # standard errors between the precision that is seen and the one that is promised


class Threshold(NamedTuple):
    """A threshold's `value`, and the precision, recall and number of the development predictions that reach it."""

    value: float
    precision: float
    recall: float
    predictions: int


def choose_threshold(
    model: CRF, X: Any, y: Iterable[Any] | None = None, precision: float = 0.95, **reading: Any
) -> Threshold:
    """Find the lowest threshold at which a tagger can be expected to reach a precision on new data of the same kind.

    The precision on these data must exceed the wanted one by a margin for chance. If no threshold does, as when the
    data are too few, that is a `DataError`. Calibrating changes the probabilities, so do that first.

    Args:
        model: A tagger.
        X: Development texts or sequences, which it was not trained on; or without `y`, a labelled file or table.
        y: Their spans or labels.
        precision: The share of the predictions that must be right.
        reading: As for `calibrate`.

    Returns:
        The threshold, whose `value` is for `predict`, `spans` and `--threshold`, and what it gives on these data.
    """
    if isinstance(y, float):
        raise TypeError(f"the third argument is y; write precision={y}")
    check_value("precision", precision, above(0, 1)._replace(wanted="a number between 0 and 1, such as 0.95"))
    return lowest_threshold(outcomes_of(model, read_development(model, X, y, **reading)), precision)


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
