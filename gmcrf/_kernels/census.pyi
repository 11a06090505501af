import numpy as np
from numpy.typing import NDArray

from gmcrf._kernels.arrays import Doubles, Floats, Int32s, Int64s

class Tally:
    def add(
        self,
        starts: Int64s,
        ids: Int32s,
        values: Floats | None,
        attributes: int,
        gold_starts: Int64s,
        gold_cells: Int32s,
    ) -> None: ...
    def merge(
        self,
        numbers: Int32s,
        occurrences: Doubles,
        squares: Doubles,
        owners: Int32s,
        cells: Int32s,
        pair_counts: Doubles,
        attributes: int,
    ) -> None: ...
    def attributes(self) -> Doubles: ...
    def pairs(self) -> tuple[Int32s, Int32s, NDArray[np.uint32]]: ...
