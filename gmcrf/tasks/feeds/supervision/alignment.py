"""From a page and the feed that it should give, to labels for its nodes. What is in doubt gets a set of labels."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from gmcrf.io.markup.outline import STAMP, TEXT, Node
from gmcrf.io.rss import Feed, Item
from gmcrf.tasks.edits import DROP
from gmcrf.tasks.feeds.features.items import Features
from gmcrf.tasks.feeds.labels import CHANNEL, DATE, DESCRIPTION, ITEM, JOIN, LINK, POSSIBLE, TITLE, WITHIN
from gmcrf.tasks.feeds.page.class_words import MARGINS
from gmcrf.tasks.feeds.page.records import PageRecord, sibling_runs
from gmcrf.tasks.feeds.page.survey import link_shape
from gmcrf.tasks.feeds.supervision.matching import Finder, Spot, TitleQuery, description_leaves, same_day


class ItemFields(NamedTuple):
    """What was found of an item within one run of siblings."""

    links: list[Node]
    dates: list[Node]
    description: list[Node]
    doubtful: list[Node]

    def number_found(self) -> int:
        return bool(self.links) + bool(self.dates) + bool(self.description)


class Alignment:
    """The labels that a feed implies for the nodes of its page.

    With `complete`, all that the feed lacks is wrong. Otherwise a record like the feed's own is left unlabelled.

    Attributes:
        labels: The set of labels that each node may have. The `unknown` nodes may have any.
        aligned: The feed's items that are on the page.
        problems: (cause, item) for all that was not found as the feed has it.
        day_first: Votes on the order of dates such as 01/02/2024.
    """

    def __init__(self, features: Features, feed: Feed, complete: bool) -> None:
        self._features, self._survey, self._nodes = features, features.survey, features.nodes
        self._outline, self._finder = self._survey.outline, Finder(self._survey)
        self._complete = complete
        self._has_dates = any(item.date for item in feed.items)
        self._has_descriptions = any(item.description for item in feed.items)
        # What holds records is always unwrapped, so that it costs a list nothing to lie deep.
        drop, unwrap = {DROP}, {CHANNEL}
        self.labels = [
            unwrap if kind == "element" and not host else drop for kind, host in zip(features.kinds, features.hosts)
        ]
        self.unknown = set[int]()
        self.aligned: list[Item] = []
        self.problems: list[tuple[str, Item]] = []
        self.day_first = Counter[bool]()

        chosen = self._choose(feed.items)
        others = self._look_alikes(chosen)
        self._seeds = sorted([*chosen, *others])
        listed = {link for item in feed.items for link in self._finder.links_to(item)}
        for seed, run in self._extents(chosen).items():
            if seed in chosen:
                self._label_item(*chosen[seed], run)
            elif not complete or any(self._survey.link_at.get(n.number) in listed for n in self._within(run)):
                for node in self._within(run):
                    self.labels[node.number] = POSSIBLE[features.kinds[node.number]]
                    self.unknown.add(node.number)
                self._open_above(run[0], {CHANNEL, DROP})

    def first_pass(self) -> list[str | None]:
        """The labels without dates, descriptions and second links. None is unknown."""
        labels: list[str | None] = [DROP] * len(self.labels)
        for node in reversed(self._nodes):
            allowed = self.labels[node.number]
            if node.number in self.unknown or allowed == {CHANNEL, DROP}:
                labels[node.number] = None
            elif len(allowed) == 1 and allowed & {CHANNEL, ITEM, JOIN, TITLE, LINK}:
                (labels[node.number],) = allowed
            elif any(labels[child.number] != DROP for child in node.children):
                labels[node.number] = WITHIN
        return labels

    def _within(self, run: Sequence[Node]) -> list[Node]:
        return self._nodes[run[0].number : run[-1].end]

    def _holder(self, spot: Spot) -> Node:
        node = self._outline.around(*spot.leaves)
        return node if node.elements else self._nodes[node.parent]

    def _choose(self, items: list[Item]) -> dict[int, tuple[Item, Spot]]:
        """Place each item, by its title's first node. Where a title repeats, the place with the other fields wins."""
        queries = list(map(self._finder.query, items))
        spots = {query: self._finder.spots(query) for query in set(queries)}
        paths, hosts, support = self._survey.paths, self._features.hosts, Counter[object]()
        for query, count in Counter(queries).items():
            support.update({paths[self._holder(spot).number]: count for spot in spots[query]})

        def merit(spot: Spot, fields: int) -> float:
            first, link = spot.leaves[0], spot.link
            return round(
                fields
                + support[paths[self._holder(spot).number]] / len(items)
                + (link.strength / 2 + (first in (link.caption or link.anchor)) if link else 0)
                + spot.same_title
                - bool(self._survey.cues[first.number] & MARGINS),
                1,
            )

        @cache
        def queue(query: TitleQuery, other_fields: int) -> deque[tuple[tuple[float, int], Spot]]:
            """The spots, best first by the rank that each would have if all of an item's fields were around it."""
            ranked = []
            for place, spot in enumerate(spots[query]):
                fields = other_fields + bool(spot.link) if hosts[spot.leaves[0].number] else 0
                ranked.append(((merit(spot, fields), -place), spot))
            return deque(sorted(ranked, reverse=True))

        def best_free(item: Item, query: TitleQuery) -> Spot | None:
            """Find the best free spot. Stopping at one that no other can beat keeps shared titles cheap."""
            if len(spots[query]) == 1:
                return None if spots[query][0].leaves[0].number in chosen else spots[query][0]
            waiting = queue(query, bool(item.date) + bool(item.description))
            while waiting and waiting[0][1].leaves[0].number in chosen:
                waiting.popleft()
            best, best_rank = None, (-math.inf, 0)
            for bound, spot in waiting:
                if bound < best_rank:
                    break
                if spot.leaves[0].number not in chosen:
                    record = hosts[spot.leaves[0].number]
                    rank = merit(spot, self._fields(item, spot, record.run).number_found() if record else 0), bound[1]
                    if rank > best_rank:
                        best, best_rank = spot, rank
            return best

        chosen: dict[int, tuple[Item, Spot]] = {}
        is_unlinked = {query: not any(spot.same_link for spot in spots[query]) for query in spots}
        for item, query in sorted(zip(items, queries), key=lambda pair: is_unlinked[pair[1]]):
            if spot := best_free(item, query):
                chosen[spot.leaves[0].number] = item, spot
            else:
                self.problems.append(
                    ("has no title on the page" if self._finder.links_to(item) else "is not on the page", item)
                )
        return chosen

    def _look_alikes(self, chosen: dict[int, tuple[Item, Spot]]) -> list[int]:
        """Nodes at the same place in the template as a title, each in a record of its own."""
        survey, hosts = self._survey, self._features.hosts
        paths = {survey.paths[self._holder(spot).number] for _, spot in chosen.values()}
        seeds, taken = sorted(chosen), {hosts[seed] for seed in chosen}
        records = [record for record in taken if record]
        groups, columns = {r.lead.group for r in records}, {(r.lead.group, r.lead.column) for r in records}
        lists, shapes = {r.run[0].parent for r in records}, {link_shape(r.lead.url) for r in records}

        def is_like(record: PageRecord) -> bool:
            lead = record.lead
            if lead.group in groups and (lead.group, lead.column) not in columns:
                return False
            return not records or record.run[0].parent in lists or lead.is_slug or link_shape(lead.url) in shapes

        look_alikes, after = [], 0
        for node, path, record in zip(self._nodes, survey.paths, hosts):
            if node.number >= after and path in paths and node.size:
                after = node.end
                if _count_within(seeds, node) == 0 and (record is None or (record not in taken and is_like(record))):
                    taken.add(record)
                    look_alikes.append(node.number)
        return look_alikes

    def _extents(self, chosen: dict[int, tuple[Item, Spot]]) -> dict[int, list[Node]]:
        """The widest run of siblings around each title that has no other."""
        tops: dict[int, dict[int, int]] = defaultdict(dict)  # by parent: child -> seed
        for seed in self._seeds:
            top = self._nodes[seed]
            while top.parent > 0 and _count_within(self._seeds, self._nodes[top.parent]) == 1:
                top = self._nodes[top.parent]
            tops[top.parent][top.number] = seed
        extents: dict[int, list[Node]] = {}
        for parent, seed_of in tops.items():
            siblings = self._nodes[parent].children
            places = [k for k, child in enumerate(siblings) if _count_within(self._seeds, child)]
            options = []
            for before in (None, 0, 1, 2, 3) if len(places) < len(siblings) else (None,):
                pairs = zip(places, sibling_runs(self._survey, siblings, places, before))
                options.append({seed_of[n]: run for k, run in pairs if (n := siblings[k].number) in seed_of})
            extents |= max(
                options,
                key=lambda one: sum(
                    self._fields(*chosen[s], one[s]).number_found() for s in [*one][:50] if s in chosen
                ),
            )
        return extents

    def _fields(self, item: Item, spot: Spot, run: Sequence[Node]) -> ItemFields:
        survey, title = self._survey, {leaf.number for leaf in spot.leaves}
        nodes = [node for node in self._within(run) if node.number not in title]
        url = spot.link.url if spot.link else None
        links = [node for node in nodes if (link := survey.link_at.get(node.number)) and link.url == url]
        links.sort(key=lambda node: spot.link is None or node is not spot.link.href)
        description, doubtful = description_leaves(item.description, [node for node in nodes if node.name == TEXT])
        dates = [
            node
            for node in nodes
            if item.date and (date := survey.dates.get(node.number)) and node not in description
            if spot.leaves[0] not in node and any(same_day(date, item.date, order) for order in (True, False))
        ]
        dates.sort(key=lambda node: (node.name != STAMP, not survey.dates[node.number].year, not survey.is_date(node)))
        return ItemFields(links, dates, description, doubtful)

    def _tighten(self, spot: Spot, fields: ItemFields, run: list[Node]) -> list[Node]:
        """Choose, of the runs that cover the fields and so give the same item, the one that features can point to."""
        needed = [*spot.leaves, *fields.links[:1], *fields.dates[:1], *fields.description]
        first, last = min(node.number for node in needed), max(node.end for node in needed)
        record = self._features.records.at[spot.leaves[0].number]
        while record is not None:
            if run[0].number <= record.span[0] <= first and last <= record.span[1] <= run[-1].end:
                return record.run
            record = record.outer
        lowest = self._outline.around(*needed)
        if lowest.number < run[0].number:
            return run
        return [lowest if lowest.children or lowest.parent < run[0].number else self._nodes[lowest.parent]]

    def _label_item(self, item: Item, spot: Spot, run: list[Node]) -> None:
        fields = self._fields(item, spot, run)
        run = self._tighten(spot, fields, run)
        if (spot.link and not fields.links) or spot.leaves[0] in run or spot.leaves[-1].number >= run[-1].end:
            self.problems.append(("cannot be told apart from its neighbours", item))
            return
        self.aligned.append(item)
        nodes = self._within(run)
        self.labels[run[0].number : run[-1].end] = [{DROP}] * len(nodes)
        self._label_leaves(item, spot, fields, nodes)
        for node in reversed(nodes):
            if node.children:
                self.labels[node.number] = self._element_labels(node)
        for node in run:
            if node.children:
                self.labels[node.number] = {ITEM if node is run[0] else JOIN}
            else:  # a leaf cannot be both a field and a member of the run
                self.labels[node.number] = {DROP}
        for left, node in zip([None, *run], run):
            if node.children and left is not None and not left.children:
                self.labels[node.number] = {ITEM}
        self._open_above(run[0], {CHANNEL})

    def _label_leaves(self, item: Item, spot: Spot, fields: ItemFields, nodes: list[Node]) -> None:
        def give(leaves: Sequence[Node], *labels: str) -> None:
            for leaf in leaves:
                if nodes[0].number <= leaf.number < nodes[-1].end:
                    self.labels[leaf.number] = set(labels)

        def leaves_of(dated: Sequence[Node]) -> list[Node]:
            return [leaf for node in dated for leaf in (self._outline.texts(node) or [node])]

        lacks = {
            "has another title on the page": not spot.same_title,
            "has another link on the page": not spot.same_link,
            "has a date that is not on the page": item.date and not fields.dates,
            "has a description that is not on the page": item.description and not fields.description,
        }
        self.problems += [(cause, item) for cause, holds in lacks.items() if holds]
        if not fields.description and (item.description or (self._has_descriptions and not self._complete)):
            give([node for node in nodes if node.name == TEXT], DESCRIPTION, DROP)
        if not fields.dates and (item.date or (self._has_dates and not self._complete)):
            for leaf in leaves_of([node for node in nodes if node.number in self._survey.dates]):
                give([leaf], DATE, *self.labels[leaf.number])
        give(fields.doubtful, DESCRIPTION, DROP)
        give(fields.description, DESCRIPTION)
        give(leaves_of(fields.dates[1:]), DATE, DROP)
        give(leaves_of(fields.dates[:1]), DATE)
        give(fields.links[1:], LINK, DROP)
        give(fields.links[:1], LINK)
        give(spot.leaves, TITLE)
        for node in fields.dates:
            if item.date and (date := self._survey.dates[node.number]).either_way:
                self.day_first[same_day(date, item.date, True)] += 1

    def _element_labels(self, node: Node) -> set[str]:
        """Label an element with a field if all its text has that, drop it if all is dropped, or else unwrap it."""
        below = [self.labels[child.number] for child in node.children]
        texts = [allowed for child, allowed in zip(node.children, below) if child.size or DROP not in allowed]
        common = set.intersection(*texts) - {WITHIN, LINK, DROP} if texts else set()
        if all(DROP in allowed for allowed in below):
            common.add(DROP)
        is_sure = all(len(allowed) == 1 for allowed in below)
        return common if common and is_sure else common | {WITHIN}

    def _open_above(self, node: Node, labels: set[str]) -> None:
        for above in self._outline.ancestors(node):
            if self._features.hosts[above.number] is None:
                break
            if self.labels[above.number] != {CHANNEL}:
                self.labels[above.number] = labels


def _count_within(numbers: list[int], node: Node) -> int:
    """How many of these sorted nodes lie in its subtree."""
    return bisect_left(numbers, node.end) - bisect_left(numbers, node.number)
