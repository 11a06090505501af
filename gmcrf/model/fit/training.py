"""The steps of a fit: build the structure, compile the corpus, run the trainer, and report."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.engines.inference import ENGINES
from gmcrf.errors import DataError, DataWarning
from gmcrf.model.evaluator import Evaluator
from gmcrf.model.fit import warm_start
from gmcrf.model.fit.compiling import CorpusCounter, even_share
from gmcrf.model.fit.data import TrainingData
from gmcrf.model.fit.hidden import part_hidden_states
from gmcrf.model.fit.memory import Budget
from gmcrf.model.fit.node_start import node_start
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.shards import EngineUse, Packing, Shard
from gmcrf.model.fitted import FittedModel
from gmcrf.model.task import Decoder
from gmcrf.threads import thread_count
from gmcrf.training.loop import Monitor, Outcome, train
from gmcrf.training.objectives.likelihood import Likelihood
from gmcrf.training.optimizers.lbfgs import LBFGS
from gmcrf.training.trainers import History, Problem

Report = dict[str, Any]
Fitted = tuple[FittedModel, Report]
Snapshot = Callable[[bool], Fitted]  # the model as it is now, pruned or not
Watch = Callable[[dict[str, Any], Snapshot], object]  # is shown each entry of the history; a true result ends a run


class Training:
    """A corpus that is compiled once, for any number of runs."""

    def __init__(self, settings: Settings, data: TrainingData) -> None:
        if settings.patience is not None and data.dev is None:
            raise ValueError("early stopping needs development data")
        self.data, threads = data, thread_count(settings.n_jobs)
        structure, self.gold = data.build_structure(settings)
        self.trainer = settings.trainer_for(structure.templates)
        self.corpus = data.store or Shard(threads)

        # Extract and count the features, a block at a time.
        budget = Budget(settings.memory, threads)
        packing = self._packing(structure.block_tokens, settings.random_state, budget.for_corpus)
        counter = CorpusCounter(structure, self.trainer.steps_by_count)
        if data.earlier and data.anchored:
            counter.add(warm_start.counts_of(data.earlier, structure, settings.least_count))
        self.corpus.count(counter, data.batch, self.gold, packing)

        # The counts decide which weights the model has. The blocks are compiled for those.
        pairs, hidden = data.pairs(settings), settings.hidden_states or ()
        self.model, step_sizes = counter.model(
            data.batch, pairs, settings.min_count, budget.spend, data.earlier, hidden
        )
        objective = self.corpus.compile(self.model, counter.renumber, settings.objective, packing)
        del counter

        problem = Problem(objective, step_sizes, unit=self.gold.unit, threads=threads, seed=settings.random_state)
        problem = replace(problem, max_iter=settings.max_iter)
        if data.earlier:
            problem = replace(problem, start=warm_start.weights_for(self.model, data.earlier), anchored=data.anchored)
        self.problem = data.complete(replace(problem, layers=structure.layers), structure)
        self._noise = data.noise(self.model, self.gold, self.trainer.noise * step_sizes, problem.seed)
        if settings.class_weight is not None:
            self.problem = self._weigh_classes(settings.class_weight)
        self.dev_score = _dev_scorer(self.model, *data.dev, threads, data.task) if data.dev else None

    def _weigh_classes(self, setting: str | Mapping[Any, float]) -> Problem:
        from gmcrf.training.objectives.class_weights import class_margins

        problem = self.problem
        if not isinstance(problem.objective, Likelihood):
            raise ValueError("class_weight works neither on a cluster nor with expectations")
        return self.trainer.weigh_classes(problem, class_margins(setting, problem.layers, problem.objective))

    def _packing(self, most: int, seed: int, room: float) -> Packing:
        """How to cut the corpus: as the trainer wants it, or else into an even share for each thread."""
        batch = self.data.batch
        tokens = self.trainer.block_size(batch, self.gold.evidence, most) or even_share(
            batch.size, most, self._shares()
        )
        return Packing(tokens, room, self.trainer.order(np.diff(batch.offsets) * (self.gold.weights > 0), seed))

    def _shares(self) -> int:
        return self.corpus.threads

    def run(
        self, settings: Settings, start: Array | None = None, watch: Watch | None = None, scored: bool = True
    ) -> Outcome:
        """Run the trainer.

        Args:
            settings: They may differ from the first in penalties and limits.
            start: Other weights to start from.
            watch: The user's callback.
            scored: Whether to score each iterate on the development data.
        """
        problem = replace(self.problem, c1=settings.c1, c2=settings.c2)
        optimiser = self.trainer.optimiser(replace(problem, start=self._start(settings, problem, start)))

        def ends(history: History) -> bool:
            def snapshot(pruned: bool) -> Fitted:
                outcome = Outcome("interrupted", list(history), len(history) - 1, optimiser.weights())
                return self._fitted(settings, outcome, self.corpus.engines(), pruned)

            return bool(watch and watch(history[-1], snapshot))

        monitor = self._monitor(settings, Monitor(self.dev_score if scored else None, settings.verbose, ends))
        follows_marginals = any(used.follows_marginals for used in self.corpus.engines())
        return train(optimiser, settings.limits(self.trainer, follows_marginals), monitor)

    def _start(self, settings: Settings, problem: Problem, start: Array | None) -> Array | None:
        """The weights that a run starts from. Where the objective is not convex, zero would be a poor choice."""
        start = problem.start if start is None else start
        is_blank = start is None or not (problem.anchored or start.any())
        is_unrolled = settings.objective == "likelihood" and any(used.fits_marginals for used in self.corpus.engines())
        if is_blank and is_unrolled and self.trainer.sums and not self.trainer.trains_emitters:
            start = node_start(self.model, problem)
        if self._noise is None:
            return start
        # Each run gets the noise, since a strong penalty may have made hidden states alike again.
        start = self._noise if start is None else start + self._noise
        if isinstance(self.trainer, LBFGS) and not problem.anchored:
            return part_hidden_states(replace(problem, start=start))
        return start

    def _monitor(self, settings: Settings, monitor: Monitor) -> Monitor:
        return monitor

    def finish(self, settings: Settings, outcome: Outcome) -> Fitted:
        """Free the compiled corpus, and return the pruned model and its report. No run can follow."""
        engines = self.corpus.engines()
        del self.corpus, self.problem, self.dev_score
        return self._fitted(settings, outcome, engines)

    def _fitted(self, settings: Settings, outcome: Outcome, engines: set[EngineUse], pruned: bool = True) -> Fitted:
        names = {name for used in engines for name in used.name.split("+")}
        report: Report = {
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
        if not math.isfinite(report["objective"]):
            raise DataError("the objective is not finite; the values or sample weights are too large")
        fitted = replace(self.model, weights=outcome.weights)
        return fitted.without_zeros() if pruned else fitted, report


def _dev_scorer(
    fitted: FittedModel, batch: Sequences, y: Iterable[Any], threads: int, task: Decoder | None
) -> Callable[[Array], float]:
    """A function from weights to the task's score, or else that of `CRF.score`, on the development data."""
    if not batch.size:
        raise DataError("the development data has no tokens")
    if all(labels is None or (isinstance(labels, list) and all(one is None for one in labels)) for labels in y):
        raise DataError("the development data has no known label")
    evaluator = Evaluator(fitted, batch, y, threads)
    if evaluator.unseen:
        message = f"labels found only in the development data count as errors: {evaluator.unseen[:10]}"
        warnings.warn(message, DataWarning, stacklevel=6)
    return lambda weights: evaluator.dev_score(weights, task)
