"""The attributes of a block's cliques, packed."""

from typing import NamedTuple

import numpy as np

from gmcrf._kernels.attribute_lists import interleave
from gmcrf.data.arrays import Array, Offsets, offsets_from, ranges


class Attributes(NamedTuple):
    """Clique c has the attributes ids[starts[c]:starts[c + 1]], where -1 stands for none."""

    starts: Offsets
    ids: Array  # int32
    values: Array | None  # float32; None if all are 1

    @classmethod
    def empty(cls, cliques: int) -> "Attributes":
        return cls(np.zeros(cliques + 1, np.int64), np.empty(0, np.int32), None)

    def take(self, cliques: Array) -> "Attributes":
        """Those of these cliques."""
        lengths = np.diff(self.starts)[cliques]
        chosen = ranges(self.starts[cliques], lengths)
        return Attributes(offsets_from(lengths), self.ids[chosen], None if self.values is None else self.values[chosen])

    def join(self, other: "Attributes") -> "Attributes":
        """Each clique's attributes here, and then those in the other."""
        ids, values = interleave(self.starts, self.ids, other.starts, other.ids), None
        if self.values is not None or other.values is not None:
            values = interleave(self.starts, self._value_bits(), other.starts, other._value_bits()).view(np.float32)
        return Attributes(self.starts + other.starts, ids, values)

    def _value_bits(self) -> Array:
        return (np.ones(len(self.ids), np.float32) if self.values is None else self.values).view(np.int32)
