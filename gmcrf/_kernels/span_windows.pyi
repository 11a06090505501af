from gmcrf._kernels.arrays import Bools, Int32s, Int64s

def find(
    states: Int32s, offsets: Int64s, kinds: Int32s, opens: Bools, closes: Bools, variants: list[tuple[bool, ...]]
) -> tuple[tuple[Int64s, Int64s, Int64s], tuple[Int64s, Int64s, Int64s]]: ...
