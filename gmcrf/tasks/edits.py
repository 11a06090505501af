"""Tree edits: a label for each node says what becomes of it in an output tree. docs/edits.md is the guide."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gmcrf.data.trees import Tree
from gmcrf.errors import DataError
from gmcrf.features.labels import forbid_if
from gmcrf.features.trees import depth, position
from gmcrf.io.markup.outline import plain_text
from gmcrf.structures.cliques import Cliques, Nodes
from gmcrf.structures.graph.templates import ParentChild, Siblings

if TYPE_CHECKING:
    from lxml.etree import _Element

__all__ = ["DROP", "Part", "Schema", "inside", "joining"]

DROP = "drop"


def inside(name: str) -> str:
    """The label that deletes a node within the element `name`, and keeps its children."""
    return f"in:{name}"


def joining(name: str) -> str:
    """The label that adds a node's children to the element `name` that its left sibling began or joined."""
    return f"join:{name}"


@dataclass
class Part:
    """An element of the output. A field has the input's `nodes` that it is made of, and others have `children`."""

    name: str
    nodes: list[int] = field(default_factory=list)
    children: list["Part"] = field(default_factory=list)

    def all(self, name: str) -> Iterator["Part"]:
        """The children of this name."""
        return (child for child in self.children if child.name == name)


class Schema:
    """The shape of the output tree, and so the labels that an input's nodes may have.

    An element without an entry is a field, which holds text. All the nodes that get a field's name within one parent
    are joined, in order. The root's name also serves for the nodes that are deleted between it and its children.

    Args:
        elements: For each element that has children, their names. The first is the root.
    """

    def __init__(self, elements: Mapping[str, Iterable[str]]) -> None:
        self.elements = {
            name: (children,) if isinstance(children, str) else tuple(children) for name, children in elements.items()
        }
        if not self.elements:
            raise ValueError("a schema needs a root element")
        self.root, *records = self.elements
        names = list(dict.fromkeys(name for children in self.elements.values() for name in children))
        for name in (self.root, *names):
            if name == DROP or ":" in name:
                raise ValueError(f"{name!r} cannot be the name of an element")
        if self.root in names or set(records) - set(names):
            raise ValueError(f"every element but the first, {self.root!r}, must be some element's child")
        self.fields = [name for name in names if name not in self.elements]
        self._inside = {self.root: self.root} | {name: inside(name) for name in records}
        self._joins = {joining(name): name for name in records}
        self._below = {DROP: {DROP}} | {name: {DROP, name} for name in self.fields}
        for name, children in self.elements.items():
            below = {DROP, self._inside[name], *children, *(joining(child) for child in children if child in records)}
            self._below |= dict.fromkeys([name] if name == self.root else [name, inside(name), joining(name)], below)
        self.labels = list(self._below)

    def _bad_child(self, parent: str, child: str) -> bool:
        return child not in self._below.get(parent, ())

    def _bad_sibling(self, left: str, right: str) -> bool:
        return right in self._joins and left not in (right, self._joins[right])

    def constraints(self, labels: Collection[str] | None = None) -> list[Cliques]:
        """Make templates without weights that allow only well-formed labellings.

        Args:
            labels: The labels that occur in training, if not all of the schema's do.

        Returns:
            Templates to add to a CRF's own.
        """
        used = [label for label in self.labels if labels is None or label in labels]
        at_root = [label for label in used if label not in (self.root, DROP)]
        joins = [label for label in used if label in self._joins]
        rules = [
            forbid_if(test, forbidden, values="0")
            for test, forbidden in ((depth, at_root), (position, joins))
            if forbidden
        ]
        runs = [Siblings(bias=False, forbid=self._bad_sibling)] if joins else []
        return [Nodes(rules), ParentChild(bias=False, forbid=self._bad_child), *runs]

    def run(self, tree: Tree, labels: Sequence[str]) -> Part:
        """Apply the edits that the labels stand for.

        Args:
            tree: The input. Its parents must come before their children, as in document order.
            labels: One for each node.

        Returns:
            The root of the output tree.

        Raises:
            DataError: If the labelling is not well formed.
        """
        parents = tree.parents.tolist()
        if len(labels) != len(parents):
            raise DataError(f"there are {len(parents)} nodes, but {len(labels)} labels")
        root = Part(self.root)
        homes: dict[int, Part] = {-1: root}  # where each node's children go
        eldest: dict[int, int] = {}  # each parent's latest child
        fields: dict[tuple[int, str], Part] = {}
        for node, (parent, label) in enumerate(zip(parents, labels)):
            left, eldest[parent] = eldest.get(parent), node
            if parent >= node:
                raise DataError(f"node {node} comes before its parent")
            if self._bad_child(labels[parent], label) if parent >= 0 else label not in (self.root, DROP):
                place = f"below {labels[parent]!r}" if parent >= 0 else "at the root"
                raise DataError(f"node {node}: the label {label!r} cannot stand {place}")
            if self._bad_sibling(DROP if left is None else labels[left], label):
                raise DataError(f"node {node}: {label!r} must follow a sibling that is {self._joins[label]!r}")
            if label == DROP:
                continue
            part = home = homes[parent]
            if label in self._joins and left is not None:
                part = homes[left]
            elif label in self.fields:
                if home.name != label and (part := fields.setdefault((id(home), label), Part(label))).nodes == []:
                    home.children.append(part)
            elif label != self._inside[home.name]:
                home.children.append(part := Part(label))
            part.nodes.append(node)
            homes[node] = part
        return root

    def xml(self, tree: Tree, labels: Sequence[str], text: str = "text") -> "_Element":
        """Apply the edits, and give the output as XML.

        They are joined by spaces, except before a node whose value in the column "gap", if there is one, is 0.

        Args:
            tree: The input, as for `run`.
            labels: One for each node.
            text: The column that holds the nodes' texts. A field's are joined by spaces, except before a node whose
                value in the column "gap", if there is one, is 0.

        Returns:
            The root, as an lxml element.
        """
        from lxml import etree

        if text not in tree.columns:
            raise DataError(f"the tree has no column {text!r}; its columns are {', '.join(tree.columns)}")
        texts, gaps = tree.columns[text], tree.columns.get("gap")
        root = etree.Element(self.root)
        waiting = [(self.run(tree, labels), root)]
        while waiting:
            part, element = waiting.pop()
            if part.name in self.fields:
                pieces = (" " * (gaps is None or bool(gaps[n])) + str(texts[n]) for n in part.nodes if texts[n])
                element.text = plain_text("".join(pieces))
            waiting += [(child, etree.SubElement(element, child.name)) for child in part.children]
        return root
