"""What a reader sees of an HTML page, as a small tree whose leaves are texts and link addresses."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from gmcrf.data.trees import Tree
from gmcrf.errors import DataError
from gmcrf.io.files import Source, name_of, open_source

LARGEST_PAGE = 32_000_000  # bytes

TEXT, HREF, STAMP, CAPTION = "#text", "@href", "@datetime", "@title"
HOLDER = "#holder"
GLUED, SPACED, BROKEN = range(3)  # what stands before a text: nothing, white space, or the edge of a block
HEADINGS = frozenset(["h1", "h2", "h3", "h4", "h5", "h6"])

_UNSEEN = {"head", "title", "script", "style", "svg", "template", "select", "textarea", "iframe", "rt", "rp"}
_INLINE = {"a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "del", "dfn", "em", "font", "i", "img"}
_INLINE |= {"ins", "kbd", "mark", "nobr", "q", "ruby", "s", "samp", "small", "span", "strike", "strong", "sub", "sup"}
_INLINE |= {"time", "tt", "u", "var", "wbr"}
_STAMPS = ("datetime", "data-datetime", "data-date", "data-time", "data-timestamp", "content", "title")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d|1\d{9}(\d{3})?$")
_NOT_XML = re.compile("[\x00-\x08\x0e-\x1b\ud800-\udfff\ufffe\uffff]")  # the other controls count as white space


def plain_text(text: str) -> str:
    """Collapse white space, and remove the characters that XML forbids."""
    return " ".join(_NOT_XML.sub("", text).split())


class Node:
    """An element with several children, or a leaf.

    name      The element's tag, or one of TEXT, HREF, STAMP (a date in an attribute), CAPTION (a link's title, where
              its text is missing or cut short) and HOLDER.
    elements  The lxml elements that hold just this node, outermost first.
    end       Nodes are numbered in document order, and this node's subtree is `number` up to `end`.
    size      Characters of text in the subtree, of which `linked` lie in links.
    """

    __slots__ = (
        *("children", "elements", "end", "gap", "leads", "linked", "name"),
        *("number", "parent", "pictured", "size", "text"),
    )

    def __init__(self, name: str, text: str = "", gap: int = BROKEN) -> None:
        self.name, self.text, self.gap = name, text, gap
        self.children: list[Node] = []
        self.elements: tuple[Any, ...] = ()
        self.number = self.end = self.linked = 0
        self.parent = -1
        self.size = len(text) if name == TEXT else 0
        self.pictured = False
        self.leads = name == HREF  # whether it has a link or a heading, and so could lead a record

    def __contains__(self, other: "Node") -> bool:
        return self.number <= other.number < self.end

    def adopt(self, children: list["Node"]) -> "Node":
        self.children = children
        for child in children:
            self.size += child.size
            self.linked += child.linked
            self.leads |= child.leads
            self.pictured |= child.pictured
        return self


class Outline:
    """What a reader sees of one HTML page, as a tree whose leaves are texts and link addresses.

    Scripts, styles and empty elements are left out, and an element with one child is merged with it. Among siblings
    that may be a flat run of records, each leaf gets a HOLDER above it: one label for the run, and one for the field.

    Args:
        page: The HTML as bytes or text, or a `pathlib.Path` or binary file that holds it.
        encoding: Overrides the one that the page declares.
        name: What messages call the page.
    """

    def __init__(self, page: bytes | str | Source, *, encoding: str | None = None, name: str | None = None) -> None:
        from gmcrf.io.markup.parsing import parse

        self.name = name or ("<page>" if isinstance(page, bytes | str) else name_of(page))
        self._markup, self.root = parse(_read_within_limit(page, self.name), self.name, encoding, html=True)
        self.nodes = _number_nodes(self._condense())

    def _condense(self) -> Node:
        from lxml import etree

        from gmcrf.io.markup.parsing import DEEPEST, too_deep

        outer: list[tuple[list[Node], int]] = []  # per open element: its elder siblings, and the pictures before it
        children: list[Node] = []
        gap, pictures = BROKEN, 0
        walk: Any = etree.iterwalk(self.root, ("start", "end", "comment", "pi"))
        for event, element in walk:
            tag = element.tag
            if event == "start":
                if len(outer) == DEEPEST:
                    raise too_deep(self._markup, element.sourceline)
                outer.append((children, pictures))
                children, text = [], element.text
                if tag in _UNSEEN:
                    walk.skip_subtree()
                    continue
                if tag == "pre" and element.find(".//a") is None:  # highlighting would make a node of each token
                    text = "".join(element.itertext())
                    walk.skip_subtree()
                pictures += tag == "img"
            else:
                if event == "end":
                    inner, (children, before) = children, outer.pop()
                    if tag not in _UNSEEN and (node := _element_node(element, inner)):
                        node.pictured |= pictures > before
                        children.append(node)
                text = element.tail
            if tag not in _INLINE and tag not in _UNSEEN and isinstance(tag, str):
                gap = BROKEN
            if text:
                if not text.isspace() and (words := plain_text(text)):
                    children.append(Node(TEXT, words, gap or int(text[0].isspace())))
                    gap = GLUED
                gap = gap or int(text[-1].isspace())
        return Node("#page").adopt(children)

    @cached_property
    def tree(self) -> Tree:
        """The outline as a `Tree`, with the columns "name", "text" and "gap"."""
        columns = {key: [getattr(node, key) for node in self.nodes] for key in ("name", "text", "gap")}
        return Tree([node.parent for node in self.nodes], columns, objects=self.nodes, place=self.name)

    def texts(self, node: Node) -> list[Node]:
        """List the text leaves at or below a node, in document order."""
        return [leaf for leaf in self.nodes[node.number : node.end] if leaf.name == TEXT]

    def ancestors(self, node: Node) -> Iterator[Node]:
        """Yield a node's ancestors, nearest first."""
        while node.parent >= 0:
            node = self.nodes[node.parent]
            yield node

    def around(self, *nodes: Node) -> Node:
        """Find the lowest node whose subtree has all of these."""
        lowest = nodes[0]
        for node in nodes:
            while node not in lowest:
                lowest = self.nodes[lowest.parent]
        return lowest


