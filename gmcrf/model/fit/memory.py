"""How much memory training needs, and how much there is."""

import math
import os
from contextlib import suppress
from pathlib import Path

from gmcrf.display.sizes import bytes_of, in_words
from gmcrf.errors import DataError

BYTES_PER_WEIGHT = 72  # L-BFGS's fifteen float32 vectors, and the weight's step size and place
CORPUS_SHARE = 1 / 8  # of the memory, the packed corpus takes at most this, and is mapped from files beyond
CORPUS_MOST = 1 << 28  # since mapped files are nearly as fast
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available() -> float:
    """The least of the machine's memory, the container's and the process's own limit."""
    limits = [math.inf]
    with suppress(ImportError):  # these are POSIX's
        import resource

        limits += [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in _LIMIT_FILES:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


class Budget:
    """Counts a model's weights before they are made, and refuses those that cannot be trained."""

    def __init__(self, memory: float | str | None, threads: int) -> None:
        self._total = available() if memory is None else bytes_of(memory)
        self.for_corpus = min(self._total * CORPUS_SHARE, CORPUS_MOST)
        self._each, self._weights = BYTES_PER_WEIGHT + 4 * threads, 0  # a gradient for each thread

    def spend(self, weights: int) -> None:
        self._weights += weights
        needed = self._weights * self._each
        if needed + self.for_corpus > self._total or self._weights >= 1 << 31:
            raise DataError(
                f"the model would have {self._weights:,} weights or more, and training them takes {in_words(needed)}, "
                f"but there is room for {min((self._total - self.for_corpus) // self._each, 1 << 31):,.0f} in "
                f'{in_words(self._total)} of memory; use pairs="seen", a higher min_count, fewer features or fewer '
                "labels (--pairs seen, --min-count)"
            )
