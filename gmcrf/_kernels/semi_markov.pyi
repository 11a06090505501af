from gmcrf._kernels.arrays import Doubles, Int64s
from gmcrf._kernels.choices import Chooser
from gmcrf._kernels.tables import Table

def marginals(
    segments: Table, links: Table, offsets: Int64s, longest: int, weights: Doubles | None, overwrite: bool
) -> Doubles: ...
def walk(segments: Table, links: Table, offsets: Int64s, longest: int, chooser: Chooser) -> Doubles: ...
