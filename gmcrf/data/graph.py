"""A batch of factor graphs, as arrays.

Variables come in layers, each with one set of states and its own numbering, instance after instance.
Cliques come in groups, each over a fixed tuple of layers. An engine takes a graph and one score table per
group (see the kernel `tables`).
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from gmcrf.data.arrays import Array, Offsets

if TYPE_CHECKING:
    from gmcrf._kernels.topology import Topology

Labelling = list[Array]  # per layer, the int32 state of each variable
Shape = tuple[int, ...]


class Group(NamedTuple):
    """Cliques of one shape. Member k of clique c is variable `scopes[c, k]` of layer `layers[k]`."""

    layers: tuple[int, ...]
    scopes: Array  # int32 (cliques, arity)
    offsets: Offsets  # instance i has cliques offsets[i] up to offsets[i + 1]


class Graph:
    """The scored parts of a batch. Group l, for each layer l, holds that layer's nodes: a clique per variable.

    A structure whose parts are not all cliques, such as the spans and rules of a chart, has a subclass. Those parts'
    groups come last, and their `scopes` are the tokens that features read.
    """

    allowed: list[Array] | None = None  # per layer, a (variables, states) mask outside which all scores are -inf
    _origin: "Graph | None" = None  # the same graph without that evidence

    def __init__(self, states: Shape, groups: list[Group]) -> None:
        self.states, self.groups = states, groups
        self.clique_groups = len(groups)  # the first so many groups, in which each clique uses exactly one cell

    @cached_property
    def shapes(self) -> list[Shape]:
        """The shape of each group's table."""
        return [tuple(self.states[layer] for layer in group.layers) for group in self.groups]

    @cached_property
    def topology(self) -> "Topology":
        """The variables and factors as flat lists, with their connected parts."""
        from gmcrf._kernels.topology import Topology

        return Topology(self.states, self.groups) if self._origin is None else self._origin.topology

    def given(self, masks: Sequence[Array]) -> Self:
        """The same graph and topology, with no more states `allowed` than these masks have."""
        twin = copy.copy(self)
        twin._origin = self._origin or self
        earlier = self.allowed or [np.ones((len(group.scopes), n), bool) for group, n in zip(self.nodes, self.states)]
        twin.allowed = [np.ascontiguousarray(np.logical_and(old, new)) for old, new in zip(earlier, masks, strict=True)]
        return twin

    @property
    def nodes(self) -> list[Group]:
        return self.groups[: len(self.states)]

    def by_layer(self, values: Array) -> list[Array]:
        """Cut an array with all the variables along its last axis, layer after layer, into views."""
        return np.split(values, np.cumsum([len(group.scopes) for group in self.nodes])[:-1], axis=-1)

    def instances(self) -> int:
        return len(self.groups[0].offsets) - 1

    def variables(self) -> int:
        """Count the variables of all instances and layers. In a chart, each span is one."""
        return sum(int(group.offsets[-1]) for group in self.nodes)

    def active_cells(self, number: int, labelling: Labelling, shape: Shape) -> tuple[Array, Array]:
        """The (cliques, cells) of a group that a labelling uses, in a row-major table of this shape."""
        cells = cells_of(self.groups[number], labelling, shape)
        return np.arange(len(cells)), cells


def both_directions(group: Group) -> Group:
    """Each pair (i, j) of a group, followed by (j, i)."""
    return Group(group.layers, np.hstack([group.scopes, group.scopes[:, ::-1]]).reshape(-1, 2), 2 * group.offsets)


def cells_of(group: Group, labelling: Labelling, shape: Shape) -> Array:
    """Where each clique's states fall in a row-major table of this shape."""
    cells = np.zeros(len(group.scopes), np.int32)
    for member, (layer, length) in enumerate(zip(group.layers, shape)):
        cells = cells * length + labelling[layer][group.scopes[:, member]]
    return cells
