"""The fast path for chains on the CPU, on as many threads as torch may use. Bad input raises NotFinite."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from gmcrf import _kernels
from gmcrf._kernels.packing import first_not_finite
from gmcrf._kernels.padding import Padded
from gmcrf._kernels.scopes import runs
from gmcrf._kernels.tables import pick, subtract
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import plan_for
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.nn.autograd import Inputs
from gmcrf.nn.batches import Chains, NotFinite, tokens_of
from gmcrf.nn.bridge.plans import losses, packed_distribution
from gmcrf.nn.tensors import array_of, optional_array, precision_of, row_weights
from gmcrf.structures.packed import Fault, PackedDistribution
from gmcrf.threads import each

Result = TypeVar("Result")

WORK_PER_THREAD = 10_000_000  # in cells of a transition table; with less, waking a thread costs more than it saves
TOKEN_CELLS = 256  # what a token costs beside its transitions


class PackedRows(NamedTuple):
    """Some rows of a batch, ready for the engine."""

    rows: slice
    tokens: Padded
    gold: Evidence | None
    plan: Plan
    tables: Tables


class Arrays:
    """A batch as arrays, in the precision of the work."""

    def __init__(self, chains: Inputs) -> None:
        dtype = precision_of(chains[:4])
        self.emissions, transitions, start, end = [array_of(scores, dtype) for scores in chains[:4]]
        self._tables = transitions, start, end
        self._forbidden, self._mask, self._labels = map(optional_array, chains[4:])

    def pack(self, rows: slice = slice(None)) -> PackedRows:
        emissions, mask, labels = self.emissions[rows], self._mask, self._labels
        classes = emissions.shape[2]
        tokens, gold = tokens_of(
            emissions.shape, None if mask is None else mask[rows], None if labels is None else labels[rows]
        )
        tables = tokens.tables(emissions, *self._tables, self._forbidden, _kernels.padded(classes))
        if tables is None:
            raise NotFinite
        groups = [Group((0,), *runs(tokens.offsets, 1)), Group((0, 0), *runs(tokens.offsets, 2))]
        return PackedRows(rows, tokens, gold, plan_for(Graph((classes,), groups)), tables)

    def map(self, work: Callable[[PackedRows], Result]) -> list[Result]:
        """Its results on each thread's share of the rows."""
        rows, length, classes = self.emissions.shape
        threads = min(rows, rows * length * (classes * classes + TOKEN_CELLS) // WORK_PER_THREAD)
        if threads < 2 or (threads := min(threads, torch.get_num_threads())) < 2:
            return [work(self.pack())]
        cuts = pairwise(rows * thread // threads for thread in range(threads + 1))
        return each(lambda cut: work(self.pack(slice(*cut))), cuts, threads)


def _finite(values: Array) -> Array:
    if first_not_finite(values) >= 0:
        raise NotFinite
    return values


def _full_residuals(packed: PackedRows, weights: Array | None) -> Array:
    """As `losses`, whose way to the cells of any graph would take a tenth of a small batch's time."""
    _, tokens, _, plan, tables = packed
    picks = list(zip(tables, (tokens.states, tokens.link_cells(tables[0].width)), plan.graph.groups))
    scores = np.zeros(tokens.rows)
    for table, cells, group in picks:
        pick(table, cells, group.offsets, scores)
    log_z = _finite(losses(plan, None, tables, weights))
    if weights is not None:
        for table, cells, group in picks:
            subtract(table, cells, group.offsets, weights)
    return log_z - scores


def solve(chains: Inputs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    """A `Solve` for each row's log Z or, if the chains have labels, its negative log-likelihood."""
    arrays = Arrays(chains)
    emissions = arrays.emissions
    amounts, values = row_weights(weights, len(emissions)), np.empty(len(emissions), emissions.dtype)
    marginals = None if amounts is None else np.empty(emissions.shape, emissions.dtype)

    def work(packed: PackedRows) -> Any:
        rows, tokens, gold, plan, tables = packed
        row_amounts = None if amounts is None else amounts[rows]
        if gold is not None and gold.mask is None:
            values[rows] = _finite(_full_residuals(packed, row_amounts))
        else:
            values[rows] = _finite(losses(plan, None if gold is None else [gold], tables, row_amounts))
        return () if marginals is None else tokens.gradients(tables[0], tables[1], marginals[rows])

    totals, *others = arrays.map(work)
    for other in others:
        for total, part in zip(totals, other):
            total += part
    return torch.from_numpy(values), [] if marginals is None else list(map(torch.from_numpy, (marginals, *totals)))


def best(chains: Chains) -> Tensor:
    def work(packed: PackedRows) -> Array:
        labelling, scores = packed.plan.best(packed.tables)
        _finite(scores)
        return packed.tokens.paths(labelling[0])

    shares = Arrays(chains).map(work)
    return torch.from_numpy(shares[0] if len(shares) == 1 else np.concatenate(shares))


def distribution(chains: Chains, layers: list[Labels], fault: Fault) -> PackedDistribution:
    """The whole batch, for any other question."""
    packed = Arrays(chains).pack()
    return packed_distribution(packed.plan, packed.tables, layers, fault)
