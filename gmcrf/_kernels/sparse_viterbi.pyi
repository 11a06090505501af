from gmcrf._kernels.arrays import Doubles, Int32s, Int64s, Reals
from gmcrf._kernels.tables import Table
from gmcrf._kernels.transitions import Transitions

def best(nodes: Table, links: Table, offsets: Int64s, transitions: Transitions) -> tuple[Int32s, Doubles, Reals]: ...
