"""A fitted model: labels, templates, potentials and weights. It turns inputs into graphs and scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np

from gmcrf.data.array_inputs import ArrayForm, ArrayInputs
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.engines.inference import Inference
from gmcrf.errors import DataError
from gmcrf.features.extraction import CliqueFeatures, Extractor, Numbering
from gmcrf.labels.spans import SpanReader
from gmcrf.model.array_distribution import ArrayDistribution
from gmcrf.potentials.base import Block, Cached, Potential, Scorer
from gmcrf.potentials.both_ways import read_both_ways
from gmcrf.potentials.candidates import Shortlists
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.parts import PartWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.potentials.tied import TiedWeights
from gmcrf.structures.base import Structure
from gmcrf.structures.distribution import Distribution, ScoreBlock
from gmcrf.structures.graph.structure import GraphStructure
from gmcrf.structures.packed import PackedDistribution

KEPT_BLOCKS = 256  # of about half a megabyte each
COLDEST, HOTTEST = 1 / 256, 256  # temperatures


class Weight(NamedTuple):
    """What one feature of a template adds to the score of these labels, which are of these layers."""

    template: str
    feature: str
    labels: tuple[Any, ...]
    value: float
    layers: tuple[str, ...]


def labels_of(structure: Structure, template: int, potential: Potential, cells: Array) -> Iterator[tuple[Any, ...]]:
    """Name the states, or the part of labels, that each of a potential's cells scores."""
    names, shape = [axis.state_names for axis in structure.axes[template]], structure.shapes[template]
    if isinstance(potential, PartWeights):
        names, shape = [names[0] + potential.part_names], potential.row_shape
    by_member = np.unravel_index(cells, shape)
    return zip(*(map(of_member.__getitem__, states.tolist()) for of_member, states in zip(names, by_member)))


def _check_word(token: Any, place: str) -> None:
    """Refuse a token whose first column, which a model of words would read, is no word."""
    if isinstance(token, list):
        raise DataError(f"{place} is a list, but the model reads words; are the lists nested too deep?")
    is_row = isinstance(token, tuple) or getattr(token, "ndim", 0) > 0
    if is_row and len(token) and not isinstance(token[0], str | None):
        raise DataError(f"{place} is {token!r:.40}, but the model reads words; give each token's word alone")


def check_words(structure: Structure, batch: Sequences) -> None:
    """Refuse tokens that a model of words cannot read."""
    if structure.on_words and type(batch) is TokenLists and batch.size and type(batch.tokens[0]) is not str:
        _check_word(batch.tokens[0], batch.place(0))


def _numbering(potentials: list[Potential], features: Sequence[Any]) -> Numbering:
    vocabulary = next((p.vocabulary for p in potentials if isinstance(p, SparseWeights)), None)
    sizes = {p.name: p.dimensions for p in potentials if isinstance(p, DenseWeights)}
    nested = {
        n: _numbering([p.inner for p in potentials if isinstance(p, TiedWeights) and p.number == n], feature.times)
        for n, feature in enumerate(features)
        if hasattr(feature, "times")
    }
    nested |= {p.number: Numbering(p.vocabulary) for p in potentials if isinstance(p, Shortlists)}
    return Numbering(vocabulary, sizes, nested)


