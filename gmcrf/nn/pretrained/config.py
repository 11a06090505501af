"""An encoder's config, which comes from a stranger's folder or model file, and must not make transformers run code."""

import inspect
import os
from typing import Any

import transformers

from gmcrf.errors import DataError

# These can name code or a kernel, which transformers would fetch from the hub, or can rename a key that does.
_CODE_KEYS = {"attn_implementation", "experts_implementation", "auto_map", "fusion_config", "attribute_map"}
_TYPES_WITH_KERNELS = {"mra", "rwkv", "yoso"}  # on a machine with a GPU, they fetch one whatever the config says


def clean_config(config: dict[str, Any]) -> dict[str, Any]:
    """Drop, at every depth, the entries that name code or a private path."""
    return {
        key: clean_config(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not (key in _CODE_KEYS or key.startswith("_") or _is_path(key, value))
    }


def _is_path(key: str, value: object) -> bool:
    return isinstance(value, str) and (key.endswith(("_path", "_dir", "_file")) or os.path.isabs(value))


def settings_from(config: dict[str, Any]) -> Any:
    """Make the config object of a text encoder that transformers itself has, or refuse."""
    kind = str(config.get("model_type"))
    if kind not in transformers.CONFIG_MAPPING:
        raise DataError(f"transformers {transformers.__version__} has no model of the type {kind!r}")
    if kind in _TYPES_WITH_KERNELS:
        raise DataError(f"a model of the type {kind} fetches code from the hub, which gmcrf never runs")
    if "vocab_size" not in inspect.signature(transformers.CONFIG_MAPPING[kind]).parameters:
        raise DataError(f"a model of the type {kind} is not a text encoder")
    if config.get("quantization_config"):
        raise DataError("its weights are quantised; name the model that it was made from")
    entries: dict[str, Any] = clean_config(config) | {"return_dict": True}
    return transformers.AutoConfig.for_model(**entries)
