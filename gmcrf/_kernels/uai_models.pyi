from gmcrf._kernels.arrays import Doubles, Int32s, Int64s

def read_stacks(
    text: bytes, most_members: int
) -> tuple[Int32s, Doubles, list[tuple[Int64s, Int32s, Doubles]]] | None: ...
