from gmcrf._kernels.arrays import Doubles, Int32s, Reals
from gmcrf._kernels.schedules import Schedule
from gmcrf._kernels.tables import Table

class Propagation:
    def __init__(
        self, plan: Schedule, tables: list[Table], messages: Reals, is_max: bool, for_marginals: bool
    ) -> None: ...
    def iterate(
        self,
        schedule: str,
        most: int,
        tol: float,
        damping: float,
        patience: int = 0,
        anneal: bool = False,
        average: bool = False,
    ) -> tuple[int, float]: ...
    def bethe(self, weights: Doubles | None, overwrite: bool, log_z: Doubles) -> None: ...
    def decode(self, states: Int32s) -> None: ...
