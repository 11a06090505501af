"""A first guess at a page's records, from repetition alone. The CRF sees it as features, and may overrule it.

Each subtree is led by its strongest link. It is plural if it also has a peer of that link, and a record is a largest
subtree that is not plural, with the siblings that run on from it. Menus and tag lists are records too.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise, takewhile
from typing import Any

from gmcrf.io.markup.outline import TEXT, Node
from gmcrf.tasks.feeds.page.class_words import ENTRY, HEADING, TITLE, cue_bits
from gmcrf.tasks.feeds.page.survey import PROSE, Link, Survey, width

STRONG = 2.0  # the strength from which a link may be a record without any peer


@dataclass(slots=True, eq=False)
class PageRecord:
    """A run of siblings that may be one item, and the link that leads it."""

    lead: Link
    run: list[Node]  # siblings
    is_alone: bool = False
    outer: "PageRecord | None" = None  # the nearest that it lies in
    family: "RecordFamily" = field(init=False)

    @property
    def span(self) -> tuple[int, int]:
        return self.run[0].number, self.run[-1].end


class RecordFamily:
    """The records whose leads have one place in the template, and the share of them that has each trait."""

    def __init__(self, records: list[PageRecord], survey: Survey, prose: list[int]) -> None:
        self.count = count = len(records)
        leads = [record.lead for record in records]
        spans = [record.span for record in records]
        self.size = sum(node.size for record in records for node in record.run)
        self.prose = sum(prose[end] - prose[begin] for begin, end in spans)
        self.strength = sum(lead.strength for lead in leads) / count
        self.width = sum(width(lead.text) for lead in leads) / count
        self.span = min(begin for begin, _ in spans), max(end for _, end in spans)
        self.urls = {lead.url for lead in leads}
        self.traits = {
            "dated": sum(survey.has_date(*span) for span in spans) / count,
            "described": sum(prose[end] > prose[begin] for begin, end in spans) / count,
            "pictured": sum(any(node.pictured for node in record.run) for record in records) / count,
            "internal": sum(map(survey.is_internal, leads)) / count,
            "slug": sum(lead.is_slug for lead in leads) / count,
            "distinct": len({lead.text for lead in leads}) / count,
            "bare": sum(sum(node.size for node in r.run) < len(r.lead.text) + 6 for r in records) / count,
        }
        self.appeal = self.strength + self.traits["dated"] + self.traits["described"] + min(count, 4) / 2


class Records:
    """The records of a page, in families.

    Attributes:
        at: The innermost record of each node.
        leads: The strongest link below each node.
        is_plural: Which nodes hold several records.
    """

    def __init__(self, survey: Survey) -> None:
        self._survey, nodes = survey, survey.nodes
        self.all: list[PageRecord] = []
        self.leads: list[Link | None] = [survey.link_at.get(number) for number in range(len(nodes))]
        self.is_plural = [False] * len(nodes)
        for node in reversed(nodes):
            if node.leads and node.children:
                self._merge(node)
        if (lead := self.leads[0]) and not self.is_plural[0]:
            self._add_alone(lead, nodes[0])

        self.at: list[PageRecord | None] = [None] * len(nodes)
        rooted = {node.number: record for record in self.all for node in record.run}
        prose = [0]  # characters of running text before each node
        for node in nodes:
            self.at[node.number] = above = self.at[node.parent] if node.number else None
            if record := rooted.get(node.number):
                self.at[node.number], record.outer = record, above
            prose.append(prose[-1] + (node.size if node.name == TEXT and width(node.text) >= PROSE else 0))
        self.prose = prose[-1]

        lists, alike = defaultdict[Any, list[PageRecord]](list), defaultdict[Any, list[PageRecord]](list)
        for record in self.all:
            lists[record.lead.group, record.lead.column, record.run[0].parent].append(record)
        for (group, column, _), records in lists.items():  # a menu may have the same markup as the list of stories
            is_rich = [survey.has_date(*record.span) or width(record.lead.text) > 22 for record in records]
            alike[group, column, len(records) < 3 or 2 * sum(is_rich) > len(records)] += records
        self.families = [RecordFamily(records, survey, prose) for records in alike.values()]
        for family, records in zip(self.families, alike.values()):
            for record in records:
                record.family = family

    def _merge(self, node: Node) -> None:
        """Find a node's lead among its children's, and make records of the children that are its peers."""
        led = [(child, lead) for child in node.children if (lead := self.leads[child.number])]
        if not led:
            return
        strongest, best = max(led, key=lambda pair: pair[1].strength) if len(led) > 1 else led[0]
        self.leads[node.number] = best
        self.is_plural[node.number] = self.is_plural[strongest.number]
        if len(led) == 1:
            return
        peers = {child.number: lead for child, lead in led if _are_peers(lead, best, self.is_plural[child.number])}
        if node.size - node.linked < 6 * PROSE:  # a portal's section has a lead story, and then a list of more
            lists = ((child, lead) for child, lead in led if self.is_plural[child.number] and child is not strongest)
            peers |= {c.number: lead for c, lead in lists if lead.strength > STRONG and self._is_story(lead)}
        if peers:
            self.is_plural[node.number] = True
            peers[strongest.number] = best
        if not self.is_plural[node.number]:
            return
        urls = {lead.url for lead in peers.values()}
        if peers:  # or a run would swallow them
            peers |= {
                c.number: lead
                for c, lead in led
                if lead.strength > STRONG and lead.url not in urls and self._is_story(lead)
            }
        places = [k for k, child in enumerate(node.children) if child.number in peers]
        covered = set[int]()
        for k, run in zip(places, sibling_runs(self._survey, node.children, places)):
            child = node.children[k]
            if not self.is_plural[child.number]:
                self.all.append(PageRecord(peers[child.number], run))
                covered.update(member.number for member in run)
        for child, lead in led:
            if child.number not in covered and not self.is_plural[child.number]:
                self._add_alone(lead, child)

    def _is_story(self, link: Link) -> bool:
        return width(link.text) > 20 and self._survey.is_internal(link) and not link.cues & cue_bits("byline", "topic")

    def _add_alone(self, lead: Link, top: Node) -> None:
        """Add a record that has no peers: the nearest element that is called an entry or has a body."""
        if lead.strength < STRONG or lead.caption is None:
            return
        survey = self._survey

        def belongs(node: Node) -> bool:
            lists = (self.leads[child.number] for child in node.children if self.is_plural[child.number])
            return node in top and not any(other and other.strength > 1 for other in lists)

        lowest = survey.outline.around(lead.href, lead.caption)
        above = [lowest, *islice(takewhile(belongs, survey.outline.ancestors(lowest)), 4)]
        fuller = [node for node in above if node.size > lead.caption.size + PROSE and node.number]
        named = [node for node in fuller[:2] if survey.own_cues[node.number] & ENTRY]
        root = (named or fuller or [node for node in above if node.number][-1:])[0]
        if root in top and root.children:
            self.all.append(PageRecord(lead, [root], is_alone=True))


def _are_peers(link: Link, best: Link, is_list: bool) -> bool:
    if link.url == best.url:
        return False
    gap = best.strength - link.strength
    if link.group == best.group:
        return link.column == best.column or gap < 0.7
    if link.group[0] == best.group[0] and gap < 0.7 and link.strength > STRONG:
        return True
    marked = link.cues & best.cues & (HEADING | TITLE)
    return (gap < 1.2 and link.strength > 1.2) if is_list else (bool(marked) and gap < 0.6 and link.strength > STRONG)


def sibling_runs(
    survey: Survey, siblings: list[Node], places: Sequence[int], before: int | None = None
) -> list[list[Node]]:
    """Divide the siblings into a run around each of these places. Each begins `before` siblings early.

    By default, that is as many as stand alike before the first two places, unless they also follow the last.
    """
    if all(second == first + 1 for first, second in pairwise(places)) and before is None:
        return [[siblings[place]] for place in places]
    kinds = [f"{survey.paths[node.number]} {survey.is_date(node)}" for node in siblings]
    gaps = [kinds[first + 1 : second] for first, second in pairwise(places)]
    is_guess = before is None
    if before is None:
        if 3 * sum(map(bool, gaps)) < len(gaps):  # what stands between is an advertisement, or a year's heading
            return [[siblings[place]] for place in places]
        gap, head, tail = next(filter(None, gaps)), kinds[: places[0]], kinds[places[-1] + 1 :]
        before = min(_common_prefix_length(head[::-1], gap[::-1]), len(gap) - _common_prefix_length(gap, tail))
    starts = [max(place - before, earlier + 1) for place, earlier in zip(places, [-1, *places])]
    usual = {kind for place, end in zip(places, starts[1:]) for kind in kinds[place + 1 : end]}
    end = places[-1] + 1 + len(list(takewhile(usual.__contains__, kinds[places[-1] + 1 :])))
    runs, counts = [], Counter(kinds)
    for place, (first, last) in zip(places, pairwise([*starts, end])):
        while last > place + 1 and counts[kinds[last - 1]] == 1 and is_guess:
            last -= 1
        if is_guess and _has_heading(survey, siblings[place]):  # the next such sibling is a record without a link
            twins = (k for k in range(place + 1, last) if kinds[k] == kinds[place])
            last = next((k for k in twins if _has_heading(survey, siblings[k])), last)
        runs.append(siblings[first:last])
    return runs


def _has_heading(survey: Survey, node: Node) -> bool:
    """Whether a heading lies within the node, beside other content."""
    return any(cues & HEADING for cues in survey.own_cues[node.number + 1 : node.end])


def _common_prefix_length(one: list[str], other: list[str]) -> int:
    """Count the leading items that two lists share."""
    return next((n for n, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))
