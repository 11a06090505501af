from typing import Any

from gmcrf._kernels.arrays import Int32s, Int64s

def describe(
    types: list[Any], codes: Int32s, sentences: Int64s, documents: Int64s
) -> tuple[Int32s, Int32s, Int32s]: ...
