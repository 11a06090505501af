"""The CRFs of the task, and how they label a page together.

The general model is two tree CRFs. The first finds items, titles and links, and the second dates and descriptions
within them. In one joint model a page's running text outvotes its structure, since each paragraph counts for an item.

A site's model scores each node by its place in the site's template, and holds the general networks. Node scores are
added before inference, so where a template has changed the site's weights are silent, and the general ones decide.
"""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Column
from gmcrf.data.trees import Trees, WholeTrees
from gmcrf.errors import DataError
from gmcrf.io.markup.outline import BROKEN, TEXT
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import FittedModel
from gmcrf.model.serialize.saving import load
from gmcrf.tasks.edits import DROP
from gmcrf.tasks.feeds.features import Features, Row
from gmcrf.tasks.feeds.fields import Remainder
from gmcrf.tasks.feeds.labels import DATE, DESCRIPTION, LINK, RSS, TITLE, WITHIN
from gmcrf.tasks.feeds.places import place_rows
from gmcrf.tasks.feeds.strays import strays

GENERAL = Path(__file__).with_name("general.crf")
SURE = 0.95

Model: TypeAlias = CRF | str | os.PathLike[str] | None


@cache
def _shipped() -> CRF:
    return load(GENERAL)


def opened(model: Model) -> CRF:
    """None is the general model of the package."""
    crf = _shipped() if model is None else model if isinstance(model, CRF) else load(model)
    place = f"{os.fspath(model)}: " if isinstance(model, str | os.PathLike) else ""
    if crf.task_ is None or crf.task_["name"] != "feeds":
        raise DataError(f"{place}the model was not made by `gmcrf feed learn`")
    return crf


def settings_of(model: CRF) -> dict[str, Any]:
    return model.task_ or {}


def batch_of(
    pages: Sequence[Features], kinds: Iterable[str] | None, rows: Iterable[Row], kept: Iterable[bool] | None = None
) -> Trees:
    """The pages as trees, with each node's features in the column "f", and its kind, which is one too, in "kind"."""
    offsets = offsets_from(len(page.nodes) for page in pages)
    starts = zip(pages, offsets.tolist())
    parents = np.array([n.parent + start if n.number else -1 for page, start in starts for n in page.nodes], np.int32)
    places = [page.survey.outline.name for page in pages]
    columns = {"f": _column(rows)} | ({} if kinds is None else {"kind": _column(kinds)})
    nodes = WholeTrees(offsets, parents, columns, places=places.__getitem__)
    return Trees(nodes, None if kept is None else np.fromiter(kept, bool))


def _column(values: Iterable[Any]) -> Column:
    distinct: dict[Any, int] = {}
    codes = np.array([distinct.setdefault(value, len(distinct)) for value in values], np.int32)
    return Column([*distinct], codes)


class Labelling(NamedTuple):
    labels: list[str]
    marginals: Array  # (nodes, RSS.labels). Those of dates and descriptions take the items as given

    def probability(self, node: int, label: str) -> float:
        return float(self.marginals[node, RSS.labels.index(label)])


def labelled(model: CRF, page: Features) -> Labelling:
    settings = settings_of(model)
    batch = batch_of([page], page.kinds, page.rows())
    scores = np.zeros((len(page.nodes), len(RSS.labels)), np.float32)
    if "items" in settings:
        site = model.fitted_.score(batch_of([page], None, place_rows(page)))
        scores[:, _columns(model.fitted_)] = site.node_scores()
        leads = [record.lead.href.number for record in page.records.all]
        # The trust was earned on one template, and does not carry over to a page where no link is known.
        if settings["linkless"] or _is_taught(scores)[leads].any():
            scores *= settings["trust"]
    folded = scores.copy()
    folded[:, RSS.labels.index(DROP)] = scores[:, [*map(RSS.labels.index, (DROP, DESCRIPTION, DATE))]].max(axis=1)
    labels, marginals = _inferred(settings.get("items", model.fitted_), batch, folded)
    _prune(page, labels, marginals, scores)

    rest = Remainder(page, labels)
    batch = batch_of([page], rest.kinds, rest.rows(), rest.kept)
    later, chances = _inferred(settings["fields"], batch, scores[batch.kept])
    for node, label, own in zip(batch.kept.tolist(), later, chances):
        if rest.kinds[node] not in (DROP, TITLE):
            labels[node], marginals[node] = label, own
            while label != DROP and labels[node := page.nodes[node].parent] == DROP:
                labels[node] = WITHIN
                marginals[node, RSS.labels.index(WITHIN)] = own.max()
    return Labelling(labels, marginals)


def _prune(page: Features, labels: list[str], marginals: Array, site_scores: Array) -> None:
    """Drops the doubtful ends of titles, and the items that make no list unless the site's model asks for them."""
    for left, node in pairwise(page.nodes):  # a title goes on into another block only if that is sure
        goes_on = labels[left.number] == labels[node.number] == TITLE != labels[node.parent]
        if goes_on and node.name == TEXT and node.gap == BROKEN and marginals[node.number].max() < SURE:
            labels[node.number] = DROP

    is_taught = _is_taught(site_scores)
    for nodes, link in strays(page, labels):
        if not is_taught[link.href.number]:
            labels[nodes[0].number : nodes[-1].end] = [DROP] * len(nodes)


def _is_taught(site_scores: Array) -> Array:
    """Which nodes a site's weights take for an item's link."""
    return site_scores[:, RSS.labels.index(LINK)] > site_scores[:, RSS.labels.index(DROP)]


def _columns(fitted: FittedModel) -> list[int]:
    return [RSS.labels.index(label) for label in fitted.structure.layers[0].classes]


def _inferred(fitted: FittedModel, batch: Trees, more: Array) -> Labelling:
    """The well-formed labelling with the most right labels to expect, once `more` is added to the nodes' scores.

    The most probable one would often drop a likely list whole, since there is only one way to drop it.
    """
    columns = _columns(fitted)
    distribution = fitted.score(batch, one_question=True).plus(more[:, columns])
    [states], marginals = distribution.least_loss("hamming"), np.zeros_like(more)
    marginals[:, columns] = distribution.marginals()
    return Labelling([RSS.labels[columns[state]] for state in states.tolist()], marginals)
