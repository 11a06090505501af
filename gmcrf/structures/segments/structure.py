"""The structure of a semi-Markov model: a chain over span tags, whose spans are also scored as wholes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.data.sequences import Sequences
from gmcrf.engines.plan import Plan
from gmcrf.errors import DataError
from gmcrf.features.extraction import Extractor, Numbering
from gmcrf.features.spans import SpanExtractor, parts_read
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.labels.recoding import Recoding
from gmcrf.structures.base import GoldCells, Metric, Options, Question, Structure
from gmcrf.structures.charts import ChartScopes
from gmcrf.structures.cliques import Cliques, Nodes, distinct
from gmcrf.structures.components import from_state, settings_of, with_distinct_names
from gmcrf.structures.graph.structure import BLOCK_TOKENS, GraphStructure
from gmcrf.structures.segments.spanned_chain import SegmentedChain, SpannedChain, known_spans, segment_types
from gmcrf.structures.span_labels import ANY

BLOCK_SPANS = 1 << 13


@dataclass(eq=False)
class SegmentedLabels(Labels):
    """Span tags whose spans have at most `longest` tokens."""

    longest: int = 1


@dataclass(eq=False)
class Segmenter(Structure):
    """The last template scores the spans."""

    @classmethod
    def build(
        cls, templates: Sequence[Cliques], batch: Sequences, y: Iterable[Any], options: Options
    ) -> tuple[Structure, list[Evidence]]:
        templates = with_distinct_names(tuple(templates))
        of_segments = [template for template in templates if template.structure == "segments"]
        others = [Nodes(), *(template for template in templates if template.structure == "graph")]
        scheme = "auto" if options.scheme == "plain" else options.scheme
        chain, known = GraphStructure.build(others, batch, y, options._replace(scheme=scheme))
        layer, *more = chain.layers
        if more or layer.recoding is None:
            raise DataError(
                f"segments need one layer of span tags, such as B-PER, but the labels are {layer.classes[:5]}"
            )
        first, last = known_spans(layer.recoding, known[0].values)
        lengths = last - first + 1
        limit = min(
            filter(None, (cast(ChartScopes, template.scopes).longest for template in of_segments)), default=None
        )
        for span in np.flatnonzero(lengths > (limit or np.inf)):
            kind = layer.recoding.kinds[layer.recoding.kind_of[known[0].values[first[span]]]]
            raise DataError(
                f"{batch.place(int(first[span]))}: the {kind} segment {_quoted(batch, first[span], last[span])}has "
                f"{lengths[span]} tokens, more than the maximum length of {limit}; the longest has {lengths.max()}"
            )
        if limit is None and not len(lengths) and not options.earlier:
            raise DataError("no span is wholly labelled, so Segments needs a max_length")
        longest = limit or max([int(lengths.max(initial=1)), *(getattr(old, "longest", 1) for old in options.earlier)])
        features = distinct(feature for template in of_segments for feature in template.features)
        merged = from_state(
            Cliques, settings_of(of_segments[0]) | {"features": features, "scopes": ChartScopes("segments", limit)}
        )
        layers: list[Labels] = [SegmentedLabels(layer.name, layer.classes, layer.scheme, longest)]
        return Segmenter(layers, [*chain.templates, merged], chain.on_words, chain.on_documents, chain.inference), known

    @cached_property
    def _recoding(self) -> Recoding:
        return cast(Recoding, self.layers[0].recoding)

    @cached_property
    def _types(self) -> Array:
        return segment_types(self._recoding)

    @cached_property
    def longest(self) -> int:
        return cast(SegmentedLabels, self.layers[0]).longest

    @cached_property
    def _chain(self) -> Structure:
        return GraphStructure(self.layers, self.templates[:-1], self.on_words, self.on_documents, self.inference)

    @cached_property
    def axes(self) -> list[list[Labels]]:
        return [*self._chain.axes, [Labels(self.layers[0].name, [*self._recoding.kinds, ANY])]]

    @cached_property
    def block_tokens(self) -> int:
        return min(self._chain.block_tokens, max(BLOCK_SPANS // self.longest, BLOCK_TOKENS[0]))

    def extractor(self, template: int, numbering: Numbering, grow: bool) -> Extractor:
        if template < len(self._chain.templates):
            return self._chain.extractor(template, numbering, grow)
        return SpanExtractor(self.templates[template].features, self.layers[0], False, numbering, grow)

    def graph(self, batch: Sequences) -> Graph:
        if batch.documents is not None:
            raise DataError("Segments need sentences as their sequences, not documents")
        return SpannedChain(self._chain.graph(batch), self.longest, self._recoding, self._types, batch.first)

    def plan(self, graph: SpannedChain) -> Plan:
        return SegmentedChain(graph)

    def forbidden(self, template: int) -> Array:
        return self._chain.forbidden(template) if template < len(self._chain.templates) else super().forbidden(template)

    def gold_cells(self, graph: Graph, template: int, gold: list[Evidence]) -> GoldCells:
        if template < len(self._chain.templates):
            return self._chain.gold_cells(graph, template, gold)
        return super().gold_cells(graph, template, gold)

    def metric(self, batch: Sequences, y: Iterable[Any]) -> Metric:
        return self._chain.metric(batch, y)

    def question(self, layer: int, tokens: list[str], at: Any) -> Question:
        return self._chain.question(layer, tokens, at)

    def check(self) -> None:
        super().check()
        list(map(parts_read, self.templates[-1].features))  # refuses any that cannot read a span


def _quoted(batch: Sequences, first: int, last: int) -> str:
    """The span's words, if its tokens have any."""
    sequence = int(batch.offsets.searchsorted(first, side="right")) - 1
    tokens = batch.part(sequence, sequence + 1).tokens[
        first - batch.offsets[sequence] : last + 1 - batch.offsets[sequence]
    ]
    words = [token[0] if isinstance(token, tuple) and token else token for token in tokens]
    return f"{' '.join(words)[:80]!r} " if all(isinstance(word, str) for word in words) else ""
