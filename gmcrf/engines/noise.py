"""Random numbers for the kernels that draw samples."""

from typing import TYPE_CHECKING

import numpy as np

from gmcrf.data.arrays import Array

if TYPE_CHECKING:
    from numpy.random import Generator

NUMBERS_AT_ONCE = 1 << 20


def uniforms(random: "Generator", samples: int, variables: int) -> Array:
    """Draw what `random.random((samples, variables))` gives, in pieces between which Ctrl-C is heard."""
    numbers = np.empty(samples * variables)
    for first in range(0, len(numbers), NUMBERS_AT_ONCE):
        random.random(out=numbers[first : first + NUMBERS_AT_ONCE])
    return numbers.reshape(samples, variables)
