from gmcrf._kernels.arrays import Bools, Int32s
from gmcrf._kernels.topology import Topology

class Domains:
    graph: Topology
    def __init__(self, graph: Topology, masks: list[Bools] | None = None, labelling: Int32s | None = None) -> None: ...
