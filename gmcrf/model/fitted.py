"""A fitted model: labels, templates, potentials and weights. It turns inputs into graphs and scores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Group
from gmcrf.data.scopes import Listed, Runs
from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.engines.base import Inference
from gmcrf.engines.inference import plan_for
from gmcrf.engines.plan import Plan, Tables
from gmcrf.engines.transitions import side_by_side
from gmcrf.errors import DataError
from gmcrf.features.extraction import CliqueFeatures, Extractor, Numbering
from gmcrf.features.fields import constants
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.labels.spans import SpanReader
from gmcrf.potentials.base import Block, Cached, Potential, Scorer, Shape
from gmcrf.potentials.candidates import Shortlists
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.potentials.tied import TiedWeights
from gmcrf.structures.cliques import Cliques

BLOCK_CELLS = 1 << 17  # scores of one block, which stay in a core's cache
BLOCK_TOKENS = (256, 8192)  # at least enough to dwarf Python's share of the work


class Weight(NamedTuple):
    """What one feature of a template adds to the score of these labels, which are of these layers."""

    template: str
    feature: str
    labels: tuple[Any, ...]
    value: float
    layers: tuple[str, ...]


@dataclass(eq=False)
class Structure:
    """Layers and templates. The first templates are the layers' nodes, so template g gives group g."""

    layers: list[Labels]
    templates: list[Cliques]
    on_words: bool  # whether the training tokens were plain words
    on_documents: bool  # whether the training sequences were documents of sentences
    inference: Inference

    @cached_property
    def states(self) -> tuple[int, ...]:
        return tuple(len(layer.label_of) for layer in self.layers)

    @cached_property
    def members(self) -> list[tuple[int, ...]]:
        """Per template, the number of each member's layer."""
        names = [layer.name for layer in self.layers]
        return [tuple(map(names.index, template.layers)) for template in self.templates]

    @cached_property
    def axes(self) -> list[list[Labels]]:
        """Per template, the labels along each axis of its table."""
        return [[self.layers[layer] for layer in layers] for layers in self.members]

    @cached_property
    def shapes(self) -> list[Shape]:
        return [tuple(len(axis.label_of) for axis in axes) for axes in self.axes]

    @cached_property
    def block_tokens(self) -> int:
        cells = sum(
            math.prod(shape)
            for shape, template in zip(self.shapes, self.templates)
            if len(shape) == 1 or len(constants(template.features)) < len(template.features)
            if len(shape) > 1 or template.scopes == Runs(1)
        )
        return min(max(BLOCK_CELLS // cells, BLOCK_TOKENS[0], side_by_side(self.shapes, cells)), BLOCK_TOKENS[1])

    def extractor(self, template: int, numbering: Numbering, grow: bool) -> Extractor:
        layers = self.axes[template]
        return Extractor(self.templates[template].features, layers, template < len(self.layers), numbering, grow)

    def graph(self, batch: Sequences) -> Graph:
        groups = []
        for template, layers in zip(self.templates, self.members):
            groups.append(Group(layers, *template.scopes.of(batch)))
            if type(template.scopes) is Listed:
                _check_members(template, groups[-1], batch)
        return Graph(self.states, groups)

    def gold_cells(self, graph: Graph, group: Group, known: list[Evidence]) -> tuple[Array, Array, Array]:
        from gmcrf.potentials.counting import gold_cells

        return gold_cells(group, known, graph.shape(group))


def _check_members(template: Cliques, group: Group, batch: Sequences) -> None:
    for one, other in combinations(range(len(group.layers)), 2):
        if group.layers[one] == group.layers[other]:
            for token in group.scopes[group.scopes[:, one] == group.scopes[:, other], one]:
                raise DataError(f"{batch.place(token)}: a clique of {template.name} has this variable twice")


def _check_word(token: Any, place: str) -> None:
    """Refuse a token whose first column, which a model of words would read, is no word."""
    if isinstance(token, list):
        raise DataError(f"{place} is a list, but the model reads words; are the lists nested too deep?")
    is_row = isinstance(token, tuple) or getattr(token, "ndim", 0) > 0
    if is_row and len(token) and not isinstance(token[0], str | None):
        raise DataError(f"{place} is {token!r:.40}, but the model reads words; give each token's word alone")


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
    structure: Structure
    potentials: list[list[Potential]]  # per template
    weights: Array  # float32: each potential's in turn

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.structure.shapes, self.potentials)

    @cached_property
    def _prepared(self) -> list[Any]:
        return self.scorer.prepare(self.weights)

    def numberings(self) -> list[Numbering]:
        return [_numbering(own, template.features) for own, template in zip(self.potentials, self.structure.templates)]

    @cached_property
    def _extractors(self) -> list[Extractor]:
        return [self.structure.extractor(number, own, grow=False) for number, own in enumerate(self.numberings())]

    @cached_property
    def span_readers(self) -> list[SpanReader]:
        return [SpanReader(layer) for layer in self.structure.layers]

    def observed(self, batch: Sequences) -> tuple[Graph, list[CliqueFeatures]]:
        if self.structure.on_words and type(batch) is TokenLists and batch.size and type(batch.tokens[0]) is not str:
            _check_word(batch.tokens[0], batch.place(0))
        graph = self.structure.graph(batch)
        return graph, [extractor.observe(batch, group) for extractor, group in zip(self._extractors, graph.groups)]

    def compile(self, batch: Sequences) -> Block:
        graph, observed = self.observed(batch)
        return Block(plan_for(graph, self.structure.inference), self.scorer.compile(observed))

    def scored(self, batch: Sequences) -> tuple[Plan, Tables]:
        block = self.compile(batch)
        return block.engine, self.scorer.tables(block, self._prepared)

    def without_zeros(self) -> Self:
        return self.kept(self.weights != 0)

    def kept(self, chosen: Array) -> Self:
        """With only the weights that the mask chooses."""
        if chosen.all():
            return self
        shares = iter(self.scorer.slices)
        potentials = [[potential.kept(chosen[next(shares)]) for potential in own] for own in self.potentials]
        return replace(self, potentials=potentials, weights=self.weights[chosen])

    def shares(self, template: int, weights: Array) -> list[tuple[Potential, Array]]:
        """One template's potentials, each with its part of these weights."""
        slices = self.scorer.slices[sum(map(len, self.potentials[:template])) :]
        return [(potential, weights[share]) for potential, share in zip(self.potentials[template], slices)]

    def listed(self, template: int, strongest: int | None = None, shared_only: bool = False) -> Iterator[Weight]:
        """One template's weights; or, of each of its potentials, the `strongest` of largest size."""
        structure = self.structure
        cliques, shape = structure.templates[template], structure.shapes[template]
        for potential, values in self.shares(template, self.weights):
            if shared_only and not isinstance(potential, SharedWeights):
                continue
            names, owners, cells = potential.described(cliques.features)
            values = values[: len(owners)]  # an emitter describes none
            chosen = slice(None) if strongest is None else np.argsort(-np.abs(values))[:strongest]
            by_member = () if cells is None else np.unravel_index(cells[chosen], shape)
            labels = [
                map(axis.state_names.__getitem__, states.tolist())
                for axis, states in zip(structure.axes[template], by_member)
            ]
            tuples = zip(*labels) if labels else repeat(())
            for owner, members, value in zip(owners[chosen].tolist(), tuples, values[chosen].tolist()):
                yield Weight(cliques.name, names[owner], members, value, cliques.layers)
