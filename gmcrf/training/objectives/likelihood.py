"""The negative log-likelihood, and its gradient, of compiled blocks."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from gmcrf._kernels.tables import aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, copies, restrict
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.potentials.base import Block, Scorer
from gmcrf.structures.active_cells import ActiveCells
from gmcrf.threads import together

OBJECTIVES = ("likelihood", "piecewise", "pseudolikelihood")
TIDY_BLOCKS = 16
Item = TypeVar("Item")


class Objective(Protocol):
    """All that an optimiser sees."""

    size: int
    noise: float  # how far rounding may move the loss
    exact: bool  # whether the loss is a smooth function of the weights, with this gradient

    def evaluate(self, weights: Array) -> tuple[float, list[Array]]:
        """The loss, and float32 vectors that sum to its gradient. They last until the next call."""


class FullGold:
    """Every label is known, so the gold's log Z is a score, and its marginals are ones."""

    def __init__(self, graph: Graph, known: list[Evidence]) -> None:
        self._cells = ActiveCells(graph, [layer.values for layer in known])

    def residuals(self, plan: Plan, tables: Tables, weights: Array) -> Array:
        """Each instance's loss. The tables are left holding weight * (marginal - gold)."""
        scores = self._cells.scores(tables)
        log_z = plan.marginals(tables, weights)
        self._cells.subtract(tables, weights)
        return log_z - scores


class PartialGold:
    """The gold is a mask, and the loss is log Z minus the masked log Z."""

    def __init__(self, plan: Plan, known: list[Evidence]) -> None:
        self._allowed = [layer.allowed(states) for layer, states in zip(known, plan.graph.states)]
        self._plan = plan.fresh(warm=True)  # with messages of its own

    def residuals(self, plan: Plan, tables: Tables, weights: Array) -> Array:
        masked = restrict(copies(tables), self._allowed)
        losses = plan.marginals(tables, weights) - self._plan.marginals(masked, weights)
        for table, gold in zip(tables, masked):
            table.subtract_marginals(gold)
        return losses


class Gold(Protocol):
    def residuals(self, plan: Plan, tables: Tables, weights: Array) -> Array: ...


class TrainingBlock(NamedTuple):
    block: Block
    gold: Gold
    weights: Array  # float64, per instance
    known: list[Evidence]


def example(block: Block, known: list[Evidence], weights: Array, objective: str) -> TrainingBlock:
    is_full, graph = all(layer.mask is None for layer in known), block.plan.graph
    if objective == "likelihood":
        return TrainingBlock(
            block, FullGold(graph, known) if is_full else PartialGold(block.plan, known), weights, known
        )
    if graph.clique_groups < len(graph.groups):
        raise DataError(f"the {objective} objective is for graphs; segments and trees are trained by likelihood")
    if not is_full:
        raise DataError(f"the {objective} objective needs every label; use likelihood for partial labels")
    from gmcrf.training.objectives.local import Piecewise, Pseudolikelihood

    return TrainingBlock(
        block, (Piecewise if objective == "piecewise" else Pseudolikelihood)(graph, known), weights, known
    )


def shares_of(items: Sequence[Item], threads: int) -> list[Sequence[Item]]:
    """Each thread always takes the same blocks and sums its own gradient, so results repeat exactly."""
    count = max(min(threads, len(items)), 1)
    return [items[len(items) * thread // count : len(items) * (thread + 1) // count] for thread in range(count)]


class Likelihood:
    """`tidy` is called every few blocks, to let go of the pages of a mapped corpus."""

    def __init__(
        self, scorer: Scorer, examples: Sequence[TrainingBlock], threads: int, tidy: Callable[[], None] = lambda: None
    ) -> None:
        self.size = scorer.size
        self._scorer, self._tidy = scorer, tidy
        self.exact = all(e.block.plan.exact or not isinstance(e.gold, FullGold | PartialGold) for e in examples)
        # Shared tables round the same way at every token; the tokens' own errors partly cancel.
        tokens = sum(float(np.diff(e.block.plan.graph.groups[0].offsets) @ e.weights) for e in examples)
        self.noise = 1e-8 * tokens + 3e-7 * math.sqrt(tokens)
        self._shares = shares_of(examples, threads)
        self._gradients = [aligned_zeros(1, scorer.size)[0] for _ in self._shares]

    def evaluate(self, weights: Array) -> tuple[float, list[Array]]:
        scorer = self._scorer
        prepared = scorer.prepare(weights)

        def work(thread: int) -> float:
            running = scorer.start_gradient(self._gradients[thread])
            loss = 0.0
            with np.errstate(invalid="ignore"):  # a wild step may give NaN, and is then taken back
                for number, (block, gold, amounts, _) in enumerate(self._shares[thread], 1):
                    tables = scorer.tables(block, prepared)
                    loss += float(gold.residuals(block.plan, tables, amounts) @ amounts)
                    scorer.add_gradient(block, running, tables)
                    if number % TIDY_BLOCKS == 0:
                        self._tidy()
                scorer.finish_gradient(running, self._gradients[thread])
            return loss

        return sum(together(work, len(self._shares))), self._gradients
