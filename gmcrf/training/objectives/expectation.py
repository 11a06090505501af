"""Generalized expectation (Mann and McCallum 2008): a loss on the labels that a feature's tokens get on average.

With q the mean marginals at a feature's tokens and p the user's target, the loss is KL(p || q). Let u[t] be its
derivative by token t's marginals. Its derivative by any score is the covariance of that score's cell with the sum of
u[t, y_t], and that is how fast the cell's marginal changes as the node scores move along u. A central difference in
float64 gives this to about eight digits, on every exact engine.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmcrf._kernels.tables import Table, aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables
from gmcrf.potentials.base import Block, Scorer
from gmcrf.threads import together
from gmcrf.training.objectives.likelihood import Objective, shares_of

NUDGE = 1e-4  # the most that a score moves
FLOOR = 1e-12  # of a mean marginal


class Targets(NamedTuple):
    """Row r wants the states `members[r]` to have the mean probability `shares[r]` at the tokens of `features[r]`."""

    layer: int
    features: Array
    members: Array  # float64 (rows, states)
    shares: Array
    strengths: Array  # per row
    tokens: Array  # rising; feature `owners[k]` is at token `tokens[k]` of the corpus
    owners: Array


class Expectations:
    """An objective: the targets' loss over some blocks, plus that of the labelled data if there is any."""

    exact = True

    def __init__(
        self, scorer: Scorer, blocks: Sequence[Block], targets: Targets, labelled: Objective | None, threads: int
    ) -> None:
        self._scorer, self._targets, self._labelled = scorer, targets, labelled
        self._counts = np.bincount(targets.owners)
        firsts = np.cumsum([0, *(len(block.plan.graph.groups[targets.layer].scopes) for block in blocks)])
        bounds = targets.tokens.searchsorted(firsts)
        sites = [
            (block, targets.tokens[begin:end] - first, targets.owners[begin:end])
            for block, first, begin, end in zip(blocks, firsts, bounds, bounds[1:])
            if begin < end
        ]
        self._shares = shares_of(sites, threads)
        self._gradients = [aligned_zeros(1, scorer.size)[0] for _ in self._shares]
        self.size = scorer.size
        self.noise = 1e-7 * float(targets.strengths @ targets.shares) + (labelled.noise if labelled else 0)

    def evaluate(self, weights: Array) -> tuple[float, list[Array]]:
        scorer, targets = self._scorer, self._targets
        prepared = scorer.prepare(weights)
        shape = len(self._counts), targets.members.shape[1]

        def total(thread: int) -> Array:
            sums = np.zeros(shape)
            for block, tokens, owners in self._shares[thread]:
                tables = scorer.tables(block, prepared)
                block.plan.marginals(tables)
                np.add.at(sums, owners, tables[targets.layer].own()[tokens, : shape[1]].astype(np.float64))
            return sums

        means = np.sum(together(total, len(self._shares)), axis=0) / self._counts[:, None]
        found = np.maximum(np.einsum("rs,rs->r", targets.members, means[targets.features]), FLOOR)
        loss = float(targets.strengths * targets.shares @ np.log(targets.shares / found))
        slopes = np.zeros(shape)
        np.add.at(slopes, targets.features, targets.members * (-targets.strengths * targets.shares / found)[:, None])
        slopes /= self._counts[:, None]

        def differentiate(thread: int) -> None:
            running = scorer.start_gradient(self._gradients[thread])
            for block, tokens, owners in self._shares[thread]:
                tables = scorer.tables(block, prepared)
                direction = np.zeros((tables[targets.layer].count, shape[1]))
                np.add.at(direction, tokens, slopes[owners])
                _covariances(block.plan, tables, targets.layer, direction)
                scorer.add_gradient(block, running, tables)
            scorer.finish_gradient(running, self._gradients[thread])

        together(differentiate, len(self._shares))
        more, gradients = self._labelled.evaluate(weights) if self._labelled else (0.0, [])
        return loss + more, [*self._gradients, *gradients]


def _covariances(plan: Plan, tables: Tables, layer: int, direction: Array) -> None:
    """Leaves in the tables how their marginals change as one layer's node scores move in this direction."""
    step = NUDGE / max(float(np.abs(direction).max()), FLOOR)
    tables[layer].own()
    ends = [list(map(_in_float64, tables)) for _ in range(2)]
    for moved, sign in zip(ends, (step, -step)):
        moved[layer].dense[:, : direction.shape[1]] += sign * direction
        plan.marginals(moved)
    for table, ahead, behind in zip(tables, *ends):
        if ahead.totals is not None:
            table.set_totals(np.empty(table.size))
        for form in ("dense", "values", "totals"):
            if getattr(ahead, form) is not None:
                out = table.own() if form == "dense" else getattr(table, form)
                out[:] = (getattr(ahead, form) - getattr(behind, form)) / (2 * step)


def _in_float64(table: Table) -> Table:
    twin = Table(table.count, table.shape, table.width, True)
    if table.shared is not None:
        twin.set_shared(np.asarray(table.shared, np.float64))
    if table.dense is not None:
        twin.own()[:] = table.dense
    if table.values is not None:
        twin.set_sparse(table.starts, table.cells, table.values.astype(np.float64))
    return twin
