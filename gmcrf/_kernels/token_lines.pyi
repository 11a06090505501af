from collections.abc import Callable, Iterator

from gmcrf._kernels.arrays import Int32s, Int64s
from gmcrf._kernels.strings import Strings

class Rows:
    spans: list[Int64s]
    lines: Int64s
    offsets: Int64s
    documents: Int64s
    markers: Int64s
    fault: tuple[int, str, int] | None
    def __init__(
        self,
        text: bytes,
        line: int,
        width: int,
        tabs: bool,
        conllu: bool,
        wanted: Int32s,
        id_column: int = 0,
        is_comment: Callable[[str, bool], bool] | None = None,
    ) -> None: ...

def intern(text: bytes, spans: Int64s, table: Strings) -> Int32s: ...
def decoded(table: Strings) -> list[str]: ...
def each_line(text: bytes) -> Iterator[tuple[bytes, bytes]]: ...
def cell_count(content: bytes, tabs: bool) -> int: ...
def line_count(text: bytes) -> int: ...
def last_sequence_end(text: bytearray, seen: int) -> int: ...
