"""What is known about the variables: gold labels in training, fixed labels in decoding."""

from typing import NamedTuple

import numpy as np

from gmcrf.data.arrays import Array


class Evidence(NamedTuple):
    """One layer's evidence. `mask` is None if every variable has a single value."""

    values: Array  # int32; -1 where more than one is allowed
    mask: Array | None  # bool (variables, values)

    def allowed(self, count: int) -> Array:
        return self.values[:, None] == np.arange(count) if self.mask is None else self.mask

    def part(self, variables: slice | Array) -> "Evidence":
        values = self.values[variables]
        return Evidence(values, self.mask[variables] if self.mask is not None and (values < 0).any() else None)
