"""Training that keeps its state in a checkpoint."""

from collections.abc import Iterator

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.shards import EngineUse, Packing
from gmcrf.model.fit.training import Fitted, Training
from gmcrf.training.checkpoints import Checkpoint
from gmcrf.training.loop import Monitor, Outcome

ANY_THREADS = 4  # a checkpoint needs the same order of weights on any machine, so its blocks are cut as for so many


class ResumableTraining(Training):
    """Each run whose settings name a checkpoint resumes from it, and saves to it."""

    _run = ""  # the identity of the last such run

    def _shares(self) -> int:
        return ANY_THREADS

    def _packing(self, most: int, seed: int, room: float) -> Packing:
        return super()._packing(most, seed, room)._replace(digested=True)

    def _monitor(self, settings: Settings, monitor: Monitor) -> Monitor:
        if settings.checkpoint is None:
            return monitor
        checkpoint = Checkpoint(settings.checkpoint, self._identity(settings), self.data.finished_run)
        self._run = checkpoint.run
        return monitor._replace(journal=checkpoint)

    def _identity(self, settings: Settings) -> Iterator[str | Array]:
        """All that tells this run from another."""
        problem = self.problem
        yield repr([float(value) for value in (settings.c1, settings.c2, problem.unit, problem.seed)])
        yield repr((self.trainer, settings.objective, self.model.structure.inference, settings.patience is None))
        yield from (self.data.fingerprint(), repr(self.corpus.digest), self.gold.weights, problem.step_sizes)
        yield from (array for layer in self.gold.evidence for array in layer if array is not None)
        for _, potential in self.model.scorer.members:  # candidates and constraints show in no step size
            yield from (value for value in potential.__getstate__().values() if isinstance(value, np.ndarray))
        if settings.class_weight is not None:
            yield repr(settings.class_weight)
        if problem.anchored and problem.start is not None:
            yield problem.start

    def _fitted(self, settings: Settings, outcome: Outcome, engines: set[EngineUse], pruned: bool = True) -> Fitted:
        fitted, report = super()._fitted(settings, outcome, engines, pruned)
        if self._run and outcome.stop != "interrupted":
            report["checkpoint"] = self._run
        return fitted, report
