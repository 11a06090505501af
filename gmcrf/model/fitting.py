"""One fit, from settings and data to a network and its report."""

import math
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from gmcrf._kernels.cpu import release_memory
from gmcrf.errors import ConvergenceWarning, DataError, DataWarning
from gmcrf.graph.arrays import Array
from gmcrf.graph.sequences import Row, Sequences
from gmcrf.graph.texts import Texts
from gmcrf.graph.trees import Trees
from gmcrf.inference.solver import ENGINES, Inference
from gmcrf.model.cliques import Chain, Cliques, Nodes
from gmcrf.model.compiling import compile_corpus, structure_for
from gmcrf.model.defaults import BuiltIn
from gmcrf.model.network import Network
from gmcrf.model.scoring import Marker
from gmcrf.potentials.features import given
from gmcrf.threads import thread_count
from gmcrf.training.checkpoints import Checkpoint
from gmcrf.training.loop import Limits, train
from gmcrf.training.objective import OBJECTIVES, Likelihood
from gmcrf.training.trainers import TRAINERS, Problem, Trainer, described, trainer_named

# Inference is repeated at every step of training, so it is less fussy there than for one graph.
TRAINING: dict[str, Any] = {"work": 1000, "max_iter": 30, "tol": 3e-3}
NOT_OF_THE_MODEL = (
    "templates",
    "tokenizer",
    "inference",
    "checkpoint",
    "n_jobs",
    "verbose",
)  # the first three are saved as parts


@dataclass(frozen=True)
class Settings:
    """A CRF's parameters, checked."""

    templates: Any
    c1: float
    c2: float
    pairs: str
    min_count: int
    boundaries: bool
    scheme: str | None
    tokenizer: Any
    objective: str
    inference: Inference | str | None
    trainer: str | Trainer | None
    max_iter: int | None
    tol: float
    patience: int | None
    checkpoint: str | os.PathLike[str] | None
    random_state: int
    n_jobs: int | None
    verbose: bool

    def __post_init__(self) -> None:
        for name in ("c1", "c2", "tol"):
            value = getattr(self, name)
            self._require(name, isinstance(value, Real) and 0 <= float(value) < 1e30, "a number of at least 0")
        for name in ("min_count", *(name for name in ("max_iter", "patience") if getattr(self, name) is not None)):
            value = getattr(self, name)
            self._require(name, isinstance(value, Integral) and int(value) >= 1, "an integer of at least 1")
        self._require("pairs", self.pairs in ("seen", "all"), '"seen" or "all"')
        self._require("tokenizer", self.tokenizer is None or callable(self.tokenizer), "None or a function")
        self._require("objective", self.objective in OBJECTIVES, f"one of {', '.join(OBJECTIVES)}")
        self._require("inference", isinstance(self.inference, Inference | str | None), "an Inference or an engine")
        self._require("boundaries", self.boundaries in (True, False), "True or False")
        self._require("scheme", isinstance(self.scheme, str | None), 'None, "auto", "plain" or a scheme\'s name')
        is_trainer = isinstance(self.trainer, str | None) or hasattr(self.trainer, "optimiser")
        self._require("trainer", is_trainer, f"one of {', '.join(TRAINERS)}, or a trainer's settings")
        self._require("checkpoint", isinstance(self.checkpoint, str | os.PathLike | None), "None or a path")
        is_seed = isinstance(self.random_state, Integral) and 0 <= int(self.random_state) < 1 << 63
        self._require("random_state", is_seed, "an integer of at least 0")
        self._require("n_jobs", isinstance(self.n_jobs, Integral | None) and self.n_jobs != 0, "None or not 0")

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    def chosen_trainer(self) -> Trainer:
        return trainer_named(self.trainer or "lbfgs") if isinstance(self.trainer, str | None) else self.trainer

    def limits(self, trainer: Trainer) -> Limits:
        return Limits(self.max_iter or trainer.max_iter, trainer.at_limit, self.tol, self.patience)

    def inference_options(self) -> Inference:
        options = self.inference if isinstance(self.inference, Inference) else Inference(self.inference or "auto")
        if options.engine == "gibbs":
            return options
        return replace(options, **{name: value for name, value in TRAINING.items() if getattr(options, name) is None})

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


