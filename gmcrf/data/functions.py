"""Users' own functions inside a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Function:
    """A model file keeps only the name, and `load` is given the function under that name."""

    name: str
    call: Callable[..., Any]

    @classmethod
    def of(cls, call: Callable[..., Any], name: str | None = None) -> Self:
        if not callable(call):
            raise TypeError(f"expected a function, not {call!r}")
        return cls(name or getattr(call, "__name__", type(call).__name__).strip("<>"), call)