def join_texts(leaves: Iterable[Node]) -> str:
    """Join the leaves' texts, with a space wherever the page has a gap."""
    return "".join([" " + leaf.text if leaf.gap else leaf.text for leaf in leaves]).lstrip(" ")


def _read_within_limit(page: bytes | str | Source, name: str) -> bytes | str:
    if isinstance(page, str) and re.fullmatch(r"[^<>\n]*\.x?html?(\.\w{2,3})?|https?://\S*", page):
        raise DataError(f"{page!r:.80} is not HTML; give the page itself, or a pathlib.Path")
    if not isinstance(page, bytes | str):
        with open_source(page) as stream:
            page = stream.read(LARGEST_PAGE + 1)
    if len(page) > LARGEST_PAGE:
        raise DataError(f"{name}: the page is larger than the limit of {LARGEST_PAGE // 10**6} MB")
    return page


def _element_node(element: Any, children: list[Node]) -> Node | None:
    """Make an element's node: none if it is empty, and its child's if it has only one."""
    tag = element.tag
    if keys := element.keys():
        children = _attribute_leaves(element, keys, children) + children
    if not children:
        return None
    if len(children) > 1 and sum(child.leads for child in children) > 1:
        children = [
            child if child.children or (tag == "a" and not child.elements) else _wrap_in_holder(child)
            for child in children
        ]
    node = children[0] if len(children) == 1 else Node(tag).adopt(children)
    node.elements = (element, *node.elements)
    node.leads |= tag in HEADINGS
    if tag == "a" and "href" in keys:
        node.linked = node.size
    return node


def _wrap_in_holder(leaf: Node) -> Node:
    holder = Node(HOLDER).adopt([leaf])
    holder.elements, leaf.elements = leaf.elements, ()
    return holder


def _attribute_leaves(element: Any, keys: list[str], children: list[Node]) -> list[Node]:
    leaves = []
    if element.tag == "a" and "href" in keys:
        leaves.append(Node(HREF, _NOT_XML.sub("", element.get("href")).strip()))
        if not any(child.size for child in children) or children[-1].text.endswith(("…", "...")):
            picture = element.find("img")
            caption = element.get("title") or element.get("aria-label") or (picture is not None and picture.get("alt"))
            if caption := plain_text(caption or ""):
                leaves.append(Node(CAPTION, caption))
    if keys != ["class"]:
        stamp = next((value for key in _STAMPS if key in keys and _STAMP.match(value := element.get(key))), None)
        if stamp is not None:
            leaves.append(Node(STAMP, plain_text(stamp)))
    return leaves


def _number_nodes(root: Node) -> list[Node]:
    """List the nodes in document order, and set their `number`, `parent` and `end`."""
    nodes: list[Node] = []
    waiting = [root]
    while waiting:
        node = waiting.pop()
        node.number = len(nodes)
        nodes.append(node)
        for child in reversed(node.children):
            child.parent = node.number
            waiting.append(child)
    for node in reversed(nodes):
        node.end = node.children[-1].end if node.children else node.number + 1
    return nodes
