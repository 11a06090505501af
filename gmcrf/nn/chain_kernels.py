"""The backend for chains on the CPU: the Cython engine, on as many threads as torch may use."""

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
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import plan_for
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, copies
from gmcrf.labels.evidence import Evidence
from gmcrf.nn.autograd import Inputs
from gmcrf.nn.batches import SKIP, Chains, NotFinite, optional_array, tokens_of
from gmcrf.nn.engines import array_of, precision_of, residuals, seeded_by, spread, summed
from gmcrf.threads import each

Result = TypeVar("Result")

WORK_PER_THREAD = 10_000_000  # in cells of a transition table; with less, waking a thread costs more than it saves
TOKEN_CELLS = 256  # what a token costs beside its transitions


class Packed(NamedTuple):
    """Some rows of a batch, ready for the engine."""

    rows: slice
    tokens: Padded
    known: Evidence | None
    engine: Plan
    tables: Tables


class Arrays:
    """A batch as arrays, in the precision of the work."""

    def __init__(self, chains: Inputs) -> None:
        dtype = precision_of(chains[:4])
        self.emissions, transitions, start, end = [array_of(scores, dtype) for scores in chains[:4]]
        self._tables = transitions, start, end
        self._forbidden, self._mask, self._labels = map(optional_array, chains[4:])

    def packed(self, rows: slice = slice(None)) -> Packed:
        emissions, mask, labels = self.emissions[rows], self._mask, self._labels
        classes = emissions.shape[2]
        tokens, known = tokens_of(
            emissions.shape, None if mask is None else mask[rows], None if labels is None else labels[rows]
        )
        tables = tokens.tables(emissions, *self._tables, self._forbidden, _kernels.padded(classes))
        if tables is None:
            raise NotFinite
        groups = [Group((0,), *runs(tokens.offsets, 1)), Group((0, 0), *runs(tokens.offsets, 2))]
        return Packed(rows, tokens, known, plan_for(Graph((classes,), groups)), tables)

    def shared_out(self, work: Callable[[Packed], Result]) -> list[Result]:
        """Its results on each thread's share of the rows."""
        rows, length, classes = self.emissions.shape
        threads = min(rows, rows * length * (classes * classes + TOKEN_CELLS) // WORK_PER_THREAD)
        if threads < 2 or (threads := min(threads, torch.get_num_threads())) < 2:
            return [work(self.packed())]
        cuts = pairwise(rows * thread // threads for thread in range(threads + 1))
        return each(lambda cut: work(self.packed(slice(*cut))), cuts, threads)


def _finite(values: Array) -> Array:
    if first_not_finite(values) >= 0:
        raise NotFinite
    return values


def _full_residuals(packed: Packed, weights: Array | None) -> Array:
    """As `residuals`, whose way to the cells of any graph would take a tenth of a small batch's time."""
    _, tokens, _, engine, tables = packed
    gold = list(zip(tables, (tokens.states, tokens.link_cells(tables[0].width)), engine.graph.groups))
    scores = np.zeros(tokens.rows)
    for table, cells, group in gold:
        pick(table, cells, group.offsets, scores)
    log_z = _finite(summed(engine, tables, weights))
    if weights is not None:
        for table, cells, group in gold:
            subtract(table, cells, group.offsets, weights)
    return log_z - scores


def solve(chains: Inputs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    arrays = Arrays(chains)
    emissions = arrays.emissions
    amounts, values = spread(weights, len(emissions)), np.empty(len(emissions), emissions.dtype)
    marginals = None if amounts is None else np.empty(emissions.shape, emissions.dtype)

    def work(packed: Packed) -> Any:
        rows, tokens, known, engine, tables = packed
        own = None if amounts is None else amounts[rows]
        if known is None:
            found = summed(engine, tables, own)
        elif known.mask is None:
            found = _full_residuals(packed, own)
        else:
            found = residuals(engine, [known], tables, own)
        values[rows] = _finite(found)
        return () if marginals is None else tokens.gradients(tables[0], tables[1], marginals[rows])

    totals, *others = arrays.shared_out(work)
    for other in others:
        for total, part in zip(totals, other):
            total += part
    return torch.from_numpy(values), [] if marginals is None else list(map(torch.from_numpy, (marginals, *totals)))


def best(chains: Chains) -> Tensor:
    def work(packed: Packed) -> Array:
        labelling, scores = packed.engine.best(packed.tables)
        _finite(scores)
        return packed.tokens.paths(labelling[0])

    shares = Arrays(chains).shared_out(work)
    return torch.from_numpy(shares[0] if len(shares) == 1 else np.concatenate(shares))


def n_best(chains: Chains, n: int) -> tuple[Tensor, Tensor]:
    arrays = Arrays(chains)
    _, tokens, _, engine, tables = arrays.packed()
    log_z = _finite(engine.log_partition(copies(tables)))
    states = np.full((n, tokens.count), SKIP, np.int32)
    log_p = np.full((n, tokens.rows), -np.inf, arrays.emissions.dtype)
    for row, ([found], scores) in enumerate(engine.n_best(tables, n)):
        states[: len(found), tokens.offsets[row] : tokens.offsets[row + 1]] = found
        log_p[: len(found), row] = np.minimum(scores - log_z[row], 0)
    return torch.from_numpy(tokens.paths(states)), torch.from_numpy(log_p)


def sample(chains: Chains, n: int, generator: torch.Generator | None) -> Tensor:
    _, tokens, _, engine, tables = Arrays(chains).packed()
    _finite(engine.log_partition(copies(tables)))
    return torch.from_numpy(tokens.paths(engine.sample(tables, n, seeded_by(generator))[0]))


def windows(chains: Chains, starts: Array, bounds: Offsets, allowed: Array) -> Array:
    packed = Arrays(chains).packed()
    return packed.engine.windows(packed.tables, 0, starts, bounds, allowed)
