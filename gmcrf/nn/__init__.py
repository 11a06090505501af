"""Conditional random fields for torch. Names are imported on first use."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("torch") is None:
    raise ModuleNotFoundError("neural models need torch: pip install 'gmcrf[torch]'", name="torch")

if TYPE_CHECKING:
    from gmcrf.nn.adam import Adam as Adam
    from gmcrf.nn.batches import SKIP as SKIP
    from gmcrf.nn.batches import UNKNOWN as UNKNOWN
    from gmcrf.nn.bilstm import BiLSTM as BiLSTM
    from gmcrf.nn.chain import ChainCRF as ChainCRF
    from gmcrf.nn.charts import GrammarCRF as GrammarCRF
    from gmcrf.nn.charts import SemiMarkovCRF as SemiMarkovCRF
    from gmcrf.nn.charts import SpanCRF as SpanCRF
    from gmcrf.nn.emitter import Emitter as Emitter
    from gmcrf.nn.emitter import trained_modules as trained_modules
    from gmcrf.nn.engines import log_partition as log_partition
    from gmcrf.nn.factors import FactorCRF as FactorCRF
    from gmcrf.nn.graphs import GraphCRF as GraphCRF
    from gmcrf.nn.graphs import SkipChainCRF as SkipChainCRF
    from gmcrf.nn.graphs import TreeCRF as TreeCRF

_PUBLIC = {
    "adam": ["Adam"],
    "batches": ["SKIP", "UNKNOWN"],
    "bilstm": ["BiLSTM"],
    "chain": ["ChainCRF"],
    "charts": ["GrammarCRF", "SemiMarkovCRF", "SpanCRF"],
    "emitter": ["Emitter", "trained_modules"],
    "engines": ["log_partition"],
    "factors": ["FactorCRF"],
    "graphs": ["GraphCRF", "SkipChainCRF", "TreeCRF"],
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
