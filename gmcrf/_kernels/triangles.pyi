from gmcrf._kernels.arrays import Doubles, Int32s
from gmcrf._kernels.tables import Table

# `families` is a gmcrf.engines.triangles.Families.
def marginals(
    families: object,
    nodes: Table,
    pairs: Table,
    triples: Int32s,
    scores: Doubles,
    weights: Doubles | None,
    log_z: Doubles,
    by_triple: Doubles | None,
) -> None: ...
def best(families: object, nodes: Table, pairs: Table, triples: Int32s, scores: Doubles, states: Int32s) -> None: ...
