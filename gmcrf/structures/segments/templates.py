"""The template of a semi-Markov model."""

from typing import Any

from gmcrf.features.fields import positive
from gmcrf.structures.charts import ChartScopes, ChartTemplate


class Segments(ChartTemplate):
    """Scores each labelled span as a whole, which makes a chain over span tags a semi-Markov CRF.

    Features read the span's last token, or its first with `.of(0)`. No span may have more than `max_length` tokens;
    by default that is the length of the longest in the training data.
    """

    def __init__(self, *features: Any, max_length: int | None = None) -> None:
        longest = None if max_length is None else positive(max_length, "max_length")
        super().__init__("segments", ChartScopes("segments", longest), features, bias=False)
