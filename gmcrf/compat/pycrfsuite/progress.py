"""The log of one training, in the words of CRFsuite's."""

import time
import warnings
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from gmcrf.compat.pycrfsuite._logparser import LabelScore, Message
from gmcrf.compat.pycrfsuite.parameters import Parameters
from gmcrf.data.sequences import TokenLists
from gmcrf.errors import DataWarning
from gmcrf.metrics.tags import evaluate
from gmcrf.model.crf import CRF

Data = tuple[TokenLists, list[Any]]

_CAPTIONS = {
    "loss": "Loss: {:f}",
    "feature_norm": "Feature norm: {:f}",
    "error_norm": "Error norm: {:f}",
    "active_features": "Active features: {}",
    "linesearch_trials": "Line search trials: {}",
    "time": "Seconds required for this iteration: {:.3f}",
}


class TrainingLog:
    """A callback for `fit` that writes CRFsuite's log. `send` gets it line by line."""

    def __init__(self, send: Callable[[str], Any], parameters: Parameters, holdout: Data | None) -> None:
        self._send, self._parameters, self._holdout = send, parameters, holdout
        self._since, self._seconds, self._evaluations = time.perf_counter(), 0.0, 0
        self._tell("start", ["Feature generation"])

    def _tell(self, event: str, lines: list[str], **facts: Any) -> None:
        for line in lines[:-1]:
            self._send(line + "\n")
        self._send(Message.of(lines[-1] + "\n", event, facts))

    def _lap(self) -> float:
        began, self._since = self._since, time.perf_counter()
        return self._since - began

    def __call__(self, entry: dict[str, Any], snapshot: Callable[..., CRF]) -> bool:
        model = snapshot(pruned=False)
        if entry["iteration"]:
            self._log_iteration(entry, model)
        else:
            self._log_features(model)
        self._evaluations = entry["evaluations"]
        return self._parameters.is_enough(entry)

    def _log_features(self, model: CRF) -> None:
        if self._holdout is not None:
            known = {None, *model.classes_}
            labels = (label for labels in self._holdout[1] for label in labels if not isinstance(label, set | list))
            if unseen := [label for label in dict.fromkeys(labels) if label not in known]:
                message = f"labels found only in the development data count as errors: {unseen[:10]}"
                warnings.warn(message, DataWarning, stacklevel=2)
        count, seconds = model.report_["weights"], self._lap()
        settings = [f"{name}: {value}" for name, value in self._parameters.values.items()]
        self._tell("featgen_progress", settings[:3], featgen_percent=100)
        lines = [f"Number of features: {count}", f"Seconds required: {seconds:.3f}"]
        self._tell("featgen_end", lines, featgen_num_features=count, featgen_seconds=seconds)
        self._tell("prepared", ["", f"Algorithm: {self._parameters.algorithm}", *settings[3:], ""])

    def _log_iteration(self, entry: dict[str, Any], model: CRF) -> None:
        weights = model.fitted_.weights
        norm = float(np.sqrt(np.einsum("i,i", weights, weights)))  # BLAS would wake its threads, which then spin
        facts = {"num": entry["iteration"], "scores": {}, "loss": entry["objective"], "feature_norm": norm}
        facts["active_features"] = entry["active"]
        if self._parameters.algorithm == "lbfgs":
            facts["error_norm"] = entry["gradient_norm"]
            facts["linesearch_trials"] = entry["evaluations"] - self._evaluations
        facts["time"] = self._lap()
        self._seconds += facts["time"]
        lines = [f"***** {'Epoch' if self._parameters.algorithm == 'l2sgd' else 'Iteration'} #{facts['num']} *****"]
        lines += [caption.format(facts[name]) for name, caption in _CAPTIONS.items() if name in facts]
        if self._holdout is not None:
            lines += _score_holdout(model, *self._holdout, facts)
            self._seconds += self._lap()
        self._tell("iteration", [*lines, ""], **facts)

    def log_training_end(self, model: CRF) -> None:
        lines = [f"Training has ended: {model.report_['stop']}"]
        lines += [f"Total seconds required for training: {self._seconds:.3f}", ""]
        self._tell("optimization_end", lines, training_seconds=self._seconds)
        self._lap()

    def log_storing_end(self, model: CRF) -> None:
        seconds = self._lap()
        lines = ["Storing the model", "Number of active features: {active} ({weights})".format(**model.report_)]
        self._tell("end", [*lines, f"Seconds required: {seconds:.3f}", ""], storing_seconds=seconds)


def _score_holdout(model: CRF, X: TokenLists, y: list[Any], facts: dict[str, Any]) -> list[str]:
    """Score the holdout into `facts`, and give the log's lines. As in CRFsuite, a label that it lacks counts as 0."""
    result = evaluate(y, model.predict(X), scheme="plain")
    scores = {str(label): LabelScore(0, 0, 0, None, None, None) for label in model.classes_}
    lines = ["Performance by label (#match, #model, #ref) (precision, recall, F1):"]
    for label, row in result["labels"].items():
        scores[label] = LabelScore(*map(row.get, ("correct", "predicted", "gold", "precision", "recall", "f1")))
        lines.append("    {}: ({}, {}, {}) ({:.4f}, {:.4f}, {:.4f})".format(label, *scores[label]))
    means = [sum(score[k] or 0 for score in scores.values()) / len(scores) for k in (3, 4, 5)]
    facts |= {"scores": scores, **dict(zip(("avg_precision", "avg_recall", "avg_f1"), means))}
    lines.append("Macro-average precision, recall, F1: ({:f}, {:f}, {:f})".format(*means))
    for name, share, count in (
        ("item", result["accuracy"], result["tokens"]),
        ("instance", result["sequence_accuracy"], result["sequences"]),
    ):
        right = round(share * count)
        facts |= {f"{name}_accuracy": Fraction(right, max(count, 1)), f"{name}_accuracy_float": share}
        lines.append(f"{name.capitalize()} accuracy: {right} / {count} ({share:.4f})")
    return lines
