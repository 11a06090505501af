"""Where the boxes of a graph go. Places are the boxes' centres, in inches, with y pointing up."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gmcrf.data.arrays import Array

GAP = 0.14  # between boxes side by side


def in_rows(widths: Array, rows: Array, columns: Array, gap: float, step: float) -> Array:
    """A table, each of whose columns is as wide as its widest box."""
    widest = np.zeros(columns.max() + 1)
    np.maximum.at(widest, columns, widths + gap)
    return np.stack([(widest.cumsum() - widest / 2)[columns], -step * rows], axis=1)


def breadth_first(parents: Sequence[int], roots: list[int]) -> tuple[list[int], list[list[int]]]:
    """(the nodes below these roots, level by level; every node's children)."""
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents):
        if parent >= 0:
            children[parent].append(node)
    order = list(roots)
    for node in order:
        order += children[node]
    return order, children


def as_tree(widths: Array, parents: list[int], gap: float, step: float) -> Array:
    """Each subtree as near to its left siblings as its outline allows, and each parent midway above its children."""
    roots = [node for node, parent in enumerate(parents) if parent < 0]
    order, children = breadth_first(parents, roots)
    places = np.zeros((len(parents), 2))
    outlines: dict[int, Array] = {}  # per level of a subtree: its left and right edge, from its root

    def side_by_side(siblings: list[int]) -> Array:
        outline = np.empty((0, 2))
        for node in siblings:
            subtree = outlines.pop(node)
            both = min(len(subtree), len(outline))
            places[node, 0] = (outline[:both, 1] - subtree[:both, 0]).max() + gap if both else 0
            subtree = subtree + places[node, 0]
            subtree[:both, 0] = outline[:both, 0]
            outline = np.concatenate([subtree, outline[len(subtree) :]])
        middle = places[siblings[-1], 0] / 2 if siblings else 0
        places[siblings, 0] -= middle
        return outline - middle

    for node in reversed(order):
        outlines[node] = np.concatenate([[[-widths[node] / 2, widths[node] / 2]], side_by_side(children[node])])
    side_by_side(roots)
    for node in order[len(roots) :]:
        places[node] += places[parents[node]] - (0, step)
    return places


def as_outline(widths: Array, parents: list[int], step: float) -> Array:
    """A row for each node, indented below its parent."""
    order, children = breadth_first(parents, [parents.index(-1)])
    places, pending = np.zeros((len(parents), 2)), [(order[0], 0)]
    for row in range(len(order)):
        node, depth = pending.pop()
        places[node] = 0.24 * depth + widths[node] / 2, -step * row
        pending += [(child, depth + 1) for child in reversed(children[node])]
    return places


def by_distance(sizes: Array, scopes: list[tuple[int, ...]]) -> Array:
    """Kamada and Kawai's layout, turned to lie flat, and spread until the boxes of these sizes stand clear."""

    import networkx

    network = networkx.empty_graph(len(sizes))
    network.add_edges_from(pair for scope in scopes for pair in combinations(scope, 2))
    if not network.edges:
        side = int(np.ceil(np.sqrt(2 * len(sizes))))
        return in_rows(sizes[:, 0], *np.divmod(np.arange(len(sizes)), side), 3 * GAP, sizes[:, 1].max() + 3 * GAP)
    distances = networkx.floyd_warshall_numpy(network)
    distances = np.minimum(distances, distances[np.isfinite(distances)].max() + 1)  # where there is no path

    # Classical scaling gives a start without folds, and a little noise parts twins.
    centring = np.eye(len(sizes)) - 1 / len(sizes)
    spreads, directions = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    start = directions[:, -2:] * np.sqrt(np.abs(spreads[-2:])) + np.random.default_rng(0).normal(0, 0.01, sizes.shape)
    lengths = {variable: dict(enumerate(row)) for variable, row in enumerate(distances.tolist())}
    places = np.array(list(networkx.kamada_kawai_layout(network, lengths, dict(enumerate(start))).values()))

    # Four times an angle is the same along and across, so this squares up a grid.
    edges = np.diff(places[np.array(network.edges)], axis=1)[:, 0] @ (1, 1j)
    turned = places @ (1, 1j) * np.exp(-1j * np.angle((edges**4).sum()) / 4)
    places = np.stack(sorted([turned.real, turned.imag], key=np.ptp, reverse=True), axis=1)
    first, second = np.triu_indices(len(sizes), 1)
    needs = (sizes[first] + sizes[second]) / 2 + GAP
    clearing = (needs / np.maximum(np.abs(places[first] - places[second]), 1e-9)).min(axis=1).max()
    roomy = (sizes.max() + 4 * GAP) / np.median(np.abs(edges))
    return places * np.clip(clearing, roomy, 2.5 * roomy)
