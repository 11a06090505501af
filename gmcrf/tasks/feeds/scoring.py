"""How well made feeds agree with the right ones."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from gmcrf.io.rss import Feed
from gmcrf.metrics.tags import precision_recall_f1
from gmcrf.tasks.feeds.supervision.matching import without_tracking

_WORD = re.compile(r"[\u2e80-\ud7ff]|[^\W\u2e80-\ud7ff]+")  # each character, where words have no spaces


def _overlap(one: str, other: str) -> float:
    """Compute the F1 of two texts as bags of words."""
    first, second = (Counter(_WORD.findall(text.casefold())) for text in (one, other))
    return 2 * (first & second).total() / max(first.total() + second.total(), 1)


def compare(feeds: Iterable[tuple[Feed, Feed]]) -> dict[str, Any]:
    """Score made feeds against the right ones.

    An item is right if its title and link both are, tracking parameters apart. Dates and descriptions are those of
    items with the same link: a date is right within a day, and a description earns its overlap in words.

    Args:
        feeds: A (right, made) pair for each page.

    Returns:
        For "items", "dates" and "descriptions": the "precision", "recall" and "f1", each None if there is nothing to
        count, and the numbers of "gold" and "predicted" ones.
    """
    counts = {name: {"gold": 0, "predicted": 0} for name in ("items", "dates", "descriptions")}
    credit = dict.fromkeys(counts, 0.0)
    for right, made in feeds:
        for side, feed in (("gold", right), ("predicted", made)):
            counts["items"][side] += len(feed.items)
            counts["dates"][side] += sum(bool(item.date) for item in feed.items)
            counts["descriptions"][side] += sum(bool(item.description) for item in feed.items)
        first, second = (
            Counter((item.title, without_tracking(item.link)) for item in feed.items) for feed in (right, made)
        )
        credit["items"] += (first & second).total()
        waiting = {without_tracking(item.link) or item.title: item for item in right.items}
        for item in made.items:
            if twin := waiting.pop(without_tracking(item.link) or item.title, None):
                credit["dates"] += bool(item.date and twin.date and abs(item.date - twin.date) <= timedelta(days=1))
                credit["descriptions"] += _overlap(item.description, twin.description)
    return {name: precision_recall_f1(credit[name], **counts[name], undefined=None) for name in counts}


def as_text(scores: dict[str, Any]) -> str:
    """Lay out the scores of `compare` as a table."""
    lines = [f"{'':13}{'precision':>10}{'recall':>10}{'f1':>10}{'gold':>8}{'predicted':>11}"]
    for name, row in scores.items():
        shares = "".join(
            f"{'-' if row[key] is None else f'{row[key]:.4f}':>10}" for key in ("precision", "recall", "f1")
        )
        lines.append(f"{name:13}{shares}{row['gold']:8}{row['predicted']:11}")
    return "\n".join(lines)
