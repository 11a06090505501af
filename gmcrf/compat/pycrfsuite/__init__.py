"""A stand-in for python-crfsuite. docs/coming-from.md lists the differences."""

from gmcrf.compat.pycrfsuite.items import ItemSequence
from gmcrf.compat.pycrfsuite.tagger import Tagger
from gmcrf.compat.pycrfsuite.trainer import BaseTrainer, Trainer

__all__ = ["CRFSUITE_VERSION", "BaseTrainer", "CRFSuiteError", "ItemSequence", "Tagger", "Trainer"]

CRFSUITE_VERSION = "0.12.2"  # whose parameters and files these are


class CRFSuiteError(Exception):
    """For `except` clauses. It is never raised: a failure is a ValueError or an OSError that names its cause."""
