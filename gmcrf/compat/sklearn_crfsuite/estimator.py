"""The estimator."""

import os
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gmcrf.compat.pycrfsuite.files import check_output, is_finished, write_model
from gmcrf.compat.pycrfsuite.items import on_any_tokens
from gmcrf.compat.pycrfsuite.progress import Data
from gmcrf.compat.pycrfsuite.tagger import Opened, ParsedDump, Tagger
from gmcrf.compat.sklearn_crfsuite._fileresource import FileResource
from gmcrf.compat.sklearn_crfsuite.trainer import LinePerIterationTrainer
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import TokenLists
from gmcrf.errors import DataWarning
from gmcrf.io.files import FilePath
from gmcrf.io.overwriting import has_content
from gmcrf.labels.layer import DEFAULT_LAYER, flat_labels
from gmcrf.metrics.tags import evaluate
from gmcrf.model import crf
from gmcrf.model.serialize import storage
from gmcrf.model.sklearn_base import Estimator

_RENAMED = {
    "min_freq": "feature.minfreq",
    "all_possible_states": "feature.possible_states",
    "all_possible_transitions": "feature.possible_transitions",
    "pa_type": "type",
}
_FOLDS, _SEARCH = "sklearn.model_selection._validation", "sklearn.model_selection._search"
_NOT_OF_THE_ALGORITHM = {
    "algorithm", "verbose", "model_filename", "keep_tempfiles", "trainer_cls", "random_state", "n_jobs"
}  # fmt: skip


class Fitted:
    """A model, with the views of it that are made on demand. `path` is a file that holds it."""

    def __init__(self, opened: Opened, path: FilePath | None = None) -> None:
        self.opened, self.file = opened, None if path is None else FileResource(path)
        self.tagger = Tagger()
        self.tagger.hold(opened)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted, (self.opened,)

    @cached_property
    def info(self) -> ParsedDump:
        return self.opened.info()


