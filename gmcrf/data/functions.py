"""Users' own code inside a model. A model file keeps only its names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self


class Extension:
    """An engine or a structure that a user may write. `gmcrf.load` is given it under its `name`."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__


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
