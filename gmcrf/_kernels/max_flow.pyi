from gmcrf._kernels.arrays import Int32s
from gmcrf._kernels.tables import Table
from gmcrf._kernels.topology import Topology

class Network:
    def __init__(self, graph: Topology, parts: Int32s, tables: list[Table]) -> None: ...
