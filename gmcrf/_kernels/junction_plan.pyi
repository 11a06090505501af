from gmcrf._kernels.arrays import Bools, Doubles, Int32s
from gmcrf._kernels.domains import Domains
from gmcrf._kernels.topology import Topology

class Plan:
    graph: Topology
    def __init__(self, domains: Domains) -> None: ...

def compile_parts(
    domains: Domains, parts: Int32s, most_cells: Doubles, memory: float
) -> tuple[Plan, Int32s, Doubles, Doubles]: ...
def compile_neighbourhoods(
    graph: Topology, parts: Int32s, masks: list[Bools], labelling: Int32s, cells: float, region: float, seed: int
) -> Plan: ...
