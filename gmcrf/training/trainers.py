"""What a trainer is given, what it offers the training loop, and the trainers' names."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

from gmcrf.checks import check_value, one_of
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.training.objectives.likelihood import Likelihood, Objective

# name -> (module within gmcrf, class)
TRAINERS = {
    "lbfgs": ("training.optimizers.lbfgs", "LBFGS"),
    "sgd": ("training.optimizers.online", "SGD"),
    "adagrad": ("training.optimizers.online", "AdaGrad"),
    "perceptron": ("training.optimizers.online", "Perceptron"),
    "passive-aggressive": ("training.optimizers.online", "PassiveAggressive"),
    "arow": ("training.optimizers.online", "AROW"),
    "svm": ("training.optimizers.svm", "SVM"),
    "adam": ("nn.trainer", "Adam"),
    "fine-tuning": ("nn.trainer", "FineTuning"),
}

History = list[dict[str, Any]]  # the start, then each iteration
State = dict[str, Any]  # arrays and numbers


class Iterate(NamedTuple):
    objective: float
    gradient_norm: float | None  # in scaled coordinates, relative to the weights' norm if that exceeds 1
    active: int
    evaluations: int


@dataclass(frozen=True)
class Problem:
    """Minimise unit * loss + c1 |w|_1 + c2 |w|^2. The instances' weights in the loss have a mean of 1."""

    objective: Objective
    step_sizes: Array  # per weight, roughly its curvature to the power -1/2
    c1: float = 0.0
    c2: float = 0.0
    unit: float = 1.0
    threads: int = 1
    seed: int = 0
    max_iter: int | None = None  # the user's limit, for a trainer whose schedule ends there
    start: Array | None = None  # None is zero
    anchored: bool = False  # whether the penalties are on w - start, so that weights without evidence stay
    layers: Sequence[Labels] = ()
    class_margins: Sequence[Array] = ()  # per layer, if the trainer applies class weights itself

    @property
    def likelihood(self) -> Likelihood:
        """The objective, for a trainer that evaluates a block at a time. Other objectives go only with L-BFGS."""
        assert isinstance(self.objective, Likelihood)
        return self.objective


class Optimiser(ABC):
    """One run of a trainer."""

    @abstractmethod
    def iterates(self) -> Iterator[Iterate]:
        """The start, or after `restore` the point that was saved; then each iteration. It ends if it can do no more."""

    @abstractmethod
    def weights(self) -> Array:
        """A float32 copy of the weights of the last iterate, whole even after Ctrl-C."""

    def notes(self) -> dict[str, float]:
        """What else the history should say of the last iterate."""
        return {}

    def verdict(self, history: History, tol: float, ended: bool) -> str | None:
        """Why to stop here, if at all: "converged", "diverged", "stalled" or "finished".

        `ended` says that `iterates` has run out, and then there must be a reason.
        """
        return None

    def finish(self, weights: Array) -> Array:
        """Take any last step on the weights that training keeps."""
        return weights

    @abstractmethod
    def state(self) -> State:
        """All that is needed to go on from the last iterate. It is saved before the next one is asked for."""

    @abstractmethod
    def restore(self, state: State) -> None: ...


class Trainer(ABC):
    """The settings of a training algorithm, as a frozen dataclass."""

    max_iter: ClassVar[int]  # unless the user sets one
    at_limit: ClassVar[str] = "finished"  # what reaching it means; "max_iter" is warned of
    steps_by_count: ClassVar[bool] = True  # whether frequent features get smaller step sizes
    trains_emitters: ClassVar[bool] = False
    sums: ClassVar[bool] = True  # whether it learns from marginals, and not from the best labelling
    noise: ClassVar[float] = 0.3  # the standard deviation of hidden states' first weights, in step sizes

    def block_size(self, batch: Sequences, gold: Sequence[Evidence], most: int) -> int | None:
        """The tokens in a block, for a trainer that steps after each. Blocks of up to `most` stay in the cache."""
        return None

    def order(self, lengths: Array, seed: int) -> Array | None:
        """The order in which sequences of these lengths are cut into blocks. None is that of the corpus."""
        return None

    def weigh_classes(self, problem: Problem, margins: list[Array]) -> Problem:
        """Add each layer's `class_margins` to the problem: to its objective, if the trainer follows a gradient."""
        from gmcrf.training.objectives.costs import Costs, with_costs

        return replace(problem, objective=with_costs(problem.likelihood, list(map(Costs.of, problem.layers, margins))))

    @abstractmethod
    def optimiser(self, problem: Problem) -> Optimiser: ...


def trainer_named(name: str, **settings: Any) -> Trainer:
    """Make one of the `TRAINERS`, with these settings."""
    check_value("trainer", name, one_of(TRAINERS))
    module, kind = TRAINERS[name]
    return getattr(import_module(f"gmcrf.{module}"), kind)(**settings)


def describe_trainer(trainer: Any) -> str | dict[str, Any] | None:
    """What a model file records: a name, or the arguments of `trainer_named`. Other trainers are not recorded."""
    names = {home: name for name, home in TRAINERS.items()}
    name = names.get((type(trainer).__module__.removeprefix("gmcrf."), type(trainer).__name__))
    if name is not None:
        return {"name": name, **{field.name: getattr(trainer, field.name) for field in fields(trainer)}}
    return trainer if isinstance(trainer, str) else None
