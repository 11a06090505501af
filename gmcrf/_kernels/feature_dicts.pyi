from collections.abc import Callable
from typing import Any

from gmcrf._kernels.arrays import Floats, Int32s, Int64s
from gmcrf._kernels.strings import Strings

LARGEST_VALUE: float

class Unusable(Exception): ...

class Item:
    def __init__(self, records: bytes, vectors: dict[str, Any] | None) -> None: ...
    def as_dict(self) -> dict[str, Any]: ...

def read(
    tokens: list[Any], vocabulary: Strings, grow: bool, place: Callable[[int], str]
) -> tuple[Int64s, Int32s, Floats | None, dict[str, tuple[list[int], list[Any]]]]: ...
def items(tokens: list[Any], place: Callable[[int], str], zeros: bool = True) -> list[Item]: ...
