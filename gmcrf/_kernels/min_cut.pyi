from gmcrf._kernels.arrays import Int32s
from gmcrf._kernels.max_flow import Network
from gmcrf._kernels.tables import Table
from gmcrf._kernels.topology import Topology

class Swaps:
    refused: Int32s
    clique: tuple[int, int] | None
    def __init__(self, graph: Topology, parts: Int32s, tables: list[Table]) -> None: ...

class Cut(Network):
    def best(self, swaps: Swaps, states: Int32s) -> None: ...
