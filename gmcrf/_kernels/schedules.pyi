from gmcrf._kernels.arrays import Int32s
from gmcrf._kernels.topology import Topology

class Schedule:
    graph: Topology
    belief_size: int
    message_size: int
    is_binary: bool
    def __init__(self, graph: Topology, parts: Int32s, widths: list[int]) -> None: ...
