"""Trees as inputs: one at a time, and packed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from gmcrf._kernels import packing, tree_arrays
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError

STEPS = ("left", "right", "first_child", "last_child", "parent", "head", "focus")


class Tree(Sequence[dict[str, Any]]):
    """A sequence of nodes, each a dict of its columns. Labels and predictions follow the same order.

    Args:
        parents: Each node's parent, and -1 or None for the root. Siblings are ordered by their numbers.
        columns: For each name, a value per node, which may be None. `word` reads the column "word".
        heads: Each node's head word, as a node. By default a node is its own.
        focus: The node that paths lead to, such as a predicate. By default it is the root.
        kept: A mask of the nodes that get labels, if not all do. Features still see the whole tree.
        objects: What each node was read from, such as the lxml nodes that XPath features need.
    """

    def __init__(
        self,
        parents: Iterable[int | None],
        columns: Mapping[str, Sequence[Any]],
        *,
        heads: Sequence[int] | None = None,
        focus: int | None = None,
        kept: Sequence[bool] | None = None,
        objects: Sequence[Any] | None = None,
        place: str = "",
    ) -> None:
        self.parents = np.asarray(
            parents if isinstance(parents, np.ndarray) else [-1 if p is None else p for p in parents]
        )
        self.columns, self.heads, self.focus, self.objects, self.place = dict(columns), heads, focus, objects, place
        self.kept = None if kept is None else np.asarray(kept, bool)
        prefix, size = f"{place}: " * bool(place), len(self.parents)
        if self.parents.ndim != 1 or (size and self.parents.dtype.kind not in "iu"):
            raise DataError(f"{prefix}parents must be a list of integers")
        for name, column in self.columns.items():
            if not hasattr(column, "__len__"):
                raise DataError(
                    f"{prefix}the column {name!r} must be a list with a value for each node, not {column!r:.40}"
                )
        for name, values in {**self.columns, "heads": heads, "kept": kept, "objects": objects}.items():
            if values is not None and len(values) != size:
                raise DataError(f"{prefix}the tree has {size} nodes, but {name} has {len(values)} values")

    @classmethod
    def from_words(
        cls,
        words: Sequence[str],
        tags: Sequence[str],
        heads: Sequence[int],
        relations: Sequence[str],
        **more: Sequence[Any],
    ) -> Self:
        """A dependency tree. Heads count from 1, and 0 is the root's, as in CoNLL-U."""
        for number, head in enumerate(heads := list(heads), 1):
            if not isinstance(head, int | np.integer):
                raise DataError(f"word {number} has the head {head!r}, but heads must be integers")
            if not 0 <= head <= len(heads):
                raise DataError(
                    f"word {number} has the head {head}, but heads run from 1 to {len(heads)}, or are 0 for the root"
                )
        return cls([int(head) - 1 for head in heads], {"word": words, "tag": tags, "relation": relations, **more})

    @classmethod
    def from_networkx(cls, graph: Any, root: Any = None) -> Self:
        """From a directed tree, or an undirected one and its root. Node attributes become columns."""
        import networkx

        if not len(graph) or not networkx.is_tree(graph) or (root is None and not graph.is_directed()):
            raise DataError("the graph must be a tree, and an undirected one needs its root")
        if root is None and not networkx.is_arborescence(graph):
            raise DataError("the tree has several roots; its edges must point from parent to child")
        if root is not None and root not in graph:
            raise DataError(f"the root {root!r} is not a node of the graph")
        number = {node: n for n, node in enumerate(graph)}
        edges = graph.edges if root is None else networkx.bfs_edges(graph.to_undirected(as_view=True), root)
        parent = {child: number[source] for source, child in edges}
        nodes = [attributes for _, attributes in graph.nodes(data=True)]
        names = dict.fromkeys(name for attributes in nodes for name in attributes)
        columns = {name: [attributes.get(name) for attributes in nodes] for name in names}
        return cls([parent.get(node) for node in graph], columns, objects=list(graph))

    @cached_property
    def _labelled(self) -> Sequence[int]:
        return range(len(self.parents)) if self.kept is None else np.flatnonzero(self.kept).tolist()

    def __len__(self) -> int:
        return len(self._labelled)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        return {name: values[self._labelled[index]] for name, values in self.columns.items()}

    def __repr__(self) -> str:
        return f"<Tree of {len(self.parents):,} nodes: {', '.join(self.columns)}>"


class Listed(Column):
    """A column whose values are lists or dicts of features."""


