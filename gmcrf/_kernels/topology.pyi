from collections.abc import Sequence
from typing import Protocol

from gmcrf._kernels.arrays import Bools, Doubles, Int32s, Int64s

class _Group(Protocol):
    @property
    def layers(self) -> tuple[int, ...]: ...
    @property
    def scopes(self) -> Int32s: ...
    @property
    def offsets(self) -> Int64s: ...

class Topology:
    variable_count: int
    factor_count: int
    part_count: int
    instance_count: int
    layer_count: int
    def __init__(self, states: tuple[int, ...], groups: Sequence[_Group]) -> None: ...
    def parts(self) -> tuple[Int32s, Int32s, Doubles, Bools]: ...
    def variable_parts(self) -> Int32s: ...
