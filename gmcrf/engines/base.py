"""What an engine is: a value that says what it answers, and that plans for the parts of a graph which it accepts."""

from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from gmcrf.data.arrays import Array
from gmcrf.data.functions import Extension
from gmcrf.data.graph import Graph
from gmcrf.engines.plan import Plan, Progress
from gmcrf.engines.plan import Query as Query
from gmcrf.engines.tables import Tables

if TYPE_CHECKING:
    from numpy.random import Generator


class Objection(NamedTuple):
    """The parts whose scores an engine cannot take, and why, by one of their cliques."""

    parts: Array
    group: int
    clique: int
    reason: str  # ends the sentence "the engine cannot take this factor: ..."


class Engine(Extension):
    """An inference algorithm with its settings. To write one in numpy, subclass `ArrayEngine`.

    Attributes:
        name: What results call it.
        exact: Whether its answers are exact.
        queries: What it answers, such as `Query.SUM | Query.MAX`.
        accepts_all: Whether it takes any graph. A list with such an engine is planned only when it is needed.
        exact_where_trees_fit: Whether it is exact at least where a junction tree of the same limits is.
        reads_scores: Whether it may have an `objection`.
        reads_evidence: Whether its `plan` depends on `graph.allowed`, and so is made again for other evidence.
        fits_marginals: Whether training differentiates its marginals, by `Solver.fit`.
        follows_marginals: Whether its `best` is each variable's most probable state, and not the highest score.
    """

    exact: ClassVar[bool] = False
    queries: ClassVar[Query] = Query.SUM | Query.MAX
    accepts_all: ClassVar[bool] = False
    exact_where_trees_fit: ClassVar[bool] = False
    reads_scores: ClassVar[bool] = False
    reads_evidence: ClassVar[bool] = False
    fits_marginals: ClassVar[bool] = False
    follows_marginals: ClassVar[bool] = False

    def plan_whole(self, graph: Graph) -> Plan | None:
        """A plan for the whole graph, if the engine can tell that it suits without finding the connected parts."""
        return None

    def takes_whole(self, graph: Graph, tables: Tables) -> bool:
        """Whether `best_of_whole` takes these scores."""
        return False

    def best_of_whole(self, graph: Graph, tables: Tables) -> tuple[Array, Array]:
        """All variables' best states, exactly, and each instance's score. It needs no topology, and no padding."""
        raise NotImplementedError

    def objection(self, graph: Graph, parts: Array, tables: Tables) -> Objection | None:
        """Those of these parts that it refuses under these scores, if any. It is asked before `plan`, at each call."""
        return None

    def plan(self, graph: Graph, parts: Array) -> "tuple[Solver | None, Array]":
        """A solver for those of these parts of `graph.topology` that it accepts, if any; and the others."""
        return None, parts

    def refusal(self, graph: Graph, parts: Array) -> str:
        """Why it does not accept these parts."""
        return f"the {self.name} engine refuses a component of {graph.topology.parts()[1][parts[0]]:,} variables"

    def maximising(self) -> "Engine":
        """An engine whose `best` seeks the highest score: this one, unless it `follows_marginals`."""
        return self

    def for_training(self) -> Self:
        """The engine as a model runs it. Inference is repeated at every step there, so its defaults may be looser."""
        return self


class Solver:
    """An engine at work on some connected parts of a graph. It touches no other part's cliques.

    It has the methods of its engine's `queries`. One-variable cliques have already been folded into the node
    tables. Approximate solvers return their progress, and exact ones None.
    """

    def fresh(self, warm: bool) -> "Solver":
        """The solver for another thread. With `warm`, each sum may start from where the last one ended."""
        return self

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress | None:
        """Add each part's log Z to its instance's entry. With `overwrite`, leave weight * marginals in the tables.

        A part with no possible labelling adds -inf, and its marginals are zeros.
        """
        raise NotImplementedError

    def best(self, tables: Tables, states: Array) -> Progress | None:
        """Write the best labelling of its variables into `states`, int32 over all variables.

        The tables stay as they are. If it finds no possible labelling it writes any states, and the caller sees
        that from their score.
        """
        raise NotImplementedError

    def fit(self, tables: Tables, gold: Array | None, allowed: list[Array] | None, weights: Array, out: Array) -> None:
        """Add the log loss of its marginals to each instance's entry of `out`, and leave weight * the derivatives.

        The labels are `gold`, int32 over all variables, whose score is then added to the loss. Or they are each
        layer's mask in `allowed`. With neither, the loss is 0.
        """
        raise NotImplementedError

    # The rest are asked only of a solver that has all the parts. They change no table.

    def sample(self, tables: Tables, n: int, random: "Generator") -> Array:
        """An int32 (n, variables) array."""
        raise NotImplementedError

    def n_best(self, tables: Tables, n: int) -> list[tuple[Array, Array]]:
        """Per instance, up to n possible labellings, as a (labellings, its variables) array, and their scores."""
        raise NotImplementedError

    def entropy(self, tables: Tables) -> Array:
        raise NotImplementedError
