"""Inference on a chain whose scores the user has computed."""

from typing import Any

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.scopes import runs
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import plan_for
from gmcrf.engines.plan import SparseScores
from gmcrf.errors import DataError
from gmcrf.labels.evidence import restrict
from gmcrf.labels.layer import DEFAULT_LAYER, Labels
from gmcrf.structures.posterior import Posterior, allowed_states


def infer_chain(scores: Any, transitions: Any, start: Any = None, end: Any = None, *, allowed: Any = None) -> Posterior:
    """The distribution over labellings, numbered from 0, given log potentials. -inf forbids.

    `scores` is (tokens, labels). `transitions` is [previous, current], either one (labels, labels) table or
    one per pair of neighbours. `start` and `end` score the first and last label. `allowed` gives each token
    a label, a set of labels or None. The work is done in float32 if `scores` is, and otherwise in float64.
    """
    is_double = getattr(scores, "dtype", None) != np.float32
    scores, transitions = numbers("scores", scores), numbers("transitions", transitions)
    if scores.ndim != 2 or not scores.shape[1]:
        raise DataError(f"scores must have the shape (tokens, labels), not {scores.shape}")
    length, states = scores.shape
    offsets = offsets_from([length])
    graph = Graph((states,), [Group((0,), *runs(offsets, 1)), Group((0, 0), *runs(offsets, 2))])
    nodes, links = (
        Table(len(group.scopes), graph.shape(group), _kernels.padded(states), is_double) for group in graph.groups
    )
    nodes.own()[:] = _padded("scores", scores, nodes, (length,))
    if np.ndim(transitions) == 3:
        links.own()[:] = _padded("transitions", transitions, links, (links.count,))
    else:
        shared = _padded("transitions", transitions, links, ()).view(SparseScores)
        shared.places = np.flatnonzero(shared).astype(np.int32)  # nobody reads the table's summed marginals
        links.set_shared(shared)
    with np.errstate(over="ignore"):  # inference reports it
        if start is not None:
            nodes.dense[:1] += _padded("start", numbers("start", start), nodes, ())
        if end is not None:
            nodes.dense[-1:] += _padded("end", numbers("end", end), nodes, ())
    engine, layers = plan_for(graph), [Labels(DEFAULT_LAYER, list(range(states)))]
    if allowed is not None:
        restrict([nodes], allowed_states(engine, layers, allowed))
    return Posterior(engine, [nodes, links], layers)


def numbers(name: str, values: Any) -> Array:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be a rectangular array of numbers") from None


def _padded(name: str, scores: Any, table: Table, leading: tuple[int, ...]) -> Array:
    """Checked scores in the table's layout."""
    shape = (*leading, *table.shape)
    if np.shape(scores) != shape:
        raise DataError(f"{name} must have the shape {shape}, not {np.shape(scores)}")
    padded: Array = np.zeros((*shape[:-1], table.width), np.float64 if table.is_double else np.float32)
    with np.errstate(over="ignore"):
        padded[..., : table.states] = scores
    for place in np.argwhere(~(padded < np.inf))[:1]:
        raise DataError(f"{name}{place.tolist()} is {padded[tuple(place)]}; a score is a number or -inf")
    return padded.reshape(*leading, table.size)
