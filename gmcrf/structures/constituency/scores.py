"""Inference over trees whose scores the user has computed."""

from typing import Any

import numpy as np

from gmcrf.data.arrays import offsets_from
from gmcrf.engines.tables import blank_tables
from gmcrf.errors import DataError
from gmcrf.labels.layer import DEFAULT_LAYER
from gmcrf.structures.constituency.cky import CKY, TreeChart
from gmcrf.structures.constituency.grammar import Grammar
from gmcrf.structures.constituency.labels import Constituents
from gmcrf.structures.given_scores import as_scores, check_scores, posterior_of
from gmcrf.structures.posterior import Posterior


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
    scores = as_scores(scores)
    if scores.ndim != 3 or scores.shape[0] != scores.shape[1] or not scores.shape[2]:
        raise DataError(f"scores must have the shape (words, words, labels), not {scores.shape}")
    length, layer = len(scores), constituents(scores.shape[2], grammar)
    chart = TreeChart(offsets_from([length]), len(layer.chains), grammar.productions if grammar else None)
    tables = blank_tables(chart, is_double=scores.itemsize == 8)
    check_scores("scores", scores, np.tri(length, dtype=bool).T[:, :, None])
    rows = scores[np.triu_indices(length)]
    if grammar is not None:
        rows = np.pad(rows, ((0, 0), (0, 1)))
        unary = np.append(grammar.scores, 0)[grammar.chain_rules].sum(axis=0)
        rows = sum((rows[:, symbols] for symbols in grammar.chain_symbols), unary)
        tables[1].own()[:, : len(grammar.binary)] = grammar.scores[grammar.binary]
    tables[0].own()[:, : len(layer.chains)] = rows
    return posterior_of(CKY(chart), tables, layer, length, allowed)
