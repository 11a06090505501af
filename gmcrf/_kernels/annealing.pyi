from gmcrf._kernels.arrays import Bools, Int32s
from gmcrf._kernels.tables import Table
from gmcrf._kernels.topology import Topology

class Annealer:
    def __init__(self, graph: Topology, parts: Int32s, tables: list[Table], masks: list[Bools]) -> None: ...
    def run(self, parts: Int32s, states: Int32s, sweeps: int, heat: float, scrambles: bool, seed: int) -> None: ...
