from gmcrf._kernels.arrays import Doubles, Int32s
from gmcrf._kernels.topology import Topology

class Plan:
    graph: Topology
    def __init__(self, graph: Topology) -> None: ...

def compile_parts(
    graph: Topology, parts: Int32s, most_cells: Doubles, memory: float
) -> tuple[Plan, Int32s, Doubles, Doubles]: ...
