from gmcrf._kernels.arrays import Int32s, Int64s
from gmcrf._kernels.tables import Table

class Folding:
    def __init__(
        self,
        nodes: Table,
        links: Table,
        wholes: Table,
        segments: Table,
        joins: Table,
        offsets: Int64s,
        longest: int,
        types: Int32s,
    ) -> None: ...
    def fold(self) -> None: ...
    def unfold(self) -> None: ...
