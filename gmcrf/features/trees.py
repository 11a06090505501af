"""Features that move about a tree. They see every node, also those that get no label.

parent(tag), head(word.lower()), left(head(word))    a field at another node
children(tag), descendants(word), ancestors(tag)     one attribute for each of several nodes
path(tag)                                            the fields on the way to the tree's focus
"""

from dataclasses import dataclass, replace

import numpy as np

from gmcrf._kernels import tree_arrays
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Column, Sequences
from gmcrf.data.trees import WholeTrees, as_trees
from gmcrf.features.fields import Feature, Field, positive
from gmcrf.features.transforms import NOWHERE

LONGEST_PATH = 12  # steps, by default
LARGEST_COUNT = 20  # greater depths, positions and numbers of children count as this


@dataclass(frozen=True)
class Step:
    """A column at the node that some steps lead to."""

    steps: tuple[str, ...]
    field: Field

    @property
    def name(self) -> str:
        return "".join(f"{step}(" for step in self.steps) + repr(self.field) + ")" * len(self.steps)

    def column(self, batch: Sequences) -> Column:
        trees = as_trees(batch, self.name)
        types, codes = self.field.read(trees.whole())
        nodes = trees.kept
        for step in self.steps:
            nodes = trees.nodes.links[step][nodes]
        used, step_codes = np.unique(np.append(codes, np.int64(len(types)))[nodes], return_inverse=True)
        return Column(
            [types[code] if code < len(types) else NOWHERE for code in used.tolist()], step_codes.astype(np.int32)
        )


def _require_plain(taker: str, field: Field) -> Field:
    if not isinstance(field, Field) or field.offset or field.mention:
        raise TypeError(f"{taker} takes one field without an offset, not {field!r}")
    return field


def _step(step: str, field: Field) -> Field:
    """Move a field by one step. Its transforms stay outside, where they run once per type."""
    source = _require_plain(step, field).source
    moved = replace(source, steps=(step, *source.steps)) if isinstance(source, Step) else Step((step,), Field(source))
    return replace(field, source=moved)


def parent(field: Field) -> Field:
    """Read a field at the node's parent."""
    return _step("parent", field)


def left(field: Field) -> Field:
    """Read a field at the node's previous sibling."""
    return _step("left", field)


def right(field: Field) -> Field:
    """Read a field at the node's next sibling."""
    return _step("right", field)


def first_child(field: Field) -> Field:
    """Read a field at the node's first child."""
    return _step("first_child", field)


def last_child(field: Field) -> Field:
    """Read a field at the node's last child."""
    return _step("last_child", field)


def head(field: Field) -> Field:
    """Read a field at the node's head word."""
    return _step("head", field)


def focus(field: Field) -> Field:
    """Read a field at the tree's focus, such as its predicate."""
    return _step("focus", field)


@dataclass(frozen=True)
class Measure:
    """A small count that the shape of the tree gives each node."""

    name: str

    def column(self, batch: Sequences) -> Column:
        trees = as_trees(batch, self.name)
        nodes = trees.nodes
        if self.name == "depth":
            counts = nodes.depths
        elif self.name == "child_count":
            counts = np.bincount(nodes.parents + 1, minlength=nodes.size + 1)[1:]
        else:
            counts = tree_arrays.above(nodes.links["left"][:-1], np.ones(nodes.size, bool))[0]
        return Column(_COUNTS, np.minimum(counts[trees.kept], LARGEST_COUNT).astype(np.int32))


_COUNTS = [str(count) for count in range(LARGEST_COUNT + 1)]
depth = Field(Measure("depth"))
"""The number of the node's ancestors, up to 20."""
child_count = Field(Measure("child_count"))
"""The number of its children, up to 20."""
position = Field(Measure("position"))
"""The number of siblings before it, up to 20."""


