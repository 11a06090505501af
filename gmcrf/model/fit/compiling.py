"""From a structure and its corpus to a network without weights, and the examples that train it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, cells_of
from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError
from gmcrf.features.extraction import Attributes, CliqueFeatures, Numbering, Vectors
from gmcrf.labels.evidence import Evidence
from gmcrf.model.fit.emitting import emitter_potentials
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.base import Block
from gmcrf.potentials.constraints import Constraint
from gmcrf.potentials.counting import Check, Counts, FeatureCounter
from gmcrf.potentials.tied import ComputedWeight
from gmcrf.structures.base import Structure
from gmcrf.threads import each
from gmcrf.training.objectives.likelihood import TrainingBlock, example

Keep = Callable[[Array], Array]


class Gold(NamedTuple):
    known: list[Evidence]  # per layer
    weights: Array  # per sequence


class FeaturizedBlock(NamedTuple):
    """One block: its graph, what its features found, and its gold."""

    first: int  # the number of its first sequence
    graph: Graph
    observed: list[CliqueFeatures]
    known: list[Evidence]
    weights: Array


def _kept(observed: Any, keep: Keep) -> Any:
    if not isinstance(observed, CliqueFeatures):
        return keep(observed) if isinstance(observed, np.ndarray) else observed
    attributes, vectors, nested = observed
    return observed._replace(
        attributes=attributes and Attributes._make(_kept(array, keep) for array in attributes),
        vectors={name: Vectors._make(map(keep, own)) for name, own in vectors.items()},
        nested={number: _kept(inner, keep) for number, inner in nested.items()},
    )


class CorpusCounter:
    """A census of each template. Count the corpus, ask for the network, and then renumber the blocks."""

    def __init__(self, structure: Structure, steps_by_count: bool = True) -> None:
        self.structure = structure
        members = structure.axes
        self._forbidden = list(map(structure.forbidden, range(len(members))))
        self._censuses = [
            FeatureCounter(template.features, members[number], number < len(structure.layers), shape, steps_by_count)
            for number, (template, shape) in enumerate(zip(structure.templates, structure.shapes))
        ]

    def count(self, batch: Sequences, gold: Gold, tokens: int, keep: Keep) -> Iterator[FeaturizedBlock]:
        """In blocks of about so many `tokens`. `keep` takes charge of the long arrays."""
        structure = self.structure
        extractors = [structure.extractor(t, own, grow=True) for t, own in enumerate(self.numberings())]
        for part in batch.blocks(tokens):
            known = [layer.part(batch.tokens_of(part)) for layer in gold.known]
            graph = structure.graph(part)
            _check_labels(structure, part, graph, known, self._forbidden)
            observed = [extractor.observe(part, group) for extractor, group in zip(extractors, graph.groups)]
            for number, (census, own, group) in enumerate(zip(self._censuses, observed, graph.groups)):
                census.count(own, len(group.scopes), structure.gold_cells(graph, number, known))
            weights = gold.weights[part.first - batch.first :][: len(part)]
            yield FeaturizedBlock(part.first, graph, [_kept(own, keep) for own in observed], known, weights)

    def numberings(self) -> list[Numbering]:
        return [census.numbering for census in self._censuses]

    def counts(self) -> list[Counts]:
        return [census.counts() for census in self._censuses]

    def add(self, counts: Sequence[Counts | None]) -> None:
        for census, own in zip(self._censuses, counts):
            if own is not None:
                census.add(own)

    def network(
        self,
        batch: Sequences,
        pairs: str | int,
        min_count: int,
        check: Check = lambda _: None,
        earlier: FittedModel | None = None,
    ) -> tuple[FittedModel, Array]:
        """With weights of zero, and a step size for each."""
        found = []
        for number, (census, template) in enumerate(zip(self._censuses, self.structure.templates)):
            has_all = pairs in ("all", "all-states" if number < len(self.structure.layers) else "all-transitions")
            least = 1 if isinstance(pairs, str) else pairs
            found.append(
                census.potentials(has_all, min_count, self._forbidden[number], template.symmetric, check, least)
            )
            found[-1] += emitter_potentials(template, batch, self.structure.shapes[number][-1], earlier)
        step_sizes = np.concatenate([np.empty(0, np.float32), *(steps for own in found for _, steps in own)])
        potentials = [[potential for potential, _ in own] for own in found]
        return FittedModel(self.structure, potentials, np.zeros(len(step_sizes), np.float32)), step_sizes

    def renumbered(self, seen: FeaturizedBlock) -> FeaturizedBlock:
        return seen._replace(observed=[census.renumbered(own) for census, own in zip(self._censuses, seen.observed)])


def example_maker(fitted: FittedModel, objective: str, keep: Keep) -> Callable[[FeaturizedBlock], TrainingBlock]:
    """Compiles blocks whose attributes have the network's numbers."""
    scorer, structure = fitted.scorer, fitted.structure
    blank = scorer.prepare(fitted.weights)
    computed = any(isinstance(one, ComputedWeight | Constraint) for own in fitted.potentials for one in own)

    def make(seen: FeaturizedBlock) -> TrainingBlock:
        block = Block(structure.plan(seen.graph).fresh(warm=True), scorer.compile(seen.observed))
        for design in block.designs:
            if hasattr(design, "move"):
                design.move(keep)
        made = example(block, seen.known, seen.weights, objective)
        if computed or (structure.may_refuse_gold and any(layer.mask is not None for layer in seen.known)):
            with np.errstate(invalid="ignore"):
                losses = made.gold.residuals(block.plan, scorer.tables(block, blank), seen.weights)
            for i in np.flatnonzero(~np.isfinite(losses)):
                raise DataError(f"sequence {seen.first + i}: no labelling fits both its labels and the constraints")
        return made

    return make


def used_up(work: Callable[[FeaturizedBlock], TrainingBlock], blocks: list[Any], threads: int) -> list[TrainingBlock]:
    """Each block leaves the list as its example is made, so that the corpus is never held twice."""

    def take(number: int) -> TrainingBlock:
        seen, blocks[number] = blocks[number], None
        return work(seen)

    return each(take, range(len(blocks)), threads)


def even_share(size: int, most: int, threads: int) -> int:
    """A block size that gives each thread as many blocks, unless the corpus is too small to share."""
    threads = max(1, min(threads, size // (most // 4)))
    return -(-size // (threads * -(-size // (most * threads))))


def _check_labels(
    structure: Structure, batch: Sequences, graph: Graph, known: list[Evidence], forbidden: list[Array]
) -> None:
    if any(layer.mask is not None for layer in known):
        return
    labelling = [layer.values for layer in known]
    for template, group, cells in zip(structure.templates, graph.groups, forbidden):
        for clique in np.flatnonzero(cells.ravel()[cells_of(group, labelling, cells.shape)]) if cells.any() else ():
            scope = group.scopes[clique]
            labels = [structure.layers[k].by_state[labelling[k][v]] for k, v in zip(group.layers, scope)]
            raise DataError(f"{batch.place(scope[-1])}: {template.name} forbids the gold labels {labels}")
