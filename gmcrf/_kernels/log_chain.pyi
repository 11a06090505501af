from gmcrf._kernels.arrays import Bools, Doubles, Int32s, Int64s
from gmcrf._kernels.tables import Table

def marginals(
    nodes: Table, links: Table, offsets: Int64s, weights: Doubles | None, overwrite: bool, log_z: Doubles
) -> None: ...
def entropy(nodes: Table, links: Table, offsets: Int64s) -> Doubles: ...
def sample(nodes: Table, links: Table, offsets: Int64s, uniforms: Doubles) -> Int32s: ...
def windows(
    nodes: Table,
    links: Table,
    offsets: Int64s,
    starts: Int64s,
    bounds: Int64s,
    allowed: Bools,
    filtered: Table,
    smoothed: Table,
    log_z: Doubles,
) -> Doubles: ...
