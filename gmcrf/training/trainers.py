"""What a trainer is given, what it offers the training loop, and the trainers' names."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from gmcrf.data.arrays import Array
from gmcrf.labels.evidence import Evidence
from gmcrf.potentials.base import Scorer
from gmcrf.training.objectives.likelihood import Objective, TrainingBlock

# name -> (module within gmcrf, class)
TRAINERS = {
    "lbfgs": ("training.optimizers.lbfgs", "LBFGS"),
    "sgd": ("training.optimizers.online", "SGD"),
    "adagrad": ("training.optimizers.online", "AdaGrad"),
    "perceptron": ("training.optimizers.online", "Perceptron"),
    "passive-aggressive": ("training.optimizers.online", "PassiveAggressive"),
    "arow": ("training.optimizers.online", "AROW"),
    "adam": ("nn.adam", "Adam"),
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
    """Minimise unit * loss + c1 |w|_1 + c2 |w|^2. The examples' weights have a mean of 1."""

    objective: Objective  # the loss of all the examples
    scorer: Scorer
    examples: Sequence[TrainingBlock]
    step_sizes: Array  # per weight, roughly its curvature to the power -1/2
    c1: float
    c2: float
    unit: float
    threads: int
    seed: int
    start: Array | None = None  # None is zero
    anchored: bool = False  # whether the penalties are on w - start, so that weights without evidence stay
    corpus: Any = None  # a gmcrf.model.fit.emitting.Corpus, for a trainer that makes up its own batches


class Optimiser(Protocol):
    """One run of a trainer."""

    def iterates(self) -> Iterator[Iterate]:
        """The start, or after `restore` the point that was saved; then each iteration. It ends if it can do no more."""

    def weights(self) -> Array:
        """A float32 copy of the weights of the last iterate, whole even after Ctrl-C."""

    def verdict(self, history: History, tol: float, ended: bool) -> str | None:
        """Why to stop here, if at all: "converged", "diverged", "stalled" or "finished".

        `ended` says that `iterates` has run out, and then there must be a reason.
        """

    def state(self) -> State:
        """All that is needed to go on from the last iterate. It is saved before the next one is asked for."""

    def restore(self, state: State) -> None: ...


class Trainer(Protocol):
    """A frozen dataclass of settings."""

    @property
    def max_iter(self) -> int:
        """Unless the user sets one."""

    @property
    def at_limit(self) -> str:
        """What reaching `max_iter` means: "max_iter", which is warned of, or "finished"."""

    def optimiser(self, problem: Problem) -> Optimiser: ...


def trainer_named(name: str, **settings: Any) -> Trainer:
    if name not in TRAINERS:
        raise ValueError(f"trainer must be one of {', '.join(TRAINERS)}, not {name!r}")
    module, kind = TRAINERS[name]
    return getattr(import_module(f"gmcrf.{module}"), kind)(**settings)


def block_tokens(trainer: Any, tokens: int, sequences: int, gold: Sequence[Evidence]) -> int | None:
    """A trainer that steps after each block has a `block_size` for such a corpus."""
    return trainer.block_size(tokens, sequences, gold) if hasattr(trainer, "block_size") else None


def finished(optimiser: Any, weights: Array) -> Array:
    """An optimiser may have a last step, `finished`, for the weights that training keeps."""
    return optimiser.finished(weights) if hasattr(optimiser, "finished") else weights


def described(trainer: Any) -> Any:
    """For a model file: a name, or the arguments of `trainer_named`. A trainer of the user's own is not recorded."""
    home = type(trainer).__module__.removeprefix("gmcrf."), type(trainer).__name__
    for name in (name for name, own in TRAINERS.items() if own == home):
        return {"name": name, **asdict(trainer)}
    return trainer if isinstance(trainer, str) else None
