"""From a structure and its corpus to a model without weights, and the blocks that train it."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array, ranges
from gmcrf.data.graph import Graph, cells_of
from gmcrf.data.sequences import Extents, Sequences
from gmcrf.errors import DataError
from gmcrf.features.emitters import emitters_of
from gmcrf.features.extraction import Attributes, CliqueFeatures, Numbering, Vectors
from gmcrf.labels.evidence import Evidence
from gmcrf.model.fit.margins import temperature_for
from gmcrf.model.fit.warm_start import potentials_for
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.base import Block, Keep, Potential
from gmcrf.potentials.counting import Check, FeatureCounter
from gmcrf.potentials.counts import Counts
from gmcrf.structures.base import Structure
from gmcrf.training.objectives.likelihood import TrainingBlock, gold_for


class Gold(NamedTuple):
    """The answers of a corpus."""

    evidence: list[Evidence]  # per layer
    weights: Array  # per sequence, in a unit that gives the positive ones a mean of 1
    unit: float = 1.0

    @property
    def is_partial(self) -> bool:
        return any(layer.mask is not None for layer in self.evidence)


class FeaturizedBlock(NamedTuple):
    """One block: its graph, what its features found, and its gold."""

    sequences: Array  # their numbers in the corpus
    tokens: int
    graph: Graph
    observed: list[CliqueFeatures]
    gold: Gold


class CorpusCounter:
    """A `FeatureCounter` for each template. Count the corpus, ask for the model, and then renumber the blocks."""

    def __init__(self, structure: Structure, steps_by_count: bool = True) -> None:
        self.structure = structure
        members = structure.axes
        self._forbidden = list(map(structure.forbidden, range(len(members))))
        self._counters = [
            FeatureCounter(template.features, members[number], number < len(structure.layers), shape, steps_by_count)
            for number, (template, shape) in enumerate(zip(structure.templates, structure.shapes))
        ]

    def count(
        self, batch: Sequences, gold: Gold, tokens: int, keep: Keep, order: Array | None = None
    ) -> Iterator[FeaturizedBlock]:
        """Extract and count the features, in blocks of about so many `tokens`. `keep` takes the long arrays."""
        structure = self.structure
        extractors = [structure.extractor(t, numbering, grow=True) for t, numbering in enumerate(self.numberings())]
        cut = _cut if order is None else partial(_cut_in_order, order=order)
        for part, sequences, graph, evidence in cut(structure, batch, gold, tokens):
            _check_labels(structure, part, graph, evidence, self._forbidden)
            observed = [extractor.observe(part, group) for extractor, group in zip(extractors, graph.groups)]
            for number, (counter, features, group) in enumerate(zip(self._counters, observed, graph.groups)):
                readings = len(group.scopes) * (2 if structure.templates[number].is_read_twice else 1)
                counter.count(features, readings, structure.gold_cells(graph, number, evidence))
            observed = [_store(features, keep) for features in observed]
            answers = Gold(evidence, gold.weights[sequences])
            yield FeaturizedBlock(batch.first + sequences, part.size, graph, observed, answers)

    def numberings(self) -> list[Numbering]:
        return [counter.numbering for counter in self._counters]

    def counts(self) -> list[Counts]:
        return [counter.counts() for counter in self._counters]

    def add(self, counts: Sequence[Counts]) -> None:
        for counter, more in zip(self._counters, counts):
            counter.add(more)

    def model(
        self,
        batch: Sequences,
        pairs: str | int,
        min_count: int,
        check: Check = lambda _: None,
        earlier: FittedModel | None = None,
        hidden: Collection[str] = (),
    ) -> tuple[FittedModel, Array]:
        """The model that the counts call for, with weights of zero; and a step size for each weight."""
        structure, least = self.structure, 1 if isinstance(pairs, str) else pairs
        potentials: list[list[Potential]] = []
        step_sizes = [np.empty(0, np.float32)]
        for t, (counter, template) in enumerate(zip(self._counters, structure.templates)):
            has_all = pairs in ("all", "all-states" if t < len(structure.layers) else "all-transitions")
            has_all |= any(name in hidden for name in template.layers)  # no pair of theirs is ever seen
            made = counter.potentials(has_all, min_count, self._forbidden[t], template.symmetric, check, least)
            for number, emitter in emitters_of(template.name, template.features).items():
                cells, before = math.prod(structure.shapes[t]), potentials_for(template, earlier)
                potential = emitter.potential(number, batch, template.scopes.arity, cells, before)
                made.append((potential, np.ones(potential.size, np.float32)))
            potentials.append([potential for potential, _ in made])
            step_sizes += [steps for _, steps in made]
        steps = np.concatenate(step_sizes)
        return FittedModel(structure, potentials, np.zeros(len(steps), np.float32), temperature_for(structure)), steps

    def renumber(self, block: FeaturizedBlock) -> FeaturizedBlock:
        """Give a block's attributes the numbers that they have in the model."""
        return block._replace(observed=[c.renumber(features) for c, features in zip(self._counters, block.observed)])


