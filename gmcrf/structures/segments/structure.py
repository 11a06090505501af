"""The structure of a semi-Markov model: a chain over span tags, whose spans are also scored as wholes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import ChartGroup, Graph, Group
from gmcrf.data.sequences import Sequences
from gmcrf.data.spans import ChartScopes
from gmcrf.engines.base import Inference
from gmcrf.errors import DataError
from gmcrf.features.extraction import Extractor, Numbering
from gmcrf.features.spans import SpanExtractor
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.labels.recoding import Recoding
from gmcrf.model.fitted import BLOCK_TOKENS, Structure
from gmcrf.structures.cliques import Cliques, Nodes, distinct
from gmcrf.structures.components import from_state, settings_of, with_distinct_names
from gmcrf.structures.segments.semi_markov import SpannedChain, known_spans, segment_types
from gmcrf.structures.span_labels import ANY

BLOCK_SPANS = 1 << 13


@dataclass(eq=False)
class SegmentedLabels(Labels):
    """Span tags whose spans have at most `longest` tokens."""

    longest: int = 1


@dataclass(eq=False)
class Segmenter(Structure):
    """The last template scores the spans."""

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
        return Structure(self.layers, self.templates[:-1], self.on_words, self.on_documents, self.inference)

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
        graph = self._chain.graph(batch)
        graph.groups.append(SpannedChain(batch.offsets, self.longest, self._recoding, self._types, batch.first).group())
        return graph

    def gold_cells(self, graph: Graph, group: Group, known: list[Evidence]) -> tuple[Array, Array, Array]:
        if not isinstance(group, ChartGroup):
            return super().gold_cells(graph, group, known)
        return listed_cells(*group.chart.fired(group.role, [known[0].values]))


def listed_cells(cliques: Array, cells: Array) -> tuple[Array, Array, Array]:
    """In the form that a census counts."""
    order = np.argsort(cliques, kind="stable")
    return cliques[order], cells[order].astype(np.int32), np.empty(0, np.int32)


def segmenter_for(
    templates: Sequence[Cliques],
    batch: Sequences,
    y: Iterable[Any],
    boundaries: bool,
    scheme: str,
    inference: Inference,
    earlier: Sequence[Labels] = (),
) -> tuple[Structure, list[Evidence]]:
    from gmcrf.structures.graph.building import structure_for

    templates = with_distinct_names(tuple(templates))
    own = [template for template in templates if isinstance(template.scopes, ChartScopes)]
    others = [Nodes(), *(template for template in templates if not isinstance(template.scopes, ChartScopes))]
    chain, known = structure_for(
        others, batch, y, boundaries, "auto" if scheme == "plain" else scheme, inference, earlier
    )
    layer, *more = chain.layers
    if more or layer.recoding is None:
        raise DataError(f"segments need one layer of span tags, such as B-PER, but the labels are {layer.classes[:5]}")
    first, last = known_spans(layer.recoding, known[0].values)
    lengths = last - first + 1
    limit = min(filter(None, (cast(ChartScopes, template.scopes).longest for template in own)), default=None)
    for span in np.flatnonzero(lengths > (limit or np.inf)):
        kind = layer.recoding.kinds[layer.recoding.kind_of[known[0].values[first[span]]]]
        raise DataError(
            f"{batch.place(int(first[span]))}: the {kind} segment {_quoted(batch, first[span], last[span])}has "
            f"{lengths[span]} tokens, more than the maximum length of {limit}; the longest has {lengths.max()}"
        )
    if limit is None and not len(lengths) and not earlier:
        raise DataError("no span is wholly labelled, so Segments needs a max_length")
    longest = limit or max([int(lengths.max(initial=1)), *(getattr(old, "longest", 1) for old in earlier)])
    features = distinct(feature for template in own for feature in template.features)
    merged = from_state(Cliques, settings_of(own[0]) | {"features": features, "scopes": ChartScopes("segments", limit)})
    layers: list[Labels] = [SegmentedLabels(layer.name, layer.classes, layer.scheme, longest)]
    return Segmenter(layers, [*chain.templates, merged], chain.on_words, chain.on_documents, inference), known


def _quoted(batch: Sequences, first: int, last: int) -> str:
    """The span's words, if its tokens have any."""
    sequence = int(batch.offsets.searchsorted(first, side="right")) - 1
    tokens = batch.part(sequence, sequence + 1).tokens[
        first - batch.offsets[sequence] : last + 1 - batch.offsets[sequence]
    ]
    words = [token[0] if isinstance(token, tuple) and token else token for token in tokens]
    return f"{' '.join(words)[:80]!r} " if all(isinstance(word, str) for word in words) else ""
