"""CRFsuite's training parameters, and the model of ours that they describe."""

import math
from typing import Any, NamedTuple

from gmcrf.features.fields import given
from gmcrf.model.crf import CRF
from gmcrf.structures.cliques import Chain, Nodes

UNLIMITED = 2**31 - 1
LINE_SEARCHES = ("MoreThuente", "Backtracking", "StrongBacktracking")


class Parameter(NamedTuple):
    kind: type
    least: float
    help: str


PARAMETERS = {
    "feature.minfreq": Parameter(float, -math.inf, "Features that occur less often than this are dropped."),
    "feature.possible_states": Parameter(bool, 0, "Give a weight to every pair of an attribute and a label."),
    "feature.possible_transitions": Parameter(bool, 0, "Give a weight to every pair of labels."),
    "c1": Parameter(float, 0, "The coefficient of the L1 penalty."),
    "c2": Parameter(float, 0, "The coefficient of the L2 penalty."),
    "max_iterations": Parameter(int, 0, "The most iterations, or passes over the data."),
    "num_memories": Parameter(int, 1, "The number of steps that L-BFGS remembers."),
    "epsilon": Parameter(float, 0, "Stop when the gradient's norm, or the mean loss of a pass, is below this."),
    "period": Parameter(int, 0, "The number of iterations over which `delta` is measured."),
    "delta": Parameter(float, 0, "Stop when `period` iterations lower the objective by less than this fraction."),
    "linesearch": Parameter(str, 0, f"One of {', '.join(LINE_SEARCHES)}. All get gmcrf's own search."),
    "max_linesearch": Parameter(int, 1, "The most trials of a line search. gmcrf's own limit applies instead."),
    "calibration.eta": Parameter(float, 0, "The first learning rate to try."),
    "calibration.rate": Parameter(float, 1, "The factor between the learning rates that are tried."),
    "calibration.samples": Parameter(float, 1, "The number of sequences that learning rates are tried on."),
    "calibration.candidates": Parameter(int, 1, "How many factors from the first a learning rate may be."),
    "calibration.max_trials": Parameter(int, 1, "The most learning rates to try."),
    "type": Parameter(int, 0, "The passive-aggressive update: 0 has no slack, 1 is PA-I and 2 is PA-II."),
    "c": Parameter(float, 0, "The aggressiveness of PA-I and PA-II."),
    "error_sensitive": Parameter(bool, 0, "Ask for a margin that grows with the number of wrong labels."),
    "averaging": Parameter(bool, 0, "Keep the mean of the weights over all updates."),
    "variance": Parameter(float, 0, "The variance that each weight starts with."),
    "gamma": Parameter(float, 0, "Larger values make smaller steps."),
}

_FEATURES = {"feature.minfreq": 0.0, "feature.possible_states": False, "feature.possible_transitions": False}
_PASSES = {"max_iterations": 100, "epsilon": 0.0}
_ALIASES = {"averaged-perceptron": "ap", "passive-aggressive": "pa"}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "lbfgs": {
        "c1": 0.0, "c2": 1.0, "max_iterations": UNLIMITED, "num_memories": 6, "epsilon": 1e-5, "period": 10,
        "delta": 1e-5, "linesearch": "MoreThuente", "max_linesearch": 20,
    },
    "l2sgd": {
        "c2": 1.0, "max_iterations": 1000, "period": 10, "delta": 1e-6, "calibration.eta": 0.1, "calibration.rate": 2.0,
        "calibration.samples": 1000.0, "calibration.candidates": 10, "calibration.max_trials": 20,
    },
    "ap": _PASSES,
    "pa": {"type": 1, "c": 1.0, "error_sensitive": True, "averaging": True, **_PASSES},
    "arow": {"variance": 1.0, "gamma": 1.0, **_PASSES},
}  # fmt: skip


