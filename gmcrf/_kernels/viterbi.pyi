from gmcrf._kernels.arrays import Doubles, Int32s, Int64s, Reals
from gmcrf._kernels.tables import Table

def best(nodes: Table, links: Table, offsets: Int64s) -> tuple[Int32s, Doubles]: ...
def n_best(
    nodes: Table, links: Table, offsets: Int64s, wanted: int, tops: Doubles | None = None, rows: Reals | None = None
) -> list[tuple[Int32s, Doubles]]: ...
