"""A fixed number of message passes. A model is trained through them, and so learns weights that suit them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gmcrf import _kernels
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.likeliest import decode_marginals
from gmcrf.engines.options import check_options
from gmcrf.engines.plan import Progress
from gmcrf.engines.propagation import Loopy
from gmcrf.engines.tables import Tables, copies

if TYPE_CHECKING:
    from gmcrf._kernels.unrolled_passes import Passes

PREPARED_CELLS = 1 << 26  # room for exponentiated tables


@dataclass(frozen=True)
class Unrolled(Engine):
    """Reweighted belief propagation that stops after a few rounds. It is the default for partial labels.

    Training differentiates the rounds, and fits their marginals to the labels (Domke 2013). So the messages need not
    converge. Its best labelling gives each variable its most probable state, as far as the constraints allow.

    Args:
        rounds: Each is a pass through the variables and one back.
    """

    rounds: int = 3

    name = "unrolled"
    accepts_all = True
    fits_marginals = True
    follows_marginals = True

    def __post_init__(self) -> None:
        check_options(self)

    def plan(self, graph: Graph, parts: Array) -> tuple["UnrolledSolver", Array]:
        return UnrolledSolver(graph, parts, self.rounds), parts[:0]

    def maximising(self) -> Engine:
        return Loopy()


class UnrolledSolver(Solver):
    def __init__(self, graph: Graph, parts: Array, rounds: int) -> None:
        self._graph, self._parts, self._rounds = graph, parts, rounds
        self._progress = Progress(rounds, 0.0, True)  # it has no tolerance to meet

    def _passes(self, tables: Tables) -> "Passes":
        kernel = _kernels.narrowest("unrolled_passes", max(self._graph.states))
        return kernel.Passes(self._graph.topology, self._parts, tables, 2 * self._rounds, PREPARED_CELLS)

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress:
        self._passes(tables).sum(weights, overwrite, log_z)
        return self._progress

    def best(self, tables: Tables, states: Array) -> Progress:
        layers = len(self._graph.states)
        marginals = copies(tables[:layers])
        self._passes([*marginals, *tables[layers:]]).sum(None, True, None)
        decode_marginals(self._graph, self._parts, tables, marginals, states)
        return self._progress

    def fit(self, tables: Tables, gold: Array | None, allowed: list[Array] | None, weights: Array, out: Array) -> None:
        self._passes(tables).fit(gold, allowed, weights, out)
