"""A search over the penalties. The data is compiled once, and each run starts where the last one ended."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gmcrf.data.array_inputs import ArrayInputs, Networks
from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.display.console import log
from gmcrf.errors import DataError
from gmcrf.model.defaults import has_edges
from gmcrf.model.fit.data import TrainingData
from gmcrf.model.fit.run import fit, training_class
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.training import Fitted, Watch
from gmcrf.training.loop import Outcome

ROUGH = 3e-3  # the tolerance while searching
STRETCHES = 10  # that are held out; scattered sequences would share their documents with the training data


class Search:
    """Stands in for `fit`: tries each pair of penalties, and fits with the best."""

    def __init__(self, c1: Iterable[float], c2: Iterable[float]) -> None:
        self._c1, self._c2 = (sorted(set(c) if isinstance(c, Iterable) else [c], reverse=True) for c in (c1, c2))
        if not self._c1 or not self._c2:
            raise ValueError("c1 and c2 each need a value to try")

    def _path(self, settings: Settings) -> Iterator[Settings]:
        """From strong penalties to weak, to and fro, so that neighbours have nearly the same optimum."""
        for row, c1 in enumerate(self._c1):
            for c2 in self._c2[:: -1 if row % 2 else 1]:
                yield replace(settings, c1=c1, c2=c2)

    def __call__(self, settings: Settings, data: TrainingData, watch: Watch | None = None) -> Fitted:
        path = list(self._path(settings))
        settings.require_lbfgs(data.batch, "the search over c1 and c2")
        training = training_class(settings)(settings, data if data.dev else _split(data))
        assert training.dev_score is not None
        rows: list[dict[str, Any]] = []
        best: tuple[tuple[float, float], Settings, Outcome] | None = None
        outcome, is_interrupted = None, False
        for point in path:
            rough = replace(point, tol=max(point.tol or 0, ROUGH), patience=None, checkpoint=None, verbose=False)
            try:
                outcome = training.run(rough, outcome and outcome.weights, scored=False)
                score, active = training.dev_score(outcome.weights), int(np.count_nonzero(outcome.weights))
            except KeyboardInterrupt:
                if best is None:
                    raise
                is_interrupted = True
                break
            rows.append({"c1": point.c1, "c2": point.c2, "dev": score, "active": active, "iterations": outcome.kept})
            if settings.verbose:
                log(f"c1 {point.c1:g}, c2 {point.c2:g}: dev {score:.4f}, {active:,} active weights")
            if best is None or (score, point.c1 + point.c2) > best[0]:  # a tie goes to the stronger penalties
                best = (score, point.c1 + point.c2), point, outcome
            if is_interrupted := outcome.stop == "interrupted":
                break
        assert best is not None
        _, chosen, outcome = best
        if is_interrupted:
            fitted, report = training.finish(chosen, outcome._replace(stop="interrupted"))
        elif data.dev:
            fitted, report = training.finish(chosen, training.run(chosen, outcome.weights))
        else:
            earlier, _ = training.finish(chosen, outcome)
            fitted, report = fit(replace(chosen, patience=None), replace(data, earlier=earlier))
        return fitted, report | {"search": rows}


def _advice_for_few(batch: Sequences) -> str:
    """Say that there are too few inputs to hold some out, and what to do."""
    is_network = isinstance(batch, Networks | TokenLists) and has_edges(batch)
    unit = "network" if is_network else batch.unit if isinstance(batch, ArrayInputs) else "sequence"
    inputs = f"1 {unit} is" if len(batch) == 1 else f"{len(batch)} {unit}s are"
    advice = f"{inputs} too few to hold some out; give development data"
    if is_network:
        advice += ": pass the same networks as X_dev, and move some of the known labels from y to y_dev"
    return advice


def _split(data: TrainingData) -> TrainingData:
    """Hold out a tenth of the sequences as development data."""
    count = len(data.batch)
    if count < 10:
        raise DataError(_advice_for_few(data.batch))
    held = np.arange(count) // max(count // (10 * STRETCHES), 1) % 10 == 9
    (batch, y), dev = [
        (data.batch.take(chosen), [data.y[i] for i in chosen.tolist()]) for chosen in map(np.flatnonzero, (~held, held))
    ]
    weights = None if data.sample_weight is None else np.compress(~held, data.sample_weight).tolist()
    return replace(data, batch=batch, y=y, sample_weight=weights, dev=dev)
