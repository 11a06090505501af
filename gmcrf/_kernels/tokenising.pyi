from gmcrf._kernels.arrays import Int32s, Int64s

GAPS: list[str]
UNSPACED: tuple[tuple[int, int], ...]

def split(texts: list[str], for_corpus: bool) -> tuple[Int64s, Int64s, Int64s]: ...
def words(texts: list[str], starts: Int64s, ends: Int64s, offsets: Int64s) -> tuple[list[str], Int32s, Int32s]: ...
