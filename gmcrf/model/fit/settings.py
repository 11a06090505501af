"""A CRF's parameters, checked, and what they mean for given data."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from gmcrf.checks import COUNT, FLAG, Rule, above, check_fields, instance_of, integer, number, one_of, optional
from gmcrf.data.sequences import Row, Sequences
from gmcrf.data.texts import Texts
from gmcrf.data.trees import Trees
from gmcrf.display.sizes import bytes_of
from gmcrf.engines.inference import Choice, Inference
from gmcrf.features.emitters import emitters_of
from gmcrf.features.fields import given
from gmcrf.model.defaults import BuiltIn, has_edges
from gmcrf.structures.base import Structure
from gmcrf.structures.cliques import Chain, Cliques, Nodes
from gmcrf.training.loop import Limits
from gmcrf.training.objectives.likelihood import OBJECTIVES
from gmcrf.training.optimizers.lbfgs import LBFGS
from gmcrf.training.trainers import TRAINERS, Trainer, describe_trainer, trainer_named

PAIRS = ("seen", "all", "all-states", "all-transitions")
SAVED_AS_PARTS = ("templates", "tokenizer", "inference")
OF_THE_RUN = ("warm_start", "checkpoint", "memory", "n_jobs", "verbose")
DEFAULT_C2 = 1.0
TOL = 1e-5
MARGINAL_TOL = 3e-3  # on large cycles, the loss falls slowly for long after the answers have stopped improving
_PENALTY = Rule(number(0, 1e30).holds, number(0).wanted)
RULES = {
    "c1": _PENALTY,
    "c2": _PENALTY,
    "tol": optional(_PENALTY),
    "min_count": COUNT,
    "max_iter": optional(COUNT),
    "patience": optional(COUNT),
    "pairs": Rule(
        lambda value: value in PAIRS or (COUNT.holds(value) and value is not True),
        f"one of {', '.join(PAIRS)}, or a least count",
    ),
    "tokenizer": optional(Rule(callable, "a function")),
    "objective": one_of(OBJECTIVES),
    "boundaries": FLAG,
    "warm_start": FLAG,
    "memory": optional(Rule(lambda value: 0 < bytes_of(value) < math.inf, "a positive size")),
    "scheme": instance_of(str | None, 'None, "auto", "plain" or a scheme\'s name'),
    "hidden_states": optional(
        Rule(
            lambda value: isinstance(value, Mapping) and all(map(COUNT.holds, value.values())),
            "a dict from a layer's name to its number of states",
        )
    ),
    "class_weight": optional(
        Rule(
            lambda value: (
                all(map(above(0, 1e12).holds, value.values()))
                if isinstance(value, Mapping)
                else isinstance(value, str) and value == "balanced"
            ),
            '"balanced" or a dict from labels to weights above 0',
        )
    ),
    "trainer": instance_of(Trainer | str | None, f"one of {', '.join(TRAINERS)}, or an object such as gmcrf.SGD()"),
    "checkpoint": instance_of(str | os.PathLike | None, "None or a path"),
    "random_state": Rule(
        lambda value: integer(0).holds(value) and value < 1 << 63,
        "None, an integer of at least 0, a RandomState or a Generator",
    ),
    "n_jobs": optional(Rule(lambda value: isinstance(value, Integral) and value != 0, "not 0")),
}


@dataclass(frozen=True)
class Settings:
    """The parameters of `CRF`, which documents them."""

    templates: Any
    c1: float
    c2: float
    pairs: str | int
    min_count: int
    boundaries: bool
    scheme: str | None
    hidden_states: Mapping[str, int] | None
    class_weight: Mapping[Any, float] | str | None
    tokenizer: Any
    objective: str
    inference: Inference | Choice | None
    trainer: str | Trainer | None
    max_iter: int | None
    tol: float | None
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
        check_fields(self, **RULES)
        Inference.of(self.inference)
        if self.class_weight is not None and self.objective == "pseudolikelihood":
            raise ValueError(
                "class_weight does not go with pseudolikelihood: a rare label would take over whole inputs"
            )

    @property
    def least_count(self) -> int:
        """A count that passes both `min_count` and `pairs`."""
        return max(self.min_count, 1 if isinstance(self.pairs, str) else self.pairs)

    def of_the_model(self) -> dict[str, Any]:
        """The settings that a model file records."""
        saved = {name: value for name, value in vars(self).items() if name not in SAVED_AS_PARTS + OF_THE_RUN}
        return saved | {"trainer": describe_trainer(self.trainer)}

    def trainer_for(self, templates: list[Cliques]) -> Trainer:
        """The user's trainer. The default is L-BFGS, or else the one that the first emitter asks for."""
        emitters = [one for template in templates for one in emitters_of(template.name, template.features).values()]
        trainer = self.trainer or (emitters[0].trainer if emitters else "lbfgs")
        trainer = trainer_named(trainer) if isinstance(trainer, str) else trainer
        if emitters and not trainer.trains_emitters:
            raise ValueError(
                f"an emitter is trained by gmcrf.nn.Adam, FineTuning or TorchTrainer, and not by {self.trainer!r}"
            )
        return trainer

    def require_lbfgs(self, batch: Sequences, purpose: str) -> None:
        """Refuse any other trainer for a purpose that only L-BFGS serves."""
        if not isinstance(self.trainer_for(self.templates_for(batch)[0]), LBFGS):
            raise ValueError(f"only the trainer lbfgs works with {purpose}")

    def inference_for(self, structure: Structure, is_partial: bool) -> Inference:
        """The engines with which the model trains, and then predicts."""
        sums = self.objective == "likelihood" and self.trainer_for(structure.templates).sums
        inference, on_cycles = self.inference, structure.engine_for_cycles(is_partial) if sums else "loopy"
        # That is what a model keeps of "auto" after full labels. A difference of two convex bounds is no bound.
        if is_partial and sums and isinstance(inference, Inference) and inference.engine == ("exact", "convex"):
            inference = replace(inference, engine="auto")
        return Inference.of(inference).for_training(on_cycles)

    def piecewise(self) -> Self:
        """The settings for a second attempt with the piecewise objective."""
        return replace(self, objective="piecewise", checkpoint=self.checkpoint and f"{self.checkpoint}.piecewise")

    def weaker(self) -> Self:
        """The settings for a second attempt with a tenth of the L2 penalty."""
        return replace(self, c2=self.c2 / 10, checkpoint=self.checkpoint and f"{self.checkpoint}.weaker")

    def limits(self, trainer: Trainer, follows_marginals: bool) -> Limits:
        default = MARGINAL_TOL if follows_marginals else TOL
        tol = default if self.tol is None else self.tol
        return Limits(self.max_iter or trainer.max_iter, trainer.at_limit, tol, self.patience)

    def continuing(self, earlier: Structure) -> Self:
        """The settings for `partial_fit`. Built-in features were chosen to suit the first data, and must stay."""
        templates = earlier.templates if self.templates is None or _has_built_in(self.templates) else self.templates
        has_scheme = any(layer.scheme for layer in earlier.layers)
        scheme = self.scheme or ("auto" if has_scheme else "plain")
        inference = earlier.inference if self.inference is None else self.inference  # which its weights suit
        return replace(self, templates=templates, scheme=scheme, inference=inference)

    def stated_templates(self) -> list[Cliques]:
        """The templates that do not depend on the data."""
        return [] if self.templates is None else _flatten(self.templates, None)

    def templates_for(self, batch: Sequences) -> tuple[list[Cliques], str]:
        """The templates, and the span scheme. With none given, the first token decides."""
        is_text, templates = isinstance(batch, Texts), self.templates
        is_built_in = templates is None and isinstance(batch.first_token(), str | Row)
        if templates is None:
            templates = (
                BuiltIn() if is_built_in or isinstance(batch, Trees) or has_edges(batch) else [Nodes(given), Chain()]
            )
        templates = _flatten(templates, batch)
        if not templates:
            raise ValueError(f"templates must be a list of Nodes, Chain or Cliques, not {self.templates!r}")
        if is_text:
            return templates, "plain" if self.scheme == "plain" else "IOB2"
        return templates, self.scheme or ("auto" if is_built_in else "plain")


def _native(value: Any) -> Any:
    """The value with Python's scalars in place of numpy's, which a search over an array of values passes."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {_native(key): _native(item) for key, item in value.items()}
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


def _flatten(templates: Any, batch: Sequences | None) -> list[Cliques]:
    if isinstance(templates, BuiltIn):
        return [] if batch is None else templates.suited_to(batch)
    if isinstance(templates, Cliques):
        return [templates]
    if not isinstance(templates, list | tuple):
        raise TypeError(
            f"templates are Nodes, Chain or Cliques, not {templates!r:.40}; "
            "put features in Nodes(...), and read a file with gmcrf.templates.read"
        )
    return [template for item in templates for template in _flatten(item, batch)]
