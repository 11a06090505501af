"""Scoring a tagger against the gold of a file, as `gmcrf eval` does."""

from typing import Any

from gmcrf.io.files import Source
from gmcrf.io.formats.base import ReadOptions
from gmcrf.model.crf import CRF
from gmcrf.tasks.tagging.reading import read_for


def evaluate(
    model: CRF,
    source: Source,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    strict: bool = False,
    threshold: float = 0,
    background: Any = "auto",
    labels: str | None = None,
    unknown: str | None = None,
    either: str | None = None,
    tag_names: str | None = None,
) -> dict[str, Any]:
    """Score a tagger against a file's gold, as `gmcrf eval` does. The keywords are that command's options.

    Args:
        model: A tagger.
        source: A path or a binary file.

    Returns:
        The table that `gmcrf.evaluate` describes.
    """
    from gmcrf.tasks.tagging.labelled import labelled_data  # `tag` need not import the metrics

    options = ReadOptions(encoding, labels=labels, unknown=unknown, either=either, tag_names=tag_names)
    X, y = read_for(model, source, format, options)
    data = labelled_data(model, X, y, strict=strict, background=background, labels=labels, threshold=threshold)
    return data.score(data.predict(model, data.X))
