from gmcrf._kernels.arrays import Floats
from gmcrf._kernels.permutohedral import Lattice

def sweep(
    tile: int,
    rows: Floats | None,
    slices: list[tuple[Lattice, Floats]],
    softmax: bool,
    splats: list[tuple[Lattice, Floats]],
    out: Floats | None,
) -> bool: ...
def add_slots(lattice: Lattice, slots: Floats, weight: float, out: Floats) -> None: ...
def blur(lattice: Lattice, axis: int, rows: Floats, out: Floats, parts: int, part: int) -> None: ...
def log_probabilities(tile: int, probabilities: Floats, tolerance: float, out: Floats) -> bool: ...
