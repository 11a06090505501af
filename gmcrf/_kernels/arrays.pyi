"""The arrays that cython_ext/core/arrays.pxd accepts. Only stubs can import these names."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bools: TypeAlias = NDArray[np.bool_]
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[Any]  # float32 or float64, as the call's tables or scores have it

# `X | MaybeNone` is checked as an X and may be compared with None. A caller that knows it is there need not test it.
MaybeNone: TypeAlias = Any
