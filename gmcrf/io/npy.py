"""numpy's array files, whose headers are not trusted."""

import math
from typing import IO

import numpy as np

from gmcrf.data.arrays import Array


def read_npy(file: IO[bytes], size: int) -> Array:
    """From a file of `size` bytes. Any fault is a ValueError, raised before the array is allocated."""
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    except Exception:  # the header is Python source, which fails in many ways
        raise ValueError("the header is not that of a .npy file") from None
    promised, held = math.prod(shape) * dtype.itemsize, size - file.tell()
    if promised != held or not dtype.itemsize or not all(0 <= length < 1 << 31 for length in shape):
        raise ValueError(f"the header's shape {shape!s:.60} and type {dtype} do not fit its {held:,} bytes")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
