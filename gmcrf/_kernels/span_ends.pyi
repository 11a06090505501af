from gmcrf._kernels.arrays import Int64s
from gmcrf._kernels.tables import Table

def ends(spans: Table, opens: Table, closes: Table, words: Int64s, backward: bool) -> None: ...
