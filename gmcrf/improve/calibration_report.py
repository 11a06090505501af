"""The work of `gmcrf calibrate`: calibrating on a file, and saying what came of it."""

from dataclasses import dataclass
from typing import Any

from gmcrf.improve.calibration import Reliability, Threshold, calibrate, choose_threshold, reliability
from gmcrf.io.files import Source
from gmcrf.io.formats.base import ReadOptions
from gmcrf.model.crf import CRF
from gmcrf.model.thresholds import check_tagger
from gmcrf.tasks.tagging.reading import check_options, choose_format_for, options_for


@dataclass(frozen=True)
class Report:
    """The reliability before and after calibration, and the threshold for the `wanted` precision, if there is one."""

    before: Reliability
    after: Reliability
    wanted: float | None
    threshold: Threshold | None

    def as_dict(self) -> dict[str, Any]:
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


def calibrate_on_file(
    model: CRF, source: Source, precision: float | None, format: str | None, **reading: Any
) -> Report:
    """Calibrate a tagger on a labelled file. `reading` has fields of `ReadOptions`."""
    check_tagger(model, "calibration")
    options = ReadOptions(**reading, is_guess=format is None)
    chosen, source = choose_format_for(model, source, format, options)
    check_options(chosen, source, options)
    X, y = chosen.read(source, options_for(model, chosen, options))
    before, after = reliability(model, X, y), calibrate(model, X, y)
    return Report(before, after, precision, None if precision is None else choose_threshold(model, X, y, precision))
