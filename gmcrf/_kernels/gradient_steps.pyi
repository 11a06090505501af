from gmcrf._kernels.arrays import Bools, Floats, Int32s

def distinct(lines: Int32s, seen: Bools) -> Int32s: ...

class Steps:
    def __init__(
        self,
        weights: Floats,
        gradient: Floats,
        scales: Floats,
        shares: Floats,
        c1: float,
        c2: float,
        anchor: Floats | None,
        squares: Floats | None = None,
        due: Floats | None = None,
        paid: Floats | None = None,
    ) -> None: ...
    def take(self, lines: Int32s, rate: float) -> None: ...
