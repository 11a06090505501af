"""The built-in features of whole segments. They read the words alone, and assume no particular language."""

from gmcrf.features.fields import word
from gmcrf.features.spans import span_length, span_text
from gmcrf.structures.segments.templates import Segments


def segments(max_length: int | None = None) -> Segments:
    """What `gmcrf train --structure segments` adds to the chain."""
    lower, shapes, length = word.lower(), span_text(word.shape(), 6), span_length()
    first, before, after = lower.of(0), lower.of(0)[-1], lower[1]
    return Segments(
        [length, first & length, lower & length, span_text(lower, 4)],
        [shapes, before & shapes, shapes & after],
        [before & after, before & lower, first & after],
        max_length=max_length,
    )
