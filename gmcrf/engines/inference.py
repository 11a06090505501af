"""The user's choice of engines, and the plan that it makes for a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self, TypeAlias

from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine
from gmcrf.engines.options import MEMORY, QUICK_WORK, TRAINING, check_options, with_defaults
from gmcrf.engines.plan import Plan

# An engine's name, and its class in gmcrf.engines. It takes those options of `Inference` that it has as fields.
ENGINES = {
    "chain": "ForwardBackward",
    "forest": "Forest",
    "triangles": "OrderedTrees",
    "junction_tree": "JunctionTree",
    "loopy": "Loopy",
    "convex": "Convex",
    "unrolled": "Unrolled",
    "trw": "TreeReweighted",
    "mean_field": "MeanField",
    "gibbs": "Gibbs",
    "search": "Search",
    "min_cut": "MinCut",
    "expansion": "Expansion",
}
_QUICK_TREE = "junction_tree, where it is quick"  # elsewhere, a search may make the tree for a maximum much smaller
_LISTS = {
    "auto": ("chain", "triangles", "forest", "min_cut", _QUICK_TREE, "search", "junction_tree", "loopy"),
    "exact": ("chain", "triangles", "forest", "junction_tree"),
    "triangles": ("triangles", "forest"),  # a tree of only children has no triangle
}

Choice: TypeAlias = str | Engine | Sequence[str | Engine]


@dataclass(frozen=True)
class Inference:
    """How to infer on graphs. Wherever one is taken, its `engine` alone will do.

    Args:
        engine: A name, an `Engine`, or a list of those. Each connected part goes to the first engine that accepts it
            and answers the question. "auto" is the exact engines, cheapest first, and then "search" for the best
            labelling and "loopy" for sums. The options below are for the engines that are given by name.
        memory: The most that a junction tree may take, in bytes or as "4GB".
        work: The junction-tree cells per variable above which "auto" prefers an approximate engine; None is no limit.
        max_iter: The most iterations of an approximate engine. Here and below, None is the engine's own default.
        tol: When such an engine stops: for "loopy", once no log message moves by more.
        damping: The share of each old message that "loopy" keeps.
        schedule: The order of its messages: "sweep", "parallel" or "residual".
        seed: For "gibbs" and "search".
        time_limit: "search" goes on after its fixed amount of work, until this many seconds have passed.
    """

    engine: Choice = "auto"
    memory: float | str = MEMORY
    work: float | None = None
    max_iter: int | None = None
    tol: float | None = None
    damping: float | None = None
    schedule: str = "sweep"
    seed: int = 0
    time_limit: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.engine, list):
            object.__setattr__(self, "engine", tuple(self.engine))
        names = ("auto", "exact", *ENGINES)
        if not self._choices or not all(isinstance(one, Engine) or one in names for one in self._given):
            raise ValueError(f"engine must be one of {', '.join(names)}, an Engine or a list, not {self.engine!r}")
        check_options(self)

    @classmethod
    def of(cls, choice: "Inference | Choice | None") -> "Inference":
        """The `Inference` for whatever a user may pass as one."""
        return choice if isinstance(choice, Inference) else cls("auto" if choice is None else choice)

    @property
    def _given(self) -> tuple[Any, ...]:
        return self.engine if isinstance(self.engine, tuple) else (self.engine,)

    @cached_property
    def _choices(self) -> list[Any]:
        lists = (_LISTS.get(choice, [choice]) if isinstance(choice, str) else [choice] for choice in self._given)
        return [one for listed in lists for one in listed]

    @cached_property
    def engines(self) -> list[Engine]:
        """The engines in the order in which they are tried."""
        engines = list(map(self._engine, self._choices))
        return [engine for i, engine in enumerate(engines) if engine not in engines[:i]]

    @cached_property
    def first_engine(self) -> Engine:
        """The first of `engines`, without importing the others."""
        return self._engine(self._choices[0])

    def _engine(self, choice: str | Engine) -> Engine:
        if isinstance(choice, Engine):
            return choice
        if choice == _QUICK_TREE:
            work = QUICK_WORK if self.work is None else min(self.work, QUICK_WORK)
            return replace(self, engine="auto", work=work)._engine("junction_tree")
        kind = getattr(import_module("gmcrf.engines"), ENGINES[choice])
        options = vars(self) | ({"work": None} if choice == self._choices[-1] else {})  # the last has no alternative
        return kind(**{field.name: options[field.name] for field in fields(kind) if field.name in options})

    def for_training(self, on_cycles: str = "loopy") -> Self:
        """The choice as a model keeps it, with its engines' defaults for training in place of any None.

        A model predicts with the inference that it was trained for. So "auto" becomes the exact engines, and then the
        one `on_cycles`, for both sums and maxima.
        """
        if self.engine == "auto":  # without importing engines that a chain does not need
            return with_defaults(replace(self, engine=("exact", on_cycles)), **TRAINING)
        named = [self._engine(choice).for_training() for choice in self._choices if isinstance(choice, str)]
        defaults = {name: value for engine in named for name, value in vars(engine).items() if name in TRAINING}
        chosen = tuple(one.for_training() if isinstance(one, Engine) else one for one in self._given)
        return with_defaults(replace(self, engine=chosen if self._given is self.engine else chosen[0]), **defaults)


DEFAULT = Inference()


def plan_for(graph: Graph, inference: Inference = DEFAULT) -> Plan:
    """Plan inference on a graph of cliques."""
    if (plan := inference.first_engine.plan_whole(graph)) is not None:
        return plan
    from gmcrf.engines.composite import CompositePlan

    return CompositePlan(graph, inference.engines, inference.memory, inference.seed)