@dataclass(frozen=True)
class Path:
    """The values from a node up to its common ancestor with the focus, and down to the focus: `NP^S_VP_VB`."""

    field: Field
    longest: int

    @property
    def name(self) -> str:
        return f"path({self.field!r})" if self.longest == LONGEST_PATH else f"path({self.field!r}, {self.longest})"

    def column(self, batch: Sequences) -> Column:
        trees = as_trees(batch, self.name)
        nodes, values = trees.nodes, self.field.distinct(trees.whole())
        texts = ["" if text is None else text for text in values.types]
        towards, over_focus = _towards_focus(nodes)
        # Paths grow outwards from the focus, each a value and a turn before a shorter one.
        paths, codes = ["far"], np.zeros(nodes.size, np.int64)
        ring = np.flatnonzero(towards == -1)
        for length in range(self.longest + 1):
            keys = (codes[towards[ring]] * len(texts) + values.codes[ring]) * 2 + over_focus[ring]
            distinct, path_of = np.unique(keys, return_inverse=True)
            shorter, value = np.divmod(distinct // 2, len(texts))
            start = len(paths)
            for s, v, down in zip(shorter.tolist(), value.tolist(), (distinct % 2).tolist()):
                paths.append(f"{texts[v]}{'^_'[down]}{paths[s]}" if length else texts[v])
            codes[ring] = start + path_of
            ring = np.flatnonzero((codes == 0) & (codes[towards] >= start))
        return Column(paths, codes[trees.kept].astype(np.int32))


def _towards_focus(nodes: WholeTrees) -> tuple[Array, Array]:
    """(the next node on the way to the focus, -1 there; whether that step is down)."""
    parents = nodes.links["parent"]
    towards, over_focus = parents[:-1].copy(), np.zeros(nodes.size, bool)
    below = np.unique(nodes.links["focus"][:-1])
    towards[below] = -1
    while len(below := below[parents[below] >= 0]):
        towards[parents[below]], over_focus[parents[below]] = below, True
        below = parents[below]
    return towards, over_focus


def path(field: Field, longest: int = LONGEST_PATH) -> Field:
    """Join a field's values on the way from the node to the focus, by default the root: `NP^S_VP_VB`.

    Args:
        field: What is read at each node of the path.
        longest: The most steps. A longer path has the value `far`.
    """
    return Field(Path(_require_plain("path", field), positive(longest)), member=field.member)


@dataclass(frozen=True, repr=False)
class Each(Feature):
    """A field at each of a node's nearest ancestors, of its children, or of its descendants."""

    field: Field
    up: int  # how many ancestors; 0 for the children; if negative, how many levels of descendants

    def attributes(self, batch: Sequences, tokens: Array) -> tuple[Array, Column]:
        """(each token's share of the values, the values)."""
        trees = as_trees(batch, repr(self))
        nodes, parents = trees.kept[tokens], trees.nodes.links["parent"]
        if self.up > 0:
            rungs = [nodes := parents[nodes] for _ in range(self.up)]
            related = np.stack(rungs, axis=1)
            starts, related = offsets_from((related >= 0).sum(axis=1)), related[related >= 0]
        else:
            uppers, lowers = _with_ancestors(parents, -self.up or 1)
            order = lowers[np.argsort(uppers, kind="stable")]
            bounds = offsets_from(np.bincount(uppers, minlength=trees.nodes.size))
            begins, ends = bounds[nodes], bounds[nodes + 1]
            starts = offsets_from(ends - begins)
            related = order[np.arange(starts[-1]) + np.repeat(begins - starts[:-1], ends - begins)]
        types, codes = self.field.distinct(trees.whole())
        return starts, Column(types, codes[related])

    def __repr__(self) -> str:
        name = "ancestors" if self.up > 0 else "descendants"
        return f"{name}({self.field!r}, {abs(self.up)})" if self.up else f"children({self.field!r})"


def _with_ancestors(parents: Array, levels: int) -> tuple[Array, Array]:
    """(ancestor, node) for each two that are at most `levels` apart."""
    uppers = lowers = np.arange(len(parents) - 1)
    pairs = []
    for _ in range(levels):
        stays = parents[uppers] >= 0
        uppers, lowers = parents[uppers[stays]], lowers[stays]
        pairs.append([uppers, lowers])
    uppers, lowers = np.concatenate(pairs, axis=1)
    return uppers, lowers


def children(field: Field) -> Each:
    """Make a feature of a field's value at each of the node's children."""
    return Each(_require_plain("children", field), 0)


def ancestors(field: Field, nearest: int = 8) -> Each:
    """Make a feature of a field's value at each of the node's `nearest` ancestors."""
    return Each(_require_plain("ancestors", field), positive(nearest))


def descendants(field: Field, levels: int = 8) -> Each:
    """Make a feature of a field's value at each node up to `levels` below."""
    return Each(_require_plain("descendants", field), -positive(levels))