def fit(
    settings: Settings,
    batch: Sequences,
    y: Iterable[Any],
    sample_weight: Any,
    dev: tuple[Sequences, Iterable[Any]] | None,
) -> tuple[Network, dict[str, Any]]:
    if not batch.size:
        raise DataError("there is no token to train on")
    if settings.patience is not None and dev is None:
        raise ValueError("early stopping needs development data")
    # Training may have to start again, so iterators are read once, here.
    y, dev = list(y), dev and (dev[0], list(dev[1]))
    sample_weight = None if sample_weight is None else list(sample_weight)
    threads, trainer = thread_count(settings.n_jobs), settings.chosen_trainer()
    templates, scheme = settings.templates_for(batch)
    structure, gold = structure_for(templates, batch, y, settings.boundaries, scheme, settings.inference_options())
    if isinstance(batch, Texts) and structure.layers[0].classes == ["O"]:
        raise DataError("no text has a span to learn from")
    weights = _instance_weights(sample_weight, len(batch))
    unit = float(weights[weights > 0].mean())
    weights /= unit
    compiled = compile_corpus(
        structure, batch, gold, weights, settings.pairs == "all", settings.min_count, threads, settings.objective
    )
    network = compiled.network
    dev_score = None if dev is None else _dev_scorer(network, *dev, threads)
    engines = {(example.block.engine.name, example.block.engine.exact) for example in compiled.examples}
    objective = Likelihood(network.scorer, compiled.examples, threads)
    release_memory()
    examples = compiled.examples
    penalties = settings.c1, settings.c2, unit
    optimiser = trainer.optimiser(
        Problem(objective, network.scorer, examples, compiled.step_sizes, *penalties, threads, settings.random_state)
    )
    checkpoint = None
    if settings.checkpoint is not None:
        run = repr((trainer, penalties, settings.random_state, settings.objective, dev is None))
        checkpoint = Checkpoint(settings.checkpoint, [run, compiled.step_sizes, weights, *(k.values for k in gold)])
    del compiled, objective
    outcome = train(optimiser, settings.limits(trainer), dev_score, settings.verbose, checkpoint)
    progress = [example.block.engine.progress for example in examples]
    del optimiser, dev_score, examples  # the corpus and the history make room for the pruned model
    if outcome.stop == "diverged" and all(layer.mask is None for layer in gold):
        message = "belief propagation is too unstable on these graphs to train with; using the piecewise objective"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return fit(replace(settings, objective="piecewise"), batch, y, sample_weight, dev)
    report = {
        "objective": outcome.history[outcome.kept]["objective"],
        "iterations": len(outcome.history) - 1,
        "weights": len(outcome.weights),
        "active": int(np.count_nonzero(outcome.weights)),
        "engine": "+".join(name for name in ENGINES if any(name in names.split("+") for names, _ in engines)),
        "exact": all(exact for _, exact in engines),
        "messages_converged": all(own is None or own.converged for own in progress),
        "stop": outcome.stop,
        "kept": outcome.kept,
        "history": outcome.history,
        "params": {name: value for name, value in vars(settings).items() if name not in NOT_OF_THE_MODEL}
        | {"trainer": described(settings.trainer)},
    }
    if not math.isfinite(report["objective"]):
        raise DataError("the objective is not finite; the values or sample weights are too large")
    return replace(network, weights=outcome.weights).without_zeros(), report


def _instance_weights(sample_weight: Any, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    weights = np.array(sample_weight, np.float64)
    if weights.shape != (count,):
        raise DataError(f"there are {count} sequences, but sample_weight has the shape {weights.shape}")
    for i in np.flatnonzero(~((weights >= 0) & (weights <= 1e12))):
        raise DataError(f"sequence {i}: its weight is {weights[i]}, but must lie between 0 and 1e12")
    if not weights.any():
        raise DataError("every sample weight is 0")
    return weights


def _dev_scorer(network: Network, batch: Sequences, y: Iterable[Any], threads: int) -> Callable[[Array], float]:
    """Span F1, or accuracy for plain tags, averaged over layers."""
    if not batch.size:
        raise DataError("the development data has no tokens")
    marker = Marker(network, batch, y, threads)
    if marker.unseen:
        message = f"labels found only in the development data count as errors: {marker.unseen[:10]}"
        warnings.warn(message, DataWarning, stacklevel=4)
    return lambda weights: float(np.mean([layer["f1"] for layer in marker.scores(weights)]))
