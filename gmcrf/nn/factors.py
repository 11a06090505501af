"""Any FactorGraph, with tensors for scores."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from gmcrf.data.arrays import Array
from gmcrf.engines.inference import DEFAULT, Inference
from gmcrf.engines.tables import restrict
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.nn.autograd import uncompiled
from gmcrf.nn.engines import Scored, array_of, precision_of, residuals, summed
from gmcrf.structures.factor_graph.graph import FactorGraph
from gmcrf.structures.factor_graph.packed_factors import PackedFactors
from gmcrf.structures.factor_graph.posterior import GraphPosterior

# Pairs of factor ids, as `add_factors` returned them, and a tensor: one table that they share, or one for each.
Scores: TypeAlias = Iterable[tuple[Any, Tensor]]
Parts: TypeAlias = list[tuple[Array, Tensor]]  # the same, checked: flat ids, and (1 or factors, *shape) scores


class FactorCRF(nn.Module):
    """A factor graph as it stands now, planned once. Each call adds its scores to the graph's own tables.

    It has no parameters. Evidence and labels are spelt as for `FactorGraph.infer`, or are a tensor with a state for
    each variable.
    """

    def __init__(self, graph: FactorGraph, *, inference: Inference | str = DEFAULT) -> None:
        super().__init__()
        self.inference = Inference.of(inference)
        self._variables, self._blocks = graph.snapshot()

    @uncompiled
    def forward(self, scores: Scores, labels: Any) -> Tensor:
        """The negative log-likelihood of the labels, which may be partial."""
        parts = self._parts(scores)
        scored, _ = self._scored(parts)
        known = [Evidence(mask.argmax(axis=1).astype(np.int32), _if_open(mask)) for mask in self._masks(labels)]
        return self._checked(scored.differentiable(partial(residuals, scored.engine, known))[0], parts, labels)

    @uncompiled
    def log_partition(self, scores: Scores, evidence: Any = None) -> Tensor:
        """log Z, over the labellings that obey the evidence."""
        parts, masks = self._parts(scores), [] if evidence is None else self._masks(evidence)
        scored, constant = self._scored(parts)
        log_z = scored.differentiable(lambda tables, weights: summed(scored.engine, restrict(tables, masks), weights))
        return self._checked(log_z[0] + constant, parts, evidence)

    @uncompiled
    def infer(self, scores: Scores, evidence: Any = None) -> GraphPosterior:
        """The graph's usual posterior under these scores, in numpy: marginals, best labellings and samples."""
        return self._posterior(self._parts(scores), evidence)

    @cached_property
    def _packed(self) -> PackedFactors:
        return PackedFactors(self._variables, self._blocks, apart=True)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        state.pop("_packed", None)
        return state

    def _parts(self, scores: Scores) -> Parts:
        graph, group_of = self._packed.graph, self._packed.homes[0]
        shapes, parts = [*graph.shapes, ()], []
        for number, pair in enumerate(scores):
            if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[1], Tensor):
                raise DataError(f"scores[{number}] must be a pair of factor ids and a tensor")
            ids, tensor = np.asarray(_plain(pair[0])), pair[1]
            if not ids.size:
                continue
            if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(group_of):
                raise DataError(f"scores[{number}]: factor ids are integers from 0 to {len(group_of) - 1}")
            for shape in (shapes[group] for group in np.unique(group_of[ids])):
                if tensor.shape not in (shape, (*ids.shape, *shape), (ids.size, *shape)):
                    wanted = f"{shape}, or {(*ids.shape, *shape)} for one table each"
                    raise DataError(f"scores[{number}] must have the shape {wanted}, not {tuple(tensor.shape)}")
            ids, tensor = ids.ravel(), tensor.reshape(-1, *shape)
            for factor, *cell in (~(tensor < torch.inf)).nonzero()[:1].tolist():
                score = f"the score at {cell} is {tensor[factor, *cell].item()}"
                raise DataError(f"factor {ids[factor]}: {score}; a score is a number or -inf")
            parts.append((ids, tensor))
        return parts

    def _scored(self, parts: Parts) -> tuple[Scored, Tensor | float]:
        """The tables, and the sum of the factors over no variables."""
        packed, (group_of, clique_of) = self._packed, self._packed.homes
        engine, dtype = packed.plan(self.inference), precision_of([tensor for _, tensor in parts])
        base = packed.tables(is_double=engine.exact)
        scores: list[list[Tensor]] = [[] for _ in base]
        constant: Tensor | float = packed.constant
        scattered = defaultdict(list)
        for group, cliques, tensor in _by_owner(parts, group_of, clique_of):
            if group == len(base):
                constant = constant + tensor.expand(len(cliques)).sum()
            elif np.array_equal(cliques, np.arange(base[group].count)):  # so a shared table stays shared
                scores[group].append(tensor[0] if len(tensor) == 1 else tensor)
            else:
                scattered[group].append((cliques, tensor.to(dtype).expand(len(cliques), *tensor.shape[1:])))
        for group, pieces in scattered.items():
            tables = torch.cat([tensor for _, tensor in pieces])
            places = torch.from_numpy(np.concatenate([cliques for cliques, _ in pieces])).to(tables.device)
            scores[group].append(tables.new_zeros(base[group].count, *base[group].shape).index_add(0, places, tables))
        return Scored(engine, scores, base), constant

    def _masks(self, states: Any) -> list[Array]:
        packed, states = self._packed, _plain(states)
        if isinstance(states, np.ndarray) and states.dtype.kind in "iu":
            labelling = self._variables.labelling(states)
            return [labelling[own, None] == np.arange(size) for own, size in zip(packed.members, packed.graph.states)]
        return packed.masks(self._variables.allowed(states))

    def _posterior(self, parts: Parts, evidence: Any) -> GraphPosterior:
        blocks = list(self._blocks)
        block_of = np.repeat(np.arange(len(blocks)), [len(block.scopes) for block in blocks])
        row_of = np.arange(len(block_of)) - np.array([block.first for block in blocks], int)[block_of]
        for number, rows, tensor in _by_owner(parts, block_of, row_of):
            block, added = blocks[number], array_of(tensor, torch.float64)
            if np.array_equal(rows, np.arange(len(block.scopes))):
                tables = block.tables + added
            else:
                tables = np.broadcast_to(block.tables, (len(block.scopes), *block.shape)).copy()
                np.add.at(tables, rows, added)
            blocks[number] = block._replace(tables=tables)
        packed = PackedFactors(self._variables, blocks)
        allowed = {} if evidence is None else self._variables.allowed(_plain(evidence))
        return GraphPosterior(packed, packed.plan(self.inference), allowed)

    def _checked(self, value: Tensor, parts: Parts, evidence: Any) -> Tensor:
        if not value.isfinite():
            _ = self._posterior(parts, evidence).log_partition  # which names the factor at fault
            raise DataError("the scores overflow")
        return value


def _by_owner(parts: Parts, owner_of: Array, row_of: Array) -> Iterable[tuple[int, Array, Tensor]]:
    """Each part, split among the groups or blocks that hold its factors: (owner, rows there, scores)."""
    for ids, tensor in parts:
        owners = owner_of[ids]
        for owner in np.unique(owners).tolist():
            own = np.flatnonzero(owners == owner)
            yield owner, row_of[ids[own]], tensor if len(tensor) == 1 or len(own) == len(ids) else tensor[own]


def _if_open(mask: Array) -> Array | None:
    return mask if np.count_nonzero(mask) > len(mask) else None


def _plain(values: Any) -> Any:
    return values.numpy(force=True) if isinstance(values, Tensor) else values
