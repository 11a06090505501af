"""Hand-written rules that drop the items that make no list, after the CRF's first pass.

The CRF judges each record against the page's others, so on a page without a list something still comes out best: a link
in an essay, a reader's name, a menu. Whether the winners form a list is a question about all of them together.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from gmcrf.io.markup.outline import TEXT, Node
from gmcrf.tasks.feeds.features.items import ARROW, Features
from gmcrf.tasks.feeds.labels import ITEM, JOIN, LINK, TITLE
from gmcrf.tasks.feeds.page.class_words import HEADING
from gmcrf.tasks.feeds.page.class_words import TITLE as CALLED_TITLE
from gmcrf.tasks.feeds.page.survey import PROSE, Link, Survey, width

ESSAY = 10 * PROSE  # characters of running text that are more than a summary or an introduction
NAME = 16  # the width below which a link's text is rather a name than a title


class LabelledItem(NamedTuple):
    """An item's nodes in document order, and its link."""

    nodes: list[Node]
    link: Link


def strays(page: Features, labels: Sequence[str]) -> Iterator[LabelledItem]:
    """Yield the items to drop. Those at one place in the template stand or fall together."""
    survey, groups = page.survey, defaultdict[object, list[LabelledItem]](list)
    for entry in _entries(page, labels):
        groups[entry.link.group].append(entry)
    elsewhere = page.records.prose - sum(_prose(entry) for group in groups.values() for entry in group)
    amid_essay, singles, has_list = elsewhere > ESSAY, list[list[LabelledItem]](), False
    for group in groups.values():
        if _is_no_list(survey, group, amid_essay):
            yield from group
        elif len({entry.link.text for entry in group}) > 1 and len({entry.link.url for entry in group}) > 1:
            has_list = True
        else:
            singles.append(group)
    has_list |= len(singles) > 3  # each entry may have its own markup
    yield from (entry for group in singles for entry in group if not _stands_alone(survey, entry, has_list, amid_essay))


def _entries(page: Features, labels: Sequence[str]) -> Iterator[LabelledItem]:
    for first in (node for node in page.nodes if labels[node.number] == ITEM):
        end = first.end
        while end < len(labels) and labels[end] == JOIN:
            end = page.nodes[end].end
        nodes = page.nodes[first.number : end]
        links = [page.survey.link_at[node.number] for node in nodes if labels[node.number] == LINK]
        links = links or [host.lead for n in nodes if labels[n.number] == TITLE and (host := page.hosts[n.number])]
        if links:
            yield LabelledItem(nodes, max(links, key=lambda link: link.strength))


def _texts(entry: LabelledItem) -> Iterator[Node]:
    return (node for node in entry.nodes if node.name == TEXT)


def _prose(entry: LabelledItem) -> int:
    return sum(node.size for node in _texts(entry) if width(node.text) >= PROSE)


def _is_dated(survey: Survey, entry: LabelledItem) -> bool:
    return survey.has_date(entry.nodes[0].number, entry.nodes[-1].end)


def _is_headline(link: Link) -> bool:
    return bool(link.cues & (HEADING | CALLED_TITLE))


def _is_cited(survey: Survey, link: Link) -> bool:
    """Whether it stands in the middle of a paragraph's sentence."""
    return link.in_prose and "/p/" in survey.tags[link.anchor.number]


def _heads_menu(survey: Survey, entry: LabelledItem) -> bool:
    """Whether it is nothing but links, to a section and to pages within that."""
    links = [link for node in entry.nodes if (link := survey.link_at.get(node.number))]
    section = entry.link.url.rstrip("/") + "/"
    within = {link.url.partition("#")[0] for link in links if link.url.startswith(section)} - {section}
    return len(within) > 1 and sum(link.anchor.size for link in links) >= sum(node.size for node in _texts(entry))


def _is_no_list(survey: Survey, entries: list[LabelledItem], amid_essay: bool) -> bool:
    def mostly(holds: Callable[[LabelledItem], object]) -> bool:
        return 2 * sum(map(bool, map(holds, entries))) > len(entries)

    are_names = fmean(width(entry.link.text) for entry in entries) < NAME
    if mostly(lambda entry: _is_dated(survey, entry)):  # then only the readers' comments on an article are no list
        is_signed = mostly(lambda entry: not _is_headline(entry.link) and not survey.is_internal(entry.link))
        return amid_essay and are_names and is_signed and mostly(_prose)
    cited = sum(_is_cited(survey, entry.link) for entry in entries)
    return (
        (3 * cited >= len(entries) and (amid_essay or sum(map(_prose, entries)) > ESSAY))
        or (are_names and mostly(lambda entry: _heads_menu(survey, entry)))
        or (amid_essay and len(entries) < 4 and mostly(lambda entry: ARROW.search(entry.link.text)))
    )


def _stands_alone(survey: Survey, entry: LabelledItem, beside_list: bool, amid_essay: bool) -> bool:
    """Whether an entry that is like no other is a list's lead story, or a list of one."""
    link, is_essay = entry.link, _prose(entry) > ESSAY
    if beside_list and not is_essay:
        return True
    if link.caption is None or survey.leads_nowhere(link):
        return False
    before = entry._replace(nodes=[node for node in entry.nodes if node.number < link.caption.number])
    # A heading without a link of its own needs a "read more".
    is_titled = _is_headline(link) and (not survey.is_adopted(link) or (link.is_mute and link.anchor.size > 0))
    if is_essay or _prose(before):  # it may be a whole post, on a page that is not its own
        return is_titled and survey.is_internal(link) and not _prose(before)
    return not amid_essay and (is_titled or survey.is_card(link) or _is_dated(survey, entry))
