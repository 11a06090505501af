from gmcrf._kernels.arrays import Doubles, Int32s
from gmcrf._kernels.tables import Table
from gmcrf._kernels.topology import Topology

def marginals(
    graph: Topology,
    parts: Int32s,
    tables: list[Table],
    weights: Doubles | None,
    overwrite: bool,
    log_z: Doubles,
    sweeps: int,
    seed: int,
) -> float: ...
def best(graph: Topology, parts: Int32s, tables: list[Table], states: Int32s, sweeps: int, seed: int) -> float: ...
def sample(graph: Topology, tables: list[Table], count: int, sweeps: int, seed: int) -> Int32s | None: ...
