from gmcrf._kernels.arrays import Bools, Doubles, Floats, Int32s, Int64s

RULES: tuple[str, ...]

def count_marked(marks: Bools, offsets: Int64s, counts: Doubles) -> None: ...
def differing(
    layers: tuple[int, ...],
    scopes: Int32s,
    offsets: Int64s,
    shape: tuple[int, ...],
    gold: list[Int32s],
    decoded: list[Int32s],
) -> tuple[Int64s, Floats, Int32s, Int32s] | None: ...
def toward(
    cliques: Int32s, cells: Int32s, values: Doubles, corner_cliques: Int32s, corner_cells: Int32s, signs: Floats
) -> tuple[Int32s, Int32s, Doubles, Doubles]: ...

class Steps:
    clock: int
    count: int
    def __init__(self, weights: Floats, scales: Floats, sums: Doubles | None, rule: str, c: float) -> None: ...
    def frank_wolfe(
        self,
        differences: list[tuple[int, Int64s, Floats, tuple[Int64s | None, Int32s, Floats]]],
        gains: Doubles,
        amounts: Doubles,
    ) -> tuple[Doubles, Doubles]: ...
    def take(
        self,
        differences: list[tuple[int, Int64s, Floats, tuple[Int64s | None, Int32s, Floats]]],
        costs: Doubles,
        amounts: Doubles,
        is_moving: bool = True,
    ) -> float: ...
