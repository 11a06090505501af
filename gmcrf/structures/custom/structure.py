"""The structure of a model whose answers a user has defined."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph, Labelling
from gmcrf.data.sequences import Sequences
from gmcrf.data.texts import Texts
from gmcrf.engines.plan import Plan
from gmcrf.errors import DataError
from gmcrf.features.extraction import Extractor, Numbering
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.structures.base import GoldCells, Metric, Options, Question, Structure
from gmcrf.structures.cliques import Cliques, distinct
from gmcrf.structures.components import from_state, settings_of, with_distinct_names
from gmcrf.structures.custom.definition import CustomScopes
from gmcrf.structures.custom.labels import CustomGraph, CustomLabels
from gmcrf.structures.custom.plan import CustomPlan
from gmcrf.structures.distribution import one_each
from gmcrf.structures.graph.question import TokenQuestion


@dataclass(eq=False)
class CustomStructure(Structure):
    """One layer, whose variables are the parts, and one template that scores them."""

    shown_as: ClassVar[None] = None
    block_tokens: ClassVar[int] = 512

    @classmethod
    def build(
        cls, templates: Sequence[Cliques], batch: Sequences, y: Iterable[Any], options: Options
    ) -> tuple[Structure, list[Evidence]]:
        first, *others = with_distinct_names(tuple(templates))
        if any(template.scopes != first.scopes for template in others):
            raise ValueError("Parts go only with other Parts of the same structure")
        features = distinct(feature for template in (first, *others) for feature in template.features)
        template = from_state(Cliques, settings_of(first) | {"features": features})
        layer = CustomLabels.of(cast(CustomScopes, first.scopes).definition)
        gold = PartEvidence.of(layer.encode(one_each(y, len(batch)), batch), batch.offsets, layer.rows(batch.offsets))
        layer.check_possible(gold, batch.offsets)
        on_words, on_documents = isinstance(batch.first_token(), str), batch.documents is not None
        return cls([layer], [template], on_words, on_documents, options.inference), [gold]

    @cached_property
    def _layer(self) -> CustomLabels:
        return cast(CustomLabels, self.layers[0])

    @cached_property
    def axes(self) -> list[list[Labels]]:
        return [self.layers]

    def extractor(self, template: int, numbering: Numbering, grow: bool) -> Extractor:
        return Extractor(self.templates[0].features, self.layers * self._layer.definition.arity, True, numbering, grow)

    def graph(self, batch: Sequences) -> Graph:
        if isinstance(batch, Texts):
            raise DataError(f"{self._layer.definition.name} takes lists of tokens, not raw text")
        return self._layer.graph(batch.offsets)

    def plan(self, graph: CustomGraph) -> Plan:
        return CustomPlan(self._layer.definition, graph)

    def gold_cells(self, graph: Graph, template: int, gold: list[Evidence]) -> GoldCells:
        parts = np.flatnonzero(gold[0].values >= 0)
        return parts, gold[0].values[parts], np.arange(len(self._layer.classes))

    def metric(self, batch: Sequences, y: Iterable[Any]) -> Metric:
        return CustomMetric(self._layer, batch, one_each(y, len(batch)))

    def question(self, layer: int, tokens: list[str], at: Any) -> Question:
        return PartQuestion(self._layer, tokens, at)


class PartEvidence(Evidence):
    """The gold of the parts, which is cut by tokens like any other."""

    _tokens: Offsets
    _rows: Offsets

    @classmethod
    def of(cls, evidence: Evidence, tokens: Offsets, rows: Offsets) -> Self:
        gold = cls(*evidence)
        gold._tokens, gold._rows = tokens, rows
        return gold

    def part(self, variables: slice | Array) -> "PartEvidence":
        assert isinstance(variables, slice)
        begin, end = self._tokens.searchsorted([variables.start, variables.stop])
        tokens, rows = self._tokens[begin : end + 1], self._rows[begin : end + 1]
        return self.of(super().part(slice(rows[0], rows[-1])), tokens - tokens[0], rows - rows[0])


class CustomMetric(Metric):
    """The mean of the structure's own `score`, which is called the accuracy."""

    def __init__(self, layer: CustomLabels, batch: Sequences, gold: list[Any]) -> None:
        self._layer, self._offsets, self._gold = layer, batch.offsets, gold
        self.unseen: list[Any] = []

    def scores(self, labelling: Labelling, strict: bool, sample_weight: Array | None) -> list[dict[str, Any]]:
        predicted = self._layer.decode(labelling[0], self._offsets)
        has_parts = np.diff(self._layer.rows(self._offsets)) > 0
        scored = [i for i, answer in enumerate(self._gold) if answer is not None and has_parts[i]]
        score, lengths = self._layer.definition.score, np.diff(self._offsets).tolist()
        merits = np.array([score(self._gold[i], predicted[i], lengths[i]) for i in scored], np.float64)
        weights = np.ones(len(scored)) if sample_weight is None else sample_weight[scored]
        table = {"accuracy": float(merits @ weights / weights.sum()) if weights.any() else 0.0}
        return [table | {"sequences": len(scored), "scheme": "plain", "average": "micro", "background": []}]


class PartQuestion(TokenQuestion):
    """`at` is a part's positions, or for parts of one token its position."""

    def __init__(self, layer: CustomLabels, tokens: list[str], at: Any) -> None:
        parts = layer.parts(len(tokens))
        matches = (
            np.flatnonzero((parts == at).all(axis=1)) if np.shape(at) in ((), parts.shape[1:]) else np.empty(0, int)
        )
        if not len(matches):
            raise ValueError(f"no part has the positions {at!r}")
        self._layer, self._count, self._variable = layer, len(parts), int(matches[0])
        first, last = int(parts[self._variable].min()), int(parts[self._variable].max())
        self.position, self.place = first if layer.definition.arity == 1 else (first, last + 1), f"part {at}"