class WholeTrees:
    """Whole trees, end to end. Links hold packed node numbers, or -1.

    `focus` has an entry for each tree, and `places(i)` says where tree i came from.
    """

    def __init__(
        self,
        offsets: Offsets,
        parents: Array,
        columns: dict[str, Column],
        heads: Array | None = None,
        focus: Array | None = None,
        objects: list[Any] | None = None,
        places: Callable[[int], str] = "tree {}".format,
    ) -> None:
        self.offsets, self.parents, self.columns, self.objects, self.places = offsets, parents, columns, objects, places
        self.heads, self.focus, self.size = heads, focus, len(parents)

    @cached_property
    def tree_of(self) -> Array:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @cached_property
    def depths(self) -> Array:
        return tree_arrays.above(self.parents, np.ones(self.size, bool))[0]

    @cached_property
    def links(self) -> dict[str, Array]:
        """Where each of STEPS leads from each node. An extra entry at the end leads from -1 to -1."""
        roots = np.zeros(len(self.offsets) - 1, np.int32)
        roots[self.tree_of[self.parents < 0]] = np.flatnonzero(self.parents < 0)
        heads = np.arange(self.size) if self.heads is None else self.heads
        focus = (roots if self.focus is None else np.where(self.focus < 0, roots, self.focus))[self.tree_of]
        links = np.full((len(STEPS), self.size + 1), -1, np.int32)
        links[:, :-1] = *tree_arrays.relatives(self.parents), self.parents, heads, focus
        return dict(zip(STEPS, links))

    def column(self, key: int | str) -> Column:
        name = "word" if key == 0 else key
        if name not in self.columns:
            if not self.size:
                return Column([], np.empty(0, np.int32))
            raise DataError(
                f"{self.places(0)}: a feature reads {name!r}, but the columns are {', '.join(self.columns)}"
            )
        if isinstance(self.columns[name], Listed):
            raise DataError(f"{self.places(0)}: the column {name!r} holds lists or dicts, which only `given` reads")
        return self.columns[name]

    def checked(self) -> Self:
        """Refuses a tree with a cycle or with several roots. Links must already lie within their trees."""
        for node in np.flatnonzero(self.depths < 0):
            tree = self.tree_of[node]
            raise DataError(f"{self.places(tree)}: node {node - self.offsets[tree]} is on or below a cycle of parents")
        roots = np.bincount(self.tree_of[self.parents < 0])
        for tree in np.flatnonzero(roots > 1):
            raise DataError(f"{self.places(int(tree))}: the tree has {roots[tree]} roots")
        return self

    def take(self, trees: Array, focus: Array | None = None) -> tuple[Self, Array]:
        """These trees, which may repeat, and the old number of each new node. `focus` is in old numbers."""
        offsets = offsets_from(self.offsets[trees + 1] - self.offsets[trees])
        by_tree = self.offsets[trees] - offsets[:-1]
        shifts = np.repeat(by_tree, np.diff(offsets))
        old = np.arange(offsets[-1]) + shifts

        def moved(links: Array, by: Array) -> Array:
            return np.where(links < 0, -1, links - by).astype(np.int32)

        focus = self.focus[trees] if focus is None and self.focus is not None else focus
        return type(self)(
            offsets,
            moved(self.parents[old], shifts),
            {name: column._replace(codes=column.codes[old]) for name, column in self.columns.items()},
            None if self.heads is None else moved(self.heads[old], shifts),
            None if focus is None else moved(focus, by_tree),
            None if self.objects is None else packing.take(self.objects, old.astype(np.int32)),
            lambda tree: self.places(trees[tree]),
        ), old


