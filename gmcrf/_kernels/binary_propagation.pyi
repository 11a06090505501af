from gmcrf._kernels.arrays import Floats
from gmcrf._kernels.schedules import Schedule
from gmcrf._kernels.tables import Table

def iterate(
    plan: Schedule, tables: list[Table], out: Floats, is_max: bool, most: int, tol: float, damping: float
) -> tuple[int, float] | None: ...
