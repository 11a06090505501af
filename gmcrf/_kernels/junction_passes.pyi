from gmcrf._kernels.arrays import Doubles
from gmcrf._kernels.junction_plan import Plan
from gmcrf._kernels.junction_walks import Walks
from gmcrf._kernels.tables import Table

class Passes(Walks):
    def __init__(self, plan: Plan, tables: list[Table], for_marginals: bool = False) -> None: ...

def marginals(plan: Plan, tables: list[Table], weights: Doubles | None, overwrite: bool, log_z: Doubles) -> None: ...
def entropy(plan: Plan, tables: list[Table]) -> Doubles: ...
