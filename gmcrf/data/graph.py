"""A batch of factor graphs, as arrays.

Variables come in layers, each with one set of states and its own numbering, instance after instance.
Cliques come in groups, each over a fixed tuple of layers. An engine takes a graph and one score table per
group (see cython_ext/tables.pyx).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from gmcrf.data.arrays import Array, Offsets

Labelling = list[Array]  # per layer, the int32 state of each variable


class Group(NamedTuple):
    """Cliques of one shape. Member k of clique c is variable `scopes[c, k]` of layer `layers[k]`."""

    layers: tuple[int, ...]
    scopes: Array  # int32 (cliques, arity)
    offsets: Offsets  # instance i has cliques offsets[i] up to offsets[i + 1]


class Chart(Protocol):
    """The trees or segmentations that a batch may have."""

    def engine(self, graph: "Graph") -> Any: ...

    def fired(self, role: str, labelling: Labelling) -> tuple[Array, Array]:
        """The (cliques, cells) that a labelling uses in the group with this role. A clique may have any number."""


class ChartGroup(Group):
    """Parts of a chart, such as spans or rules, which score only where the structure has them.

    `scopes` are the tokens that features read. The table has a `shape` of its own. Such groups come last.
    """

    chart: Chart
    role: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, chart: Chart, role: str, shape: tuple[int, ...], scopes: Array, offsets: Offsets) -> Self:
        group = cls((0,), scopes, offsets)
        group.chart, group.role, group.shape = chart, role, shape
        return group


class Graph(NamedTuple):
    """Group l, for each layer l, holds that layer's nodes: one clique per variable, in order."""

    states: tuple[int, ...]  # per layer
    groups: list[Group]

    def shape(self, group: Group) -> tuple[int, ...]:
        return group.shape if isinstance(group, ChartGroup) else tuple(self.states[layer] for layer in group.layers)

    def instances(self) -> int:
        return len(self.groups[0].offsets) - 1


def cells_of(group: Group, labelling: Labelling, shape: Sequence[int]) -> Array:
    """Where each clique's states fall in a row-major table of this shape."""
    cells = np.zeros(len(group.scopes), np.int32)
    for member, (layer, length) in enumerate(zip(group.layers, shape)):
        cells = cells * length + labelling[layer][group.scopes[:, member]]
    return cells
