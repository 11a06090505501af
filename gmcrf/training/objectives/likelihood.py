"""The negative log-likelihood, and its gradient, of compiled blocks."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gmcrf._kernels.tables import aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Labelling
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, copies, restrict
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.potentials.base import Block, Potential, Scorer
from gmcrf.structures.active_cells import ActiveCells
from gmcrf.threads import together

OBJECTIVES = ("likelihood", "piecewise", "pseudolikelihood")
TIDY_BLOCKS = 16
Item = TypeVar("Item")


class Objective(Protocol):
    """A loss as a function of the weights: a `Likelihood`, a cluster of them, or one with expectations."""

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
        self.allowed = [layer.allowed(states) for layer, states in zip(known, plan.graph.states)]
        self.plan = plan.fresh(warm=True)  # with messages of its own

    def residuals(self, plan: Plan, tables: Tables, weights: Array) -> Array:
        masked = restrict(copies(tables), self.allowed)
        losses = plan.marginals(tables, weights) - self.plan.marginals(masked, weights)
        for table, gold in zip(tables, masked):
            table.subtract_marginals(gold)
        return losses


class MarginalGold:
    """On the parts that an engine unrolls, the loss is -log(the gold's marginal), summed over the variables.

    The other parts keep their likelihood, whose first log Z the engine's `fit` stands in for.
    """

    def __init__(self, plan: Plan, known: list[Evidence]) -> None:
        self._gold: Loss
        if all(layer.mask is None for layer in known):
            self._gold, self._plan = FullGold(plan.graph, known), plan.fitting([layer.values for layer in known])
        else:
            self._gold = partial = PartialGold(plan, known)
            self._plan, partial.plan = plan.fitting(allowed=partial.allowed), plan.fitting()

    def residuals(self, plan: Plan, tables: Tables, weights: Array) -> Array:
        return self._gold.residuals(self._plan, tables, weights)


class Loss(Protocol):
    def residuals(self, plan: Plan, tables: Tables, weights: Array) -> Array: ...


class TrainingBlock(NamedTuple):
    """A few instances, compiled, with their gold."""

    block: Block
    gold: Loss
    weights: Array  # float64, per instance
    evidence: list[Evidence]  # the gold, per layer
    tokens: int

    @property
    def is_partial(self) -> bool:
        return any(layer.mask is not None for layer in self.evidence)

    def allowed(self) -> list[Array]:
        """Per layer, the mask of the states that the gold allows."""
        return [layer.allowed(states) for layer, states in zip(self.evidence, self.block.plan.graph.states)]

    def impossible(self, tables: Tables) -> Array:
        """The instances whose gold has no probability under these scores."""
        plan = self.block.plan
        with np.errstate(invalid="ignore"):
            if plan.can_sum and not plan.fits_marginals:
                return np.flatnonzero(~np.isfinite(self.gold.residuals(plan, tables, self.weights)))
            return np.flatnonzero(~np.isfinite(plan.best(restrict(tables, self.allowed()))[1]))


def gold_for(plan: Plan, evidence: list[Evidence], objective: str) -> Loss:
    """What gives a block's loss under one of the `OBJECTIVES`."""
    is_full, graph = all(layer.mask is None for layer in evidence), plan.graph
    if objective == "likelihood" and plan.fits_marginals:
        return MarginalGold(plan, evidence)
    if objective == "likelihood":
        return FullGold(graph, evidence) if is_full else PartialGold(plan, evidence)
    if graph.clique_groups < len(graph.groups):
        raise DataError(f"the {objective} objective is for graphs; segments and trees are trained by likelihood")
    if not is_full:
        raise DataError(f"the {objective} objective needs every label; use likelihood for partial labels")
    from gmcrf.training.objectives.local import Piecewise, Pseudolikelihood

    return (Piecewise if objective == "piecewise" else Pseudolikelihood)(graph, evidence)


class Decoding(NamedTuple):
    """A block's best labelling, beside its gold."""

    gold: Labelling  # where labels are partial, the best labelling that they allow
    best: Labelling
    is_wrong: list[Array]  # per layer, whether the gold refuses each variable's best state


def shares_of(items: Sequence[Item], threads: int) -> list[Sequence[Item]]:
    """Divide items among threads. Each always takes the same blocks and sums its own gradient, so results repeat."""
    count = max(min(threads, len(items)), 1)
    return [items[len(items) * thread // count : len(items) * (thread + 1) // count] for thread in range(count)]


class Likelihood:
    """The objective of a compiled corpus, and every trainer's one route to the engines.

    L-BFGS evaluates all the blocks at once. The other trainers take a block at a time, by sum or by max.
    `tidy` is called every few blocks, to let go of the pages of a mapped corpus.
    """

    def __init__(
        self, scorer: Scorer, blocks: Sequence[TrainingBlock], threads: int, tidy: Callable[[], None] = lambda: None
    ) -> None:
        self.scorer, self.blocks, self.size = scorer, blocks, scorer.size
        self._tidy = tidy
        self.is_local = not all(isinstance(block.gold, FullGold | PartialGold | MarginalGold) for block in blocks)
        self.exact = self.is_local or all(plan.exact or plan.fits_marginals for plan in self.plans())
        # Shared tables round the same way at every token; the tokens' own errors partly cancel.
        tokens = sum(float(np.diff(b.block.plan.graph.groups[0].offsets) @ b.weights) for b in blocks)
        self.noise = 1e-8 * tokens + 3e-7 * math.sqrt(tokens)
        self._shares = shares_of(range(len(blocks)), threads)
        self._gradients: list[Array] = []

    def plans(self) -> list[Plan]:
        return [block.block.plan for block in self.blocks]

    def with_potentials(self, potentials: Sequence[Potential]) -> "Likelihood":
        """The same blocks, scored by stand-ins for the scorer's potentials, which read the same designs.

        The online trainers lay their weights out anew this way, and the torch trainer brings its live networks.
        """
        by_group: list[list[Potential]] = [[] for _ in self.scorer.shapes]
        for (group, _), potential in zip(self.scorer.members, potentials, strict=True):
            by_group[group].append(potential)
        return Likelihood(Scorer(self.scorer.shapes, by_group), self.blocks, 1)

    def by_sum(self, number: int, prepared: list[Any], warm: bool = False) -> tuple[float, Tables]:
        """One block's loss, and its derivatives by the scores: weight * (marginal - gold).

        With `warm`, approximate inference starts from the block's last messages. Those of an epoch ago save little,
        and a resumed run would lack them.
        """
        block, gold, weights, evidence, _ = self.blocks[number]
        plan, tables = block.plan, self.scorer.tables(block, prepared)
        if not (warm or plan.exact):
            plan = plan.fresh(warm=True)
            gold = PartialGold(plan, evidence) if isinstance(gold, PartialGold) else gold
        loss = float(gold.residuals(plan, tables, weights) @ weights)
        block.plan.progress = plan.progress
        return loss, tables

    def by_max(self, number: int, prepared: list[Any]) -> Decoding:
        """Decode one block."""
        example = self.blocks[number]
        plan, tables = example.block.plan, self.scorer.tables(example.block, prepared)
        if not example.is_partial:
            gold, best = [layer.values for layer in example.evidence], plan.best(tables)[0]
            return Decoding(gold, best, list(map(np.not_equal, gold, best)))
        allowed = example.allowed()
        gold, best = plan.best(restrict(copies(tables), allowed))[0], plan.best(tables)[0]
        return Decoding(gold, best, [~mask[np.arange(len(mask)), states] for mask, states in zip(allowed, best)])

    def evaluate_blocks(
        self, numbers: Iterable[int], prepared: list[Any], gradient: Array, warm: bool = False
    ) -> float:
        """Return the loss of these blocks, and write its gradient."""
        running, loss = self.scorer.start_gradient(gradient), 0.0
        with np.errstate(invalid="ignore"):  # a wild step may give NaN, which the trainer sees
            for count, number in enumerate(numbers, 1):
                block_loss, residuals = self.by_sum(number, prepared, warm)
                self.scorer.add_gradient(self.blocks[number].block, running, residuals)
                loss += block_loss
                if count % TIDY_BLOCKS == 0:
                    self._tidy()
            self.scorer.finish_gradient(running, gradient)
        return loss

    def evaluate(self, weights: Array) -> tuple[float, list[Array]]:
        prepared = self.scorer.prepare(weights)
        self._gradients = gradients = self._gradients or [aligned_zeros(1, self.size)[0] for _ in self._shares]

        def work(thread: int) -> float:
            return self.evaluate_blocks(self._shares[thread], prepared, gradients[thread], warm=True)

        return sum(together(work, len(gradients))), gradients
