"""The likelihood of any few instances of a corpus whose features were extracted once."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.features.extraction import Attributes, CliqueFeatures
from gmcrf.labels.evidence import Evidence
from gmcrf.potentials.base import Block, Scorer
from gmcrf.training.objectives.likelihood import TrainingBlock, example

AHEAD = 32  # batches compiled in a row, before a network has pushed that code out of the cache
JITTER = 0.1  # lengths within this fraction of each other may share a batch


def gathered(offsets: Offsets, chosen: Array) -> tuple[Array, Offsets]:
    """The items of the chosen parts of a packed array, and the parts' new offsets."""
    starts = offsets[chosen]
    lengths = offsets[chosen + 1] - starts
    new = offsets_from(lengths)
    return np.arange(new[-1]) + np.repeat(starts - new[:-1], lengths), new


class Minibatches:
    """`graph`, `observed`, `gold` and `amounts`, the instances' weights, describe the whole corpus."""

    def __init__(
        self,
        scorer: Scorer,
        graph: Graph,
        observed: Sequence[CliqueFeatures],
        gold: Sequence[Evidence],
        amounts: Array,
        inference: Inference,
        objective: str,
    ) -> None:
        if graph.clique_groups < len(graph.groups):
            raise ValueError("emitters and the trainer adam work on graphs, not on segments or a parser's charts")
        self._scorer, self._graph, self._observed, self._gold = scorer, graph, observed, gold
        self._amounts, self._inference, self._objective = amounts, inference, objective
        self._lengths = np.diff(graph.groups[0].offsets) * (amounts > 0)
        self.tokens = int(self._lengths.sum())

    def shuffled(self, tokens: int, random: np.random.Generator) -> Iterator[Array]:
        """Each instance once, in batches of about so many tokens, whose instances have about one length."""
        useful = np.flatnonzero(self._lengths)
        order = useful[np.argsort(self._lengths[useful] * random.uniform(1, 1 + JITTER, len(useful)))]
        ends = np.cumsum(self._lengths[order])
        marks = np.linspace(0, self.tokens, max(round(self.tokens / tokens), 1) + 1)[1:-1]
        batches = [batch for batch in np.split(order, ends.searchsorted(marks, side="right")) if len(batch)]
        return (np.sort(batches[i]) for i in random.permutation(len(batches)))

    def epoch(self, tokens: int, random: np.random.Generator) -> Iterator[tuple[Array, TrainingBlock]]:
        """The `shuffled` batches, each with its example."""
        batches = self.shuffled(tokens, random)
        while some := list(islice(batches, AHEAD)):
            yield from [(instances, self.take(instances)) for instances in some]

    def tokens_of(self, instances: Array) -> Array:
        return gathered(self._graph.groups[0].offsets, instances)[0]

    def take(self, instances: Array) -> TrainingBlock:
        states, groups = self._graph.states, self._graph.groups
        parts = [gathered(group.offsets, instances) for group in groups]
        tokens, offsets = parts[0]
        shifts = (groups[0].offsets[instances] - offsets[:-1]).astype(np.int32)
        moved = [
            Group(group.layers, group.scopes[cliques] - np.repeat(shifts, own[1:] - own[:-1])[:, None], own)
            for group, (cliques, own) in zip(groups, parts)
        ]
        designs = self._scorer.compile([_taken(seen, cliques) for seen, (cliques, _) in zip(self._observed, parts)])
        block = Block(plan_for(Graph(states, moved), self._inference), designs)
        return example(block, [known.part(tokens) for known in self._gold], self._amounts[instances], self._objective)

    def evaluate(
        self, taken: TrainingBlock, weights: Array, gradient: Array, added: Sequence[tuple[int, Array]]
    ) -> tuple[float, list[Array]]:
        """The loss, with (layer, scores) `added` to the nodes, and its derivative by each of those scores.

        Its derivative by the weights is left in `gradient`.
        """
        scorer, block, amounts = self._scorer, taken.block, taken.weights
        tables = scorer.tables(block, scorer.prepare(weights))
        for layer, scores in added:
            tables[layer].own()[:, : tables[layer].states] += scores
        with np.errstate(invalid="ignore"):  # the caller checks the loss
            loss = float(taken.gold.residuals(block.plan, tables, amounts) @ amounts)
        running = scorer.start_gradient(gradient)
        scorer.add_gradient(block, running, tables)
        scorer.finish_gradient(running, gradient)
        return loss, [tables[layer].dense[:, : tables[layer].states] for layer, _ in added]


def _taken(observed: CliqueFeatures, cliques: Array) -> CliqueFeatures:
    attributes, vectors, nested = observed
    if attributes is not None:
        items, starts = gathered(attributes.starts, cliques)
        values = None if attributes.values is None else attributes.values[items]
        attributes = Attributes(starts, attributes.ids[items], values)
    vectors = {name: own._replace(row_of=own.row_of[cliques]) for name, own in vectors.items()}
    return CliqueFeatures(attributes, vectors, {number: _nested(own, cliques) for number, own in nested.items()})


def _nested(seen: Any, cliques: Array) -> Any:
    if isinstance(seen, CliqueFeatures):
        return _taken(seen, cliques)
    if not isinstance(seen, np.ndarray):  # an emitter's sequences, of which its trainer takes its own part
        return None
    if seen.ndim > 1:  # a computed table per clique
        return seen[cliques]
    return np.flatnonzero(seen.searchsorted(cliques, side="right") > seen.searchsorted(cliques))  # constrained cliques
