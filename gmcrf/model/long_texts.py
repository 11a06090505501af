"""Spans of long texts, found in overlapping windows so that memory stays bounded.

A window answers for a stretch of tokens. It also holds a margin on either side, and the distant words that the
model consults, so its spans and probabilities are those of the whole text as nearly as the model is local.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gmcrf._kernels import word_forms
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.data.texts import Texts
from gmcrf.features.fields import Categorical
from gmcrf.labels.spans import Found
from gmcrf.structures.base import Structure
from gmcrf.structures.graph.templates import Repeats
from gmcrf.threads import each

MARGIN = 200  # tokens; a chain forgets its past within a few dozen


class Reach(NamedTuple):
    """How far a model looks: so many mentions of a word away, and so many tokens around each."""

    mentions: int
    tokens: int


SKIP_REACH = Reach(2, 4)


def find_in_windows(
    find: Callable[[Sequences], Found], batch: Texts, seams: list[int], structure: Structure, threads: int
) -> list[Found]:
    """The spans of each stretch of the batch, in order. `seams` are the tokens at which sequences are divided.

    Where two windows disagree about the span across their seam, as when it is longer than the margin, they are
    labelled again as one.
    """
    windows = Windows(batch, _reach(structure))
    long = batch.offsets.searchsorted(seams) - 1
    blocks = [batch.tokens_of(block).start for block in batch.blocks(structure.block_tokens)]
    bounds = sorted({*blocks, *batch.offsets[long].tolist(), *batch.offsets[long + 1].tolist(), *seams, batch.size})

    def label(stretch: tuple[int, int]) -> Found:
        window, tokens = windows.around(*stretch)
        spans = find(window)
        return spans._replace(start=tokens[spans.start], end=tokens[spans.end - 1] + 1)

    spans_of: dict[tuple[int, int], Found] = {}
    while True:
        stretches = list(pairwise(bounds))
        new = [stretch for stretch in stretches if stretch not in spans_of]
        spans_of.update(zip(new, each(label, new, threads)))
        disputed = {
            seam
            for (begin, seam), (_, end) in pairwise(stretches)
            if _across(spans_of[begin, seam], seam) != _across(spans_of[seam, end], seam)
        }
        if not disputed:
            return [_starting_in(spans_of[stretch], *stretch) for stretch in stretches]
        bounds = [bound for bound in bounds if bound not in disputed]


class Windows:
    def __init__(self, batch: Texts, reach: Reach) -> None:
        self._batch, self._reach = batch, reach
        if reach.mentions:
            self._nearest = word_forms.mentions(*batch.column(0), batch.offsets)  # (tokens, 2): before and after

    def around(self, begin: int, end: int) -> tuple[Texts, Array]:
        """The window for the tokens from `begin` up to `end`, and the number of each of its tokens in the batch."""
        offsets = self._batch.offsets
        first, after = int(offsets.searchsorted(begin, side="right")) - 1, int(offsets.searchsorted(end))
        low, high = offsets[first], offsets[after]
        if (low, high) == (begin, end):
            return self._batch.part(first, after), np.arange(begin, end)
        tokens = np.arange(max(begin - MARGIN, low), min(end + MARGIN, high))
        if self._reach.mentions:
            radius = self._reach.tokens
            context = (self._distant_mentions(tokens)[:, None] + np.arange(-radius, radius + 1)).clip(low, high - 1)
            context = np.unique(context)
            tokens = np.concatenate([context[context < tokens[0]], tokens, context[context > tokens[-1]]])
        return self._batch.excerpt(tokens), tokens

    def _distant_mentions(self, tokens: Array) -> Array:
        """The nearest mentions of these consecutive tokens' words that lie beyond them."""
        distant = []
        for side in (0, 1):
            mentions = tokens
            for _ in range(self._reach.mentions):
                mentions = self._nearest[mentions, side]
                mentions = mentions[(mentions >= 0) & ((mentions < tokens[0]) | (mentions > tokens[-1]))]
                distant.append(mentions)
        return np.concatenate(distant)


def _reach(structure: Structure) -> Reach:
    if any(isinstance(template.scopes, Repeats) for template in structure.templates):
        return SKIP_REACH
    features = [f for template in structure.templates for f in template.features if isinstance(f, Categorical)]
    offsets = [abs(field.offset) for feature in features for field in feature.reads if field.mention]
    return Reach(1, max(offsets)) if offsets else Reach(0, 0)


def _across(spans: Found, seam: int) -> list[tuple[int, int, int]]:
    crossing = np.flatnonzero((spans.start < seam) & (seam < spans.end))
    return [(spans.start[s], spans.end[s], spans.kind[s]) for s in crossing]


def _starting_in(spans: Found, begin: int, end: int) -> Found:
    first, after = spans.start.searchsorted([begin, end])
    return Found._make(column[first:after] for column in spans)
