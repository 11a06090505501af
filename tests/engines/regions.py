"""Noisy pictures of regions under a Potts prior, on which an engine may let one label flood the rest."""

from typing import NamedTuple

import numpy as np

from gmcrf import FactorGraph


class Picture(NamedTuple):
    graph: FactorGraph
    gold: np.ndarray
    ids: np.ndarray  # of the pixels, row by row

    def accuracy(self, labelling):
        return np.mean(np.asarray(labelling)[self.ids] == self.gold)


def grid_edges(side, diagonals=False):
    y = np.arange(side * side).reshape(side, side)
    ends = [(y[:, :-1], y[:, 1:]), (y[:-1], y[1:]), (y[:-1, :-1], y[1:, 1:]), (y[:-1, 1:], y[1:, :-1])]
    return np.concatenate([np.stack(pair, -1).reshape(-1, 2) for pair in ends[: 4 if diagonals else 2]])


def picture(side=48, labels=2, noise=1.0, coupling=2.0, edges="grid", contrast=False, shuffle=False, seed=0):
    """A square on a background, in stripes if there are more than two labels."""
    random = np.random.default_rng(seed)
    places = np.indices((side, side)).reshape(2, -1).T
    is_inside = ((places >= side // 6) & (places < side - side // 6)).all(axis=1)
    gold = is_inside * (1 + (places[:, 0] - side // 6) * (labels - 1) // (side - side // 6 * 2))
    unary = (np.eye(labels)[gold] + noise * 2**0.5 * random.normal(size=(len(gold), labels))) / (2 * noise**2)
    pairs = grid_edges(side, diagonals=edges != "grid")
    if edges == "irregular":
        pairs = pairs[random.random(len(pairs)) < 0.7]
    table = coupling * np.eye(labels)
    if contrast:
        shades = gold + 0.5 * random.normal(size=len(gold))
        table = np.exp(-(np.diff(shades[pairs]) ** 2))[..., None] * table
    ids = random.permutation(len(gold)) if shuffle else np.arange(len(gold))
    graph = FactorGraph()
    graph.add_variables(len(gold), labels)
    graph.add_factors(ids[:, None], unary)
    graph.add_factors(ids[pairs], table)
    return Picture(graph, gold, ids)


PICTURES = {
    "plain": {},
    "small": {"side": 24, "noise": 0.8},
    "strong": {"coupling": 3},
    "noisy": {"side": 72, "noise": 1.5, "coupling": 1.5},
    "diagonals": {"edges": "diagonals", "coupling": 1},
    "irregular": {"edges": "irregular", "coupling": 1.3},
    "labels": {"labels": 4, "noise": 0.8},
    "contrast": {"contrast": True, "coupling": 3},
    "shuffled": {"shuffle": True},
}
