from collections.abc import Sequence

from gmcrf._kernels.arrays import Doubles, Int32s, Int64s

DECIMAL_SIZE: int

def splice(text: bytes, edits: Sequence[tuple[Int64s, Int32s, bytes, Int64s]]) -> bytes: ...
def decimals(probabilities: Doubles) -> bytes: ...
