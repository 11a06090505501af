"""Inference on a chain whose scores the user has computed."""

from typing import Any

import numpy as np

from gmcrf._kernels.scopes import runs
from gmcrf.data.arrays import offsets_from
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import plan_for
from gmcrf.engines.tables import SparseScores, blank_tables, cells, padded_table
from gmcrf.errors import DataError
from gmcrf.labels.layer import DEFAULT_LAYER, Labels
from gmcrf.structures.given_scores import as_scores, chain_scores, check_scores, posterior_of
from gmcrf.structures.posterior import Posterior


def infer_chain(scores: Any, transitions: Any, start: Any = None, end: Any = None, *, allowed: Any = None) -> Posterior:
    """The distribution over labellings, numbered from 0, given log potentials. -inf forbids.

    `scores` is (tokens, labels). `transitions` is [previous, current], either one (labels, labels) table or
    one per pair of neighbours. `start` and `end` score the first and last label. `allowed` gives each token
    a label, a set of labels or None. The work is done in float32 if `scores` is, and otherwise in float64.
    """
    scores = as_scores(scores)
    if scores.ndim != 2 or not scores.shape[1]:
        raise DataError(f"scores must have the shape (tokens, labels), not {scores.shape}")
    check_scores("scores", scores)
    transitions, start, end = chain_scores(scores, transitions, start, end)
    length, states = scores.shape
    offsets = offsets_from([length])
    graph = Graph((states,), [Group((0,), *runs(offsets, 1)), Group((0, 0), *runs(offsets, 2))])
    nodes, links = tables = blank_tables(graph, is_double=scores.itemsize == 8)
    rows = cells(nodes)
    rows[:] = scores
    with np.errstate(over="ignore"):  # inference reports it
        rows[:1] += start
        rows[-1:] += end
    if transitions.ndim == 3:
        cells(links)[:] = transitions
    else:
        shared = padded_table(links, transitions).view(SparseScores)
        shared.places = np.flatnonzero(shared).astype(np.int32)  # nobody reads the table's summed marginals
        links.set_shared(shared)
    return posterior_of(plan_for(graph), tables, Labels(DEFAULT_LAYER, list(range(states))), length, allowed)
