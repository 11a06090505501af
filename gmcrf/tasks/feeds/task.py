"""Feeds as a task."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from gmcrf.errors import DataError
from gmcrf.io.markup.outline import Outline
from gmcrf.io.rss import Feed
from gmcrf.model.crf import CRF
from gmcrf.tasks.base import Task
from gmcrf.tasks.feeds.features.items import Features
from gmcrf.tasks.feeds.making import Extraction
from gmcrf.tasks.feeds.model import FeedModel
from gmcrf.tasks.feeds.page.survey import Survey


def _point_to_feed_commands(*arguments: object, **options: object) -> NoReturn:
    raise DataError("feeds have their own commands: use `gmcrf feed learn`, `gmcrf feed make` or `gmcrf feed eval`")


@dataclass(frozen=True)
class FeedMaking(FeedModel, Task):
    """The task of a model that makes feeds. It has its own commands, since a page needs its address."""

    name = "feeds"
    train = tag = evaluate = staticmethod(_point_to_feed_commands)

    def predict(self, model: CRF, X: Iterable[Any], allowed: Iterable[Any] | None) -> list[Feed]:
        """Make the feed of each (page, address), as `gmcrf feed make` does."""
        pairs = list(X)
        if allowed is not None or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            raise DataError("a model of feeds takes a list of (page, address) pairs, and nothing else")
        return [Extraction(Features(Survey(Outline(page), url)), self).feed() for page, url in pairs]

    def dev_score(self, *arguments: object) -> NoReturn:
        _point_to_feed_commands()
