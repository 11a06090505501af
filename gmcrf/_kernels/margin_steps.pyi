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

class Steps:
    clock: int
    def __init__(self, weights: Floats, scales: Floats, sums: Doubles | None, rule: str, c: float) -> None: ...
    def take(
        self,
        differences: list[tuple[int, Int64s, Floats, tuple[Int64s | None, Int32s, Floats]]],
        costs: Doubles,
        amounts: Doubles,
        is_moving: bool = True,
    ) -> float: ...
