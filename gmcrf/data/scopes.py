"""Where cliques go: each class turns a batch of inputs into an integer array of scopes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gmcrf._kernels.scopes import boundaries, runs
from gmcrf.data.arrays import Array, Offsets, first_true, offsets_from
from gmcrf.data.functions import Function
from gmcrf.data.matrices import Matrix, as_tokens, stack_rows
from gmcrf.data.networks import Network
from gmcrf.data.sequences import Sequences
from gmcrf.data.trees import as_trees
from gmcrf.errors import DataError


class Scopes(Protocol):
    @property
    def arity(self) -> int: ...

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        """Packed token numbers, int32 (cliques, arity), and each sequence's share of the cliques."""


@dataclass(frozen=True)
class Runs:
    """Every run of `arity` neighbouring tokens in a sentence."""

    arity: int

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        return batch.by_sequence(*runs(batch.sentences, self.arity))


@dataclass(frozen=True)
class Boundary:
    """The first or the last token of each sentence."""

    last: bool
    arity = 1

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        return batch.by_sequence(*boundaries(batch.sentences, self.last))


@dataclass(frozen=True)
class Same:
    """Each token, as every member: for cliques across layers."""

    arity: int

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        tokens, offsets = runs(batch.offsets, 1)
        return tokens.repeat(self.arity, axis=1), offsets


def packed_pairs(batch: Sequences, first: Array, second: Array) -> tuple[Array, Offsets]:
    """Pairs of packed token numbers, in any order, as scopes."""
    order = np.argsort(second, kind="stable")
    scopes = np.stack([first[order], second[order]], axis=1).astype(np.int32)
    return scopes, scopes[:, 1].searchsorted(batch.offsets).astype(np.int64)


@dataclass(frozen=True)
class Adjacent:
    """Each cell of a grid and the next across, or the next `down`. Rows are `width` long, or else sentences."""

    down: bool
    width: int | None
    arity = 2

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        if self.width is not None:
            if (i := first_true(np.diff(batch.offsets) % self.width)) is not None:
                raise DataError(f"sequence {batch.first + i}: its tokens do not fill rows of {self.width}")
        elif batch.documents is None and batch.size:
            raise DataError("a grid needs a width, or inputs that are Documents of rows or images")
        rows = batch.sentences if self.width is None else np.arange(0, batch.size + 1, self.width)
        tokens = np.arange(batch.size)
        row = rows.searchsorted(tokens, side="right") - 1
        other = tokens - rows[row] + rows[row - 1] if self.down else tokens - 1
        begins = np.repeat(batch.offsets[:-1], np.diff(batch.offsets))
        has_one = (rows[row] > begins) & (other < rows[row]) if self.down else tokens > rows[row]
        return packed_pairs(batch, other[has_one], tokens[has_one])


