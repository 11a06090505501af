from gmcrf._kernels.arrays import Doubles
from gmcrf._kernels.schedules import Schedule
from gmcrf._kernels.tables import Table

def marginals(
    plan: Schedule, tables: list[Table], weights: Doubles | None, overwrite: bool, log_z: Doubles
) -> None: ...