Cut = Iterator[tuple[Sequences, Array, Graph, list[Evidence]]]  # each block, its sequences' numbers, graph and gold


def _cut(structure: Structure, batch: Sequences, gold: Gold, tokens: int) -> Cut:
    offsets = [layer.extents_of(batch).offsets for layer in structure.layers]
    for part in batch.blocks(tokens):
        begin, end = part.first - batch.first, part.first - batch.first + len(part)
        evidence = [layer.part(slice(bounds[begin], bounds[end])) for layer, bounds in zip(gold.evidence, offsets)]
        yield part, np.arange(begin, end), structure.graph(part), evidence


def _cut_in_order(structure: Structure, batch: Sequences, gold: Gold, tokens: int, order: Array) -> Cut:
    """Cut the corpus in another order than its own. Errors still name each place as the corpus does."""
    for part in batch.take(order).blocks(tokens):
        sequences = order[part.first :][: len(part)]
        evidence = []
        for layer, known, states in zip(structure.layers, gold.evidence, structure.states):
            corpus = layer.extents_of(batch)
            starts, ends = corpus.offsets[sequences], corpus.offsets[sequences + 1]
            layer.tokens_of(part).place = partial(_place, corpus, ranges(starts, ends - starts))  # type: ignore[method-assign]
            evidence.append(_concatenate(list(map(known.part, map(slice, starts, ends))), states))
        try:
            graph = structure.graph(part)
        except DataError:
            for i in sequences.tolist():
                structure.graph(batch.part(i, i + 1))
            raise
        yield part, sequences, graph, evidence


def _place(batch: Extents, tokens: Array, token: int) -> str:
    return batch.place(tokens[token])


def _concatenate(parts: list[Evidence], states: int) -> Evidence:
    is_full = all(part.mask is None for part in parts)
    mask = None if is_full else np.concatenate([part.allowed(states) for part in parts])
    return Evidence(np.concatenate([part.values for part in parts]), mask)


def _store(observed: Any, keep: Keep) -> Any:
    """Pass every array of what was extracted through `keep`."""
    if not isinstance(observed, CliqueFeatures):
        return keep(observed) if isinstance(observed, np.ndarray) else observed
    attributes, vectors, nested = observed
    return observed._replace(
        attributes=attributes and Attributes._make(_store(array, keep) for array in attributes),
        vectors={name: Vectors._make(map(keep, arrays)) for name, arrays in vectors.items()},
        nested={number: _store(inner, keep) for number, inner in nested.items()},
    )


def block_compiler(fitted: FittedModel, objective: str, keep: Keep) -> Callable[[FeaturizedBlock], TrainingBlock]:
    """A function that compiles blocks whose attributes have the model's numbers."""
    scorer, structure = fitted.scorer, fitted.structure
    blank = scorer.prepare(fitted.weights)
    may_forbid = any(potential.may_forbid for _, potential in scorer.members)

    def compile_block(featurized: FeaturizedBlock) -> TrainingBlock:
        sequences, tokens, graph, observed, gold = featurized
        block = Block(structure.plan(graph).fresh(warm=True), scorer.compile(observed))
        for (_, potential), design in zip(scorer.members, block.designs):
            potential.store(design, keep)
        loss = gold_for(block.plan, gold.evidence, objective)
        compiled = TrainingBlock(block, loss, gold.weights, gold.evidence, tokens)
        if may_forbid or (structure.may_refuse_gold and gold.is_partial):
            refused = sequences[compiled.impossible(scorer.tables(block, blank))]
            if len(refused):
                raise DataError(f"sequence {refused[0]}: no labelling fits both its labels and the constraints")
        return compiled

    return compile_block


def even_share(size: int, most: int, threads: int) -> int:
    """A block size that gives each thread as many blocks, unless the corpus is too small to share."""
    threads = max(1, min(threads, size // (most // 4)))
    return -(-size // (threads * -(-size // (most * threads))))


def _check_labels(
    structure: Structure, batch: Sequences, graph: Graph, evidence: list[Evidence], forbidden: list[Array]
) -> None:
    if any(layer.mask is not None for layer in evidence):
        return
    labelling = [layer.values for layer in evidence]
    for template, group, cells in zip(structure.templates, graph.groups, forbidden):
        if cells.any() and len(refused := np.flatnonzero(cells.ravel()[cells_of(group, labelling, cells.shape)])):
            scope = group.scopes[refused[0]]
            labels = [structure.layers[k].by_state[labelling[k][v]] for k, v in zip(group.layers, scope)]
            place = structure.layers[group.layers[-1]].tokens_of(batch).place(scope[-1])
            raise DataError(f"{place}: {template.name} forbids the gold labels {labels}")
