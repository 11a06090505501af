"""From a labelled page to its feed."""

import re
import warnings
from bisect import bisect_left
from collections import Counter
from datetime import datetime
from functools import cached_property
from itertools import groupby

from gmcrf.errors import DataWarning
from gmcrf.io.dates import Date, find_date, writes_day_first
from gmcrf.io.markup.outline import CAPTION, TEXT, Node, join_texts, plain_text
from gmcrf.io.rss import Feed, Item
from gmcrf.tasks.edits import Part
from gmcrf.tasks.feeds.features.items import Features
from gmcrf.tasks.feeds.labels import DATE, DESCRIPTION, ITEM, LINK, RSS, TITLE
from gmcrf.tasks.feeds.model import SURE, FeedModel, label_page
from gmcrf.tasks.feeds.page.class_words import MARGINS
from gmcrf.tasks.feeds.page.survey import Link

THRESHOLD = 0.5

_YEAR = re.compile(r"(?:19|20)\d\d")
_YEAR_IN_LINK = re.compile(r"/((?:19|20)\d\d)[/-]\d\d?\b")


class Extraction:
    """A page under a model: its nodes' labels, and every item that the edits give, however unlikely."""

    def __init__(self, page: Features, model: FeedModel) -> None:
        self.page, self.survey, self._model = page, page.survey, model
        self.labelling = label_page(model, page)
        self.guessed_order = False  # of day and month
        channel = RSS.run(self.survey.outline.tree, self.labelling.labels)
        self.items = [item for part in channel.all(ITEM) if (item := self._item(part))]

    def feed(self, threshold: float = THRESHOLD) -> Feed:
        """Where a link is listed twice, the fuller item takes the earlier place."""
        if not 0 <= threshold <= 1:
            raise ValueError(f"the threshold must lie between 0 and 1, not {threshold}")
        items: dict[object, Item] = {}
        for item in self.items:
            if item.confidence >= threshold:
                key = item.link or (item.title, item.date)
                items[key] = max(items.get(key, item), item, key=lambda one: bool(one.date) + bool(one.description))
        root = self.survey.outline.root
        metas = {meta.get("name", "").lower(): meta.get("content", "") for meta in root.iterfind("*/meta")}
        title = plain_text(root.findtext("*/title") or "")
        return Feed(title, self.survey.url, plain_text(metas.get("description", "")), list(items.values()))

    def warn(self, feed: Feed) -> None:
        name = self.survey.outline.name
        if not feed.items:
            cause = "no item reaches the threshold" if self.items else "no list of items was found"
            warnings.warn(f"{name}: {cause}, so the feed is empty", DataWarning, stacklevel=3)
        elif self.guessed_order:
            order = "day" if self._day_first else "month"
            message = f"dates such as 01/02/2024 were read with the {order} first, as is usual in the page's language"
            warnings.warn(
                f"{name}: {message}; if that is wrong, correct them and learn a model", DataWarning, stacklevel=3
            )

    def _nodes(self, item: Part, name: str) -> list[Node]:
        return [self.page.nodes[number] for field in item.all(name) for number in field.nodes]

    def _item(self, part: Part) -> Item | None:
        """Its confidence is the mean probability of its title and its link. One of those can stand in for the other."""
        chance, survey = self.labelling.probability, self.survey
        links = [survey.link_at[node.number] for node in self._nodes(part, LINK)]
        title = max(self._titles(part), key=lambda leaves: chance(leaves[0].number, TITLE), default=[])
        if (
            title
            and not links
            and (record := self.page.hosts[title[0].number])
            and title[0] in (record.lead.caption or record.lead.anchor)
        ):
            links = [record.lead]
        link = max(
            links, key=lambda one: (bool(title) and title[0] in one.anchor, chance(one.href.number, LINK)), default=None
        )
        if link and link.caption and not title:
            title = survey.outline.texts(link.caption) or [link.caption]
        if not title or not (link or self._model.linkless):
            return None
        chances = [chance(title[0].number, TITLE)]
        if link:
            chances.append(max(chance(one.href.number, LINK) for one in links if one.url == link.url))
        confidence = sum(chances) / len(chances)
        is_reference = link is not None and self.page.roles[link.href.number] == "link"
        if is_reference and confidence < SURE and self._model.site is None:
            return None  # without a site's model, a link within another record is an item only if that is sure
        return Item(
            join_texts(title),
            link.url if link else "",
            self._description(part, link),
            self._date(part, link),
            confidence,
        )

    def _description(self, part: Part, link: Link | None) -> str:
        """A last "read more" is left out, unless a site's model has learnt what belongs."""
        leaves = [node for node in self._nodes(part, DESCRIPTION) if node.name == TEXT]
        last = self.survey.link_at.get(leaves[-1].number - 1) if leaves and self._model.site is None else None
        if last and link and last.is_mute and leaves[-1] in last.anchor and last.url.partition("#")[0] == link.url:
            leaves.pop()
        return join_texts(leaves)

    def _titles(self, part: Part) -> list[list[Node]]:
        """Each stretch of title leaves that no other text or link interrupts."""
        leaves = [node for node in self._nodes(part, TITLE) if not node.children]
        between = self.page.nodes[leaves[0].number : leaves[-1].end] if leaves else []
        labels = self.labelling.labels
        stretches = groupby((n for n in between if not n.children), lambda n: (labels[n.number], n.name == CAPTION))
        return [list(stretch) for (label, _), stretch in stretches if label == TITLE]

    def _date(self, part: Part, link: Link | None) -> datetime | None:
        survey = self.survey
        nodes = sorted(self._nodes(part, DATE), key=lambda node: -self.labelling.probability(node.number, DATE))
        dates = [survey.dates.get(node.number) or survey.dates.get(node.parent) for node in nodes]
        if not any(date and date.year for date in dates):
            leaves = sorted((node for node in nodes if node.name == TEXT), key=lambda node: node.number)
            dates.insert(0, find_date(" ".join(leaf.text for leaf in leaves), survey.language))
        date = min(filter(None, dates), key=lambda date: (not date.year, date.either_way), default=None)
        if date is None:
            return None
        return date.moment(not date.either_way or self._day_first, None if date.year else self._year(nodes[0], link))

    def _year(self, node: Node, link: Link | None) -> int | None:
        """For a date without one: that of its link, or of the last heading that is just a year."""
        if link and (match := _YEAR_IN_LINK.search(link.url)):
            return int(match[1])
        before = bisect_left(self._years, node.number)
        return int(self.page.nodes[self._years[before - 1]].text) if before else None

    @cached_property
    def _years(self) -> list[int]:
        nodes, cues = self.page.nodes, self.survey.cues
        return [n.number for n in nodes if n.size == 4 and _YEAR.fullmatch(n.text) and not cues[n.number] & MARGINS]

    @cached_property
    def _day_first(self) -> bool:
        """As the page's other dates show, or else those of the site's feeds, or else as its language has it."""
        dates: list[Date] = list(self.survey.dates.values())
        if shown := Counter(date.day_first for date in dates if date.day_first is not None):
            return shown[True] >= shown[False]
        if self._model.day_first is not None:
            return self._model.day_first
        self.guessed_order = True
        return writes_day_first(self.survey.language)
