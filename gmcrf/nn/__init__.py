"""Conditional random fields for torch. Names are imported on first use."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("torch") is None:
    raise ModuleNotFoundError("neural models need torch: pip install 'gmcrf[torch]'", name="torch")

if TYPE_CHECKING:
    from gmcrf.nn.adam import Adam as Adam
    from gmcrf.nn.bilstm import BiLSTM as BiLSTM
    from gmcrf.nn.emitter import Emitter as Emitter
    from gmcrf.nn.emitter import trained_modules as trained_modules
    from gmcrf.nn.engines import log_partition as log_partition

_PUBLIC = {
    "adam": ["Adam"],
    "bilstm": ["BiLSTM"],
    "emitter": ["Emitter", "trained_modules"],
    "engines": ["log_partition"],
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gmcrf.nn' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gmcrf.nn.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
