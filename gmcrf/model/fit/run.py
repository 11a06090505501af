"""One fit, from settings and data to a network and its report."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.data.texts import Texts
from gmcrf.engines.inference import ENGINES, Inference
from gmcrf.errors import ConvergenceWarning, DataError, DataWarning
from gmcrf.model.evaluator import Evaluator, checked_sample_weight, mean_score
from gmcrf.model.fit import warm_start
from gmcrf.model.fit.compiling import CorpusCounter, Gold, even_share
from gmcrf.model.fit.coverage import check_coverage
from gmcrf.model.fit.emitting import Corpus
from gmcrf.model.fit.expectations import Expect, check_labels, layers_of, targets_for
from gmcrf.model.fit.memory import Budget
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.shards import CorpusStore, EngineUse, Packing, Shard
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.base import Cached
from gmcrf.structures.base import Options, Structure
from gmcrf.structures.select import structure_class
from gmcrf.threads import thread_count
from gmcrf.training.checkpoints import Checkpoint
from gmcrf.training.loop import Outcome, train
from gmcrf.training.objectives.expectation import Expectations
from gmcrf.training.objectives.likelihood import Likelihood, Objective
from gmcrf.training.optimizers.lbfgs import LBFGS
from gmcrf.training.trainers import History, Problem, block_tokens

ANY_THREADS = 4  # a checkpoint needs the same order of weights on any machine, so its blocks are cut as for so many
Fitted = tuple[FittedModel, dict[str, Any]]


@dataclass(frozen=True)
class TrainingData:
    """All that a fit learns from. It may be read more than once."""

    batch: Sequences
    y: Sequence[Any]
    sample_weight: Sequence[float] | None = None
    dev: tuple[Sequences, Sequence[Any]] | None = None
    expectations: Sequence[Expect] = ()
    earlier: FittedModel | None = None  # whose weights to start from
    anchored: bool = False  # whether also to keep its labels and features, and to penalise only the change
    cluster: CorpusStore | None = None  # where the corpus lies, if not in this process
    finished: str | None = None  # the run of a checkpoint that this model has finished, and so may replace
    watch: Callable[[dict[str, Any], Callable[[bool], Fitted]], Any] | None = None  # a true result ends a run


class Training:
    """A lesson compiled once, for any number of runs."""

    def __init__(self, settings: Settings, training_data: TrainingData) -> None:
        batch, earlier = training_data.batch, training_data.earlier
        if not batch.size:
            raise DataError("there is no token to train on")
        if settings.patience is not None and training_data.dev is None:
            raise ValueError("early stopping needs development data")
        structure, gold, unit = _structure_and_gold(settings, training_data)
        self._trainer, self._watch = settings.chosen_trainer(structure.templates), training_data.watch
        self._finished, self._run = training_data.finished, ""
        if (training_data.cluster or training_data.expectations) and not isinstance(self._trainer, LBFGS):
            raise ValueError(
                f"only the trainer lbfgs works with {'a cluster' if training_data.cluster else 'expectations'}"
            )
        threads = thread_count(settings.n_jobs)
        self.has_every_label = all(layer.mask is None for layer in gold.known)

        budget = Budget(settings.memory, threads)
        counter = CorpusCounter(structure, getattr(self._trainer, "steps_by_count", True))
        if earlier is not None and training_data.anchored:
            least = max(settings.min_count, 1 if isinstance(settings.pairs, str) else settings.pairs)
            counter.add(warm_start.counts_of(earlier, structure, least))
        self._corpus = corpus = training_data.cluster or Shard(threads)
        is_saved = settings.checkpoint is not None
        tokens = even_share(batch.size, structure.block_tokens, ANY_THREADS if is_saved else corpus.threads)
        tokens = min(block_tokens(self._trainer, batch.size, len(batch), gold.known) or tokens, structure.block_tokens)
        packing = Packing(tokens, budget.for_corpus, is_saved)
        corpus.count(counter, batch, gold, packing)
        pairs = "all" if training_data.expectations else settings.pairs  # without gold, no pair would be seen
        self._network, step_sizes = counter.network(batch, pairs, settings.min_count, budget.spend, earlier)
        start = None if earlier is None else warm_start.weights_for(self._network, earlier)
        objective: Objective = corpus.compile(self._network, counter.renumbered, settings.objective, packing)
        del counter
        if training_data.expectations:
            objective = self._with_expectations(training_data, threads, unit)
        self._dev_score = None if training_data.dev is None else _dev_scorer(self._network, *training_data.dev, threads)
        self._problem = Problem(
            objective, self._network.scorer, corpus.examples, step_sizes, settings.c1, settings.c2, unit, threads,
            settings.random_state, start, training_data.anchored and start is not None,
            Corpus(self._network, batch, gold.known, gold.weights, settings.objective),
        )  # fmt: skip
        self._identity: list[Any] = []  # what tells this lesson from another, for a checkpoint
        if is_saved:
            how = (
                self._trainer,
                settings.objective,
                structure.inference,
                settings.patience is None,
                training_data.expectations,
            )
            self._identity = [repr((how, corpus.digest, training_data.dev is None)), gold.weights]
            self._identity += [step_sizes, *(a for layer in gold.known for a in layer if a is not None)]
            self._identity += _arrays_of(self._network)

    def _with_expectations(self, training_data: TrainingData, threads: int, unit: float) -> Objective:
        examples, scorer = self._corpus.examples, self._network.scorer
        if training_data.cluster or not all(example.block.plan.exact for example in examples):
            raise ValueError("expectations need exact inference, on one machine")
        targets = targets_for(training_data.expectations, self._network.structure.layers, training_data.batch)
        labelled = [example for example in examples if example.weights.any()]
        return Expectations(
            scorer,
            [example.block for example in examples],
            targets._replace(strengths=targets.strengths / unit),
            Likelihood(scorer, labelled, threads) if labelled else None,
            threads,
        )

    def run(self, settings: Settings, start: Array | None = None, watched: bool = True) -> Outcome:
        """The settings may differ from the first in penalties and limits. If `watched`, each iterate is scored."""
        problem = replace(self._problem, c1=settings.c1, c2=settings.c2)
        checkpoint = None
        if settings.checkpoint is not None:
            anchor = [problem.start] if problem.anchored and problem.start is not None else []
            penalties = repr([float(value) for value in (problem.c1, problem.c2, problem.unit, problem.seed)])
            checkpoint = Checkpoint(settings.checkpoint, [penalties, *self._identity, *anchor], self._finished)
            self._run = checkpoint.run
        optimiser = self._trainer.optimiser(problem if start is None else replace(problem, start=start))
        dev_score = self._dev_score if watched else None

        def ends(history: History) -> bool:
            def now(pruned: bool) -> Fitted:
                outcome = Outcome("interrupted", list(history), len(history) - 1, optimiser.weights())
                return self._fitted(settings, outcome, self._corpus.engines(), pruned)

            return bool(self._watch and self._watch(history[-1], now))

        return train(optimiser, settings.limits(self._trainer), dev_score, settings.verbose, checkpoint, ends)

    def dev_score(self, weights: Array) -> float:
        assert self._dev_score is not None
        return self._dev_score(weights)

    def finish(self, settings: Settings, outcome: Outcome) -> Fitted:
        """No run can follow, since the corpus makes room for the pruned model."""
        engines = self._corpus.engines()
        del self._corpus, self._problem, self._dev_score
        return self._fitted(settings, outcome, engines)

    def _fitted(self, settings: Settings, outcome: Outcome, engines: set[EngineUse], pruned: bool = True) -> Fitted:
        names = {name for used in engines for name in used.name.split("+")}
        report = {
            "objective": outcome.history[outcome.kept]["objective"],
            "iterations": len(outcome.history) - 1,
            "weights": len(outcome.weights),
            "active": int(np.count_nonzero(outcome.weights)),
            "engine": "+".join(name for name in dict.fromkeys([*ENGINES, *sorted(names)]) if name in names),
            "exact": all(used.exact for used in engines),
            "messages_converged": all(used.converged for used in engines),
            "stop": outcome.stop,
            "kept": outcome.kept,
            "history": outcome.history,
            "params": settings.of_the_model(),
        }
        if self._run and outcome.stop != "interrupted":
            report["checkpoint"] = self._run
        if not math.isfinite(report["objective"]):
            raise DataError("the objective is not finite; the values or sample weights are too large")
        fitted = replace(self._network, weights=outcome.weights)
        return fitted.without_zeros() if pruned else fitted, report


def fit(settings: Settings, training_data: TrainingData) -> Fitted:
    training = Training(settings, training_data)
    outcome = training.run(settings)
    if outcome.stop != "diverged" or not training.has_every_label:
        return training.finish(settings, outcome)
    del training
    message = "belief propagation is too unstable on these graphs to train with; using the piecewise objective"
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
    checkpoint = settings.checkpoint and f"{settings.checkpoint}.piecewise"
    return fit(replace(settings, objective="piecewise", checkpoint=checkpoint), training_data)


def _structure_and_gold(settings: Settings, training_data: TrainingData) -> tuple[Structure, Gold, float]:
    """The gold's weights are in a unit, the third result, that gives them a mean of 1."""
    batch = training_data.batch
    templates, scheme = settings.templates_for(batch)
    earlier = list(training_data.earlier.structure.layers) if training_data.earlier and training_data.anchored else []
    earlier += layers_of(training_data.expectations)
    options = Options(settings.boundaries, scheme, Inference.of(settings.inference).for_training(), earlier)
    structure, known = structure_class(templates).build(templates, batch, training_data.y, options)
    if training_data.earlier and training_data.anchored:
        structure.on_documents |= training_data.earlier.structure.on_documents
    else:
        check_coverage(templates, batch)
    if training_data.expectations:
        check_labels(training_data.expectations, structure.layers, known)
    if isinstance(batch, Texts) and structure.layers[0].classes == ["O"]:
        raise DataError("no text has a span to learn from")
    weights = _instance_weights(training_data.sample_weight, len(batch))
    unit = float(weights[weights > 0].mean())
    if training_data.expectations:  # then the likelihood passes over what has no labels
        weights[[labels is None for labels in training_data.y]] = 0
    return structure, Gold(known, weights / unit), unit


def _arrays_of(fitted: FittedModel) -> list[Array]:
    """Those that define its potentials. Candidates and constraints show in no step size."""
    parts = [own.__getstate__() for _, own in fitted.scorer.members if isinstance(own, Cached)]
    return [value for part in parts for value in part.values() if isinstance(value, np.ndarray)]


def _instance_weights(sample_weight: Any, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    weights = checked_sample_weight(sample_weight, count)
    if not weights.any():
        raise DataError("every sample weight is 0")
    return weights


def _dev_scorer(fitted: FittedModel, batch: Sequences, y: Iterable[Any], threads: int) -> Callable[[Array], float]:
    """A function from weights to what `CRF.score` would give on the development data."""
    if not batch.size:
        raise DataError("the development data has no tokens")
    if all(own is None or (isinstance(own, list) and all(label is None for label in own)) for own in y):
        raise DataError("the development data has no known label")
    marker = Evaluator(fitted, batch, y, threads)
    if marker.unseen:
        message = f"labels found only in the development data count as errors: {marker.unseen[:10]}"
        warnings.warn(message, DataWarning, stacklevel=6)
    return lambda weights: mean_score(marker.scores(weights))
