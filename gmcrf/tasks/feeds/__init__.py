"""HTML to RSS: a tree CRF labels a page's nodes with edits, and running them gives the feed. See docs/feeds.md.

HTML ─▶ page/ ─▶ features/ ─▶ model ─▶ making ─▶ feed
feed ─▶ supervision/ ─▶ learning ─┘
"""

from typing import Any

from gmcrf.io.files import Source
from gmcrf.io.markup.outline import Outline
from gmcrf.io.rss import Feed, Item, read_feed
from gmcrf.tasks.feeds.features.items import Features
from gmcrf.tasks.feeds.html_report import report
from gmcrf.tasks.feeds.learning import alignment, learn, learn_general
from gmcrf.tasks.feeds.making import THRESHOLD, Extraction
from gmcrf.tasks.feeds.model import Model, open_model
from gmcrf.tasks.feeds.page.survey import Survey
from gmcrf.tasks.feeds.scoring import compare
from gmcrf.tasks.feeds.supervision.pairs import Examples, read_pairs

__all__ = [
    "Extraction",
    "Feed",
    "Item",
    "alignment",
    "compare",
    "evaluate",
    "extract",
    "learn",
    "learn_general",
    "make",
    "read_feed",
    "report",
]


def extract(page: bytes | str | Source, url: str, model: Model = None, *, encoding: str | None = None) -> Extraction:
    """The page with its labels. `page` is the HTML itself, a `pathlib.Path` or a binary file; `url` is its address."""
    feed_model = open_model(model)
    return Extraction(Features(Survey(Outline(page, encoding=encoding), url)), feed_model)


def make(
    page: bytes | str | Source,
    url: str,
    model: Model = None,
    *,
    threshold: float = THRESHOLD,
    encoding: str | None = None,
) -> Feed:
    """The feed of a page. If it is empty, a DataWarning says why."""
    extraction = extract(page, url, model, encoding=encoding)
    feed = extraction.feed(threshold)
    extraction.warn(feed)
    return feed


def evaluate(
    examples: Examples, model: Model = None, *, threshold: float = THRESHOLD, encoding: str | None = None
) -> dict[str, Any]:
    """The scores of `compare`, for pages beside their right feeds."""
    feed_model = open_model(model)
    pairs = read_pairs(examples, encoding)
    return compare((pair.feed, Extraction(Features(pair.survey()), feed_model).feed(threshold)) for pair in pairs)
