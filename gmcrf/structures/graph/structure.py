"""A label for each token of each layer, scored by cliques."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from gmcrf.data.array_inputs import ArrayForm, ArrayInputs
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph, Group, both_directions
from gmcrf.data.layer_tokens import LayerTokens
from gmcrf.data.scopes import Boundary, Listed, Runs, Same, Scopes
from gmcrf.data.sequences import Sequences
from gmcrf.engines.inference import plan_for
from gmcrf.engines.plan import Plan
from gmcrf.engines.transitions import side_by_side
from gmcrf.errors import DataError
from gmcrf.features.extraction import Extractor, Numbering
from gmcrf.features.fields import constants
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.structures.base import GoldCells, Metric, Options, Question, Structure
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.graph.templates import Repeats

BLOCK_CELLS = 1 << 17  # scores of one block, which stay in a core's cache
BLOCK_TOKENS = (256, 8192)  # at least enough to dwarf Python's share of the work


@dataclass(eq=False)
class GraphStructure(Structure):
    """Chains, trees, skip-chains and users' own graphs. The graph's shape picks the engine."""

    arrays: ArrayForm | None = None  # if the model was fitted on images, networks or multi-label rows

    @classmethod
    def build(
        cls, templates: Sequence[Cliques], batch: Sequences, y: Iterable[Any], options: Options
    ) -> tuple[Structure, list[Evidence]]:
        from gmcrf.structures.graph.building import build_layers, complete_templates

        layers, gold = build_layers(templates, batch, y, options)
        complete = complete_templates(templates, layers, options.boundaries)
        on_words, on_documents = isinstance(batch.first_token(), str), batch.documents is not None
        arrays = batch.form if isinstance(batch, ArrayInputs) else None
        return GraphStructure(layers, complete, on_words, on_documents, options.inference, arrays), gold

    def graph(self, batch: Sequences) -> Graph:
        groups = []
        for template, layers in zip(self.templates, self.members):
            if self._has_derived_tokens:
                groups.append(Group(layers, *_scopes_across(template, [self.layers[n] for n in layers], batch)))
            else:
                groups.append(Group(layers, *template.scopes.of(batch)))
            if type(template.scopes) is Listed:
                _check_members(template, groups[-1], self.layers, batch)
        return Graph(self.states, groups)

    @cached_property
    def _has_derived_tokens(self) -> bool:
        return any(layer.source for layer in self.layers)

    def extractor(self, template: int, numbering: Numbering, grow: bool) -> Extractor:
        cliques, is_nodes = self.templates[template], template < len(self.layers)
        return Extractor(
            cliques.features, self.axes[template], is_nodes, numbering, grow, cliques.scopes, cliques.is_read_twice
        )

    def engine_for_cycles(self, is_partial: bool) -> str:
        # A difference of two estimates of log Z bounds nothing, so partial labels need a loss of another kind.
        if is_partial:
            return "unrolled"
        # Along a sequence, messages fade and cannot flood the graph. Bethe's estimate is then close, and the quickest.
        return "loopy" if all(_runs_along_sequences(template.scopes) for template in self.templates) else "convex"

    def plan(self, graph: Graph) -> Plan:
        return plan_for(graph, self.inference)

    def metric(self, batch: Sequences, y: Iterable[Any]) -> Metric:
        from gmcrf.structures.graph.metric import metric_for

        chains = [n for n, template in enumerate(self.templates) if template.scopes == Runs(2) and template.forbid]
        may_classify = chains and len(self.layers) == 1 and not self.layers[0].scheme
        return metric_for(self.layers, batch, y, ~self.forbidden(chains[0]) if may_classify else None)

    def question(self, layer: int, tokens: list[str], at: Any) -> Question:
        from gmcrf.structures.graph.question import TokenQuestion

        return TokenQuestion(self.layers[layer], tokens, at)

    @cached_property
    def block_tokens(self) -> int:
        cells = sum(
            math.prod(shape)
            for shape, template in zip(self.shapes, self.templates)
            if len(shape) == 1 or len(constants(template.features)) < len(template.features)
            if len(shape) > 1 or template.scopes == Runs(1) or isinstance(template.scopes, LayerTokens)
        )
        return min(max(BLOCK_CELLS // cells, BLOCK_TOKENS[0], side_by_side(self.shapes, cells)), BLOCK_TOKENS[1])

    @property
    def may_refuse_gold(self) -> bool:
        return any(template.forbid for template in self.templates) or any(layer.scheme for layer in self.layers)

    def forbidden(self, template: int) -> Array:
        """What the user forbids, and what the span scheme does."""
        cliques, layers = self.templates[template], self.axes[template]
        if not cliques.forbid and layers[0].recoding is None:
            return super().forbidden(template)
        by_class = np.zeros([len(layer.classes) for layer in layers], bool)
        numbers = [{label: number for number, label in enumerate(layer.classes)} for layer in layers]
        for rule in cliques.forbid:
            by_class[tuple(number_of[label] for number_of, label in zip(numbers, rule))] = True
        if cliques.symmetric:
            by_class |= by_class.T
        forbidden = by_class[np.ix_(*(layer.label_of for layer in layers))]
        if (recoding := layers[0].recoding) is not None and len(set(cliques.layers)) == 1:
            allowed: dict[Any, Array] = {
                Runs(2): recoding.allowed_pairs,
                Boundary(last=False): recoding.allowed_start,
                Boundary(last=True): recoding.allowed_end,
            }
            forbidden |= ~allowed.get(cliques.scopes, np.True_)
        return forbidden

    def gold_cells(self, graph: Graph, template: int, gold: list[Evidence]) -> GoldCells:
        from gmcrf.potentials.counting import gold_cells

        group = graph.groups[template]
        return gold_cells(
            both_directions(group) if self.templates[template].is_read_twice else group, gold, self.shapes[template]
        )


def _runs_along_sequences(scopes: Scopes) -> bool:
    if isinstance(scopes, Repeats):
        return scopes.reach is not None
    return isinstance(scopes, Runs | Boundary | Same | LayerTokens)


def _scopes_across(template: Cliques, members: list[Labels], batch: Sequences) -> tuple[Array, Offsets]:
    """A template's scopes, each member numbered within its layer. A user's function is given the input itself."""
    scopes = template.scopes
    if isinstance(scopes, Listed):
        return scopes.across(batch, [layer.tokens_of(batch).offsets for layer in members])
    return scopes.of(batch if isinstance(scopes, LayerTokens) else members[-1].tokens_of(batch))


def _check_members(template: Cliques, group: Group, layers: list[Labels], batch: Sequences) -> None:
    for one, other in combinations(range(len(group.layers)), 2):
        repeated = group.scopes[group.scopes[:, one] == group.scopes[:, other], one]
        if group.layers[one] == group.layers[other] and len(repeated):
            place = layers[group.layers[one]].tokens_of(batch).place(repeated[0])
            raise DataError(f"{place}: a clique of {template.name} has this variable twice")
