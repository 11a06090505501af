from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gmcrf._kernels.arrays import Int32s, Int64s
from gmcrf._kernels.strings import Strings

class Expander:
    def __init__(
        self,
        views: Sequence[Sequence[tuple[int, Callable[..., Any]]]],
        atoms: Sequence[tuple[int, int, int, bool, Sequence[bytes | str | None], Sequence[bytes | str | None]]],
        patterns: Iterable[tuple[Sequence[bytes | str], Sequence[int]]],
        vocabulary: Strings,
        grow: bool,
    ) -> None: ...
    def remembered(self) -> int: ...
    def expand(self, columns: Sequence[tuple[list[Any], Int32s]], offsets: Int64s, scopes: Int32s) -> Int32s: ...
