"""The features that find items with their titles and links, on any site.

Saved models rely on what they mean, so a change needs a new version of the task in gmcrf/model/serialize/forms.py.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache

from gmcrf.io.markup.outline import CAPTION, HREF, TEXT, Node
from gmcrf.tasks.feeds.page.class_words import ANCHOR, ANNOUNCED, HEADING, MAIN, MARGINS, cue_bits, cue_features
from gmcrf.tasks.feeds.page.records import PageRecord, RecordFamily, Records
from gmcrf.tasks.feeds.page.survey import PERIOD, PROSE, Link, Survey, width

TRUSTED = 3  # a feature that is given so many times is penalised less, by the square of that

Row = tuple[str, ...]

_REGIONS = MARGINS | ANNOUNCED | cue_bits("header", "topic")
WIDTHS = (3, 8, 14, 22, 32, 50, PROSE, 120, 200)
_OF_TITLES = cue_bits("heading", "title", "anchor", "summary", "byline", "topic", "more", "date", "hidden", "small")
_STRENGTHS = (1, 1.5, 2, 3, 4)
_INDEX = re.compile(r"/(?:tags?|categor\w+|authors?|topics?|users?|page|archives?|search|login)(?:[/.?]|$)|[?&]page=")
ARROW = re.compile(r"^[«‹←<]|[»›→>]$")
_COUNTED = re.compile(r"\(\d+\)$|^\d+(?: \w+)?$")


def steps(name: str, value: float, bounds: tuple[float, ...]) -> Row:
    """List a feature for each bound that the value reaches, so that neighbouring values share weights."""
    return _ladder(name, bounds)[bisect_right(bounds, value)]


@cache
def _ladder(name: str, bounds: tuple[float, ...]) -> list[Row]:
    return [tuple(f"{name}>={bound}" for bound in bounds[:count]) for count in range(len(bounds) + 1)]


def flags(**flags: object) -> list[str]:
    """List the names of the conditions that hold."""
    return [name for name, holds in flags.items() if holds]


class Features:
    """A page as the first pass sees it.

    Attributes:
        kinds: What each node can be: a key of `labels.POSSIBLE`.
        hosts: The record that each node belongs to, if any.
        roles: The part that each node has in that record.
    """

    def __init__(self, survey: Survey) -> None:
        self.survey, self.nodes = survey, survey.nodes
        self.records = records = Records(survey)
        best = max(records.all, key=self._standing, default=None)
        self._best = best.family if best else None
        self._has_main = best is not None and bool(survey.cues[best.run[0].number] & MAIN)
        self._family_rows: dict[RecordFamily, Row] = {}
        self.kinds = [self._kind(node) for node in self.nodes]
        self.hosts = [record and self._host(record) for record in records.at]
        self.roles = [self._role(node, record) for node, record in zip(self.nodes, self.hosts)]

    def _region(self, record: PageRecord) -> int:
        return self.survey.cues[record.run[0].number] & _REGIONS

    def _standing(self, record: PageRecord) -> float:
        region = self._region(record)
        return record.family.appeal - 2.5 * bool(region & MARGINS) - 1.5 * bool(region & ANNOUNCED)

    def _kind(self, node: Node) -> str:
        if node.children or not node.number:
            return "element"
        return "dead" if node.name == HREF and node.number not in self.survey.link_at else node.name

    def _host(self, record: PageRecord) -> PageRecord:
        """Find the record that this one is part of: a list of tags or references belongs to the record around it."""
        for _ in range(4):
            outer = record.outer
            if outer is None or (record.lead.strength > 2 and outer.family.count < 2):
                break
            record = outer
        return record

    def _role(self, node: Node, record: PageRecord | None) -> str:
        if record is None:
            return "list" if self.records.is_plural[node.number] else "outside"
        lead = record.lead
        if node.parent == record.run[0].parent:
            return "record" if node is record.run[0] else "run"
        if node.name == HREF:
            link = self.survey.link_at.get(node.number)
            return "lead" if link is lead else "echo" if link and link.url == lead.url else "link"
        caption = lead.caption or lead.href
        if lead.href in node or (caption in node and caption is not node):
            return "head"
        if node in caption and (node.size or node is caption):
            return "caption"
        return "before" if node.number < caption.number else "after"

    def rows(self) -> Iterator[Row]:
        """Yield each node's features. No text, address or class name of the page is in them."""
        survey = self.survey
        for node, kind, role, record in zip(self.nodes, self.kinds, self.roles, self.hosts):
            row = [f"{kind}:{role}"] * TRUSTED
            innermost = self.records.at[node.number]
            if innermost is not None and node is innermost.run[0]:
                row += self._record_features(innermost)
                if record is not None and innermost is not record:
                    row += ["nested", *steps("outer_ahead", record.lead.strength - innermost.lead.strength, (0, 1))]
            if kind == HREF:
                row += self._link_features(survey.link_at[node.number], role)
            elif kind == TEXT and (role == "caption" or survey.cues[node.number] & (HEADING | ANCHOR)):
                row += cue_features("text", survey.nearby_cues(node) & _OF_TITLES) if role != "caption" else ()
                row += flags(text_date=survey.is_date(node), text_repeated=survey.repeats[node.text] > 2)
                row += steps("text_width", width(node.text), (3, 14, 150)) if role == "caption" else ()
            elif role == "list" and (lead := self.records.leads[node.number]):
                row += steps("list_strength", lead.strength, (1, 2, 3))
            yield tuple(row)

    def _record_features(self, record: PageRecord) -> list[str]:
        lead, survey, family = record.lead, self.survey, record.family
        if family not in self._family_rows:
            self._family_rows[family] = self._family_features(family)
        address = lead.url.partition("#")[0]
        return [
            *self._family_rows[family],
            *cue_features("region", self._region(record)),
            *cue_features("lead", lead.cues & _OF_TITLES & ~ANCHOR),
            *steps("lead_width", width(lead.text), (1, 3, 8, 22, 200)),
            *flags(
                beside_main=self._has_main and not survey.cues[record.run[0].number] & MAIN,
                best_though_announced=family is self._best and self._region(record) & (ANNOUNCED | cue_bits("related")),
                in_margin=self._region(record) & MARGINS,
                arrow=ARROW.search(lead.text) and not lead.cues & HEADING,
                alone=record.is_alone,
                adopted=survey.is_adopted(lead),
                lead_mute=lead.is_mute and not survey.is_adopted(lead),
                lead_in_prose=lead.in_prose,
                lead_unseen=lead.caption is None or lead.caption.name == CAPTION,
                to_nowhere=survey.leads_nowhere(lead),
                to_home=not address.split("/", 3)[-1] or address.count("/") < 3,
                to_index=_INDEX.search(address),
                to_period=PERIOD.search(address),
                counted=len(lead.text) < 24 and _COUNTED.search(lead.text),
                has_date=survey.has_date(*record.span),
                also_in_best=self._best and family is not self._best and lead.url in self._best.urls,
            ),
        ]

    def _family_features(self, family: RecordFamily) -> Row:
        best, prose = self._best or family, self.records.prose
        traits = [name for name, share in family.traits.items() if share > 0.6 and name != "pictured"]
        loose = (prose - family.prose - (best.prose if best is not family else 0)) / (prose + 300)
        rank = "best" if family is best else "other"
        return (
            rank,
            *flags(amid_best=family is not best and best.span[0] < family.span[0] < best.span[1]),
            *traits,
            *(f"unlike_best:{name}" for name, share in best.traits.items() if share > family.traits[name] + 0.5),
            *steps("count", family.count, (2,)),
            *steps("strength", family.strength, _STRENGTHS),
            *steps("mean_width", family.width, WIDTHS[:-2]),
            *steps("behind", best.appeal - family.appeal, (1, 2.5)),
            *steps("appeal", family.appeal, (3, 3.5, 4, 4.5, 5)),
            *steps("share", family.size / (self.nodes[0].size + 1), (0.05, 0.15, 0.3)),
            *steps("prose_elsewhere", loose, (0.3, 0.6, 0.8)),
            *(steps("few_amid_prose", loose, (0.3, 0.6)) if family.count < 3 else ()),
        )

    def _link_features(self, link: Link, role: str) -> list[str]:
        return [
            *(steps("link_strength", link.strength, (0, 1, 2, 3)) if role != "lead" else ()),
            *flags(link_to_nowhere=self.survey.leads_nowhere(link)) * TRUSTED,
            *flags(link_card=self.survey.is_card(link) and role == "lead") * TRUSTED,
            *flags(link_mute=link.is_mute, link_in_prose=link.in_prose, link_slug=link.is_slug),
        ]
