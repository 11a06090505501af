"""One fit, from settings and data to a fitted model and its report."""

import warnings

from gmcrf.errors import ConvergenceWarning
from gmcrf.model.fit.data import TrainingData
from gmcrf.model.fit.resumable import ResumableTraining
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.training import Fitted, Training, Watch


def training_class(settings: Settings) -> type[Training]:
    """The kind of training that these settings ask for."""
    return Training if settings.checkpoint is None else ResumableTraining


def fit(settings: Settings, data: TrainingData, watch: Watch | None = None) -> Fitted:
    """Compile the corpus and train on it. If Bethe's estimate diverges, start again with the piecewise objective.

    That takes the engine "loopy", which is the default only along sequences.
    """
    training = training_class(settings)(settings, data)
    outcome = training.run(settings, watch=watch)
    if outcome.stop != "diverged" or training.gold.is_partial:
        return training.finish(settings, outcome)
    del training
    message = "belief propagation is too unstable on these graphs to train with; using the piecewise objective"
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return fit(settings.piecewise(), data, watch)
