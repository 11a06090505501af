from typing import TypeVar

from gmcrf._kernels.arrays import Bools, Int32s, Int64s, MaybeNone, Reals
from gmcrf._kernels.tables import Table

_Name = TypeVar("_Name")

SKIP: int
UNKNOWN: int

class Padded:
    places: Int64s
    offsets: Int64s
    states: Int32s | MaybeNone
    rows: int
    length: int
    count: int
    in_range: bool
    has_unknown: bool
    def __init__(self, rows: int, length: int, classes: int, mask: Bools | None, labels: Int64s | None) -> None: ...
    def tables(
        self, emissions: Reals, transitions: Reals, start: Reals, end: Reals, forbidden: Bools | None, width: int
    ) -> list[Table] | None: ...
    def gradients(self, nodes: Table, links: Table, emissions: Reals) -> tuple[Reals, Reals, Reals]: ...
    def link_cells(self, width: int) -> Int32s: ...
    def paths(self, states: Int32s) -> Int64s: ...

def unpadded(paths: Int64s, names: list[_Name]) -> list[list[_Name]]: ...
