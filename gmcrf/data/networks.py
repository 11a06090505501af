"""A graph that is given as arrays."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, first_true
from gmcrf.data.matrices import Matrix, as_matrix, as_tokens, is_sparse
from gmcrf.errors import DataError


class Network:
    """One input that is a graph: the features of its nodes, and its edges. `Edges` joins the ends of each.

    Args:
        features: A (nodes, features) matrix, dense or scipy sparse. Or a list with a token for each node, such as a
            feature dict.
        edges: An (edges, 2) array of node numbers, or a scipy sparse adjacency matrix. Self-loops are left out.
        edge_features: For `edge_attributes`: an (edges, features) matrix, or a list with a dict for each edge.

    Example:
        `CRF().fit([Network(np.eye(3), [(0, 1), (1, 2)])], [["a", None, "b"]])`
    """

    def __init__(self, features: Any, edges: Any, edge_features: Any = None) -> None:
        self.features = _read_features(features, "a Network's features")
        if is_sparse(edges) and edge_features is not None:
            raise DataError("edge_features need the edges as an (edges, 2) array, which gives their order")
        self.edges = _read_edges(edges, len(self.features))
        self.edge_features = None if edge_features is None else _read_features(edge_features, "edge_features")
        if self.edge_features is not None and len(self.edge_features) != len(self.edges):
            raise DataError(f"there are {len(self.edges)} edges but {len(self.edge_features)} rows of edge_features")

    def edge_rows(self, undirected: bool) -> Array:
        """The rows of `edges` that are cliques. Without edge features, `undirected` edges count once for each pair."""
        rows = np.flatnonzero(self.edges[:, 0] != self.edges[:, 1])
        if not undirected or self.edge_features is not None:
            return rows
        pairs = np.sort(self.edges[rows], axis=1)
        return rows[np.unique(pairs[:, 0] * len(self) + pairs[:, 1], return_index=True)[1]]

    def __len__(self) -> int:
        return len(self.features)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.features if isinstance(self.features, list) else as_tokens(self.features))

    def __repr__(self) -> str:
        return f"Network({len(self):,} nodes, {len(self.edges):,} edges)"


def _read_features(features: Any, name: str) -> Matrix | list[Any]:
    if isinstance(features, list | tuple) and all(map(_is_symbolic, features[:1])):
        return list(features)
    return as_matrix(features, name)


def _is_symbolic(token: Any) -> bool:
    """Whether a token is a word, a dict or a row of strings, and not a row of numbers."""
    if isinstance(token, list | tuple):
        return not token or isinstance(token[0], str)
    return isinstance(token, str | Mapping)


def _read_edges(edges: Any, nodes: int) -> Array:
    if is_sparse(edges):
        if edges.shape != (nodes, nodes):
            raise DataError(f"the adjacency matrix of {nodes} nodes cannot have the shape {edges.shape}")
        edges = np.transpose(edges.nonzero())
    try:
        pairs = np.asarray(edges if hasattr(edges, "shape") else list(edges))
    except (TypeError, ValueError):
        raise DataError(f"edges must be pairs of node numbers, not {edges!r:.40}") from None
    if not pairs.size:
        return np.empty((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        hint = "; transpose it" if pairs.ndim == 2 and len(pairs) == 2 else ""
        hint = hint or "; for a dense adjacency matrix, pass np.argwhere(matrix)" * (pairs.shape == (nodes, nodes))
        raise DataError(f"edges must have the shape (edges, 2), not {pairs.shape}{hint}")
    if pairs.dtype.kind not in "iu":
        raise DataError(f"edges must hold node numbers as integers, not {pairs.dtype}")
    if (edge := first_true((pairs < 0) | (pairs >= nodes))) is not None:
        raise DataError(f"edge {edge} is {pairs[edge].tolist()}, but the nodes run from 0 to {nodes - 1}")
    return pairs.astype(np.int64)
