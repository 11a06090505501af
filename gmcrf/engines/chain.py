"""Exact inference where each layer is a chain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.scopes import is_chain
from gmcrf._kernels.tables import Table, fold, unfold
from gmcrf.data.arrays import Array, Offsets, best_pairs, offsets_from, ranges
from gmcrf.data.graph import Graph, Labelling
from gmcrf.engines.base import Engine, Query
from gmcrf.engines.noise import uniforms
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables
from gmcrf.engines.transitions import MANY_STATES, in_float64, sparse_transitions

if TYPE_CHECKING:
    from numpy.random import Generator

Chains = tuple[Table, Table, Offsets]  # what the kernels take: one layer's node table, link table and offsets


@dataclass(frozen=True)
class ForwardBackward(Engine):
    """Forward-backward and Viterbi, for graphs in which each variable is joined only to the next."""

    name = "chain"
    exact = True
    queries = Query.ALL

    def plan_whole(self, graph: Graph) -> "ChainPlan | None":
        return ChainPlan.of(graph)

    def refusal(self, graph: Graph, parts: Array) -> str:
        return "the chain engine needs each variable joined to the next, in order, and nothing else"


class ChainPlan(Plan):
    """Layers are independent, so their results add up.

    `links` gives, for a layer, the group that joins each token to the next. `folds` gives each other group,
    such as start scores, the node or link that each of its cliques is added to.
    """

    name = "chain"

    def __init__(self, graph: Graph, links: dict[int, int], folds: dict[int, Array]) -> None:
        self.graph = graph
        self._links, self._folds = links, folds

    @classmethod
    def of(cls, graph: Graph) -> Self | None:
        """None unless every clique is one token, or a token and the next."""
        groups = graph.groups
        links: dict[int, int] = {}
        folds, pieces = {}, []
        for number in range(len(graph.states), len(groups)):
            layers, scopes, _ = groups[number]
            layer = layers[0]
            if len(layers) == 1:
                folds[number] = scopes
            elif layers != (layer, layer):
                return None
            elif layer not in links and is_chain(scopes, groups[layer].offsets):
                links[layer] = number
            else:
                pieces.append(number)
        for number in pieces:
            (layer, _), scopes, offsets = groups[number]
            # Without a whole chain, pieces of one make a forest, which keeps their tables shared.
            if layer not in links or not (scopes[:, 1] == scopes[:, 0] + 1).all():
                return None
            chains_so_far = np.cumsum(np.diff(groups[layer].offsets) > 0, dtype=np.int32)
            folds[number] = scopes[:, 1] - np.repeat(chains_so_far, np.diff(offsets))
        return cls(graph, links, folds)

    def _chains(self, tables: Tables) -> list[Chains]:
        states, groups = self.graph.states, self.graph.groups
        chains = []
        for layer, size in enumerate(states):
            nodes, offsets = tables[layer], groups[layer].offsets
            if layer in self._links:
                links = tables[self._links[layer]]
            else:
                count = nodes.count - np.count_nonzero(np.diff(offsets))
                links = Table(count, (size, size), nodes.width, nodes.is_double)
            chains.append((nodes, links, offsets))
        if self._folds:
            self._each_fold(fold, tables, chains)
        return chains

    def _each_fold(self, kernel: Callable[[Table, Array, Table], None], tables: Tables, chains: list[Chains]) -> None:
        for number, places in self._folds.items():
            layers = self.graph.groups[number].layers
            nodes, links, _ = chains[layers[0]]
            kernel(tables[number], places, nodes if len(layers) == 1 else links)

    def _sum(self, chains: list[Chains], weights: Array | None, overwrite: bool) -> Array:
        total: Any = 0.0
        for chain in chains:
            total = total + _sums(chain, weights, overwrite)
        return total

    def log_partition(self, tables: Tables) -> Array:
        return self._sum(self._chains(tables), None, overwrite=False)

    def marginals(self, tables: Tables, weights: Array | None = None) -> Array:
        chains = self._chains(tables)
        log_z = self._sum(chains, weights, overwrite=True)
        self._each_fold(unfold, tables, chains)
        return log_z

    def best(self, tables: Tables) -> tuple[Labelling, Array]:
        labelling = []
        total: Any = None
        for chain in self._chains(tables):
            if (transitions := sparse_transitions(*chain, for_max=True)) is None:
                states, scores = _kernels.viterbi.best(*chain)
            else:
                states, scores, _ = _kernels.sparse_viterbi.best(*chain, transitions)
            labelling.append(states)
            total = scores if total is None else total + scores
        return labelling, total

    def n_best(self, tables: Tables, n: int) -> list[tuple[Labelling, Array]]:
        ranked = []
        for (states, scores), *others in zip(*(_n_best(chain, n) for chain in self._chains(tables))):
            labelling = [states]
            for more_states, more_scores in others:
                old, new = best_pairs(scores, more_scores, n)
                labelling = [*(layer[old] for layer in labelling), more_states[new]]
                scores = scores[old] + more_scores[new]
            ranked.append((labelling, scores))
        return ranked

    def sample(self, tables: Tables, n: int, random: "Generator") -> Labelling:
        return [
            _kernels.log_chain.sample(nodes, links, offsets, uniforms(random, n, nodes.count))
            for nodes, links, offsets in self._chains(tables)
        ]

    def entropy(self, tables: Tables) -> Array:
        return np.sum([_kernels.log_chain.entropy(*chain) for chain in self._chains(tables)], axis=0)

    def windows(self, tables: Tables, layer: int, starts: Array, bounds: Offsets, allowed: Array) -> Array:
        nodes, links, offsets = self._chains(tables)[layer]
        smoothed, filtered = nodes.copy(), Table(nodes.count, nodes.shape, nodes.width, nodes.is_double)
        log_z, _ = _scaled_sums((smoothed, links, offsets), None, True, filtered)
        return _kernels.log_chain.windows(nodes, links, offsets, starts, bounds, allowed, filtered, smoothed, log_z)


def _sums(chain: Chains, weights: Array | None, overwrite: bool) -> Array:
    """Chains whose scores are too far apart are redone in log space. That costs an exponential for every pair of
    states, so with many states float64 is tried first.
    """
    nodes, links, offsets = chain
    log_z, is_unsure = _scaled_sums(chain, weights, overwrite)
    if not is_unsure:
        return log_z
    if nodes.is_double or nodes.states < MANY_STATES or links.dense is not None or links.scales is not None:
        _kernels.log_chain.marginals(*chain, weights, overwrite, log_z)
        return log_z
    unsure, lengths = np.isnan(log_z), np.diff(offsets)
    tokens, pairs = unsure.repeat(lengths), unsure.repeat(np.maximum(lengths - 1, 0))
    wide_nodes = Table(np.count_nonzero(tokens), nodes.shape, nodes.width, True)
    wide_links = Table(np.count_nonzero(pairs), links.shape, links.width, True)
    wide_nodes.own()[:] = nodes.dense[tokens]
    if links.shared is not None:
        wide_links.set_shared(in_float64(links.shared))
    if overwrite and links.totals is not None:
        wide_links.set_totals(links.totals)
    if links.values is not None:
        counts = np.diff(links.starts)[pairs]
        entries = ranges(links.starts[:-1][pairs], counts)
        wide_links.set_sparse(offsets_from(counts), links.cells[entries], links.values[entries].astype(np.float64))
    wide = wide_nodes, wide_links, offsets_from(lengths[unsure])
    log_z[unsure] = _sums(wide, None if weights is None else weights[unsure], overwrite)
    if overwrite:
        nodes.dense[tokens] = wide_nodes.dense
        if links.values is not None:
            links.values[entries] = wide_links.values
    return log_z


def _scaled_sums(chain: Chains, weights: Array | None, overwrite: bool, filtered: Any = None) -> tuple[Array, bool]:
    transitions = sparse_transitions(*chain, with_totals=overwrite and filtered is None)
    if transitions is None:
        return _kernels.forward_backward.marginals(*chain, weights, overwrite, filtered)
    return _kernels.sparse_sums.marginals(*chain, transitions, weights, overwrite, filtered)


def _n_best(chain: Chains, n: int) -> list[tuple[Array, Array]]:
    transitions = sparse_transitions(*chain, for_max=True)
    forward_pass = () if transitions is None else _kernels.sparse_viterbi.best(*chain, transitions)[1:]
    return _kernels.viterbi.n_best(*chain, n, *forward_pass)
