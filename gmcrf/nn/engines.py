"""Any engine as a differentiable function of score tensors.

Engines run on the CPU. Scores from another device are copied there, and the results are copied back.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from gmcrf._kernels.tables import Table, aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, blank_tables, cells, copies
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.nn.autograd import Inputs, solved, uncompiled
from gmcrf.structures.factor_graph.packed_factors import LARGEST_FLOAT32_SCORE
from gmcrf.training.objectives.likelihood import FullGold, PartialGold

# For each of an engine's tables: None, a tensor, or a list of tensors that add up. A tensor has the shape of one
# clique's table, which all then share, or a leading axis over cliques.
Scores: TypeAlias = Sequence[Tensor | Sequence[Tensor] | None]
# run(tables, weights) gives a value for each instance, and leaves the gradient of their weighted sum in the tables.
Run: TypeAlias = Callable[[Tables, Array | None], Array]

NO_SCRIPTS = "torch.jit cannot script or trace a CRF layer; a ChainCRF's loss and `decode` go through torch.export"


@uncompiled
def log_partition(engine: Plan, scores: Scores, base: Tables | None = None) -> Tensor:
    """Each instance's log Z. The scores are added to `base`, constant tables that are left as they are."""
    return Scored(engine, scores, base).differentiable(partial(summed, engine))


@uncompiled
def negative_log_likelihood(engine: Plan, scores: Scores, known: list[Evidence], base: Tables | None = None) -> Tensor:
    """Each instance's log Z minus that of its gold, subtracted in float64. It is not finite if gold is forbidden."""
    return Scored(engine, scores, base).differentiable(partial(residuals, engine, known))


def summed(engine: Plan, tables: Tables, weights: Array | None) -> Array:
    """Each instance's log Z. With weights, the tables are left holding weight * marginal."""
    return engine.fresh().log_partition(tables) if weights is None else engine.fresh().marginals(tables, weights)


def residuals(engine: Plan, known: list[Evidence], tables: Tables, weights: Array | None) -> Array:
    """Each instance's loss. The tables are left holding weight * (marginal - gold)."""
    weights = np.ones(engine.graph.instances()) if weights is None else weights
    is_full = all(layer.mask is None for layer in known)
    gold = FullGold(engine.graph, known) if is_full else PartialGold(engine, known)
    with np.errstate(invalid="ignore"):  # the caller reports an instance with no possible labelling
        return gold.residuals(engine.fresh(), tables, weights)


def precision_of(tensors: Inputs) -> torch.dtype:
    """Half-precision scores are accumulated in float32."""
    for tensor in tensors:
        if tensor is not None and tensor.dtype is torch.float64:
            return torch.float64
    return torch.float32


def array_of(tensor: Tensor, dtype: torch.dtype) -> Array:
    """A contiguous array, which shares the tensor's memory if it can."""
    # A trace would keep this call's results as constants.
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        raise NotImplementedError(NO_SCRIPTS)
    return np.asarray((tensor if tensor.dtype is dtype else tensor.detach().to(dtype)).numpy(force=True), order="C")


def spread(weights: Tensor | None, instances: int) -> Array | None:
    return None if weights is None else np.full(instances, weights.numpy(force=True), np.float64)


def seeded_by(generator: torch.Generator | None) -> np.random.Generator:
    device = "cpu" if generator is None else generator.device
    return np.random.default_rng(int(torch.randint(2**62, (), generator=generator, device=device)))


class Scored:
    """An engine's tables, as a function of tensors."""

    def __init__(self, engine: Plan, scores: Scores, base: Tables | None = None) -> None:
        self.engine = engine
        parts = [[] if part is None else [part] if isinstance(part, Tensor) else part for part in scores]
        self.tensors = [tensor for part in parts for tensor in part]
        self._homes = [number for number, part in enumerate(parts) for _ in part]
        self.dtype = precision_of(self.tensors)
        self.device = self.tensors[0].device if self.tensors else torch.device("cpu")
        self._base = _empty_tables(engine, self.dtype is torch.float64 and engine.exact) if base is None else base
        if len(parts) != len(self._base):
            raise DataError(f"the graph has {len(self._base)} groups of cliques, but there are {len(parts)} scores")

    def tables(self, tensors: Inputs | None = None) -> Tables:
        """Fresh tables, for one call of the engine."""
        tables = copies(self._base)
        for number, tensor in zip(self._homes, self.tensors if tensors is None else tensors):
            _add(tables[number], _checked(number, tables[number], array_of(tensor, self.dtype)))
        return tables

    def differentiable(self, run: Run) -> Tensor:
        def solve(tensors: Inputs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
            tables = self.tables(tensors)
            values = self.tensor(run(tables, spread(weights, self.engine.graph.instances())))
            if weights is None:
                return values, []
            found = (_marginals(tables[number], tensor.dim()) for number, tensor in zip(self._homes, tensors))
            return values, [self.tensor(part).to(tensor.device) for part, tensor in zip(found, tensors)]

        return solved(solve, self.tensors)

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device, self.dtype)


def _empty_tables(engine: Plan, is_double: bool) -> Tables:
    graph, tables = engine.graph, blank_tables(engine.graph, is_double)
    for nodes in tables[: len(graph.states)]:
        nodes.own()
    return tables


def _checked(number: int, table: Table, scores: Array) -> Array:
    if scores.shape not in (table.shape, (table.count, *table.shape)):
        shapes = f"{table.shape} or {(table.count, *table.shape)}"
        raise DataError(f"scores[{number}] must have the shape {shapes}, not {scores.shape}")
    if not scores.max(initial=0) < np.inf:
        place = np.argwhere(~(scores < np.inf))[0].tolist()
        raise DataError(f"scores[{number}] is {scores[*place]} at {place}; a score is a number or -inf")
    if scores.dtype == np.float64 and not table.is_double:  # a huge penalty stays finite
        return np.where(scores > -np.inf, np.maximum(scores, -LARGEST_FLOAT32_SCORE), scores)
    return scores


def _add(table: Table, scores: Array) -> None:
    if scores.ndim > len(table.shape) or (len(table.shape) == 1 and table.dense is not None):
        cells(table)[...] += scores
    else:
        shared = aligned_zeros(table.rows, table.width, table.is_double)
        shared[:, : table.states] = scores.reshape(table.rows, table.states)
        table.add_shared(shared.ravel())


def _marginals(table: Table, axes: int) -> Array:
    """In the shape of the scores that had this many axes."""
    if axes > len(table.shape):
        return cells(table)
    if table.totals is None:
        return np.zeros(table.shape) if table.dense is None else cells(table).sum(axis=0, dtype=np.float64)
    return table.totals.reshape(*table.shape[:-1], table.width)[..., : table.states]
