"""One fit, from settings and data to a network and its report."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmcrf.errors import ConvergenceWarning, DataError, DataWarning
from gmcrf.graph.arrays import Array
from gmcrf.graph.sequences import Sequences
from gmcrf.graph.texts import Texts
from gmcrf.inference.solver import ENGINES
from gmcrf.model.building import structure_for
from gmcrf.model.charts import chart_builder
from gmcrf.model.learning import transfer
from gmcrf.model.learning.compiling import Gold, Survey, even_share
from gmcrf.model.learning.coverage import check_coverage
from gmcrf.model.learning.emitting import Corpus
from gmcrf.model.learning.expectations import Expect, check_labels, layers_of, targets_for
from gmcrf.model.learning.memory import Budget
from gmcrf.model.learning.settings import Settings
from gmcrf.model.learning.shards import EngineUse, Holder, Packing, Shard
from gmcrf.model.network import Network, Structure
from gmcrf.model.scoring import Marker, checked_sample_weight, mean_score
from gmcrf.potentials.base import Cached
from gmcrf.threads import thread_count
from gmcrf.training.checkpoints import Checkpoint
from gmcrf.training.expectation import Expectations
from gmcrf.training.lbfgs import LBFGS
from gmcrf.training.loop import Outcome, train
from gmcrf.training.objective import Likelihood, Objective
from gmcrf.training.trainers import History, Problem, block_tokens

ANY_THREADS = 4  # a checkpoint needs the same order of weights on any machine, so its blocks are cut as for so many
Fitted = tuple[Network, dict[str, Any]]


@dataclass(frozen=True)
class Lesson:
    """All that a fit learns from. It may be read more than once."""

    batch: Sequences
    y: Sequence[Any]
    sample_weight: Sequence[float] | None = None
    dev: tuple[Sequences, Sequence[Any]] | None = None
    expectations: Sequence[Expect] = ()
    earlier: Network | None = None  # whose weights to start from
    anchored: bool = False  # whether also to keep its labels and features, and to penalise only the change
    cluster: Holder | None = None  # where the corpus lies, if not in this process
    finished: str | None = None  # the run of a checkpoint that this model has finished, and so may replace
    watch: Callable[[dict[str, Any], Callable[[bool], Fitted]], Any] | None = None  # a true result ends a run


class Training:
    """A lesson compiled once, for any number of runs."""

    def __init__(self, settings: Settings, lesson: Lesson) -> None:
        batch, earlier = lesson.batch, lesson.earlier
        if not batch.size:
            raise DataError("there is no token to train on")
        if settings.patience is not None and lesson.dev is None:
            raise ValueError("early stopping needs development data")
        structure, gold, unit = _structure_and_gold(settings, lesson)
        self._trainer, self._watch = settings.chosen_trainer(structure.templates), lesson.watch
        self._finished, self._run = lesson.finished, ""
        if (lesson.cluster or lesson.expectations) and not isinstance(self._trainer, LBFGS):
            raise ValueError(f"only the trainer lbfgs works with {'a cluster' if lesson.cluster else 'expectations'}")
        threads = thread_count(settings.n_jobs)
        self.has_every_label = all(layer.mask is None for layer in gold.known)

        budget = Budget(settings.memory, threads)
        survey = Survey(structure, getattr(self._trainer, "steps_by_count", True))
        if earlier is not None and lesson.anchored:
            least = max(settings.min_count, 1 if isinstance(settings.pairs, str) else settings.pairs)
            survey.add(transfer.counts_of(earlier, structure, least))
        self._corpus = corpus = lesson.cluster or Shard(threads)
        is_saved = settings.checkpoint is not None
        tokens = even_share(batch.size, structure.block_tokens, ANY_THREADS if is_saved else corpus.threads)
        tokens = min(block_tokens(self._trainer, batch.size, len(batch), gold.known) or tokens, structure.block_tokens)
        packing = Packing(tokens, budget.for_corpus, is_saved)
        corpus.count(survey, batch, gold, packing)
        pairs = "all" if lesson.expectations else settings.pairs  # without gold, no pair would be seen
        self._network, step_sizes = survey.network(batch, pairs, settings.min_count, budget.spend, earlier)
        start = None if earlier is None else transfer.weights_for(self._network, earlier)
        objective: Objective = corpus.compile(self._network, survey.renumbered, settings.objective, packing)
        del survey
        if lesson.expectations:
            objective = self._with_expectations(lesson, threads, unit)
        self._dev_score = None if lesson.dev is None else _dev_scorer(self._network, *lesson.dev, threads)
        self._problem = Problem(
            objective, self._network.scorer, corpus.examples, step_sizes, settings.c1, settings.c2, unit, threads,
            settings.random_state, start, lesson.anchored and start is not None,
            Corpus(self._network, batch, gold.known, gold.weights, settings.objective),
        )  # fmt: skip
        self._identity: list[Any] = []  # what tells this lesson from another, for a checkpoint
        if is_saved:
            how = self._trainer, settings.objective, structure.inference, settings.patience is None, lesson.expectations
            self._identity = [repr((how, corpus.digest, lesson.dev is None)), gold.weights]
            self._identity += [step_sizes, *(a for layer in gold.known for a in layer if a is not None)]
            self._identity += _arrays_of(self._network)

    def _with_expectations(self, lesson: Lesson, threads: int, unit: float) -> Objective:
        examples, scorer = self._corpus.examples, self._network.scorer
        if lesson.cluster or not all(example.block.engine.exact for example in examples):
            raise ValueError("expectations need exact inference, on one machine")
        targets = targets_for(lesson.expectations, self._network.structure.layers, lesson.batch)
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
            "engine": "+".join(name for name in (*ENGINES, "cky", "semi_markov") if name in names),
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
        network = replace(self._network, weights=outcome.weights)
        return network.without_zeros() if pruned else network, report


def fit(settings: Settings, lesson: Lesson) -> Fitted:
    training = Training(settings, lesson)
    outcome = training.run(settings)
    if outcome.stop != "diverged" or not training.has_every_label:
        return training.finish(settings, outcome)
    del training
    message = "belief propagation is too unstable on these graphs to train with; using the piecewise objective"
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
    checkpoint = settings.checkpoint and f"{settings.checkpoint}.piecewise"
    return fit(replace(settings, objective="piecewise", checkpoint=checkpoint), lesson)


def _structure_and_gold(settings: Settings, lesson: Lesson) -> tuple[Structure, Gold, float]:
    """The gold's weights are in a unit, the third result, that gives them a mean of 1."""
    batch = lesson.batch
    templates, scheme = settings.templates_for(batch)
    earlier = list(lesson.earlier.structure.layers) if lesson.earlier and lesson.anchored else []
    earlier += layers_of(lesson.expectations)
    inference = settings.inference_options()
    build = chart_builder(templates) or structure_for
    structure, known = build(templates, batch, lesson.y, settings.boundaries, scheme, inference, earlier)
    if lesson.earlier and lesson.anchored:
        structure.on_documents |= lesson.earlier.structure.on_documents
    else:
        check_coverage(templates, batch)
    if lesson.expectations:
        check_labels(lesson.expectations, structure.layers, known)
    if isinstance(batch, Texts) and structure.layers[0].classes == ["O"]:
        raise DataError("no text has a span to learn from")
    weights = _instance_weights(lesson.sample_weight, len(batch))
    unit = float(weights[weights > 0].mean())
    if lesson.expectations:  # then the likelihood passes over what has no labels
        weights[[labels is None for labels in lesson.y]] = 0
    return structure, Gold(known, weights / unit), unit


def _arrays_of(network: Network) -> list[Array]:
    """Those that define its potentials. Candidates and constraints show in no step size."""
    parts = [own.__getstate__() for _, own in network.scorer.members if isinstance(own, Cached)]
    return [value for part in parts for value in part.values() if isinstance(value, np.ndarray)]


def _instance_weights(sample_weight: Any, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    weights = checked_sample_weight(sample_weight, count)
    if not weights.any():
        raise DataError("every sample weight is 0")
    return weights


def _dev_scorer(network: Network, batch: Sequences, y: Iterable[Any], threads: int) -> Callable[[Array], float]:
    """A function from weights to what `CRF.score` would give on the development data."""
    if not batch.size:
        raise DataError("the development data has no tokens")
    if all(own is None or (isinstance(own, list) and all(label is None for label in own)) for own in y):
        raise DataError("the development data has no known label")
    marker = Marker(network, batch, y, threads)
    if marker.unseen:
        message = f"labels found only in the development data count as errors: {marker.unseen[:10]}"
        warnings.warn(message, DataWarning, stacklevel=6)
    return lambda weights: mean_score(marker.scores(weights))
