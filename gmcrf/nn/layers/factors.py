"""Any FactorGraph, with tensors for scores."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.graph import Labelling
from gmcrf.engines.inference import DEFAULT, Choice, Inference
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import DEFAULT_LAYER, Labels
from gmcrf.nn.autograd import attach, uncompiled
from gmcrf.nn.batches import check_clique_scores
from gmcrf.nn.bridge.plans import Bridge
from gmcrf.nn.distribution import Answers, Distribution
from gmcrf.nn.layers.base import Layer
from gmcrf.nn.tensors import Seed, array_of, precision_of, tensor_like
from gmcrf.structures.distribution import one_each
from gmcrf.structures.factor_graph.graph import FactorGraph
from gmcrf.structures.factor_graph.packed_factors import PackedFactors
from gmcrf.structures.factor_graph.posterior import GraphPosterior

# Pairs of factor ids, as `add_factors` returned them, and a tensor: one table that they share, or one for each.
Scores: TypeAlias = Iterable[tuple[Any, Tensor]]
Parts: TypeAlias = list[tuple[Array, Tensor]]  # the same, checked: flat ids, and (1 or factors, *shape) scores


def log_partition(
    graph: FactorGraph, scores: Scores, evidence: Any = None, *, inference: Inference | Choice | None = DEFAULT
) -> Tensor:
    """The differentiable log Z of a factor graph. To plan once for many calls, use a `FactorCRF`.

    Args:
        graph: The variables and factors, whose own tables the scores add to.
        scores: Pairs of factor ids and a tensor, which is one table that those factors share or one for each.
        evidence: States that are fixed, as for `FactorGraph.infer`.
        inference: The engines.
    """
    return FactorCRF(graph, inference=inference).log_partition(scores, evidence)


class FactorCRF(Layer):
    """A factor graph as it stands now, planned once. Each call adds its scores to the graph's own tables.

    It has no parameters. Evidence and labels are spelt as for `FactorGraph.infer`, or are a tensor with a state for
    each variable. There is no batch, so the results of its methods have no axis of rows.
    """

    def __init__(self, graph: FactorGraph, *, inference: Inference | Choice | None = DEFAULT) -> None:
        super().__init__()
        self.inference = Inference.of(inference)
        self._variables, self._blocks = graph.snapshot()

    def forward(self, scores: Scores, labels: Any) -> Tensor:
        """The negative log-likelihood of the labels, which may be partial."""
        return self.distribution(scores).loss([labels], "sum")

    @uncompiled
    def distribution(self, scores: Scores, evidence: Any = None) -> Distribution:
        """The distribution over the states of the variables, as a batch of one row.

        Its marginals are (1, variables, states), with zeros for the states that a variable lacks.

        Args:
            scores: Pairs of factor ids and a tensor, which is one table that those factors share or one for each.
            evidence: States that are fixed.
        """
        distribution = FactorDistribution(self, self._parts(scores))
        return distribution if evidence is None else distribution.given([evidence])

    def n_best(self, scores: Scores, n: int, evidence: Any = None) -> list[tuple[Tensor, Tensor]]:
        """The n most probable (states, probability), or all that are possible."""
        return self.distribution(scores, evidence).n_best(n)[0]

    def sample(self, scores: Scores, n: int = 1, evidence: Any = None, generator: Seed = None) -> Tensor:
        """(n, variables) states."""
        return self.distribution(scores, evidence).sample(n, generator)[0]

    @uncompiled
    def infer(self, scores: Scores, evidence: Any = None) -> GraphPosterior:
        """The graph's usual posterior under these scores, in numpy: marginals, best labellings and samples."""
        return self._posterior(self._parts(scores), evidence)

    def _lay_out(self, result: Tensor) -> Tensor:
        return result[0]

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
            check_clique_scores(tensor, lambda row: f"factor {ids[row]}")  # noqa: B023
            parts.append((ids, tensor))
        return parts

    def _bridge(self, parts: Parts) -> tuple[Bridge, Tensor | float]:
        """The tables, and the sum of the factors over no variables."""
        packed, (group_of, clique_of) = self._packed, self._packed.homes
        plan, dtype = packed.plan(self.inference), precision_of([tensor for _, tensor in parts])
        base = packed.tables(is_double=plan.exact)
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
        return Bridge(plan, scores, base), constant

    def _posterior(self, parts: Parts, evidence: Any) -> GraphPosterior:
        blocks = list(self._blocks)
        block_of, row_of = np.empty((2, sum(len(block.scopes) for block in blocks)), np.int64)
        for number, block in enumerate(blocks):
            block_of[block.ids()], row_of[block.ids()] = number, np.arange(len(block.scopes))
        for number, rows, tensor in _by_owner(parts, block_of, row_of):
            block, added = blocks[number], array_of(tensor, torch.float64)
            if np.array_equal(rows, np.arange(len(block.scopes))):
                tables = block.scores() + added
            else:
                tables = np.broadcast_to(block.scores(), (len(block.scopes), *block.shape)).copy()
                np.add.at(tables, rows, added)
            blocks[number] = block._replace(tables=np.ascontiguousarray(tables), scales=None)
        packed = PackedFactors(self._variables, blocks)
        allowed = {} if evidence is None else self._variables.allowed(_plain(evidence))
        return GraphPosterior(packed, packed.plan(self.inference), allowed)


