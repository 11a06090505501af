"""Inference over trees and segmentations whose scores the user has computed."""

from typing import Any

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.graph import Graph
from gmcrf.engines.inference import plan_for
from gmcrf.engines.plan import Tables
from gmcrf.errors import DataError
from gmcrf.labels.evidence import restrict
from gmcrf.labels.layer import DEFAULT_LAYER, Labels
from gmcrf.structures.constituency.cky import TreeChart
from gmcrf.structures.constituency.grammar import Grammar
from gmcrf.structures.graph.scores import numbers
from gmcrf.structures.posterior import Posterior, allowed_states
from gmcrf.structures.segments.semi_markov import SegmentChart
from gmcrf.structures.span_labels import Constituents, SegmentLabels


def constituents(labels: int, grammar: Grammar | None) -> Constituents:
    if grammar is None:
        return Constituents(DEFAULT_LAYER, list(range(labels)), chains=[(label,) for label in range(labels)])
    if labels != len(grammar.symbols):
        raise DataError(f"the grammar has {len(grammar.symbols)} symbols, but the scores have {labels}")
    return Constituents(DEFAULT_LAYER, grammar.symbols, chains=grammar.chains)


def infer_tree(scores: Any, grammar: Grammar | None = None, *, allowed: Any = None) -> Posterior:
    """The distribution over binary trees, given log potentials. -inf forbids.

    `scores[i, j, label]` is for the span from word i to word j inclusive; entries with j < i are ignored. Without a
    `grammar` every span of the tree takes one label, numbered from 0. With one, the labels are its symbols.
    `allowed` is a set of the spans that the tree must have, as (start, end) or (start, end, label).
    The work is done in float32 if `scores` is, and otherwise in float64.
    """
    scores = _array(scores)
    if scores.ndim != 3 or scores.shape[0] != scores.shape[1] or not scores.shape[2]:
        raise DataError(f"scores must have the shape (words, words, labels), not {scores.shape}")
    length, layer = len(scores), constituents(scores.shape[2], grammar)
    graph = TreeChart(offsets_from([length]), len(layer.chains), grammar.productions if grammar else None).graph()
    shapes = [(len(group.scopes), graph.shape(group)) for group in graph.groups]
    tables = [Table(count, shape, _kernels.padded(*shape), scores.itemsize == 8) for count, shape in shapes]
    _check("scores", scores, np.tri(length, dtype=bool).T[:, :, None])
    rows = scores[np.triu_indices(length)]
    if grammar is not None:
        rows = np.pad(rows, ((0, 0), (0, 1)))
        unary = np.append(grammar.scores, 0)[grammar.chain_rules].sum(axis=0)
        rows = sum((rows[:, symbols] for symbols in grammar.chain_symbols), unary)
        tables[1].own()[:, : len(grammar.binary)] = grammar.scores[grammar.binary]
    tables[0].own()[:, : len(layer.chains)] = rows
    return _posterior(graph, tables, layer, allowed)


def infer_segments(
    scores: Any, transitions: Any = None, start: Any = None, end: Any = None, *, allowed: Any = None
) -> Posterior:
    """The distribution over labelled segmentations, given log potentials. -inf forbids.

    `scores[t, d, label]` is for the d + 1 tokens from token t; entries that pass the end are ignored. `transitions`
    is [previous, current], either one table or one for each pair of neighbouring tokens. `start` and `end` score the
    first and last label. `allowed` is a set of the segments that must occur, as (start, end) or (start, end, label).
    The work is done in float32 if `scores` is, and otherwise in float64.
    """
    scores = _array(scores)
    if scores.ndim != 3 or not all(scores.shape[1:]):
        raise DataError(f"scores must have the shape (tokens, longest, labels), not {scores.shape}")
    length, longest, labels = scores.shape
    chart = SegmentChart(offsets_from([length]), longest, labels)
    is_used = np.add.outer(np.arange(length), np.arange(longest))[:, :, None] < length
    _check("scores", scores, is_used)
    links = (max(length - 1, 0),) if transitions is not None and numbers("transitions", transitions).ndim == 3 else ()
    ends = _shaped("start", start, (labels,)), _shaped("end", end, (labels,))
    tables = chart.tables(
        np.where(is_used, scores, 0), _shaped("transitions", transitions, (*links, labels, labels)), *ends
    )
    return _posterior(
        chart.graph(), tables, SegmentLabels(DEFAULT_LAYER, list(range(labels)), longest=longest), allowed
    )


def _array(scores: Any) -> Array:
    return scores if getattr(scores, "dtype", None) == np.float32 else numbers("scores", scores)


def _check(name: str, scores: Array, counts: Any = True) -> None:
    if not scores.max(initial=0) < np.inf:
        for place in np.argwhere(~(scores < np.inf) & counts)[:1]:
            raise DataError(f"{name}{place.tolist()} is {scores[tuple(place)]}; a score is a number or -inf")


def _shaped(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    scores = np.zeros(shape) if values is None else numbers(name, values)
    if scores.shape != shape:
        raise DataError(f"{name} must have the shape {shape}, not {scores.shape}")
    _check(name, scores)
    return scores


def _posterior(graph: Graph, tables: Tables, layer: Labels, allowed: Any) -> Posterior:
    engine = plan_for(graph)
    if allowed is not None:
        restrict(tables, allowed_states(engine, [layer], allowed))
    return Posterior(engine, tables, [layer])
