from gmcrf._kernels.arrays import Int64s
from gmcrf._kernels.feature_dicts import Item

class Unusable(Exception): ...

class Rows:
    tokens: list[Item]
    labels: list[str]
    weights: list[float]
    lines: Int64s
    spans: Int64s
    offsets: Int64s
    doubt: tuple[int, str] | None
    def __init__(self, text: bytes, line: int, labelled: bool) -> None: ...
