from gmcrf._kernels.arrays import Doubles, Int32s
from gmcrf._kernels.tables import Table
from gmcrf._kernels.topology import Topology

def residuals(graph: Topology, tables: list[Table], gold: Int32s, weights: Doubles | None) -> Doubles: ...