class Trees(Sequences):
    """Trees as a batch. Its tokens are the `kept` nodes, each attached to its nearest kept ancestor."""

    def __init__(self, nodes: WholeTrees, kept: Array | None = None, first: int = 0) -> None:
        self.nodes, self.first = nodes, first
        self._mask = np.ones(nodes.size, bool) if kept is None else kept
        self.kept = np.flatnonzero(self._mask)  # the node of each token
        self.offsets = self.sentences = self.kept.searchsorted(nodes.offsets).astype(np.int64)
        self.size = len(self.kept)

    @classmethod
    def of(cls, trees: Sequence[Any]) -> Self:
        for number, tree in enumerate(trees):
            if not isinstance(tree, Tree):
                raise DataError(f"input {number} is {tree!r:.40}, but the first is a Tree")
        offsets = offsets_from(len(tree.parents) for tree in trees)

        def places(tree: int) -> str:
            return trees[tree].place or f"tree {tree}"

        def links(name: str, per_tree: list[Any]) -> Array:
            counts = list(map(len, per_tree))
            local, owners = (
                np.concatenate([[], *per_tree]).astype(np.int64),
                np.repeat(np.arange(len(per_tree)), counts),
            )
            for i in np.flatnonzero((local < -1) | (local >= np.diff(offsets)[owners])):
                raise DataError(f"{places(owners[i])}: the {name} {local[i]} is not one of its nodes")
            return np.where(local < 0, -1, local + offsets[owners]).astype(np.int32)

        def joined(parts: Iterable[Sequence[Any] | None]) -> list[Any]:
            filled = ([None] * len(tree.parents) if part is None else part for tree, part in zip(trees, parts))
            return list(chain.from_iterable(filled))

        names = dict.fromkeys(name for tree in trees for name in tree.columns)
        columns = {name: _packed(joined(tree.columns.get(name) for tree in trees), name) for name in names}
        nodes = WholeTrees(
            offsets,
            links("parent", [tree.parents for tree in trees]),
            columns,
            links("head", [np.arange(len(tree.parents)) if tree.heads is None else tree.heads for tree in trees]),
            links("focus", [[-1 if tree.focus is None else tree.focus] for tree in trees]),
            joined(tree.objects for tree in trees),
            places,
        )
        masks = [np.ones(len(tree.parents), bool) if tree.kept is None else tree.kept for tree in trees]
        return cls(nodes.checked(), np.concatenate([np.empty(0, bool), *masks]))

    @cached_property
    def parents(self) -> Array:
        """Of each token, as a token."""
        if self.size == self.nodes.size:
            return self.nodes.parents
        nearest = tree_arrays.above(self.nodes.parents, self._mask)[1][self.kept]
        return np.where(nearest < 0, -1, np.cumsum(self._mask)[nearest] - 1).astype(np.int32)

    @cached_property
    def left(self) -> Array:
        """Each token's previous sibling, or -1."""
        return tree_arrays.relatives(self.parents)[0]

    @cached_property
    def tokens(self) -> list[Any]:  # type: ignore[override]
        names = list(self.nodes.columns)
        values = (
            zip(*(self.at_tokens(self.nodes.columns[name]).values() for name in names)) if names else [()] * self.size
        )
        return [dict(zip(names, row)) for row in values]

    def column(self, key: int | str) -> Column:
        return self.at_tokens(self.nodes.column(key))

    def at_tokens(self, column: Column) -> Column:
        return column if self.size == self.nodes.size else Column(column.types, column.codes[self.kept])

    def whole(self) -> "Trees":
        """The same trees with every node as a token."""
        return self if self.size == self.nodes.size else Trees(self.nodes, first=self.first)

    def take(self, trees: Array) -> Self:
        """These trees, which may repeat."""
        nodes, old = self.nodes.take(trees)
        return type(self)(nodes, self._mask[old])

    def part(self, begin: int, end: int) -> Self:
        part = self.take(np.arange(begin, end))
        part.first, part.layout = self.first + begin, self.layout
        return part

    def place(self, token: int) -> str:
        node = self.kept[token]
        tree = self.nodes.tree_of[node]
        return f"{self.nodes.places(tree)}, node {node - self.nodes.offsets[tree]}"

    def _sequence(self, i: int) -> Tree:
        nodes, old = self.nodes.take(np.array([i]))
        return Tree(
            nodes.parents,
            {name: column.values() for name, column in nodes.columns.items()},
            heads=None if nodes.heads is None else nodes.heads.tolist(),
            focus=None if nodes.focus is None or nodes.focus[0] < 0 else int(nodes.focus[0]),
            kept=None if self.size == self.nodes.size else self._mask[old].tolist(),
            objects=nodes.objects,
            place=nodes.places(0),
        )


def _packed(values: list[Any], name: str) -> Column:
    if any(issubclass(kind, list | tuple | set | frozenset | dict) for kind in set(map(type, values))):
        return Listed(values, np.arange(len(values), dtype=np.int32))
    return Column(*packing.field(values, 0, f"column {name}, node {{}}".format))


def as_trees(batch: Sequences, needed_by: str) -> Trees:
    if isinstance(batch, Trees):
        return batch
    if batch.size:
        raise DataError(f"{needed_by} needs inputs that are trees; see gmcrf.Tree")
    return Trees(WholeTrees(batch.offsets, np.empty(0, np.int32), {}))