@dataclass(eq=False)
class FittedModel(Cached):
    """A structure with its potentials and their weights."""

    structure: Structure
    potentials: list[list[Potential]]  # per template
    weights: Array  # float32: each potential's in turn
    temperature: float = 1.0  # divides every score in prediction; calibration sets it

    @cached_property
    def scorer(self) -> Scorer:
        groups = zip(self.structure.templates, self.structure.shapes, self.potentials)
        potentials = [
            [read_both_ways(potential, shape) for potential in listed] if template.is_read_twice else listed
            for template, shape, listed in groups
        ]
        return Scorer(self.structure.shapes, potentials)

    @cached_property
    def _prepared(self) -> list[Any]:
        return self.scorer.prepare(self.tempered_weights())

    def tempered_weights(self) -> Array:
        """The weights that give the same probabilities with no temperature."""
        if self.temperature == 1:
            return self.weights
        potentials = (potential for of_template in self.potentials for potential in of_template)
        shares = (self.weights[share] for share in self.scorer.slices)
        return np.concatenate([p.scale(share, 1 / self.temperature) for p, share in zip(potentials, shares)])

    @property
    def arrays(self) -> ArrayForm | None:
        """The form of the arrays that it was fitted on, if they were images, networks or multi-label rows."""
        return self.structure.arrays if isinstance(self.structure, GraphStructure) else None

    def numberings(self) -> list[Numbering]:
        return [
            _numbering(potentials, template.features)
            for potentials, template in zip(self.potentials, self.structure.templates)
        ]

    @cached_property
    def _extractors(self) -> list[Extractor]:
        return [
            self.structure.extractor(number, numbering, grow=False)
            for number, numbering in enumerate(self.numberings())
        ]

    @cached_property
    def span_readers(self) -> list[SpanReader]:
        return [SpanReader(layer) for layer in self.structure.layers]

    def observe(self, batch: Sequences) -> tuple[Graph, list[CliqueFeatures]]:
        check_words(self.structure, batch)
        graph = self.structure.graph(batch)
        return graph, [extractor.observe(batch, group) for extractor, group in zip(self._extractors, graph.groups)]

    def compile(self, batch: Sequences, inference: Inference | None = None) -> Block:
        """Extract a batch's features, and plan its inference."""
        graph, observed = self.observe(batch)
        structure = self.structure if inference is None else replace(self.structure, inference=inference)
        return Block(structure.plan(graph), self.scorer.compile(observed))

    def score(
        self, batch: Sequences, one_question: bool = False, inference: Inference | None = None
    ) -> PackedDistribution:
        """The distribution of a batch, as one block."""
        block = self.compile(batch, inference)
        tables = self.scorer.tables(block, self._prepared)
        return PackedDistribution(block.plan, tables, self.structure.layers, batch, one_question)

    def blocks(self, batch: Sequences, keep: bool = False, inference: Inference | None = None) -> list[ScoreBlock]:
        """For each block of a batch, the function that scores it.

        Each question scores the blocks afresh, unless their scores are to be kept and are few enough.
        """
        parts = batch.blocks(self.structure.block_tokens)
        keep = keep and len(parts) <= KEPT_BLOCKS
        blocks: list[ScoreBlock] = [partial(self.score, part, not keep, inference) for part in parts]
        return list(map(cache, blocks)) if keep else blocks

    def distribution(
        self, batch: Sequences, threads: int = 1, keep: bool = False, inference: Inference | None = None
    ) -> Distribution:
        """The distribution of a batch, block by block."""
        blocks = self.blocks(batch, keep, inference)
        if isinstance(batch, ArrayInputs):
            return ArrayDistribution(self.structure.layers, blocks, batch, threads)
        return Distribution(self.structure.layers, blocks, batch, threads)

    def without_zeros(self) -> Self:
        return self.kept(self.weights != 0)

    def kept(self, chosen: Array) -> Self:
        """With only the weights that the mask chooses."""
        if chosen.all():
            return self
        shares = iter(self.scorer.slices)
        potentials = [
            [potential.kept(chosen[next(shares)]) for potential in of_template] for of_template in self.potentials
        ]
        return replace(self, potentials=potentials, weights=self.weights[chosen])

    def shares(self, template: int, weights: Array) -> list[tuple[Potential, Array]]:
        """One template's potentials, each with its part of these weights."""
        slices = self.scorer.slices[sum(map(len, self.potentials[:template])) :]
        return [(potential, weights[share]) for potential, share in zip(self.potentials[template], slices)]

    def list_weights(self, template: int, strongest: int | None = None, shared_only: bool = False) -> Iterator[Weight]:
        """One template's weights; or, of each of its potentials, the `strongest` of largest size."""
        structure = self.structure
        cliques = structure.templates[template]
        for potential, values in self.shares(template, self.weights):
            if shared_only and not isinstance(potential, SharedWeights):
                continue
            names, owners, cells = potential.describe(cliques.features)
            values = values[: len(owners)]  # an emitter describes none
            chosen = slice(None) if strongest is None else np.argsort(-np.abs(values))[:strongest]
            tuples = repeat(()) if cells is None else labels_of(structure, template, potential, cells[chosen])
            for owner, members, value in zip(owners[chosen].tolist(), tuples, values[chosen].tolist()):
                yield Weight(cliques.name, names[owner], members, value, cliques.layers)
