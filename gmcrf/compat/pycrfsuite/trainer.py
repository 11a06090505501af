"""Collects sequences and trains on them."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from gmcrf._kernels import feature_dicts, packing
from gmcrf.compat.pycrfsuite._logparser import TrainLogParser
from gmcrf.compat.pycrfsuite.files import check_output, is_finished, model_bytes, write_model
from gmcrf.compat.pycrfsuite.items import items_of, list_tokens, with_tokens
from gmcrf.compat.pycrfsuite.parameters import PARAMETERS, Parameters
from gmcrf.compat.pycrfsuite.progress import Data, TrainingLog
from gmcrf.data.sequences import TokenLists
from gmcrf.data.weights import weight_of, with_weight
from gmcrf.display.console import try_write
from gmcrf.errors import DataError
from gmcrf.io.files import FilePath
from gmcrf.labels.layer import DEFAULT_LAYER, flat_labels
from gmcrf.model.crf import CRF


class BaseTrainer:
    """Collects labelled sequences and trains a model on them, as python-crfsuite's does.

    Args:
        algorithm: "lbfgs", "l2sgd", "ap", "pa" or "arow".
        params: The algorithm's parameters, by CRFsuite's names.
        verbose: Whether to print the log.
        random_state: As in `gmcrf.CRF`.
        n_jobs: As in `gmcrf.CRF`.
    """

    verbose, random_state = False, 0
    n_jobs: int | None = None
    _sequences: list[tuple[list[Any], list[Any], int]]
    _parameters: Parameters

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """As in python-crfsuite, a subclass need not call `__init__`."""
        trainer = super().__new__(cls)
        trainer._sequences, trainer._parameters = [], Parameters("lbfgs")
        return trainer

    def __init__(
        self,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
        verbose: bool = True,
        *,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.verbose, self.random_state, self.n_jobs = verbose, random_state, n_jobs
        if algorithm is not None:
            self.select(algorithm)
        self.set_params(params or {})

    def append(self, xseq: Any, yseq: Iterable[Any], group: int = 0) -> None:
        """Keep a copy of one sequence and its labels.

        Args:
            xseq: A dict or list of features for each token, or an `ItemSequence`.
            yseq: A label for each token.
            group: A number by which `train` can hold sequences out.
        """
        number = len(self._sequences)
        items = with_weight(items_of(xseq, number), weight_of(xseq))
        [labels] = flat_labels([yseq], [DEFAULT_LAYER], packing.flatten([items], number)[1], number)
        self._sequences.append((items, [y.decode() if type(y) is bytes else y for y in labels], group))

    def clear(self) -> None:
        self._sequences.clear()

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose the algorithm, with its default parameters."""
        if type != "crf1d":
            raise ValueError(f'type must be "crf1d", not {type!r}')
        self._parameters = Parameters(algorithm)

    def params(self) -> list[str]:
        return list(self._parameters.values)

    def get(self, name: str) -> Any:
        return self._parameters.values[self._parameters.check_name(name)]

    def set(self, name: str, value: Any) -> None:
        self._parameters.set(name, value)

    def get_params(self) -> dict[str, Any]:
        return dict(self._parameters.values)

    def set_params(self, params: Mapping[str, Any]) -> None:
        for name, value in params.items():
            self.set(name, value)

    def help(self, name: str) -> str:
        return PARAMETERS[self._parameters.check_name(name)].help

    def message(self, message: str) -> None:
        """Receives the log, line by line."""
        if self.verbose:
            try_write(sys.stdout, message)

    def train(self, model: FilePath, holdout: int = -1) -> None:
        """Train on the appended sequences.

        Ctrl-C keeps the best weights so far, beside the file if that already holds a model.

        Args:
            model: The file to write the model to, or "" for none.
            holdout: The group to leave out and score at each iteration, or -1 for none.
        """
        if os.fspath(model):
            check_output(model)

        def select_data(held: bool) -> Data:
            rows = [row for row in self._sequences if (row[2] == holdout >= 0) == held]
            return TokenLists([row[0] for row in rows]), [row[1] for row in rows]

        def store(fitted: CRF) -> None:
            if os.fspath(model):
                write_model(model, model_bytes(fitted), is_finished(fitted))

        self.fit(select_data(False), select_data(True), store)

    def fit(self, data: Data, holdout: Data | None, store: Callable[[CRF], Any]) -> None:
        """Train on these sequences, not the appended ones, and hand the model to `store`."""
        model = self._parameters.model(random_state=self.random_state, n_jobs=self.n_jobs)
        X, y = list_tokens(data[0]), data[1]
        if not self._parameters.counts_zeros:
            X = _without_zeros(X)
        if holdout is not None and holdout[0].size:
            try:
                flat_labels(holdout[1], [DEFAULT_LAYER], holdout[0].offsets)
                holdout = _without_zeros(list_tokens(holdout[0])), holdout[1]
            except DataError as error:
                raise DataError(f"in the development data, {error}") from None
        else:
            holdout = None
        self._before_train()
        progress = TrainingLog(self.message, self._parameters, holdout)
        try:
            model.fit(X, y, callback=progress)
        finally:
            if hasattr(model, "fitted_"):  # also after Ctrl-C
                progress.log_training_end(model)
                store(model)
                progress.log_storing_end(model)

    def _before_train(self) -> None:
        pass


def _without_zeros(X: TokenLists) -> TokenLists:
    return with_tokens(X, feature_dicts.items(X.tokens, X.place, zeros=False))


class Trainer(BaseTrainer):
    """Keeps the log in `logparser` and, if `verbose`, hands each part of it to a method that can be overridden."""

    logparser: Any = None

    def _before_train(self) -> None:
        self.logparser = TrainLogParser()

    def message(self, message: str) -> None:
        log = self.logparser
        if (event := log.feed(message)) and self.verbose:
            more = {"featgen_progress": [log.featgen_percent], "iteration": [log.last_iteration]}.get(event, [])
            getattr(self, f"on_{event}")(log.last_log, *more)

    def _show(self, log: str) -> None:
        try_write(sys.stdout, log)

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        self._show(log)

    def on_featgen_progress(self, log: str, percent: int) -> None:
        self._show(log)

    def on_optimization_end(self, log: str) -> None:
        self._show(log)

    on_start = on_featgen_end = on_prepared = on_prepare_error = on_end = _show
