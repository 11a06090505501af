"""A CRF's parameters, checked, and what they mean for given data."""

import math
import os
from dataclasses import dataclass, is_dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from gmcrf.data.sequences import Row, Sequences
from gmcrf.data.texts import Texts
from gmcrf.data.trees import Trees
from gmcrf.display.sizes import bytes_of
from gmcrf.engines.inference import Choice, Inference
from gmcrf.features.fields import given
from gmcrf.model.defaults import BuiltIn
from gmcrf.model.fit.emitting import own_trainer
from gmcrf.structures.base import Structure
from gmcrf.structures.cliques import Chain, Cliques, Nodes
from gmcrf.training.loop import Limits
from gmcrf.training.objectives.likelihood import OBJECTIVES
from gmcrf.training.trainers import TRAINERS, Trainer, described, trainer_named

PAIRS = ("seen", "all", "all-states", "all-transitions")
SAVED_AS_PARTS = ("templates", "tokenizer", "inference")
OF_THE_RUN = ("warm_start", "checkpoint", "memory", "n_jobs", "verbose")


@dataclass(frozen=True)
class Settings:
    templates: Any
    c1: float
    c2: float
    pairs: str | int
    min_count: int
    boundaries: bool
    scheme: str | None
    tokenizer: Any
    objective: str
    inference: Inference | Choice | None
    trainer: str | Trainer | None
    max_iter: int | None
    tol: float
    patience: int | None
    warm_start: bool
    checkpoint: str | os.PathLike[str] | None
    memory: float | str | None
    random_state: int
    n_jobs: int | None
    verbose: bool

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, _native(value))
        object.__setattr__(self, "random_state", _seed(self.random_state))
        for name in ("c1", "c2", "tol"):
            value = getattr(self, name)
            self._require(name, isinstance(value, Real) and 0 <= float(value) < 1e30, "a number of at least 0")
        for name in ("min_count", *(name for name in ("max_iter", "patience") if getattr(self, name) is not None)):
            value = getattr(self, name)
            self._require(name, isinstance(value, Integral) and int(value) >= 1, "an integer of at least 1")
        is_count = isinstance(self.pairs, Integral) and not isinstance(self.pairs, bool) and int(self.pairs) >= 1
        self._require("pairs", is_count or self.pairs in PAIRS, f"one of {', '.join(PAIRS)}, or a least count")
        self._require("tokenizer", self.tokenizer is None or callable(self.tokenizer), "None or a function")
        self._require("objective", self.objective in OBJECTIVES, f"one of {', '.join(OBJECTIVES)}")
        Inference.of(self.inference)
        for name in ("boundaries", "warm_start"):
            self._require(name, getattr(self, name) in (True, False), "True or False")
        self._require("memory", self.memory is None or 0 < bytes_of(self.memory) < math.inf, "None or a positive size")
        self._require("scheme", isinstance(self.scheme, str | None), 'None, "auto", "plain" or a scheme\'s name')
        is_trainer = isinstance(self.trainer, str | None) or (
            hasattr(self.trainer, "optimiser") and not isinstance(self.trainer, type)
        )
        self._require("trainer", is_trainer, f"one of {', '.join(TRAINERS)}, or an object such as gmcrf.SGD()")
        self._require("checkpoint", isinstance(self.checkpoint, str | os.PathLike | None), "None or a path")
        is_seed = isinstance(self.random_state, Integral) and 0 <= int(self.random_state) < 1 << 63
        self._require("random_state", is_seed, "None, an integer of at least 0, a RandomState or a Generator")
        self._require("n_jobs", isinstance(self.n_jobs, Integral | None) and self.n_jobs != 0, "None or not 0")

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    def of_the_model(self) -> dict[str, Any]:
        """What a model file records."""
        own = {name: value for name, value in vars(self).items() if name not in SAVED_AS_PARTS + OF_THE_RUN}
        return own | {"trainer": described(self.trainer)}

    def chosen_trainer(self, templates: list[Cliques]) -> Trainer:
        trainer = own_trainer(templates, self.trainer)
        return trainer_named(trainer or "lbfgs") if isinstance(trainer, str | None) else trainer

    def limits(self, trainer: Trainer) -> Limits:
        return Limits(self.max_iter or trainer.max_iter, trainer.at_limit, self.tol, self.patience)

    def continuing(self, earlier: Structure) -> Self:
        """Built-in features were chosen to suit the first data, and must stay as they were."""
        templates = earlier.templates if self.templates is None or _has_built_in(self.templates) else self.templates
        has_scheme = any(layer.scheme for layer in earlier.layers)
        return replace(self, templates=templates, scheme=self.scheme or ("auto" if has_scheme else "plain"))

    def templates_for(self, batch: Sequences) -> tuple[list[Cliques], str]:
        """The templates, and the span scheme. With none given, the first token decides."""
        is_text, templates = isinstance(batch, Texts), self.templates
        is_built_in = templates is None and isinstance(batch.first_token(), str | Row)
        if templates is None:
            templates = BuiltIn() if is_built_in or isinstance(batch, Trees) else [Nodes(given), Chain()]
        templates = _listed(templates, batch)
        self._require("templates", bool(templates), "a list of Nodes, Chain or Cliques")
        if is_text:
            return templates, "plain" if self.scheme == "plain" else "IOB2"
        return templates, self.scheme or ("auto" if is_built_in else "plain")


def _native(value: Any) -> Any:
    """The value with Python's scalars in place of numpy's, which a search over an array of values passes."""
    if isinstance(value, np.generic):
        return value.item()
    if not is_dataclass(value) or isinstance(value, type):
        return value
    settings = getattr(value, "__dict__", {})  # of a trainer or an Inference
    scalars = {name: item.item() for name, item in settings.items() if isinstance(item, np.generic)}
    return replace(value, **scalars) if scalars else value


def _seed(random_state: Any) -> Any:
    """Draw a seed from None, a RandomState or a Generator, so that the model can record it."""
    if random_state is None:
        return int.from_bytes(os.urandom(4))
    if hasattr(random_state, "bytes"):  # isinstance would import numpy.random
        return int.from_bytes(random_state.bytes(4))
    return random_state


def _has_built_in(templates: Any) -> bool:
    return any(map(_has_built_in, templates)) if isinstance(templates, list | tuple) else isinstance(templates, BuiltIn)


def _listed(templates: Any, batch: Sequences) -> list[Cliques]:
    if isinstance(templates, BuiltIn):
        return templates.suited_to(batch)
    if isinstance(templates, Cliques):
        return [templates]
    if not isinstance(templates, list | tuple):
        raise TypeError(
            f"templates are Nodes, Chain or Cliques, not {templates!r:.40}; "
            "put features in Nodes(...), and read a file with gmcrf.templates.read"
        )
    return [template for item in templates for template in _listed(item, batch)]
