"""One fit, from settings and data to a fitted model and its report."""

import warnings

from gmcrf.errors import ConvergenceWarning
from gmcrf.model.fit.data import TrainingData
from gmcrf.model.fit.hidden import idle_layers
from gmcrf.model.fit.resumable import ResumableTraining
from gmcrf.model.fit.settings import DEFAULT_C2, Settings
from gmcrf.model.fit.training import Fitted, Training, Watch


def training_class(settings: Settings) -> type[Training]:
    """The kind of training that these settings ask for."""
    return Training if settings.checkpoint is None else ResumableTraining


def fit(settings: Settings, data: TrainingData, watch: Watch | None = None) -> Fitted:
    """Compile the corpus and train on it. Two failures have a second attempt, with a warning.

    If Bethe's estimate diverges, that is with the piecewise objective. If the default penalty leaves a hidden layer
    with nothing learnt, it is with a weaker one.
    """
    training = training_class(settings)(settings, data)
    outcome = training.run(settings, watch=watch)
    if outcome.stop == "diverged" and not training.gold.is_partial:
        del training
        message = "belief propagation is too unstable on these graphs to train with; using the piecewise objective"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return fit(settings.piecewise(), data, watch)
    model, report = training.finish(settings, outcome)
    if outcome.stop == "converged" and (idle := idle_layers(model, data.batch, settings.hidden_states or ())):
        cause = f"with c2={settings.c2:g}, the hidden states of {idle[0]!r} all end alike"
        if settings.c2 == DEFAULT_C2:
            warnings.warn(f"{cause}; using c2={settings.weaker().c2:g}", ConvergenceWarning, stacklevel=4)
            return fit(settings.weaker(), data, watch)
        warnings.warn(f"{cause}; lower the penalties, or leave the layer out", ConvergenceWarning, stacklevel=4)
    return model, report
