"""The settings of the structured SVM, and the losses that it takes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import ClassVar

import numpy as np

from gmcrf.checks import FLAG, Rule, check_fields, number
from gmcrf.data.arrays import Array
from gmcrf.labels.layer import Label, Loss
from gmcrf.training.optimizers.online import Online
from gmcrf.training.trainers import Optimiser, Problem

COST = number(0, 1e12)


def _is_loss(loss: object) -> bool:
    if isinstance(loss, Mapping):
        return all(isinstance(pair, tuple) and len(pair) == 2 and COST.holds(cost) for pair, cost in loss.items())
    return callable(loss) or (isinstance(loss, str) and loss == "hamming")


@dataclass(frozen=True)
class UnsavedLoss:
    """Stands for the loss function of a model that was loaded. A model file holds no code."""

    name: str

    def __call__(self, gold: Label, predicted: Label) -> float:
        raise ValueError(f"the loss {self.name} was not saved; to train again, call set_params(trainer__loss=...)")


def loss_name(loss: object) -> str:
    """The name of a loss function, which is the same in every process."""
    return loss.name if isinstance(loss, UnsavedLoss) else getattr(loss, "__name__", type(loss).__name__)


@dataclass(frozen=True, kw_only=True, repr=False)
class SVM(Online):
    """A structured SVM, trained by block-coordinate Frank-Wolfe (Lacoste-Julien et al. 2013).

    It minimises the sum over inputs of max_y [loss(gold, y) + score(y)] - score(gold), plus `c2` Σw².

    Args:
        loss: What a wrong label costs; a labelling's loss is the sum. "hamming" is 1. A dict from (gold, predicted)
            to a cost leaves other mistakes at 1. A function of (gold, predicted) is called once for each pair.
        gap: Training ends when the duality gap is at most this fraction of the objective.
        averaging: Keep the mean of the weights, in which step k counts k times.
        calibrate: Multiply the final weights by the factor that best fits the likelihood, as `Perceptron` does.

    Example:
        `CRF(trainer=SVM(loss={("SPAM", "HAM"): 5}), c2=5).fit(X, y)`
    """

    loss: Loss | Mapping[tuple[Label, Label], float] = "hamming"
    gap: float = 0.01
    averaging: bool = True
    calibrate: bool = True

    max_iter: ClassVar[int] = 100
    sums: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        loss = Rule(_is_loss, '"hamming", a dict from (gold, predicted) to a cost of at least 0, or a function')
        check_fields(self, loss=loss, gap=number(0), averaging=FLAG, calibrate=FLAG)

    def __repr__(self) -> str:
        """It holds no function's address, since it identifies a checkpoint."""
        settings = ((field.name, getattr(self, field.name)) for field in fields(self))
        shown = (f"{name}={loss_name(value) if callable(value) else repr(value)}" for name, value in settings)
        return f"{type(self).__name__}({', '.join(shown)})"

    def costs(self, labels: list[Label]) -> Array:
        """The (gold, predicted) table of the loss. A right label costs nothing."""
        loss, table = self.loss, 1 - np.eye(len(labels), dtype=np.float32)
        if isinstance(loss, Mapping):
            numbers = {label: number for number, label in enumerate(labels)}
            for (gold, predicted), cost in loss.items():
                if gold != predicted and gold in numbers and predicted in numbers:
                    table[numbers[gold], numbers[predicted]] = cost
        elif callable(loss):
            for row, column in np.argwhere(table).tolist():
                cost = loss(labels[row], labels[column])
                if not (isinstance(cost, np.bool_) or COST.holds(cost)):
                    pair = labels[row], labels[column]
                    raise ValueError(f"the loss of {pair} must be {COST.wanted}, not {cost!r:.40}")
                table[row, column] = cost
        return table

    def weigh_classes(self, problem: Problem, margins: list[Array]) -> Problem:
        """The margins are added to the loss, and calibration does not see them."""
        return replace(problem, class_margins=margins)

    def optimiser(self, problem: Problem) -> Optimiser:
        from gmcrf.training.optimizers.frank_wolfe import FrankWolfe

        return FrankWolfe(problem, self)
