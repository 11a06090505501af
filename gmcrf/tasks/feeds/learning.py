"""Training a site's model, and the general one."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import chain, compress
from typing import Any, NamedTuple

from lxml import etree

from gmcrf.data.trees import Trees
from gmcrf.errors import ConvergenceWarning, DataError
from gmcrf.features.fields import column, given
from gmcrf.features.labels import forbid_if
from gmcrf.io.markup.outline import HEADINGS, Outline
from gmcrf.model.crf import CRF
from gmcrf.structures.cliques import Nodes
from gmcrf.structures.graph.templates import Siblings
from gmcrf.tasks.edits import DROP
from gmcrf.tasks.feeds.aligning import Alignment
from gmcrf.tasks.feeds.features import Features
from gmcrf.tasks.feeds.fields import Remainder
from gmcrf.tasks.feeds.labels import FIRST_PASS, POSSIBLE, REMAINING, RSS, SECOND_PASS
from gmcrf.tasks.feeds.model import FeedModel, Model, batch_of, labelled, opened
from gmcrf.tasks.feeds.pairs import Examples, Pair, read_pairs
from gmcrf.tasks.feeds.places import place_rows
from gmcrf.tasks.feeds.task import FeedMaking

SITE: dict[str, Any] = {"c2": 0.01, "max_iter": 60, "tol": 1e-2}
ITEMS: dict[str, Any] = {"pairs": "all", "c1": 0.05, "c2": 2.0, "max_iter": 120, "tol": 1e-2}
FIELDS: dict[str, Any] = ITEMS | {"c2": 1.5}
TRUSTS = (1.0, 2.0, 4.0, 8.0)  # what a site's scores may be multiplied by
INVENTED = 480  # pages
MOST_NODES = 1500  # a larger page is not also shown in disguise

_SEMANTIC = ("article", "aside", "footer", "header", "main", "nav", "section", "time")


class Lesson(NamedTuple):
    page: Features
    alignment: Alignment

    @classmethod
    def of(cls, pair: Pair, complete: bool) -> "Lesson":
        page = Features(pair.survey())
        return cls(page, Alignment(page, pair.feed, complete))


def learn(examples: Examples, *, complete: bool = False, base: Model = None, encoding: str | None = None) -> CRF:
    """A site's model, which builds on the general model `base`."""
    general = opened(base)
    pairs = list(read_pairs(examples, encoding))
    lessons = [Lesson.of(pair, complete) for pair in pairs]
    report = _report(pairs, lessons)
    pages = [lesson.page for lesson in lessons]
    batch = batch_of(pages, None, chain(*map(place_rows, pages)))
    model = CRF([Nodes(given)], pairs="all", n_jobs=1, **SITE)
    _fit(model, batch, [list(lesson.alignment.labels) for lesson in lessons], RSS.labels)
    orders = sum((lesson.alignment.day_first for lesson in lessons), Counter[bool]())
    day_first = orders.most_common(1)[0][0] if orders else None
    linkless = any(not item.link for lesson in lessons for item in lesson.alignment.aligned)
    task = FeedMaking(general.items, general.fields, model.fitted_, 1.0, day_first, linkless, report)
    costs = {}
    for trust in TRUSTS:  # the least that overrules the general model where the examples do
        costs[trust] = trust * sum(_errors(replace(task, trust=trust), lesson) for lesson in lessons)
        if not costs[trust]:
            break
    model.task_ = replace(task, trust=min(costs, key=costs.__getitem__))
    return model


def alignment(model: CRF) -> dict[str, Any]:
    """How many `pages` and `items` it learnt from, how many were `aligned`, and the `problems` with the rest."""
    return opened(model).alignment


def _errors(model: FeedModel, lesson: Lesson) -> int:
    labels = labelled(model, lesson.page).labels
    nodes = zip(lesson.page.nodes, labels, lesson.alignment.labels)
    return sum(label not in allowed for node, label, allowed in nodes if not node.children)


