"""The features that speak most for, or against, each label."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from gmcrf.checks import check_count
from gmcrf.data.arrays import Array
from gmcrf.display.tables import element, html_table, notebook_html, printable, signed, text_table
from gmcrf.model.explain.weight_groups import (
    LINEAR,
    WeightGroup,
    cells_named,
    only_template,
    templates_named,
    weight_groups,
)
from gmcrf.model.fitted import FittedModel, Weight
from gmcrf.potentials.parts import PartWeights
from gmcrf.structures.base import Structure

SHOWN = 40  # labels


class Strongest(dict[Any, list[Weight]]):
    """Weights by label, or by tuple of labels. Those that serve all labels at once are under ()."""

    def _tables(self) -> list[tuple[str, list[list[Any]]]]:
        shown = list(self.items())[:SHOWN]
        largest = max((abs(w.value) for _, weights in shown for w in weights if w.value > -np.inf), default=0)
        tables = []
        for key, weights in shown:
            labels = key if len(weights[0].labels) != 1 else (key,)
            rows = [
                [signed(w.value, largest), w.feature, "" if w.labels == labels else _join(w.labels)] for w in weights
            ]
            tables.append((_join(labels) or "all labels", rows))
        return tables

    def _note(self) -> str:
        return f"… and {len(self) - SHOWN:,} more labels" if len(self) > SHOWN else "" if self else "no weights"

    def __repr__(self) -> str:
        blocks = ["\n  ".join([printable(title), *text_table(rows)]) for title, rows in self._tables()]
        return "\n".join(filter(None, [*blocks, self._note()]))

    def _repr_html_(self) -> str:
        cards = [
            element("div", element("b", printable(title)), html_table(rows, header=False))
            for title, rows in self._tables()
        ]
        grid = element("div", *cards, style="display:flex;flex-wrap:wrap;gap:12px 24px")
        return notebook_html(grid, element("p", self._note()))


def _join(labels: tuple[Any, ...]) -> str:
    return " → ".join(map(str, labels))


def strongest(fitted: FittedModel, n: int, label: Any, against: bool, name: str | None, layer: Any) -> Strongest:
    check_count(n, 1)
    structure = fitted.structure
    name = name or structure.templates[0].name
    template = only_template(structure, templates_named(structure, name, layer), f"template {name!r}")
    members = structure.axes[template]
    wanted = None
    if label is not None:
        wanted = cells_named(structure, template, label if len(members) > 1 and isinstance(label, tuple) else (label,))
        if not wanted:
            raise ValueError(f"{name} scores no {'label' if len(members) == 1 else 'tuple of labels'} {label!r}")

    sign, by_labels = -1 if against else 1, defaultdict(list)
    for weight_group in weight_groups(fitted):
        if weight_group.template == template and isinstance(weight_group.potential, LINEAR):
            cells, strengths = getattr(weight_group.potential, "cells", None), sign * weight_group.weights
            if isinstance(weight_group.potential, PartWeights):
                for group, weight in _strongest_parts(structure, weight_group, strengths, wanted, n):
                    by_labels[group].append(weight)
                strengths = np.where(weight_group.potential.cells < len(members[0].label_of), strengths, 0)
                cells = np.minimum(weight_group.potential.cells, len(members[0].label_of) - 1)
            if wanted is not None:
                strengths = np.where(cells is not None and np.isin(cells, wanted), strengths, 0)
            groups = np.full(len(strengths), -1) if cells is None else _class_cells(structure, template, cells)
            places = _top_of_each(groups, strengths, n)
            for group, weight in zip(groups[places].tolist(), weight_group.list_weights(structure, places)):
                by_labels[group].append(weight)

    def key(group: int) -> Any:
        states = () if group < 0 else np.unravel_index(group, structure.shapes[template])
        labels = tuple(layer.by_state[state] for layer, state in zip(members, states))
        return labels[0] if len(labels) == 1 else labels

    ranked = {key(group): sorted(by_labels[group], key=lambda w: -sign * w.value)[:n] for group in sorted(by_labels)}
    if len(members) == 1:
        return Strongest(ranked)
    return Strongest(sorted(ranked.items(), key=lambda item: -sign * item[1][0].value))


def _strongest_parts(
    structure: Structure, weight_group: WeightGroup, strengths: Array, wanted: list[int] | None, n: int
) -> Iterator[tuple[int, Weight]]:
    """The n strongest weights of each part, once for each wanted label that has the part."""
    members = weight_group.potential.members
    parts = weight_group.potential.cells.astype(np.int64) - members.shape[1]
    places = _top_of_each(parts, np.where(parts >= 0, strengths, 0), n)
    states = np.arange(members.shape[1]) if wanted is None else np.array(wanted)
    groups = _class_cells(structure, weight_group.template, states)
    for part, weight in zip(parts[places].tolist(), weight_group.list_weights(structure, places)):
        for group in set(groups[members[part, states]].tolist()):
            yield group, weight


def _class_cells(structure: Structure, template: int, cells: Array) -> Array:
    """With each member's state replaced by the first state of its label."""
    shape = structure.shapes[template]
    firsts = (layer.label_of.searchsorted(layer.label_of) for layer in structure.axes[template])
    states = tuple(first[member_states] for first, member_states in zip(firsts, np.unravel_index(cells, shape)))
    return np.asarray(np.ravel_multi_index(states, shape))


def _top_of_each(groups: Array, strengths: Array, n: int) -> Array:
    """The rising places of each group's n largest strengths above 0."""
    order = np.flatnonzero(strengths > 0)
    order = order[np.lexsort((-strengths[order], groups[order]))]
    ranks = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return np.sort(order[ranks < n])
