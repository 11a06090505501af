from gmcrf._kernels.arrays import Int32s
from gmcrf._kernels.tables import Table

class Transitions:
    states: int
    width: int
    is_double: bool
    for_max: bool
    def __init__(self, table: Table, places: Int32s, for_max: bool) -> None: ...
