"""A stand-in for sklearn-crfsuite, with the same modules. docs/coming-from.md lists the differences."""

from importlib import import_module
from typing import Any

from gmcrf.compat.sklearn_crfsuite.estimator import CRF

__all__ = ["CRF"]


def __getattr__(name: str) -> Any:
    """`scorers` imports scikit-learn, which takes a second."""
    if name not in ("metrics", "scorers", "utils"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
