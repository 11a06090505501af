"""What an algorithm for general graphs offers, and the user's choices about it."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple, Protocol

from gmcrf.data.arrays import Array
from gmcrf.display.sizes import bytes_of
from gmcrf.engines.plan import Tables

ENGINES = ("auto", "chain", "forest", "triangles", "junction_tree", "loopy", "gibbs")
SCHEDULES = ("sweep", "parallel", "residual")


class Progress(NamedTuple):
    """How an approximate algorithm ended, in its worst part."""

    iterations: int
    residual: float
    converged: bool


@dataclass(frozen=True)
class Inference:
    """How to infer.

    Args:
        engine: "auto" takes, for each connected part, the cheapest exact engine that fits, and otherwise "loopy".
        memory: The most that a junction tree may take, in bytes or as "4GB".
        work: The junction-tree cells per variable above which "auto" prefers "loopy"; None is no limit.
        max_iter: Iterations of "loopy", or sweeps of "gibbs". Here and below, None is the engine's own default.
        tol: "loopy" stops once no log message moves by more.
        damping: The share of each old message that "loopy" keeps.
        schedule: The order of its messages: "sweep", "parallel" or "residual".
        seed: For "gibbs".
    """

    engine: str = "auto"
    memory: float | str = 2 * 2**30
    work: float | None = None
    max_iter: int | None = None
    tol: float | None = None
    damping: float | None = None
    schedule: str = "sweep"
    seed: int = 0

    def __post_init__(self) -> None:
        def at_least(value: object, low: float, kind: type = Real) -> bool:
            return isinstance(value, kind) and value >= low  # type: ignore[operator]

        bytes_of(self.memory)
        checks = {
            "engine": (self.engine in ENGINES, f"one of {', '.join(ENGINES)}"),
            "work": (self.work is None or at_least(self.work, 0), "None or at least 0"),
            "max_iter": (self.max_iter is None or at_least(self.max_iter, 1, Integral), "a positive integer"),
            "tol": (self.tol is None or at_least(self.tol, 0), "at least 0"),
            "damping": (self.damping is None or (at_least(self.damping, 0) and self.damping < 1), "from 0 to below 1"),
            "schedule": (self.schedule in SCHEDULES, f"one of {', '.join(SCHEDULES)}"),
            "seed": (at_least(self.seed, 0, Integral), "an integer of at least 0"),
        }
        for name, (holds, wanted) in checks.items():
            if not holds:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")


class Solver(Protocol):
    """One algorithm, planned for some connected parts of a Topology. It touches no other part's cliques.

    One-variable cliques have already been folded into the node tables. Threads may share a solver.
    Approximate solvers return their progress, and exact ones None.
    """

    name: str
    exact: bool

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress | None:
        """Add each part's log Z to its instance's entry. With `overwrite`, leave weight * marginals in the tables.

        A part with no possible labelling adds -inf, and its marginals are zeros.
        """

    def best(self, tables: Tables, states: Array) -> Progress | None:
        """Write the best labelling of its variables into `states`, int32 over all variables.

        The tables stay as they are. If it finds no possible labelling it writes any states, and the caller sees
        that from their score.
        """
