"""A tagger's predictions on labelled data: how probable it finds each, and whether each is right."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.improve.arguments import read_arguments
from gmcrf.model.crf import CRF
from gmcrf.model.entities import are_texts
from gmcrf.model.thresholds import check_tagger, has_span_tags, withheld_label
from gmcrf.tasks.tagging.labelled import LabelledData, LabelledTokens

_FILE_OPTIONS = ("format", "encoding", "labels", "unknown", "either", "tag_names")


class Outcomes(NamedTuple):
    """An entry for each prediction that the gold can judge: a span, or a plain tag other than the background."""

    probability: Array
    is_right: Array
    input: Array  # the number of its sequence or text
    gold: int  # how many predictions would be right
    unit: str  # "spans" or "tags"


def read_development(model: CRF, X: Any, y: Iterable[Any] | None, **reading: Any) -> LabelledData:
    """Read a labelled file or table, or X and y, for `outcomes_of`."""
    check_tagger(model, "calibration")
    if unknown := [name for name in reading if name not in _FILE_OPTIONS]:
        raise TypeError(f"unexpected keyword {unknown[0]!r}; those for reading a file are {', '.join(_FILE_OPTIONS)}")
    fitted = model.fitted_
    _, data = read_arguments(model, X, y, retrain=False, **reading)
    if isinstance(data, LabelledTokens) and not has_span_tags(fitted):  # only what a threshold gives is no prediction
        withheld = withheld_label(fitted)
        data.scoring["background"] = withheld if withheld in fitted.structure.layers[0].classes else None
    return data


def outcomes_of(model: CRF, data: LabelledData) -> Outcomes:
    """Predict the data, and judge the predictions."""
    answers, probabilities = data.predict_with_probabilities(model)
    gold, predicted = data.spans(answers)
    spans = sorted(predicted)
    starts, is_right = np.array([span[0] for span in spans], int), np.array([span in gold for span in spans], bool)
    inputs = np.asarray(data.offsets.searchsorted(starts, side="right")) - 1
    unit = "spans" if are_texts(data.X) or has_span_tags(model.fitted_) else "tags"
    return Outcomes(probabilities[starts], is_right, inputs, len(gold), unit)
