"""The work of `gmcrf calibrate`: calibrating on a file, and saying what came of it."""

from dataclasses import dataclass
from typing import Any

from gmcrf.improve.calibration.outcomes import outcomes_of, read_development
from gmcrf.improve.calibration.temperature import Reliability, calibrate_on, reliability_on
from gmcrf.improve.calibration.threshold import Threshold, lowest_threshold
from gmcrf.io.files import Source
from gmcrf.model.crf import CRF


@dataclass(frozen=True)
class Report:
    """The reliability before and after calibration, and the threshold for the `wanted` precision, if there is one."""

    before: Reliability
    after: Reliability
    wanted: float | None
    threshold: Threshold | None

    def to_dict(self) -> dict[str, Any]:
        """The report, ready for JSON."""
        return vars(self.after) | {
            "bins": [one._asdict() for one in self.after.bins],
            "error_before": self.before.error,
            "threshold": self.threshold and self.threshold._asdict(),
        }

    def __str__(self) -> str:
        text = f"{self.after} ({self.before.error:.3f} before)"
        if self.threshold is None:
            return text
        value, precision, recall, _ = self.threshold
        return (
            f"{text}\nFor a precision of {self.wanted}, use --threshold {value:g}; "
            f"here that gives precision {precision:.3f} and recall {recall:.3f}"
        )


def calibrate_on_file(model: CRF, source: Source, precision: float | None, **reading: Any) -> Report:
    """Calibrate a tagger on a labelled file. `reading` is as for `calibrate`."""
    data = read_development(model, source, None, **reading)
    before, after = reliability_on(model, data), calibrate_on(model, data)
    threshold = None if precision is None else lowest_threshold(outcomes_of(model, data), precision)
    return Report(before, after, precision, threshold)