class CRF(Estimator):
    """sklearn-crfsuite's estimator. None selects CRFsuite's default for the algorithm.

    `random_state` and `n_jobs` are as in `gmcrf.CRF`, and `model_` is the fitted `gmcrf.CRF` itself.
    `model_filename` is where `fit` writes, and until then a model to load. Clones leave it alone.
    """

    training_log_: Any = None
    _fitted: Fitted | None = None
    _file_is_input = False  # the estimator has loaded `model_filename`
    _file_is_borrowed = False  # the estimator is a clone, and has the name from its original

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: FilePath | None = None,
        keep_tempfiles: bool = False,
        trainer_cls: Any = None,
        *,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        arguments = locals()
        for name in CRF._defaults():
            setattr(self, name, arguments[name])

    algorithm: str | None
    verbose: bool
    keep_tempfiles: bool
    trainer_cls: Any
    random_state: int
    n_jobs: int | None

    @property
    def model_filename(self) -> FilePath | None:
        return vars(self).get("model_filename")

    @model_filename.setter
    def model_filename(self, path: FilePath | None) -> None:
        if path != self.model_filename:
            self._file_is_input = self._file_is_borrowed = False
            if path is not None and has_content(path):
                self._fitted = self.training_log_ = None
        vars(self)["model_filename"] = path

    def set_params(self, **params: Any) -> Self:
        path = params.pop("model_filename", self.model_filename)
        super().set_params(**params).model_filename = path
        return self

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone

        twin = type(self)(**clone(self.get_params(deep=False), safe=False))
        twin._file_is_borrowed = True
        if "_metadata_request" in vars(self):
            twin._metadata_request = self.get_metadata_routing()
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None or (self.model_filename is not None and has_content(self.model_filename))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also from sklearn-crfsuite's own pickles, if this package stands in `sys.modules` in its place."""
        vars(self).update(CRF._defaults() | state)
        resource = vars(self).pop("modelfile", None)
        if data := getattr(resource, "__FILE_RESOURCE_DATA__", None):
            self._fitted = Fitted(Opened.from_bytes(data))

    def fit(self, X: Iterable[Any], y: Iterable[Any], X_dev: Any = None, y_dev: Any = None) -> Self:
        """Development data is only reported on. An error leaves the model as it was.

        Ctrl-C keeps the best weights so far, beside `model_filename` if that already holds a model.
        """
        if (X_dev is None) != (y_dev is None):
            raise ValueError("Pass both X_dev and y_dev to use the holdout data")
        values = {name: getattr(self, name) for name in CRF._defaults() if name not in _NOT_OF_THE_ALGORITHM}
        params = {
            _RENAMED.get(name, name.replace("calibration_", "calibration.")): value
            for name, value in values.items()
            if value is not None
        }
        kind = self.trainer_cls or LinePerIterationTrainer
        trainer = kind(algorithm=self.algorithm, params=params, verbose=self.verbose)
        trainer.random_state, trainer.n_jobs = self.random_state or 0, self.n_jobs
        output = self._output()

        def store(opened: Opened, finished: bool) -> None:
            self._fitted, self.training_log_ = Fitted(opened), trainer.logparser
            if output is not None:
                self._fitted.file = FileResource(write_model(output, opened.data, finished))

        data, dev = (TokenLists(X), list(y)), None if X_dev is None else (TokenLists(X_dev), list(y_dev))
        if self.trainer_cls is None:
            trainer.fit(data, dev, lambda model: store(Opened(model), is_finished(model)))
        else:
            _train_through_a_file(trainer, data, dev, store)
        return self

    def _output(self) -> FilePath | None:
        """Where `fit` may write."""
        path = self.model_filename
        if path is None or (self._file_is_borrowed and _is_called_from(_FOLDS)):
            return None
        if self._file_is_borrowed and not _is_called_from(_SEARCH):  # a search fits its `best_estimator_` there
            message = f"this CRF is a clone, so it leaves {os.fspath(path)} alone; `modelfile.name` has the new model"
            warnings.warn(message, DataWarning, stacklevel=3)
            return None
        if (self._file_is_input or self._file_is_borrowed) and has_content(path):
            cause = "is older than this search" if self._file_is_borrowed else "was loaded"
            message = f"{os.fspath(path)} {cause}, so it stays as it is; `modelfile.name` has the new model"
            warnings.warn(message, DataWarning, stacklevel=3)
            return None
        check_output(path)
        return path

    def _found(self) -> Fitted | None:
        path = self.model_filename
        if self._fitted is None and path is not None and has_content(path):
            self._fitted, self._file_is_input = Fitted(storage.read(path, Opened.from_bytes), path), True
        return self._fitted

    def _needed(self) -> Fitted:
        if (fitted := self._found()) is not None:
            return fitted
        error = self._not_fitted()
        if self.model_filename is not None:
            error.args = (f"this CRF is not fitted yet, and there is no model at {os.fspath(self.model_filename)}",)
        raise error

    @property
    def model_(self) -> crf.CRF:
        model = self._needed().opened.model
        model.n_jobs = self.n_jobs
        return model

    def _apply(self, method: Callable[[TokenLists], list[Any]], X: Iterable[Any]) -> list[Any]:
        """Call a method of the model. As in sklearn-crfsuite, the last sequence becomes the tagger's current one."""

        def work(batch: TokenLists) -> list[Any]:
            if len(batch):
                self._needed().tagger.set_later(batch.tokens[batch.offsets[-2] :])
            return method(batch)

        return on_any_tokens(work, TokenLists(X))

    def predict(self, X: Iterable[Any]) -> Array:
        """A one-dimensional array with a list of labels for each sequence."""
        if type(self).predict_single is not CRF.predict_single:  # a subclass has a say in each sequence
            return np.fromiter(map(self.predict_single, X), object)
        return np.asarray(self._apply(self.model_.predict, X))

    def predict_single(self, xseq: Any) -> list[Any]:
        return self._needed().tagger.tag(xseq)

    def predict_marginals(self, X: Iterable[Any]) -> Array:
        """A one-dimensional array with, for each sequence, a dict of the labels' probabilities at each token."""
        if type(self).predict_marginals_single is not CRF.predict_marginals_single:
            return np.fromiter(map(self.predict_marginals_single, X), object)
        return np.asarray(self._apply(self.model_.predict_marginals, X))

    def predict_marginals_single(self, xseq: Any) -> list[dict[Any, float]]:
        return self._apply(self.model_.predict_marginals, [xseq])[0]

    def score(self, X: Iterable[Any], y: Iterable[Any]) -> float:
        """The share of tokens that are labelled rightly."""
        return evaluate(y, self.predict(X), scheme="plain")["accuracy"]

    def _repr_html_(self) -> str | None:
        return None if self._fitted is None else self.model_._repr_html_()

    @property
    def modelfile(self) -> FileResource:
        """Its `name` is that of a file with the current model. A temporary one is written when it is asked for."""
        if (fitted := self._found()) is None:
            return FileResource(self.model_filename)
        if fitted.file is None:
            fitted.file = FileResource(data=fitted.opened.data, keep=self.keep_tempfiles)
        return fitted.file

    # Each of these is None before `fit`.

    @property
    def tagger_(self) -> Tagger | None:
        return fitted.tagger if (fitted := self._found()) else None

    @property
    def classes_(self) -> list[Any] | None:
        return list(fitted.opened.numbers) if (fitted := self._found()) else None

    @property
    def size_(self) -> int | None:
        """Of the model's file, in bytes."""
        return len(fitted.opened.data) if (fitted := self._found()) else None

    @property
    def num_attributes_(self) -> int | None:
        return len(fitted.info.attributes) if (fitted := self._found()) else None

    @property
    def attributes_(self) -> list[str] | None:
        """Those that have a weight other than 0."""
        return list(fitted.info.attributes) if (fitted := self._found()) else None

    @property
    def state_features_(self) -> dict[tuple[str, Any], float] | None:
        """The weights by (attribute, label)."""
        return fitted.info.state_features if (fitted := self._found()) else None

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float] | None:
        """The weights by (previous label, label)."""
        return fitted.info.transitions if (fitted := self._found()) else None


def _is_called_from(module: str) -> bool:
    """Whether this module is among the callers. Nothing else tells a clone what it is for."""
    return any(frame.f_globals.get("__name__") == module for frame, _ in traceback.walk_stack(None))


def _train_through_a_file(trainer: Any, data: Data, dev: Data | None, store: Callable[[Opened, bool], None]) -> None:
    """A user's trainer is driven through its public methods, any of which it may have overridden."""
    for group, (X, y) in enumerate([data] if dev is None else [data, dev]):
        flat_labels(y, [DEFAULT_LAYER], X.offsets)
        for xseq, yseq in zip(X, y):
            trainer.append(xseq, yseq, group)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.crfsuite")
        finished = False
        try:
            trainer.train(str(path), holdout=-1 if dev is None else 1)
            finished = True
        finally:
            if path.exists():
                store(Opened.from_bytes(path.read_bytes()), finished)