def learn_general(examples: Examples, *, encoding: str | None = None, **params: Any) -> CRF:
    """A model for any site, from the pages of many. It also sees them in disguise, and sees invented pages."""
    pairs = list(read_pairs(examples, encoding))
    lessons = [Lesson.of(pair, False) for pair in pairs]
    report = _report(pairs, lessons)
    model = fit_general([*lessons, *disguised(pairs), *invented_lessons()], **params)
    opened(model).alignment.update(report, problems=[])  # they would quote the pages
    return model


def fit_general(lessons: Sequence[Lesson], **params: Any) -> CRF:
    """The first pass's CRF, which holds the network of the second."""
    pages = [lesson.page for lesson in lessons]
    firsts = [lesson.alignment.first_pass() for lesson in lessons]
    batch = batch_of(pages, chain(*(page.kinds for page in pages)), chain(*(page.rows() for page in pages)))
    items = CRF([_nodes(POSSIBLE, FIRST_PASS), Siblings(), *RSS.constraints(FIRST_PASS)], **ITEMS | params)
    _fit(items, batch, [list(labels) for labels in firsts], FIRST_PASS)

    rests = [Remainder(page, [label or DROP for label in labels]) for page, labels in zip(pages, firsts)]
    columns = zip(*((rest.kinds, rest.rows(), rest.kept) for rest in rests))
    gold: list[list[Any]] = [
        [
            REMAINING[kind] & own or REMAINING[kind]
            for kind, own in compress(zip(rest.kinds, lesson.alignment.labels), rest.kept)
        ]
        for rest, lesson in zip(rests, lessons)
    ]
    fields = CRF([_nodes(REMAINING, SECOND_PASS), Siblings(column("kind"))], **FIELDS | params)
    _fit(fields, batch_of(pages, *map(chain.from_iterable, columns)), gold, SECOND_PASS)
    items.task_ = FeedMaking(items.fitted_, fields.fitted_)
    return items


def invented_lessons() -> list[Lesson]:
    from gmcrf.tasks.feeds.invented import invented

    pages = map(invented, range(INVENTED))
    return [Lesson.of(Pair(Outline(page), feed.link, feed), True) for page, feed in pages]


def disguised(pairs: Iterable[Pair]) -> Iterator[Lesson]:
    """Each page without its class names, or else without headings and the tags that name regions."""
    for number, pair in enumerate(pairs):
        if len(pair.outline.nodes) <= MOST_NODES:
            root = deepcopy(pair.outline.root)
            for element in root.iter("*"):
                if number % 2:
                    element.tag = "div" if element.tag in (*HEADINGS, *_SEMANTIC) else element.tag
                else:
                    for key in ("class", "id", "role", "rel", "itemprop"):
                        element.attrib.pop(key, None)
            yield Lesson.of(pair._replace(outline=Outline(etree.tostring(root, encoding=str, method="html"))), False)


def _nodes(possible: Mapping[str, set[str]], labels: Sequence[str]) -> Nodes:
    kind = column("kind")
    return Nodes(given, [forbid_if(kind, sorted({*labels} - own), values=name) for name, own in possible.items()])


def _fit(model: CRF, batch: Trees, gold: list[list[Any]], labels: Sequence[str]) -> None:
    gold[0][0] = set(
        labels
    )  # a root, which the constraints settle; so the model has every label, whatever the feeds lack
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # labels settle long before weights do
        warnings.filterwarnings("ignore", "forbid.*never has a value")  # a page need not have every kind of node
        model.fit(batch, gold)


def _report(pairs: Sequence[Pair], lessons: Sequence[Lesson]) -> dict[str, Any]:
    aligned = sum(len(lesson.alignment.aligned) for lesson in lessons)
    if not pairs:
        raise DataError("there are no pages to learn from")
    if not aligned:
        raise DataError(
            f"{pairs[0].outline.name}: no item of its feed is on the page; "
            "save both at the same time, and note that a page's scripts are not run"
        )
    problems = [
        {"page": pair.outline.name, "item": item.title or item.link, "cause": cause}
        for pair, lesson in zip(pairs, lessons)
        for cause, item in lesson.alignment.problems
    ]
    items = sum(len(pair.feed.items) for pair in pairs)
    return {"pages": len(pairs), "items": items, "aligned": aligned, "problems": problems}