class FactorDistribution(Distribution):
    def __init__(self, layer: FactorCRF, parts: Parts) -> None:
        self._layer, self._parts, self._packed = layer, parts, layer._packed
        self._tensors, self._offsets = [tensor for _, tensor in parts], offsets_from([self._packed.variables.count])
        self._layers = [Labels(DEFAULT_LAYER, list(range(states))) for states in self._packed.graph.states]
        self._factors, self._constant = layer._bridge(parts)
        if self._constant == -np.inf:
            raise self._fault(0)

    def _bridge(self) -> Bridge:
        return self._factors

    def _losses(self, gold: list[Evidence] | None) -> Tensor:
        return super()._losses(gold) + (self._constant if gold is None else 0)

    def _evidence(self, y: Answers) -> list[Evidence]:
        packed, states = self._packed, _plain(one_each(y, 1)[0])
        if isinstance(states, np.ndarray) and states.dtype.kind in "iu":
            labelling = packed.variables.labelling(states).astype(np.int32)
            return [Evidence(labelling[members], None) for members in packed.members]
        masks = packed.masks({} if states is None else packed.variables.allowed(states))
        return [Evidence(mask.argmax(axis=1).astype(np.int32), _if_open(mask)) for mask in masks]

    def _decode(self, labellings: Labelling) -> Tensor:
        states = torch.from_numpy(self._packed.by_id(labellings)[:, None])
        return states.to(self._tensors[0].device) if self._tensors else states

    @property
    @uncompiled
    def marginals(self) -> Tensor:
        block, marginals = self._block(), np.zeros((1, self._offsets[-1], max(self._packed.graph.states)))
        for layer, (members, states) in enumerate(zip(self._packed.members, self._packed.graph.states)):
            marginals[0, members, :states] = block.marginals(layer)
        return attach(tensor_like(marginals, self._tensors), self._tensors)

    def _fault(self, row: int, y: Answers = None) -> DataError:
        """The posterior in numpy names the factor at fault."""
        try:
            posterior = self._layer._posterior(self._parts, None)
            for evidence in [*self._conditions, *([] if y is None else [self._evidence(y)])]:
                for layer, members, states in zip(evidence, self._packed.members, self._packed.graph.states):
                    posterior = posterior.given(dict(zip(members.tolist(), map(np.flatnonzero, layer.allowed(states)))))
            _ = posterior.log_partition
        except DataError as error:
            return error
        return DataError("the scores overflow")


def _by_owner(parts: Parts, owner_of: Array, row_of: Array) -> Iterable[tuple[int, Array, Tensor]]:
    """Each part, split among the groups or blocks that hold its factors: (owner, rows there, scores)."""
    for ids, tensor in parts:
        owners = owner_of[ids]
        for owner in np.unique(owners).tolist():
            chosen = np.flatnonzero(owners == owner)
            yield owner, row_of[ids[chosen]], tensor if len(tensor) == 1 or len(chosen) == len(ids) else tensor[chosen]


def _if_open(mask: Array) -> Array | None:
    return mask if np.count_nonzero(mask) > len(mask) else None


def _plain(values: Any) -> Any:
    return values.numpy(force=True) if isinstance(values, Tensor) else values
