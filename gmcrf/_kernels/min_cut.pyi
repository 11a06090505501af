from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmcrf._kernels.arrays import Doubles, Int32s
from gmcrf._kernels.max_flow import Network
from gmcrf._kernels.tables import Table
from gmcrf._kernels.topology import Topology

def need_no_swaps(tables: list[Table]) -> bool: ...

class Swaps:
    refused: Int32s
    clique: tuple[int, int] | None
    def __init__(self, graph: Topology, parts: Int32s, tables: list[Table]) -> None: ...
    def roles(self) -> NDArray[np.uint8]: ...

class Cut(Network):
    def __init__(self, layer_count: int, groups: list[Any], tables: list[Table], roles: NDArray[np.uint8]) -> None: ...
    def decode(self, states: Int32s) -> None: ...
    def add_scores(self, states: Int32s, scores: Doubles) -> None: ...
