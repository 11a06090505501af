from gmcrf._kernels.arrays import Doubles, Int64s
from gmcrf._kernels.tables import Table
from gmcrf._kernels.transitions import Transitions

def marginals(
    nodes: Table,
    links: Table,
    offsets: Int64s,
    transitions: Transitions,
    weights: Doubles | None,
    overwrite: bool,
    filtered: Table | None = None,
) -> tuple[Doubles, bool]: ...
