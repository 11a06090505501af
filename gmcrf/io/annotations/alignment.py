"""Spans of characters to a label for each token."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.tokenizers import Tokens, place_of
from gmcrf.errors import DataError
from gmcrf.io.annotations.answers import mark_unknown
from gmcrf.io.annotations.notices import Notices
from gmcrf.labels.marks import PartialSpans, Triple

# Overlaps beyond both of these are a second layer of annotation rather than slips.
MOST_OVERLAPS, LARGEST_SHARE = 10, 0.2


def token_labels(
    texts: Sequence[str], tokens: Tokens, spans: Sequence[Sequence[Triple]], for_training: bool = True
) -> list[Any]:
    """IOB2 labels for all the tokens, from checked spans. Where spans compete, a token has a set of labels.

    What a `PartialSpans` leaves unknown is None, or the set of labels that its answers allow.

    Only in training do the labels stand in for the spans, so only there are the differences reported.
    """
    # With the texts laid end to end, span s covers the tokens from first[s] up to after[s].
    bases = offsets_from(map(len, texts))[:-1]
    token_starts, token_ends = np.repeat(bases, np.diff(tokens.offsets)) + np.array([tokens.starts, tokens.ends])
    flat = [span for of_text in spans for span in sorted(of_text)]
    owner = np.repeat(np.arange(len(texts)), np.diff(offsets_from(map(len, spans))))
    start, end = (bases[owner] + np.array([span[k] for span in flat], np.int64) for k in (0, 1))
    first, after = np.searchsorted(token_ends, start, side="right"), np.searchsorted(token_starts, end)

    size, placed = len(token_starts), first < after
    contested = _sums(first, after, np.ones(len(flat)), size) > 1
    contested_before = offsets_from(contested)
    collides = contested_before[after] > contested_before[first]
    overlaps = collides & _overlapping(start, end)
    if for_training:
        _check_one_layer([flat[s][2] for s in np.flatnonzero(overlaps)], len(flat))

    # Kind k has the codes 2k + 1 for B and 2k + 2 for I.
    kinds: dict[str, int] = {}
    alone = np.flatnonzero(placed & ~collides)
    inside = np.array([2 * kinds.setdefault(flat[s][2], len(kinds)) + 2 for s in alone.tolist()], np.int64)
    codes = _sums(first[alone], after[alone], inside, size)
    codes[first[alone]] -= 1
    labels: list[Any] = packing.take(["O", *(f"{letter}-{kind}" for kind in kinds for letter in "BI")], codes)

    allowed: dict[int, set[str]] = defaultdict(set)
    for s in np.flatnonzero(collides):
        for t in range(first[s], after[s]):
            allowed[t].add(f"{'B' if t == first[s] else 'I'}-{flat[s][2]}")
            if overlaps[s] and not contested[t]:  # the other span may be the right one
                allowed[t].add("O")
            elif not overlaps[s] and t > first[s] and contested[t - 1]:  # the shared token may be the other's
                allowed[t].add(f"B-{flat[s][2]}")
    for t, choices in allowed.items():
        labels[t] = choices if len(choices) > 1 else choices.pop()
    if any(isinstance(of_text, PartialSpans) for of_text in spans):
        mark_unknown(labels, texts, tokens, spans, for_training)
    if not for_training:
        return labels

    widened = np.zeros(len(flat), bool)
    widened[alone] = (token_starts[first[alone]] < start[alone]) | (token_ends[after[alone] - 1] > end[alone])
    notices = Notices()
    for kind, chosen in {
        "spans that cut a token were widened to whole tokens": widened,
        "spans overlap, so either may be learnt": overlaps,
        "spans share a token, so it may be learnt as part of either": collides & ~overlaps,
        "spans cover no token, so they cannot be learnt": ~placed,
    }.items():
        for s in np.flatnonzero(chosen):
            text, span = texts[owner[s]], flat[s]
            detail = f"{span} {text[span[0] : span[1]]!r:.40}"
            if widened[s]:
                detail += f" to {int(tokens.starts[first[s]]), int(tokens.ends[after[s] - 1])}"
            notices.add(kind, place_of(text, owner[s]), detail)
    notices.warn()
    return labels


def _sums(first: Array, after: Array, values: Array, size: int) -> Array:
    """Per token, the sum of the values of the spans that cover it."""
    steps = np.bincount(first, values, size + 1) - np.bincount(after, values, size + 1)
    return np.cumsum(steps[:-1]).astype(np.int32)


def _overlapping(start: Array, end: Array) -> Array:
    """Which spans share a character with another. Starts rise."""
    overlaps = np.zeros(len(start), bool)
    overlaps[1:] = start[1:] < np.maximum.accumulate(end)[:-1]
    overlaps[:-1] |= start[1:] < end[:-1]
    return overlaps


def _check_one_layer(overlapping: list[str], total: int) -> None:
    if len(overlapping) > max(MOST_OVERLAPS, LARGEST_SHARE * total):
        names = ", ".join(f"{label} ({count:,})" for label, count in Counter(overlapping).most_common())
        raise DataError(
            f"{len(overlapping):,} of {total:,} spans overlap, with the labels {names}; a token can have only one "
            "label, so choose labels that do not overlap with --labels, and train another model for the rest"
        )
