"""Inference over segmentations whose scores the user has computed."""

from typing import Any

import numpy as np

from gmcrf.data.arrays import offsets_from
from gmcrf.errors import DataError
from gmcrf.labels.layer import DEFAULT_LAYER
from gmcrf.structures.given_scores import as_scores, chain_scores, check_scores, posterior_of
from gmcrf.structures.posterior import Posterior
from gmcrf.structures.segments.labels import SegmentLabels
from gmcrf.structures.segments.semi_markov import SegmentChart, SemiMarkov


def infer_segments(
    scores: Any, transitions: Any = None, start: Any = None, end: Any = None, *, allowed: Any = None
) -> Posterior:
    """The distribution over labelled segmentations, given log potentials. -inf forbids.

    `scores[t, d, label]` is for the d + 1 tokens from token t; entries that pass the end are ignored. `transitions`
    is [previous, current], either one table or one for each pair of neighbouring tokens. `start` and `end` score the
    first and last label. `allowed` is a set of the segments that must occur, as (start, end) or (start, end, label).
    The work is done in float32 if `scores` is, and otherwise in float64.
    """
    scores = as_scores(scores)
    if scores.ndim != 3 or not all(scores.shape[1:]):
        raise DataError(f"scores must have the shape (tokens, longest, labels), not {scores.shape}")
    length, longest, labels = scores.shape
    chart = SegmentChart(offsets_from([length]), longest, labels)
    is_used = np.add.outer(np.arange(length), np.arange(longest))[:, :, None] < length
    check_scores("scores", scores, is_used)
    tables = chart.tables(np.where(is_used, scores, 0), *chain_scores(scores, transitions, start, end))
    layer = SegmentLabels(DEFAULT_LAYER, list(range(labels)), longest=longest)
    return posterior_of(SemiMarkov(chart), tables, layer, length, allowed)
