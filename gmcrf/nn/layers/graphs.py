"""Layers that join the tokens of a padded batch by any cliques: skip-chains, trees and the user's own."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gmcrf._kernels import tree_arrays
from gmcrf._kernels.padding import Padded
from gmcrf._kernels.scopes import boundaries, runs
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import Choice, Inference, plan_for
from gmcrf.engines.limits import check_arity, check_table_size
from gmcrf.errors import DataError
from gmcrf.nn import batches
from gmcrf.nn.autograd import uncompiled
from gmcrf.nn.batches import table_fault, token_fault
from gmcrf.nn.bridge.plans import Bridge
from gmcrf.nn.distribution import Answers
from gmcrf.nn.layers.base import Classes, LabelledLayer
from gmcrf.nn.layers.chain import ChainCRF
from gmcrf.nn.tensors import index_of_first, optional_array
from gmcrf.nn.tokens import TokenDistribution

# A few documents' crossing skips can fill all of a junction tree's memory, which takes seconds at every step.
DEFAULT = Inference(work=30_000)

# Scopes over a batch's tokens, in the order of their rows, and the tensors that add up to their scores.
Cliques = tuple[Array, list[Tensor]]


class Batch(NamedTuple):
    emissions: Tensor
    mask: Tensor | None
    tokens: Padded

    def numbers(self) -> Array:
        """(rows, length): the token at each position, or -1."""
        numbers = np.full(self.emissions.shape[:2], -1, np.int32)
        numbers.ravel()[self.tokens.places] = np.arange(self.tokens.count)
        return numbers

    def values(self, name: str, values: Tensor) -> Array:
        """Each token's entry of a (rows, length) tensor of integers."""
        checked = batches.integers(name, batches.per_position(name, values, self.emissions))
        return checked.numpy(force=True).ravel()[self.tokens.places]

    def place(self, token: Any) -> str:
        return "row {}, position {}".format(*divmod(self.tokens.places[token], self.tokens.length))


class GraphDistribution(TokenDistribution):
    def __init__(self, layer: "_CliqueLayer", batch: Batch, bridge: Bridge) -> None:
        super().__init__([batch.emissions, *bridge.tensors], batch.mask, layer.labels)
        self._layer, self._batch, self._tokens, self._cliques = layer, batch, batch.tokens, bridge

    def _bridge(self) -> Bridge:
        return self._cliques

    def _fault(self, row: int, y: Answers = None) -> DataError:
        labels = None if y is None else self._labels(y)
        return (
            token_fault(self._batch.emissions, self._mask, labels, self._names)
            or self._layer._path_fault(self._batch, labels)
            or (None if y is None else self._clique_fault(self._evidence(y)[0].values))
            or super()._fault(row, y)
        )

    def _clique_fault(self, gold: Array) -> DataError | None:
        """A clique that forbids the labels which the gold gives it."""
        if (scope := self._cliques.forbidding_clique(gold)) is None:
            return None
        labels, positions = [self._names[state] for state in gold[scope]], self._places()[scope] % self._tokens.length
        return DataError(
            f"{self._batch.place(scope.max())}: the gold is forbidden: the labels {labels} cannot be at the "
            f"positions {positions.tolist()}"
        )


