"""Training a site's model, and the general one."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any, NamedTuple

from gmcrf.data.trees import Trees
from gmcrf.errors import ConvergenceWarning, DataError
from gmcrf.features.fields import column, given
from gmcrf.features.labels import forbid_if
from gmcrf.model.crf import CRF
from gmcrf.structures.cliques import Nodes
from gmcrf.structures.graph.templates import Siblings
from gmcrf.tasks.edits import DROP
from gmcrf.tasks.feeds.features.fields import Remainder
from gmcrf.tasks.feeds.features.items import Features
from gmcrf.tasks.feeds.features.site import place_rows
from gmcrf.tasks.feeds.labels import FIRST_PASS, POSSIBLE, REMAINING, RSS, SECOND_PASS
from gmcrf.tasks.feeds.model import FeedModel, Model, batch_of, label_page, open_model
from gmcrf.tasks.feeds.supervision.alignment import Alignment
from gmcrf.tasks.feeds.supervision.pairs import Examples, Pair, read_pairs
from gmcrf.tasks.feeds.task import FeedMaking

SITE: dict[str, Any] = {"c2": 0.01, "max_iter": 60, "tol": 1e-2}
ITEMS: dict[str, Any] = {"pairs": "all", "c1": 0.05, "c2": 2.0, "max_iter": 120, "tol": 1e-2}
FIELDS: dict[str, Any] = ITEMS | {"c2": 1.5}
TRUSTS = (1.0, 2.0, 4.0, 8.0)  # what a site's scores may be multiplied by


class TrainingPage(NamedTuple):
    """A page's features, with the labels that its feed implies."""

    page: Features
    alignment: Alignment

    @classmethod
    def of(cls, pair: Pair, complete: bool) -> "TrainingPage":
        page = Features(pair.survey())
        return cls(page, Alignment(page, pair.feed, complete))


def learn(examples: Examples, *, complete: bool = False, base: Model = None, encoding: str | None = None) -> CRF:
    """A site's model, which builds on the general model `base`."""
    general = open_model(base)
    pairs = list(read_pairs(examples, encoding))
    training = [TrainingPage.of(pair, complete) for pair in pairs]
    report = _report(pairs, training)
    pages = [example.page for example in training]
    batch = batch_of(pages, None, chain(*map(place_rows, pages)))
    model = CRF([Nodes(given)], pairs="all", n_jobs=1, **SITE)
    _fit(model, batch, [list(example.alignment.labels) for example in training], RSS.labels)
    orders = sum((example.alignment.day_first for example in training), Counter[bool]())
    day_first = orders.most_common(1)[0][0] if orders else None
    linkless = any(not item.link for example in training for item in example.alignment.aligned)
    task = FeedMaking(general.items, general.fields, model.fitted_, 1.0, day_first, linkless, report)
    costs = {}
    for trust in TRUSTS:  # the least that overrules the general model where the examples do
        costs[trust] = trust * sum(_errors(replace(task, trust=trust), example) for example in training)
        if not costs[trust]:
            break
    model.task_ = replace(task, trust=min(costs, key=costs.__getitem__))
    return model


def alignment(model: CRF) -> dict[str, Any]:
    """How many `pages` and `items` it learnt from, how many were `aligned`, and the `problems` with the rest."""
    return open_model(model).alignment


def _errors(model: FeedModel, example: TrainingPage) -> int:
    labels = label_page(model, example.page).labels
    nodes = zip(example.page.nodes, labels, example.alignment.labels)
    return sum(label not in allowed for node, label, allowed in nodes if not node.children)


def learn_general(
    examples: Examples, *, encoding: str | None = None, extra: Iterable[TrainingPage] = (), **params: Any
) -> CRF:
    """Learn a model for any site from the pages of many.

    Args:
        examples: Folders of NAME.html and NAME.xml pairs, or (page, feed) pairs. Include pages with an empty feed, or
            the model will often find a list where there is none.
        encoding: Overrides the one that the pages declare.
        extra: More pages, already aligned, such as the synthetic ones of the shipped model. `alignment` omits them.
        **params: Settings of `CRF`, for both passes.

    Returns:
        A model for `make`, or for `learn` to build on.
    """
    pairs = list(read_pairs(examples, encoding))
    training = [TrainingPage.of(pair, False) for pair in pairs]
    report = _report(pairs, training)
    model = fit_general([*training, *extra], **params)
    open_model(model).alignment.update(report, problems=[])  # they would quote the pages
    return model


def fit_general(training: Sequence[TrainingPage], **params: Any) -> CRF:
    """Fit both passes, and return the first one's CRF, which holds the second's."""
    pages = [example.page for example in training]
    firsts = [example.alignment.first_pass() for example in training]
    batch = batch_of(pages, chain(*(page.kinds for page in pages)), chain(*(page.rows() for page in pages)))
    items = CRF([_nodes(POSSIBLE, FIRST_PASS), Siblings(), *RSS.constraints(FIRST_PASS)], **ITEMS | params)
    _fit(items, batch, [list(labels) for labels in firsts], FIRST_PASS)

    rests = [Remainder(page, [label or DROP for label in labels]) for page, labels in zip(pages, firsts)]
    columns = zip(*((rest.kinds, rest.rows(), rest.kept) for rest in rests))
    gold: list[list[Any]] = [
        [
            REMAINING[kind] & allowed or REMAINING[kind]
            for kind, allowed in compress(zip(rest.kinds, example.alignment.labels), rest.kept)
        ]
        for rest, example in zip(rests, training)
    ]
    fields = CRF([_nodes(REMAINING, SECOND_PASS), Siblings(column("kind"))], **FIELDS | params)
    _fit(fields, batch_of(pages, *map(chain.from_iterable, columns)), gold, SECOND_PASS)
    items.task_ = FeedMaking(items.fitted_, fields.fitted_)
    return items


def _nodes(possible: Mapping[str, set[str]], labels: Sequence[str]) -> Nodes:
    kind = column("kind")
    return Nodes(
        given, [forbid_if(kind, sorted({*labels} - allowed), values=name) for name, allowed in possible.items()]
    )


def _fit(model: CRF, batch: Trees, gold: list[list[Any]], labels: Sequence[str]) -> None:
    # The constraints settle a root. This one gives the model every label, whatever the feeds lack.
    gold[0][0] = set(labels)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # labels settle long before weights do
        warnings.filterwarnings("ignore", "forbid.*never has a value")  # a page need not have every kind of node
        model.fit(batch, gold)


def _report(pairs: Sequence[Pair], training: Sequence[TrainingPage]) -> dict[str, Any]:
    aligned = sum(len(example.alignment.aligned) for example in training)
    if not pairs:
        raise DataError("there are no pages to learn from")
    if not aligned:
        raise DataError(
            f"{pairs[0].outline.name}: no item of its feed is on the page; "
            "save both at the same time, and note that a page's scripts are not run"
        )
    problems = [
        {"page": pair.outline.name, "item": item.title or item.link, "cause": cause}
        for pair, example in zip(pairs, training)
        for cause, item in example.alignment.problems
    ]
    items = sum(len(pair.feed.items) for pair in pairs)
    return {"pages": len(pairs), "items": items, "aligned": aligned, "problems": problems}
