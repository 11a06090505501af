"""Layers that join the tokens of a padded batch by any cliques: skip-chains, trees and the user's own."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gmcrf._kernels import tree_arrays
from gmcrf._kernels.scopes import boundaries, runs
from gmcrf.checks import check_count
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.engines.limits import check_arity, check_sample_size, check_table_size
from gmcrf.engines.tables import cells
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.nn import batches
from gmcrf.nn.autograd import attached, uncompiled
from gmcrf.nn.batches import NotFinite, optional_array, table_fault, token_fault
from gmcrf.nn.chain import ChainCRF
from gmcrf.nn.engines import Scored, residuals, seeded_by, summed
from gmcrf.nn.module import Classes, Layer, per_token, scale_of

# A few documents' crossing skips can fill all of a junction tree's memory, which takes seconds at every step.
DEFAULT = Inference(work=30_000)

# Scopes over a batch's tokens, in the order of their rows, and the tensors that add up to their scores.
Cliques = tuple[Array, list[Tensor]]


class Batch(NamedTuple):
    emissions: Tensor
    mask: Tensor | None
    labels: Tensor | None
    tokens: Any  # a Padded
    known: Evidence | None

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


class _CliqueLayer(Layer):
    """The verbs of `ChainCRF`, with the batch's structure as their second argument."""

    def __init__(self, labels: Classes, inference: Inference | str) -> None:
        super().__init__(labels)
        self.inference = Inference.of(inference)

    def _cliques(self, batch: Batch, structure: Any) -> list[Cliques]:
        raise NotImplementedError

    @uncompiled
    def forward(
        self, emissions: Tensor, structure: Any, labels: Tensor, mask: Tensor | None = None, reduction: str = "mean"
    ) -> Tensor:
        """The negative log-likelihood. Labels and reductions are those of `ChainCRF`."""
        batch, scored = self._scored(emissions, structure, mask, labels)
        if batch.known is None:
            raise DataError("a loss needs labels; `decode` predicts them")
        scale = scale_of(reduction, len(emissions))
        losses = scored.differentiable(partial(residuals, scored.engine, [batch.known]))
        self._check(batch, scored, losses.numpy(force=True))
        loss = losses if scale is None else losses.sum() * scale
        return per_token(loss, emissions, batch.mask, batch.labels) if reduction == "token_mean" else loss

    @uncompiled
    def log_partition(self, emissions: Tensor, structure: Any, mask: Tensor | None = None) -> Tensor:
        """Each row's log Z."""
        batch, scored = self._scored(emissions, structure, mask)
        log_z = scored.differentiable(partial(summed, scored.engine))
        self._check(batch, scored, log_z.numpy(force=True))
        return log_z

    @uncompiled
    def decode(self, emissions: Tensor, structure: Any, mask: Tensor | None = None) -> Tensor:
        """The most probable labels, (batch, length), with -100 at masked positions."""
        batch, scored = self._scored(emissions, structure, mask)
        labelling, scores = scored.engine.best(scored.tables())
        self._check(batch, scored, scores)
        return torch.from_numpy(batch.tokens.paths(labelling[0])).to(emissions.device)

    @uncompiled
    def marginals(self, emissions: Tensor, structure: Any, mask: Tensor | None = None) -> Tensor:
        """The probability of each label at each token. A gradient through them is refused."""
        batch, scored = self._scored(emissions, structure, mask)
        tables, marginals = scored.tables(), np.zeros(emissions.shape)
        self._check(batch, scored, scored.engine.marginals(tables))
        marginals.reshape(-1, self.num_labels)[batch.tokens.places] = cells(tables[0])
        return attached(scored.tensor(marginals), scored.tensors)

    @uncompiled
    def sample(
        self,
        emissions: Tensor,
        structure: Any,
        n: int = 1,
        mask: Tensor | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """n labellings for each row, (n, batch, length)."""
        check_count(n, 0)
        batch, scored = self._scored(emissions, structure, mask)
        check_sample_size(n, scored.engine.graph.variables())
        if scored.engine.exact:
            self._check(batch, scored, scored.engine.log_partition(scored.tables()))
        [states] = scored.engine.sample(scored.tables(), n, seeded_by(generator))
        return torch.from_numpy(batch.tokens.paths(states)).to(emissions.device)

    def _scored(
        self, emissions: Tensor, structure: Any, mask: Tensor | None, labels: Tensor | None = None
    ) -> tuple[Batch, Scored]:
        emissions, mask, labels = batches.checked(emissions, self.num_labels, mask, labels)
        if error := table_fault(**dict(self.named_parameters())):
            raise error
        try:
            tokens, known = batches.tokens_of(emissions.shape, optional_array(mask), optional_array(labels))
            nodes = emissions.flatten(0, 1).index_select(0, torch.from_numpy(tokens.places).to(emissions.device))
            if not (nodes < torch.inf).all():
                raise NotFinite
        except NotFinite as unexplained:
            raise token_fault(emissions, mask, labels, self.labels) or unexplained from None
        batch, groups, scores = Batch(emissions, mask, labels, tokens, known), [], []
        for scopes, tensors in [(runs(tokens.offsets, 1)[0], [nodes]), *self._cliques(batch, structure)]:
            offsets = scopes[:, -1].searchsorted(tokens.offsets).astype(np.int64)
            groups.append(Group((0,) * scopes.shape[1], np.ascontiguousarray(scopes, np.int32), offsets))
            scores.append(tensors)
        return batch, Scored(plan_for(Graph((self.num_labels,), groups), self.inference), scores)

    def _check(self, batch: Batch, scored: Scored, values: Array) -> None:
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise (
                token_fault(batch.emissions, batch.mask, batch.labels, self.labels)
                or self._clique_fault(batch, scored)
                or DataError(
                    f"row {row}: the scores overflow, or no {'gold ' * (batch.known is not None)}labelling obeys "
                    "the constraints"
                )
            )

    def _clique_fault(self, batch: Batch, scored: Scored) -> DataError | None:
        """A clique that forbids the labels which the gold gives it."""
        if batch.known is None:
            return None
        for group, table in zip(scored.engine.graph.groups, scored.tables()):
            states = batch.known.values[group.scopes]
            places = np.ravel_multi_index(tuple(states.T), (*table.shape[:-1], table.width), mode="clip")
            scores = 0 if table.shared is None else table.shared[places]
            scores = scores + (0 if table.dense is None else table.dense[np.arange(len(places)), places])
            for clique in np.flatnonzero((scores == -np.inf) & (states >= 0).all(axis=1))[:1]:
                positions = (batch.tokens.places[group.scopes[clique]] % batch.tokens.length).tolist()
                return DataError(
                    f"{batch.place(group.scopes[clique].max())}: the gold is forbidden: the labels "
                    f"{[self.labels[state] for state in states[clique]]} cannot be at the positions {positions}"
                )
        return None


class GraphCRF(_CliqueLayer):
    """Any cliques. `arities` names each kind and gives its size; those of a kind share the parameter `tables[name]`.

    The structure is a dict with, for each kind, an integer tensor with a line (row, position, position, ...) for
    each clique. It may be paired with (cliques, labels, labels, ...) scores that add to the shared
    table. A clique that touches a masked position is left out.
    """

    def __init__(self, labels: Classes, arities: Mapping[str, int], *, inference: Inference | str = DEFAULT) -> None:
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
        return [_listed(name, table, structure[name], numbers) for name, table in self.tables.items()]


def _listed(name: str, table: Tensor, given: Any, numbers: Array) -> Cliques:
    # A DataLoader turns tuples into lists, so a pair is told by its scores.
    is_pair = isinstance(given, tuple | list) and len(given) == 2 and getattr(given[1], "ndim", 0) > 1
    listed, scores = given if is_pair else (given, None)
    listed, arity = torch.as_tensor(listed, device="cpu"), table.dim()
    lines = batches.integers(name, listed).numpy(force=True) if listed.numel() else np.empty((0, 1 + arity), int)
    if lines.ndim != 2 or lines.shape[1] != 1 + arity:
        raise DataError(
            f"{name} must have the shape (cliques, {1 + arity}), a row and its positions, not {lines.shape}"
        )
    rows, positions = lines[:, :1], lines[:, 1:]
    outside = (lines < 0) | (lines >= [len(numbers), *[numbers.shape[1]] * arity])
    for line in lines[outside.any(axis=1)][:1].tolist():
        raise DataError(f"{name}: row {line[0]}, positions {line[1:]} are not in a batch of the shape {numbers.shape}")
    scopes = numbers[rows, positions]
    chosen = np.flatnonzero((scopes >= 0).all(axis=1))
    for line in lines[chosen][(np.diff(np.sort(scopes[chosen])) == 0).any(axis=1)][:1].tolist():
        raise DataError(f"{name}: row {line[0]}, positions {line[1:]}: a position is repeated")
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
    for clique, *cell in (~(scores < torch.inf)).nonzero()[:1].tolist():
        row, *members = lines[chosen[clique]].tolist()
        score = f"the score at {cell} is {scores[clique, *cell].item()}"
        raise DataError(f"{name}: row {row}, positions {members}: {score}; a score is a number or -inf")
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
        inference: Inference | str = DEFAULT,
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
            tables = batches.constrained(tables, chain.forbidden)
        scopes = [runs(offsets, 2)[0], boundaries(offsets, False)[0], boundaries(offsets, True)[0]]
        return [*zip(scopes, ([table] for table in tables)), (skips[np.argsort(skips[:, 1])], [self.skips])]

    def _clique_fault(self, batch: Batch, scored: Scored) -> DataError | None:
        chains = self.chain.chains(batch.emissions, batch.mask, batch.labels)
        return batches.path_fault(chains, self.labels) or super()._clique_fault(batch, scored)


class TreeCRF(_CliqueLayer):
    """Scores `edges[parent, child]` and, if asked, `siblings[child, next]` and `triangles[parent, child, next]`.

    The structure is (batch, length) parents: each node's parent's position, or -1 at a root. Siblings go by
    position. A node whose parent is masked is a root.
    """

    def __init__(
        self, labels: Classes, *, siblings: bool = False, triangles: bool = False, inference: Inference | str = DEFAULT
    ) -> None:
        super().__init__(labels, inference)
        self.edges = self._table(2)
        self.siblings = self._table(2) if siblings else None
        self.triangles = self._table(3) if triangles else None
        self._guard_placeholders()

    def _cliques(self, batch: Batch, structure: Any) -> list[Cliques]:
        given, length = batch.values("parents", structure), batch.tokens.length
        for token in np.flatnonzero((given < -1) | (given >= length))[:1]:
            raise DataError(f"{batch.place(token)}: the parent {given[token]} is neither -1 nor a position")
        parents = np.where(given < 0, -1, batch.numbers()[batch.tokens.places // max(length, 1), given]).astype(
            np.int32
        )
        for token in np.flatnonzero(tree_arrays.above(parents, np.ones(len(parents), bool))[0] < 0)[:1]:
            raise DataError(f"{batch.place(token)}: its ancestors form a cycle; a root has the parent -1")
        left = tree_arrays.relatives(parents)[0]
        cliques: list[Cliques] = []
        for table, members in ((self.edges, [parents]), (self.siblings, [left]), (self.triangles, [parents, left])):
            if table is not None:
                nodes = np.flatnonzero(members[-1] >= 0)
                cliques.append((np.stack([*(member[nodes] for member in members), nodes], axis=1), [table]))
        return cliques