class _CliqueLayer(LabelledLayer):
    """The verbs of `ChainCRF`, with the batch's structure as their second argument."""

    def __init__(self, labels: Classes, inference: Inference | Choice | None) -> None:
        super().__init__(labels)
        self.inference = Inference.of(inference)

    def _cliques(self, batch: Batch, structure: Any) -> list[Cliques]:
        raise NotImplementedError

    def _path_fault(self, batch: Batch, labels: Tensor | None) -> DataError | None:
        return None

    @uncompiled
    def forward(
        self, emissions: Tensor, structure: Any, labels: Tensor, mask: Tensor | None = None, reduction: str = "mean"
    ) -> Tensor:
        """The negative log-likelihood. Labels and reductions are those of `ChainCRF`."""
        if labels is None:
            raise DataError("a loss needs labels; `decode` predicts them")
        emissions, mask, gold = batches.check_batch(emissions, self.num_labels, mask, labels)
        return self.distribution(emissions, structure, batches.kept(emissions, mask, gold)).loss(gold, reduction)

    @uncompiled
    def distribution(
        self, emissions: Tensor, structure: Any, mask: Tensor | None = None, allowed: Tensor | None = None
    ) -> GraphDistribution:
        """The distribution over each row's labels. The other arguments are as for `ChainCRF.distribution`.

        Args:
            structure: The batch's keys, parents or cliques, as the layer takes them.
        """
        emissions, mask, _ = batches.check_batch(emissions, self.num_labels, mask, None)
        tokens, _ = batches.tokens_of(emissions.shape, optional_array(mask), None)
        nodes = emissions.flatten(0, 1).index_select(0, torch.from_numpy(tokens.places).to(emissions.device))
        error = table_fault(**dict(self.named_parameters()))
        if error := error or (None if (nodes < torch.inf).all() else token_fault(emissions, mask, None, self.labels)):
            raise error
        batch, groups, scores = Batch(emissions, mask, tokens), [], []
        for scopes, tensors in [(runs(tokens.offsets, 1)[0], [nodes]), *self._cliques(batch, structure)]:
            offsets = scopes[:, -1].searchsorted(tokens.offsets).astype(np.int64)
            groups.append(Group((0,) * scopes.shape[1], np.ascontiguousarray(scopes, np.int32), offsets))
            scores.append(tensors)
        plan = plan_for(Graph((self.num_labels,), groups), self.inference)
        distribution = GraphDistribution(self, batch, Bridge(plan, scores))
        return distribution if allowed is None else distribution.given(allowed)

    def n_best(self, emissions: Tensor, structure: Any, n: int, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The n most probable labellings and their probabilities, padded as by `ChainCRF.n_best`."""
        return self.distribution(emissions, structure, mask).padded_n_best(n)

    def sample(
        self,
        emissions: Tensor,
        structure: Any,
        n: int = 1,
        mask: Tensor | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """n labellings for each row, (n, batch, length)."""
        return self.distribution(emissions, structure, mask).sample(n, generator).transpose(0, 1)


class GraphCRF(_CliqueLayer):
    """Any cliques. `arities` names each kind and gives its size; those of a kind share the parameter `tables[name]`.

    The structure is a dict with, for each kind, an integer tensor with a line (row, position, position, ...) for
    each clique. It may be paired with (cliques, labels, labels, ...) scores that add to the shared
    table. A clique that touches a masked position is left out.
    """

    def __init__(
        self, labels: Classes, arities: Mapping[str, int], *, inference: Inference | Choice | None = DEFAULT
    ) -> None:
        super().__init__(labels, inference)
        if not isinstance(arities, Mapping) or not all(isinstance(n, int) and n > 0 for n in arities.values()):
            raise ValueError(f"arities must be a dict of positive integers, such as {{'edges': 2}}, not {arities!r}")
        for name, arity in arities.items():
            check_arity(name, arity)
            check_table_size(name, [self.num_labels] * arity)
        self.tables = nn.ParameterDict([(name, self._table(arity)) for name, arity in arities.items()])
        self._guard_placeholders()

    def _cliques(self, batch: Batch, structure: Any) -> list[Cliques]:
        if not isinstance(structure, Mapping) or set(structure) != set(self.tables):
            raise DataError(f"the structure must be a dict with the keys {list(self.tables)}, not {structure!r:.60}")
        numbers = batch.numbers()
        return [_listed_cliques(name, table, structure[name], numbers) for name, table in self.tables.items()]


def _listed_cliques(name: str, table: Tensor, given: Any, numbers: Array) -> Cliques:
    # A DataLoader turns tuples into lists, so a pair is told by its scores.
    is_pair = isinstance(given, tuple | list) and len(given) == 2 and getattr(given[1], "ndim", 0) > 1
    listed, scores = given if is_pair else (given, None)
    listed, arity = torch.as_tensor(listed, device="cpu"), table.dim()
    lines = batches.integers(name, listed).numpy(force=True) if listed.numel() else np.empty((0, 1 + arity), int)
    if lines.ndim != 2 or lines.shape[1] != 1 + arity:
        raise DataError(
            f"{name} must have the shape (cliques, {1 + arity}), a row and its positions, not {lines.shape}"
        )

    def place(line: int) -> str:
        return f"{name}: row {lines[line, 0]}, positions {lines[line, 1:].tolist()}"

    outside = (lines < 0) | (lines >= [len(numbers), *[numbers.shape[1]] * arity])
    if wrong := index_of_first(outside):
        raise DataError(f"{place(wrong[0])} are not in a batch of the shape {numbers.shape}")
    scopes = numbers[lines[:, :1], lines[:, 1:]]
    chosen = np.flatnonzero((scopes >= 0).all(axis=1))
    if wrong := index_of_first(np.diff(np.sort(scopes[chosen])) == 0):
        raise DataError(f"{place(chosen[wrong[0]])}: a position is repeated")
    chosen = chosen[np.argsort(scopes[chosen, -1], kind="stable")]
    if scores is None:
        return scopes[chosen], [table]
    if not isinstance(scores, Tensor):
        raise DataError(f"the scores of {name} must be a tensor, not {type(scores).__name__}")
    if scores.shape != (len(lines), *table.shape):
        raise DataError(
            f"the scores of {name} must have the shape {(len(lines), *table.shape)}, not {(*scores.shape,)}"
        )
    scores = scores.index_select(0, torch.from_numpy(chosen).to(scores.device))
    batches.check_clique_scores(scores, lambda clique: place(chosen[clique]))
    return scopes[chosen], [table, scores]


class SkipChainCRF(_CliqueLayer):
    """A `ChainCRF`, as `chain`, in which `skips[earlier, later]` also scores each token with the last of its key.

    The structure is (batch, length) integer keys, such as word ids, which are negative for tokens to leave alone.
    """

    def __init__(
        self,
        labels: Classes,
        scheme: str = "plain",
        *,
        forbid: Iterable[tuple[Any, Any]] = (),
        inference: Inference | Choice | None = DEFAULT,
    ) -> None:
        super().__init__(labels, inference)
        self.chain = ChainCRF(self.labels, scheme, forbid=forbid)
        self.skips = self._table(2)
        self._guard_placeholders()

    def _cliques(self, batch: Batch, structure: Any) -> list[Cliques]:
        keys, offsets, chain = batch.values("keys", structure), batch.tokens.offsets, self.chain
        keyed = np.flatnonzero(keys >= 0)
        keyed = keyed[np.argsort(keys[keyed], kind="stable")]
        rows = offsets.searchsorted(keyed, side="right")
        # Neighbours are the chain's.
        joined = (np.diff(keys[keyed]) == 0) & (np.diff(rows) == 0) & (np.diff(keyed) > 1)
        skips = np.stack([keyed[:-1][joined], keyed[1:][joined]], axis=1)
        tables: list[Tensor] = [chain.transitions, chain.start_transitions, chain.end_transitions]
        if chain.forbidden is not None:
            tables = batches.constrain(tables, chain.forbidden)
        scopes = [runs(offsets, 2)[0], boundaries(offsets, False)[0], boundaries(offsets, True)[0]]
        return [*zip(scopes, ([table] for table in tables)), (skips[np.argsort(skips[:, 1])], [self.skips])]

    def _path_fault(self, batch: Batch, labels: Tensor | None) -> DataError | None:
        return batches.path_fault(self.chain.chains(batch.emissions, batch.mask, labels), self.labels)


class TreeCRF(_CliqueLayer):
    """Scores `edges[parent, child]` and, if asked, `siblings[child, next]` and `triangles[parent, child, next]`.

    The structure is (batch, length) parents: each node's parent's position, or -1 at a root. Siblings go by
    position. A node whose parent is masked is a root.
    """

    def __init__(
        self,
        labels: Classes,
        *,
        siblings: bool = False,
        triangles: bool = False,
        inference: Inference | Choice | None = DEFAULT,
    ) -> None:
        super().__init__(labels, inference)
        self.edges = self._table(2)
        self.siblings = self._table(2) if siblings else None
        self.triangles = self._table(3) if triangles else None
        self._guard_placeholders()

    def _cliques(self, batch: Batch, structure: Any) -> list[Cliques]:
        given, length = batch.values("parents", structure), batch.tokens.length
        if wrong := index_of_first((given < -1) | (given >= length)):
            raise DataError(f"{batch.place(wrong[0])}: the parent {given[wrong[0]]} is neither -1 nor a position")
        parents = np.where(given < 0, -1, batch.numbers()[batch.tokens.places // max(length, 1), given]).astype(
            np.int32
        )
        if wrong := index_of_first(tree_arrays.above(parents, np.ones(len(parents), bool))[0] < 0):
            raise DataError(f"{batch.place(wrong[0])}: its ancestors form a cycle; a root has the parent -1")
        left = tree_arrays.relatives(parents)[0]
        cliques: list[Cliques] = []
        for table, members in ((self.edges, [parents]), (self.siblings, [left]), (self.triangles, [parents, left])):
            if table is not None:
                nodes = np.flatnonzero(members[-1] >= 0)
                cliques.append((np.stack([*(member[nodes] for member in members), nodes], axis=1), [table]))
        return cliques
