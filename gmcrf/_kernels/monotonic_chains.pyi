from gmcrf._kernels.arrays import Int32s, Int64s
from gmcrf._kernels.topology import Topology

class Chains:
    message_size: int
    def __init__(self, graph: Topology, parts: Int32s, lanes: int) -> None: ...
    def state_counts(self) -> Int64s: ...
