"""The settings of the online trainers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gmcrf.checks import COUNT, FLAG, Rule, above, check_fields, integer, number, optional
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.labels.evidence import Evidence
from gmcrf.training.optimizers.descent import Descent
from gmcrf.training.optimizers.epochs import FEWEST_BLOCKS, Epochs
from gmcrf.training.optimizers.margins import Margins
from gmcrf.training.trainers import Problem, Trainer

BLOCK_TOKENS = 400  # enough to dwarf Python's share of a step
SORTED_SEQUENCES = 8  # in a block


def _is_sorted(labels: Array, distance: int) -> bool:
    """Whether labels this far apart agree well above chance: Cohen's kappa exceeds 0.2."""
    chance = np.square(np.bincount(labels + 1) / len(labels)).sum()
    return bool(np.mean(labels[distance:] == labels[:-distance]) - chance > 0.2 * (1 - chance))


@dataclass(frozen=True, kw_only=True)
class Online(Trainer):
    """A trainer that steps after each block.

    Args:
        block_tokens: About how many tokens are inferred at once; 1 is a sequence, and None suits the corpus.
    """

    block_tokens: int | None = None

    max_iter: ClassVar[int] = 50
    steps_by_count: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_fields(self, block_tokens=optional(COUNT))

    def block_size(self, batch: Sequences, gold: Sequence[Evidence], most: int) -> int:
        """Blocks hold neighbours. In a corpus sorted by label those all pull one way, so a block must hold few."""
        if self.block_tokens:
            return min(self.block_tokens, most)
        size = min(BLOCK_TOKENS, batch.size // FEWEST_BLOCKS)
        if size > 1 and any(_is_sorted(layer.values, size // 2) for layer in gold):
            size = min(size, SORTED_SEQUENCES * batch.size // len(batch))
        return min(max(size, 1), most)


@dataclass(frozen=True, kw_only=True)
class SGD(Online):
    """Stochastic gradient descent on the same objective as L-BFGS, with `c1` and `c2`.

    Args:
        rate: The first epoch's learning rate. None tries some on `calibration_samples` sequences: from
            `calibration_rate`, by factors of `calibration_factor`, at most `calibration_candidates` factors away and
            `calibration_trials` in all.
        period: Training ends when this many epochs lower the objective by less than the fraction `tol`.
    """

    rate: float | None = None
    period: int = 10
    calibration_rate: float = 0.1
    calibration_factor: float = 2.0
    calibration_samples: int = 1000
    calibration_candidates: int = 10
    calibration_trials: int = 20

    steps_by_count: ClassVar[bool] = True
    noise: ClassVar[float] = (
        6.0  # states that start close stay so, since the noise of the steps swamps their difference
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, rate=optional(above(0)), calibration_rate=above(0), calibration_factor=above(1))
        check_fields(self, period=COUNT, calibration_samples=COUNT, calibration_candidates=COUNT)
        check_fields(self, calibration_trials=COUNT)

    def optimiser(self, problem: Problem) -> Epochs:
        return Descent(problem, self, is_adaptive=False)


@dataclass(frozen=True, kw_only=True)
class AdaGrad(SGD):
    """Like `SGD`, but each weight's rate falls with the root of its own summed squared gradients."""

    steps_by_count: ClassVar[bool] = False

    def optimiser(self, problem: Problem) -> Epochs:
        return Descent(problem, self, is_adaptive=True)


@dataclass(frozen=True, kw_only=True)
class MistakeDriven(Online):
    averaging: bool = True
    calibrate: bool = True
    epsilon: float = 0.0

    sums: ClassVar[bool] = False
    noise: ClassVar[float] = 0.03  # any breaks a tie, and no penalty takes it away again

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, averaging=FLAG, calibrate=FLAG, epsilon=number(0))

    def terms(self) -> tuple[str, float, float]:
        """(the update, its c, the starting scale), as cython_ext/optimize/margin_steps.pyx has them."""
        raise NotImplementedError

    def costs(self, wrong: Array, variables: Array) -> Array:
        """Of each instance, from its numbers of wrong variables and of all."""
        raise NotImplementedError

    def weigh_classes(self, problem: Problem, margins: list[Array]) -> Problem:
        raise ValueError("this trainer takes no class_weight; svm, lbfgs, sgd, adagrad and adam do")

    def optimiser(self, problem: Problem) -> Epochs:
        return Margins(problem, self)


@dataclass(frozen=True, kw_only=True)
class Perceptron(MistakeDriven):
    """The structured perceptron (Collins 2002). A sequence's loss is its fraction of wrong labels.

    Args:
        averaging: Keep the mean of the weights over all steps.
        calibrate: Multiply the final weights by the factor that best fits the likelihood with `c1` and `c2`. The best
            labelling stays the same, and probabilities become usable.
        epsilon: Training ends when an epoch's mean loss per sequence is below this.
    """

    def terms(self) -> tuple[str, float, float]:
        # From zero, the size of a step changes nothing else. From calibrated weights, it must be in proportion.
        return "perceptron", 1, 1 / 16 if self.calibrate else 1

    def costs(self, wrong: Array, variables: Array) -> Array:
        return wrong / np.maximum(variables, 1)


@dataclass(frozen=True, kw_only=True)
class PassiveAggressive(MistakeDriven):
    """The least change that puts the gold ahead of a wrong labelling by a margin (Crammer et al. 2006).

    `averaging`, `calibrate` and `epsilon` are as for `Perceptron`.

    Args:
        variant: 0 has no slack; 1 limits each step to `c`; 2 charges `c` times the squared slack.
        error_sensitive: The margin is the root of the number of wrong labels, and otherwise 1.
    """

    variant: int = 1
    c: float = 1.0
    error_sensitive: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        variant = Rule(lambda value: integer(0).holds(value) and value <= 2, "0, 1 or 2")
        check_fields(self, variant=variant, c=above(0), error_sensitive=FLAG)

    def terms(self) -> tuple[str, float, float]:
        return ("PA", "PA-I", "PA-II")[self.variant], self.c, 1

    def costs(self, wrong: Array, variables: Array) -> Array:
        return np.sqrt(wrong if self.error_sensitive else np.sign(wrong))


@dataclass(frozen=True, kw_only=True)
class AROW(MistakeDriven):
    """Adaptive regularisation of weights (Crammer, Kulesza and Dredze 2009), with a diagonal covariance.

    `averaging`, `calibrate` and `epsilon` are as for `Perceptron`.

    Args:
        variance: How unsure each weight starts. It shrinks as the weight is corrected.
        gamma: Larger values make smaller steps.
    """

    variance: float = 1.0
    gamma: float = 100.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, variance=above(0), gamma=above(0))

    def terms(self) -> tuple[str, float, float]:
        return "AROW", 1 / self.gamma, self.variance

    def costs(self, wrong: Array, variables: Array) -> Array:
        return wrong
