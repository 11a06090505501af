"""Random chains, alone or packed into an engine's batch."""

from typing import NamedTuple

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import offsets_from
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import plan_for


def assert_close(found, expected, dtype, slack=1):
    tolerance = slack * (1e-5 if dtype == np.float32 else 1e-10)
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def random_scores(random, shape, scale=2.0, forbidden=0.0):
    """Multiples of 1/64, whose sums are exact in float32, so that both widths see the same problem."""
    scores = np.round(random.normal(0, scale, shape) * 64) / 64
    return np.where(random.random(shape) < forbidden, -np.inf, scores)


class Scores(NamedTuple):
    """One group's scores in each form, without padding. Sparse entries are (clique, *states)."""

    shared: np.ndarray | None = None
    dense: np.ndarray | None = None
    entries: np.ndarray | None = None
    values: np.ndarray | None = None

    @classmethod
    def random(cls, random, count, shape, forms, **spread):
        shared = random_scores(random, shape, **spread) if "shared" in forms else None
        dense = random_scores(random, (count, *shape), **spread) if "dense" in forms else None
        if "sparse" not in forms:
            return cls(shared, dense)
        entries = random.integers(0, (max(count, 1), *shape), (2 * count, 1 + len(shape)))
        entries = np.concatenate([entries, entries[::3]])  # some cells are listed twice
        entries = entries[np.argsort(entries[:, 0], kind="stable")]
        return cls(shared, dense, entries, random_scores(random, len(entries), **spread))

    def summed(self, count, shape):
        total = np.zeros((count, *shape))
        for form in (self.shared, self.dense):
            total += 0 if form is None else form
        if self.entries is not None:
            np.add.at(total, tuple(self.entries.T), self.values)
        return total

    def table(self, count, shape, dtype):
        table = Table(count, shape, _kernels.padded(shape[-1]), dtype == np.float64)
        padded = (*shape[:-1], table.width)
        if self.shared is not None:
            shared = np.zeros(padded, dtype)
            shared[..., : shape[-1]] = self.shared
            shared.flags.writeable = False
            table.set_shared(shared.reshape(-1))
        if self.dense is not None:
            unpadded(table.own(), table)[:] = self.dense
        if self.entries is not None:
            starts = offsets_from(np.bincount(self.entries[:, 0], minlength=count))
            cells = np.ravel_multi_index(tuple(self.entries[:, 1:].T), padded).astype(np.int32)
            table.set_sparse(starts, cells, self.values.astype(dtype))
        return table


def unpadded(array, table):
    return array.reshape(*array.shape[:-1], *table.shape[:-1], table.width)[..., : table.states]


class Batch:
    """Sequences of these lengths, with one layer for each count of states."""

    def __init__(self, lengths, states):
        self.lengths, self.states, self.offsets = lengths, tuple(states), offsets_from(lengths)
        self.groups, self.scores = [], []

    def add(self, layer, arity, scores, positions=None):
        """A group. `scores` is a function of (count, shape); `positions(length)` lists the first members."""
        firsts = [positions(n) if positions else range(n - arity + 1) for n in self.lengths]
        tokens = np.array([begin + t for begin, own in zip(self.offsets, firsts) for t in own], np.int32)
        scopes = tokens[:, None] + np.arange(arity, dtype=np.int32)
        self.groups.append(Group((layer,) * arity, scopes, offsets_from(map(len, firsts))))
        self.scores.append(scores(len(scopes), (self.states[layer],) * arity))

    def _sized(self):
        return [
            (scores, len(group.scopes), tuple(self.states[layer] for layer in group.layers))
            for group, scores in zip(self.groups, self.scores)
        ]

    def engine(self):
        return plan_for(Graph(self.states, self.groups))

    def tables(self, dtype):
        return [scores.table(count, shape, dtype) for scores, count, shape in self._sized()]

    def chains(self, layer):
        """Each sequence's (node scores, link scores), with all groups and forms summed."""
        states, size = self.states[layer], self.offsets[-1]
        nodes, links = np.zeros((size, states)), np.zeros((size, states, states))
        for group, (scores, count, shape) in zip(self.groups, self._sized()):
            if group.layers[0] == layer:
                np.add.at(nodes if len(shape) == 1 else links, group.scopes[:, 0], scores.summed(count, shape))
        return [(n, pairs[:-1]) for n, pairs in zip(self.split(nodes), self.split(links))]

    def split(self, by_token):
        return np.split(by_token, self.offsets[1:-1])


def random_batch(seed, lengths, states, links, unary=(), **spread):
    """`links` gives each layer's forms, or None for no links; `unary` those of more groups on the last layer."""
    random, batch = np.random.default_rng(seed), Batch(lengths, states)

    def drawn(forms):
        return lambda count, shape: Scores.random(random, count, shape, forms, **spread)

    for layer in range(len(states)):
        batch.add(layer, 1, drawn("dense"))
    for forms in unary:
        batch.add(len(states) - 1, 1, drawn(forms), lambda n: random.integers(0, n, 3) if n else [])
    for layer, forms in enumerate(links):
        if forms is not None:
            batch.add(layer, 2, drawn(forms))
    return batch


def batch_of(sequences, transitions):
    """These node scores under one shared table."""
    batch = Batch([len(nodes) for nodes in sequences], [len(transitions)])
    batch.add(0, 1, lambda *_: Scores(dense=np.concatenate(sequences)))
    batch.add(0, 2, lambda *_: Scores(shared=transitions))
    return batch


def shape_of(graph, group):
    return tuple(graph.states[layer] for layer in group.layers)
