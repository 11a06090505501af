from gmcrf._kernels.arrays import Doubles, Int64s
from gmcrf._kernels.tables import Table

def marginals(
    nodes: Table, links: Table, offsets: Int64s, weights: Doubles | None, overwrite: bool, filtered: Table | None = None
) -> tuple[Doubles, bool]: ...
