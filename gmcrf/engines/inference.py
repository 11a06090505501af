"""The user's choice of engines, and the plan that it makes for a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self, TypeAlias

from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine
from gmcrf.engines.options import MEMORY, TRAINING, check_options, with_defaults
from gmcrf.engines.plan import Plan

# An engine's name, and its class in gmcrf.engines. It takes those options of `Inference` that it has as fields.
ENGINES = {
    "chain": "ForwardBackward",
    "forest": "Forest",
    "triangles": "OrderedTrees",
    "junction_tree": "JunctionTree",
    "loopy": "Loopy",
    "mean_field": "MeanField",
    "trw": "TreeReweighted",
    "gibbs": "Gibbs",
}
_LISTS = {
    "auto": ("chain", "triangles", "forest", "junction_tree", "loopy"),
    "triangles": ("triangles", "forest"),  # a tree of only children has no triangle
}

Choice: TypeAlias = str | Engine | Sequence[str | Engine]


@dataclass(frozen=True)
class Inference:
    """How to infer on graphs. Wherever one is taken, its `engine` alone will do.

    Args:
        engine: A name, an `Engine`, or a list of those. Each connected part goes to the first engine that accepts it
            and answers the question. "auto" is the exact engines, cheapest first, and then "loopy". The options
            below are for the engines that are given by name.
        memory: The most that a junction tree may take, in bytes or as "4GB".
        work: The junction-tree cells per variable above which "auto" prefers "loopy"; None is no limit.
        max_iter: Iterations of "loopy", or sweeps of "gibbs". Here and below, None is the engine's own default.
        tol: "loopy" stops once no log message moves by more.
        damping: The share of each old message that "loopy" keeps.
        schedule: The order of its messages: "sweep", "parallel" or "residual".
        seed: For "gibbs".
    """

    engine: Choice = "auto"
    memory: float | str = MEMORY
    work: float | None = None
    max_iter: int | None = None
    tol: float | None = None
    damping: float | None = None
    schedule: str = "sweep"
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.engine, list):
            object.__setattr__(self, "engine", tuple(self.engine))
        names = ("auto", *ENGINES)
        if not self._choices or not all(isinstance(one, Engine) or one in names for one in self._choices):
            raise ValueError(f"engine must be one of {', '.join(names)}, an Engine or a list, not {self.engine!r}")
        check_options(self)

    @classmethod
    def of(cls, choice: "Inference | Choice | None") -> "Inference":
        """The `Inference` for whatever a user may pass as one."""
        return choice if isinstance(choice, Inference) else cls("auto" if choice is None else choice)

    @cached_property
    def _choices(self) -> list[Any]:
        given = self.engine if isinstance(self.engine, tuple) else [self.engine]
        return [
            one for choice in given for one in (_LISTS.get(choice, [choice]) if isinstance(choice, str) else [choice])
        ]

    @cached_property
    def engines(self) -> list[Engine]:
        """The engines in the order in which they are tried."""
        return list(map(self._engine, self._choices))

    @cached_property
    def first_engine(self) -> Engine:
        """The first of `engines`, without importing the others."""
        return self._engine(self._choices[0])

    def _engine(self, choice: str | Engine) -> Engine:
        if isinstance(choice, Engine):
            return choice
        kind = getattr(import_module("gmcrf.engines"), ENGINES[choice])
        options = vars(self) | ({"work": None} if choice == self._choices[-1] else {})  # the last has no alternative
        return kind(**{field.name: options[field.name] for field in fields(kind) if field.name in options})

    def for_training(self) -> Self:
        """The same choice, with its engines' defaults for training in place of any None."""
        if self.engine == "auto":  # the same as below, without importing engines that a chain does not need
            return with_defaults(self, **TRAINING)
        named = [self._engine(choice).for_training() for choice in self._choices if isinstance(choice, str)]
        defaults = {name: value for engine in named for name, value in vars(engine).items() if name in TRAINING}
        given = self.engine if isinstance(self.engine, tuple) else (self.engine,)
        chosen = tuple(one.for_training() if isinstance(one, Engine) else one for one in given)
        return with_defaults(replace(self, engine=chosen if given is self.engine else chosen[0]), **defaults)


DEFAULT = Inference()


def plan_for(graph: Graph, inference: Inference = DEFAULT) -> Plan:
    """Plan inference on a graph of cliques."""
    if (plan := inference.first_engine.plan_whole(graph)) is not None:
        return plan
    from gmcrf.engines.composite import CompositePlan

    return CompositePlan(graph, inference.engines, inference.memory, inference.seed)
