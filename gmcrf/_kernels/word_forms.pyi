from collections.abc import Callable
from typing import Any

from gmcrf._kernels.arrays import Int32s, Int64s

SCRIPTS: dict[str, str]

def shape(longest: int, word: str) -> str: ...
def through(functions: list[Callable[[Any], Any]], words: list[Any]) -> list[Any]: ...
def mentions(types: list[Any], codes: Int32s, offsets: Int64s) -> Int32s: ...
