"""Spans of characters to a label for each token."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.tokenizers import Tokens, place_of
from gmcrf.errors import DataError
from gmcrf.io.annotations.answers import mark_unknown
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.tagged_tokens import keep_longest
from gmcrf.labels.marks import PartialSpans, Triple

# Overlaps beyond both of these are a second layer of annotation rather than slips.
MOST_OVERLAPS, LARGEST_SHARE = 10, 0.2


def token_labels(
    texts: Sequence[str], tokens: Tokens, spans: Sequence[Sequence[Triple]], for_training: bool = True
) -> list[Any]:
    """IOB2 labels for all the tokens, from checked spans. Where spans compete, a token has a set of labels.

    In training, a span that overlaps a longer one is left out.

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
    if for_training and overlaps.any():
        crowded = np.unique(owner[overlaps]).tolist()
        _check_one_layer(texts, spans, crowded)
        if (flattened := _without_shorter(texts, spans, crowded)) is not None:
            return token_labels(texts, tokens, flattened)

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


def _check_one_layer(texts: Sequence[str], spans: Sequence[Sequence[Triple]], crowded: list[int]) -> None:
    """Refuse many overlaps between labels. Those within one label are no second layer, and --labels cannot help."""
    overlapping: list[tuple[int, str]] = []
    for number in crowded:
        by_label = groupby(sorted(spans[number], key=itemgetter(2)), itemgetter(2))
        outer = sorted(span for _, group in by_label for span in keep_longest(list(group)))
        start, end = np.array([span[:2] for span in outer]).T
        overlapping += [(number, outer[s][2]) for s in np.flatnonzero(_overlapping(start, end))]
    total = sum(map(len, spans))
    if len(overlapping) > max(MOST_OVERLAPS, LARGEST_SHARE * total):
        counts, first = Counter(label for _, label in overlapping), overlapping[0][0]
        names = ", ".join(f"{label} ({count:,})" for label, count in counts.most_common())
        raise DataError(
            f"{len(overlapping):,} of {total:,} spans overlap, with the labels {names}, first in "
            f"{place_of(texts[first], first)}; a token can have only one label, so choose labels that do not overlap "
            "with --labels, and train another model for the rest"
        )


def _without_shorter(
    texts: Sequence[str], spans: Sequence[Sequence[Triple]], crowded: list[int]
) -> list[Sequence[Triple]] | None:
    """The spans less those that overlap a longer one, or None if there is none such.

    To let each token have the label of either would also allow spans that nobody marked.
    """
    flattened, notices, is_changed = list(spans), Notices(), False
    for number in crowded:
        text, given = texts[number], spans[number]
        extents = {span[:2] for span in keep_longest(given)}
        kept = [span for span in given if span[:2] in extents]
        flattened[number] = PartialSpans(kept, given.rejected) if isinstance(given, PartialSpans) else kept
        for span in sorted(set(given) - set(kept)):
            detail, is_changed = f"{span} {text[span[0] : span[1]]!r:.40}", True
            notices.add("spans that overlap a longer one are not learnt", place_of(text, number), detail)
    notices.warn()
    return flattened if is_changed else None
