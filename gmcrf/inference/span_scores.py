"""Inference over trees and segmentations whose scores the user has computed."""

from typing import Any

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table, aligned_zeros
from gmcrf.errors import DataError
from gmcrf.graph.arrays import Array, offsets_from
from gmcrf.graph.packed import Graph
from gmcrf.inference.choice import engine_for
from gmcrf.inference.cky import TreeChart
from gmcrf.inference.engine import Tables
from gmcrf.inference.evidence import restrict
from gmcrf.inference.grammar import Grammar
from gmcrf.inference.labels import DEFAULT_LAYER, Labels
from gmcrf.inference.posterior import Posterior, allowed_states
from gmcrf.inference.scores import numbers
from gmcrf.inference.semi_markov import SegmentChart
from gmcrf.inference.span_labels import Constituents, SegmentLabels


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
    scores, is_double = _array(scores)
    if scores.ndim != 3 or scores.shape[0] != scores.shape[1] or not scores.shape[2]:
        raise DataError(f"scores must have the shape (words, words, labels), not {scores.shape}")
    length, layer = len(scores), constituents(scores.shape[2], grammar)
    graph = TreeChart(offsets_from([length]), len(layer.chains), grammar and grammar.productions).graph()
    tables = _tables(graph, is_double)
    _check("scores", scores, np.tri(length, dtype=bool).T[:, :, None])
    rows = scores[np.triu_indices(length)]
    if grammar is not None:
        rows = np.pad(rows, ((0, 0), (0, 1)))
        unary = np.append(grammar.scores, 0)[grammar.chain_rules].sum(axis=0)
        rows = sum((rows[:, symbols] for symbols in grammar.chain_symbols), unary)
        _share(tables[1], grammar.scores[grammar.binary])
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
    scores, is_double = _array(scores)
    if scores.ndim != 3 or not all(scores.shape[1:]):
        raise DataError(f"scores must have the shape (tokens, longest, labels), not {scores.shape}")
    length, longest, labels = scores.shape
    graph = SegmentChart(offsets_from([length]), longest, labels).graph()
    segments, links = tables = _tables(graph, is_double)
    last = np.add.outer(np.arange(length), np.arange(longest))[:, :, None]
    _check("scores", scores, last < length)
    rows = segments.own().reshape(length, longest, segments.width)[..., :labels]
    np.copyto(rows, scores, where=last < length)
    if start is not None:
        rows[:1] += _shaped("start", start, (labels,))
    if end is not None:
        rows[last[..., 0] == length - 1] += _shaped("end", end, (labels,))
    if transitions is not None and numbers("transitions", transitions).ndim == 3:
        each = _shaped("transitions", transitions, (links.count, labels, labels))
        links.own().reshape(links.count, labels, links.width)[..., :labels] = each
    elif transitions is not None:
        _share(links, _shaped("transitions", transitions, (labels, labels)))
    return _posterior(graph, tables, SegmentLabels(DEFAULT_LAYER, list(range(labels)), longest=longest), allowed)


def _array(scores: Any) -> tuple[Array, bool]:
    if getattr(scores, "dtype", None) == np.float32:
        return scores, False
    return numbers("scores", scores), True


def _tables(graph: Graph, is_double: bool) -> Tables:
    shapes = map(graph.shape, graph.groups)
    return [
        Table(len(g.scopes), shape, _kernels.padded(shape[-1]), is_double) for g, shape in zip(graph.groups, shapes)
    ]


def _check(name: str, scores: Array, counts: Any = True) -> None:
    if not scores.max(initial=0) < np.inf:
        for place in np.argwhere(~(scores < np.inf) & counts)[:1]:
            raise DataError(f"{name}{place.tolist()} is {scores[tuple(place)]}; a score is a number or -inf")


def _shaped(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    scores = numbers(name, values)
    if scores.shape != shape:
        raise DataError(f"{name} must have the shape {shape}, not {scores.shape}")
    _check(name, scores)
    return scores


def _share(table: Any, scores: Array) -> None:
    shared = aligned_zeros(table.rows, table.width, table.is_double)
    shared[:, : scores.shape[-1]] = scores
    table.set_shared(shared.ravel())


def _posterior(graph: Graph, tables: Tables, layer: Labels, allowed: Any) -> Posterior:
    engine = engine_for(graph)
    if allowed is not None:
        restrict(tables, allowed_states(engine, [layer], allowed))
    return Posterior(engine, tables, [layer])
