"""The spans that a labelling spells, each with its exact probability."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from gmcrf._kernels import span_windows
from gmcrf.data.arrays import Array, Offsets
from gmcrf.labels import schemes
from gmcrf.labels.layer import Labels
from gmcrf.labels.spelling import background_of


class Found(NamedTuple):
    """Span i covers tokens start[i] up to end[i]."""

    start: Array
    end: Array
    kind: Array
    probability: Array


class SpanReader:
    """How one layer's states spell spans. Labels of no scheme spell them as runs, except for a background such as O."""

    def __init__(self, layer: Labels) -> None:
        opens: Array
        closes: Array
        if (recoding := layer.recoding) is not None:
            self.kinds = list(recoding.kinds)
            kind, opens, closes = recoding.kind_of, recoding.opens, recoding.closes
        elif schemes.detect(layer.classes, np.empty(0, np.int32), np.zeros(1, np.int64)):
            tags = schemes.Tags(layer.classes)
            self.kinds = tags.kinds
            kind, opens, closes = tags.kind[:-1], tags.claim[:-1] & schemes.BEGIN, tags.claim[:-1] & schemes.END
        else:
            self.kinds = layer.classes
            background = ["O", *background_of(layer.classes)]
            kind = np.array([-1 if label in background else number for number, label in enumerate(layer.classes)])
            opens = closes = np.zeros(len(kind))
        self._states = kind, opens, closes = kind.astype(np.int32), opens.astype(bool), closes.astype(bool)
        # Recoded states mark every end, and other labels imply some.
        ways = ([True] * bool(marks.any()) + [False] * (recoding is None) for marks in (opens, closes))
        self._variants = list(product(*ways))
        of_kind = kind == np.arange(len(self.kinds))[:, None]
        roles = [of_kind & (opens == first) & (closes == last) for last in (False, True) for first in (False, True)]
        self._masks = np.stack([*roles, ~of_kind | closes, ~of_kind | opens], axis=1).reshape(-1, len(kind))

    def tag_masks(self) -> dict[str, Array]:
        """The states that each IOB2 tag stands for, whatever the layer's own scheme."""
        kind, opens, _ = self._states
        masks = {"O": kind < 0}
        for number, name in enumerate(self.kinds):
            if (states := kind == number).any():
                masks[f"B-{name}"] = states & opens if (states & opens).any() else states
                masks[f"I-{name}"] = states & ~opens
        return masks

    def along(self, states: Array, sentences: Offsets, windows: Callable[[Array, Offsets, Array], Array]) -> Found:
        """The spans that these states spell. `windows` is a plan's, with its scores given."""
        spans, (starts, bounds, masks) = span_windows.find(states, sentences, *self._states, self._variants)
        if not len(starts):
            return Found._make([*spans, np.empty(0)])
        parts = windows(starts, bounds, self._masks.take(masks, axis=0))
        if len(self._variants) > 1:
            parts = parts.reshape(-1, len(self._variants)).sum(axis=1)
        return Found._make([*spans, np.minimum(parts, 1)])
