"""The structure of a parser. Its labels are trees, as lists of (start, end, label)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Labelling
from gmcrf.data.sequences import Sequences
from gmcrf.data.texts import Texts
from gmcrf.engines.plan import Plan
from gmcrf.errors import DataError
from gmcrf.features.extraction import Extractor, Numbering
from gmcrf.features.fields import Feature, Given, bias
from gmcrf.features.spans import FIRST, LAST, SpanExtractor, parts_read
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.metrics.brackets import bracket_scores
from gmcrf.structures.base import GoldCells, Metric, Options, Question, Structure
from gmcrf.structures.charts import ChartScopes
from gmcrf.structures.cliques import Cliques, distinct
from gmcrf.structures.components import from_state, settings_of, with_distinct_names
from gmcrf.structures.constituency.cky import CKY, ROLES, TreeChart, check_lengths, longest_sentence
from gmcrf.structures.constituency.grammar import Productions
from gmcrf.structures.constituency.question import SpanQuestion
from gmcrf.structures.constituency.treebank import Treebank
from gmcrf.structures.distribution import one_each
from gmcrf.structures.span_labels import checked_spans, is_partial


@dataclass(eq=False)
class Parser(Structure):
    """A feature that reads only one end of a span is summed once for each word, in `opens` or `closes`."""

    shown_as: ClassVar[str] = "brackets"
    block_tokens: ClassVar[int] = 256  # some 3,000 spans

    @classmethod
    def build(
        cls, templates: Sequence[Cliques], batch: Sequences, y: Iterable[Any], options: Options
    ) -> tuple[Structure, list[Evidence]]:
        if any(template.structure != "constituency" for template in templates):
            raise ValueError("Brackets and Rules go with no other template")
        _refuse_texts(batch)
        features: dict[str, list[Feature]] = {role: [bias] * (role in ("spans", "rules")) for role in ROLES}
        for template in with_distinct_names(tuple(templates)):
            given = cast(ChartScopes, template.scopes).role
            for feature in template.features:
                for role in _roles_of(feature) if given == "spans" else [given]:
                    features[role].append(feature)
        settings = settings_of(templates[0])
        by_role = [
            from_state(
                Cliques, settings | {"name": role, "scopes": ChartScopes(role), "features": distinct(features[role])}
            )
            for role in ROLES
        ]
        if not all(isinstance(old, Treebank) for old in options.earlier):
            raise DataError("a parser can go on only from another parser, and takes no expectations")
        check_lengths(batch.offsets, 1, Productions.free(1))  # before the gold's rows are made
        before = cast(Treebank, options.earlier[0]) if options.earlier else None
        layer, known = Treebank.read(one_each(y, len(batch)), batch.offsets, before)
        return Parser([layer], by_role, isinstance(batch.first_token(), str), False, options.inference), [known]

    @cached_property
    def treebank(self) -> Treebank:
        return cast(Treebank, self.layers[0])

    @cached_property
    def longest(self) -> int:
        """The most words that a sentence may have."""
        return longest_sentence(len(self.treebank.chains), self.treebank.productions)

    @cached_property
    def axes(self) -> list[list[Labels]]:
        rules = Labels(self.treebank.name, self.treebank.rule_names)
        return [[rules if role == "rules" else self.treebank] for role in ROLES]

    def extractor(self, template: int, numbering: Numbering, grow: bool) -> Extractor:
        features = self.templates[template].features
        if ROLES[template] == "spans":
            return SpanExtractor(features, self.treebank, True, numbering, grow)
        return Extractor(features, self.layers * 2, False, numbering, grow)

    def graph(self, batch: Sequences) -> Graph:
        _refuse_texts(batch)
        return TreeChart(batch.offsets, len(self.treebank.chains), self.treebank.productions, True, batch.first)

    def plan(self, graph: TreeChart) -> Plan:
        return CKY(graph)

    def gold_cells(self, graph: Graph, template: int, gold: list[Evidence]) -> GoldCells:
        cliques, cells, _ = super().gold_cells(graph, template, gold)
        # Rules that no tree uses are in the grammar so that every sentence has a tree. They too need a weight.
        return cliques, cells, np.arange(self.shapes[template][0] * (ROLES[template] == "rules"))

    def metric(self, batch: Sequences, y: Iterable[Any]) -> Metric:
        return BracketMetric(self.treebank, batch, y)

    def question(self, layer: int, tokens: list[str], at: Any) -> Question:
        return SpanQuestion(self.treebank, tokens, at)

    def check(self) -> None:
        super().check()
        for template in self.templates:
            list(map(parts_read, template.features))  # refuses any that cannot read a span


class BracketMetric(Metric):
    """Labelled brackets, over the sentences that have a whole tree."""

    def __init__(self, layer: Treebank, batch: Sequences, y: Iterable[Any]) -> None:
        self._layer, self._words, lengths = layer, batch.offsets, np.diff(batch.offsets).tolist()
        trees = enumerate(one_each(y, len(batch)))
        self._gold = {s: checked_spans(tree, lengths[s], s) for s, tree in trees if not is_partial(tree)}
        labels = dict.fromkeys(label for tree in self._gold.values() for _, _, label in tree)
        self.unseen = [label for label in labels if label not in layer.classes]

    def scores(self, labelling: Labelling, strict: bool, sample_weight: Array | None) -> list[dict[str, Any]]:
        trees = self._layer.decode(labelling[0], self._words)
        weights = None if sample_weight is None else sample_weight[list(self._gold)]
        gold, predicted = list(self._gold.values()), [trees[s] for s in self._gold]
        return [bracket_scores(gold, predicted, int(self._words[-1]), weights)]


def _refuse_texts(batch: Sequences) -> None:
    if isinstance(batch, Texts):
        raise DataError("a parser takes sentences as lists of tokens, not raw text")


def _roles_of(feature: Feature) -> list[str]:
    if isinstance(feature, Given):
        return ["opens", "closes"]
    read = parts_read(feature)
    return ["opens" if read == {FIRST} else "closes" if read == {LAST} else "spans"]