@dataclass(frozen=True)
class GraphEdges:
    """The edges of inputs that are Networks or networkx graphs, without self-loops."""

    undirected: bool = False  # whether an edge that a Network lists both ways round counts once
    arity = 2

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        by_graph = [self._pairs(graph) + start for graph, start in zip(self._graphs(batch), batch.offsets)]
        scopes = np.concatenate([np.empty((0, 2), np.int32), *by_graph], dtype=np.int32)
        return scopes, offsets_from(map(len, by_graph))

    def attributes(self, batch: Sequences) -> Matrix | list[Any]:
        """The features of each edge: rows of a matrix if all the inputs have one, and otherwise tokens."""
        by_graph = [self._attributes(graph, batch.first + i) for i, graph in enumerate(self._graphs(batch))]
        matrices = [rows for rows in by_graph if not isinstance(rows, list)]
        if len(widths := {matrix.shape[1] for matrix in matrices}) > 1:
            raise DataError(f"edge_features must have one width in all networks, not {sorted(widths)}")
        if matrices and sum(map(len, matrices)) == sum(map(len, by_graph)):
            return stack_rows(matrices)
        return [token for rows in by_graph for token in (rows if isinstance(rows, list) else as_tokens(rows))]

    def _pairs(self, graph: Any) -> Array:
        if isinstance(graph, Network):
            return graph.edges[graph.edge_rows(self.undirected)]
        number = {node: n for n, node in enumerate(graph.nodes)}
        pairs = [(number[source], number[target]) for source, target in graph.edges() if source != target]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def _attributes(self, graph: Any, number: int) -> Matrix | list[Any]:
        if not isinstance(graph, Network):
            return [attributes for source, target, attributes in graph.edges(data=True) if source != target]
        rows, features = graph.edge_rows(self.undirected), graph.edge_features
        if features is None and len(rows):
            raise DataError(f"network {number} has no edge_features for edge_attributes to read")
        if features is None:
            return []
        return [features[row] for row in rows.tolist()] if isinstance(features, list) else features[rows]

    @staticmethod
    def _graphs(batch: Sequences) -> Iterator[Any]:
        for i, graph in enumerate(batch):
            if not (hasattr(graph, "adj") or isinstance(graph, Network)):
                wanted = "Edges needs a networkx graph or a gmcrf.Network"
                raise DataError(f"sequence {batch.first + i}: {wanted}, not {graph!r:.40}")
            yield graph


@dataclass(frozen=True)
class Family:
    """Each node of a tree, after its parent, its previous sibling or both, where it has them."""

    parent: bool
    sibling: bool

    @property
    def arity(self) -> int:
        return 1 + self.parent + self.sibling

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        trees = as_trees(batch, "a template for trees")
        members = [trees.parents] * self.parent + ([trees.left] if self.sibling else [])
        nodes = np.flatnonzero(members[-1] >= 0)
        scopes = np.stack([*(member[nodes] for member in members), nodes], axis=1).astype(np.int32)
        return scopes, nodes.searchsorted(trees.offsets).astype(np.int64)


@dataclass(frozen=True)
class Listed:
    """Whatever a user's function lists for each sequence, as rows of positions."""

    function: Function
    arity: int

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        return self.across(batch, [batch.offsets])

    def across(self, batch: Sequences, members: Sequence[Offsets]) -> tuple[Array, Offsets]:
        """The scopes, given the offsets of each member's layer, or one array of offsets for all."""
        by_sequence = [self._rows(batch, i) for i in range(len(batch))]
        offsets = offsets_from(map(len, by_sequence))
        scopes = np.concatenate([np.empty((0, self.arity), np.int64), *by_sequence], dtype=np.int64)
        owners = np.repeat(np.arange(len(batch)), np.diff(offsets))
        bounds = np.stack(members, axis=1)
        lengths = np.diff(bounds, axis=0)[owners]
        if (clique := first_true((scopes < 0) | (scopes >= lengths))) is not None:
            limit = f"positions run from 0 to {lengths[clique, 0] - 1}"
            if len(members) > 1:
                limit = f"its members' layers have {lengths[clique].tolist()} tokens"
            raise DataError(
                f"sequence {batch.first + owners[clique]}: {self.function.name} gave the scope "
                f"{scopes[clique].tolist()}, but {limit}"
            )
        scopes += bounds[owners]
        return scopes[np.argsort(scopes[:, -1], kind="stable")].astype(np.int32), offsets

    def _rows(self, batch: Sequences, i: int) -> Array:
        listed = self.function.call(batch[i])
        try:
            rows = np.asarray(listed if isinstance(listed, np.ndarray) else list(listed))
            if not rows.size:
                return np.empty((0, self.arity), np.int64)
            if rows.dtype.kind in "iu" and rows.ndim <= 2:
                return rows.reshape(len(rows), self.arity)
        except (TypeError, ValueError):
            pass
        raise DataError(
            f"sequence {batch.first + i}: {self.function.name} must give rows of {self.arity} integer "
            f"positions (set `arity` for other sizes), not {listed!r:.60}"
        )