class Parameters:
    """The parameters of one of CRFsuite's algorithms."""

    def __init__(self, algorithm: str) -> None:
        self.algorithm = _ALIASES.get(name := str(algorithm).lower(), name)
        if self.algorithm not in _DEFAULTS:
            raise ValueError(f"algorithm must be one of {', '.join(_DEFAULTS)}, not {algorithm!r}")
        self.values: dict[str, Any] = _FEATURES | _DEFAULTS[self.algorithm]

    def check_name(self, name: str) -> str:
        if name not in self.values:
            raise ValueError(f"Parameter not found: {name}; {self.algorithm} has {', '.join(self.values)}")
        return name

    def set(self, name: str, value: Any) -> None:
        """Check and set a parameter. As in CRFsuite, a number may be given as text."""
        kind, least, _ = PARAMETERS[self.check_name(name)]
        if kind is str:
            if value not in LINE_SEARCHES:
                raise ValueError(f"{name} must be one of {', '.join(LINE_SEARCHES)}, not {value!r}")
            self.values[name] = value
            return
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not (math.isfinite(number) and number >= least):
            wanted = "True or False" if kind is bool else "a number" + f" of at least {least}" * (least >= 0)
            raise ValueError(f"{name} must be {wanted}, not {value!r}")
        self.values[name] = kind(number)

    @property
    def counts_zeros(self) -> bool:
        """Whether a value of 0, such as False, is an occurrence of its attribute."""
        return self.values["feature.minfreq"] <= 0

    def is_enough(self, entry: dict[str, Any]) -> bool:
        """Whether L-BFGS should end at this entry of its history, for a reason that the model does not know."""
        if self.algorithm != "lbfgs":
            return False
        # Our norm is taken in scaled coordinates, in which it is up to ten times smaller.
        is_flat = entry["gradient_norm"] <= self.values["epsilon"] / 10
        return is_flat or entry["iteration"] >= (self.values["max_iterations"] or UNLIMITED)

    def model(self, **others: Any) -> CRF:
        """Make the unfitted model that the parameters describe. `others` are passed on to it."""
        values = self.values
        states, transitions = values["feature.possible_states"], values["feature.possible_transitions"]
        pairs: Any = [["seen", "all-transitions"], ["all-states", "all"]][states][transitions]
        if not self.counts_zeros:  # then what was never seen is too rare
            pairs = math.ceil(values["feature.minfreq"])
        settings = {"c1": values.get("c1", 0.0), "c2": values.get("c2", 0.0), "pairs": pairs}
        return CRF([Nodes(given), Chain()], **settings, **self._training(), **others)

    def _training(self) -> dict[str, Any]:
        from gmcrf.training.optimizers import online
        from gmcrf.training.optimizers.lbfgs import LBFGS
        from gmcrf.training.stopping import PERIOD

        values = self.values
        if self.algorithm == "lbfgs":
            corrections = None if values["num_memories"] == 6 else min(values["num_memories"], 100)
            tol = values["delta"] * PERIOD / values["period"] if values["period"] else 0
            return {"trainer": LBFGS(corrections), "max_iter": UNLIMITED, "tol": max(tol, 1e-12)}
        if not values["max_iterations"]:
            raise ValueError(f"max_iterations must be at least 1 for {self.algorithm}")
        trainer: Any
        if self.algorithm == "l2sgd":
            trainer = online.SGD(
                period=values["period"] or UNLIMITED,
                calibration_rate=values["calibration.eta"],
                calibration_factor=values["calibration.rate"],
                calibration_samples=int(values["calibration.samples"]),
                calibration_candidates=values["calibration.candidates"],
                calibration_trials=values["calibration.max_trials"],
            )
            return {"trainer": trainer, "max_iter": values["max_iterations"], "tol": values["delta"]}
        kind = {"ap": online.Perceptron, "pa": online.PassiveAggressive, "arow": online.AROW}[self.algorithm]
        names = _DEFAULTS[self.algorithm].keys() - {"max_iterations"}
        settings = {"variant" if name == "type" else name: values[name] for name in names}
        if self.algorithm == "arow":
            settings["averaging"] = False  # CRFsuite keeps the last weights
        return {"trainer": kind(**settings, calibrate=False), "max_iter": values["max_iterations"]}
