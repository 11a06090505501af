"""XML and HTML documents as trees of elements, attributes and texts, with labels held in attributes.

With the label attribute `slot`, an element's label is in `slot`, that of its attribute `href` in `slot_href`, and
those of its texts in `slotL`, with spaces between. Odd characters in a name are escaped: `x:y` has `slot_x.3a.y`.
"""

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from gmcrf.data.trees import Tree
from gmcrf.errors import DataError
from gmcrf.io.compression import plain_name
from gmcrf.io.files import Source, name_of, read_bytes
from gmcrf.io.markup.attributes import MANY_ATTRIBUTES, attributes_of

NO_LABEL = "NOANN"  # XCRF's name for it
LONGEST_WORD = 200  # characters of a text or value in the column "word"
SUFFIXES = (".xml", ".xhtml", ".html", ".htm")
CONFIDENCE = "-confidence"  # after the label attribute's name

ATTRIBUTE, TEXT = "@*", "text()[normalize-space()]"  # from an element to these nodes, in XPath

_COLUMNS = ("name", "word", "class", "id")
_BLANK = " \t\r\n"
_ODD = re.compile(r"[^\w-]")
_HTML_LABEL_TAGS = ("option", "optgroup", "track")  # HTML gives their attribute `label` a meaning
_XHTML = "http://www.w3.org/1999/xhtml"


class Page:
    """One XML or HTML document as a tree. Its nodes are in document order; blank texts and comments are not nodes.

    Attributes:
        tree: Has the columns "name" (`td`, `@href` or `#text`), "word" (a text or value), "class" and "id". Its
            `objects` are lxml elements, and (element, ATTRIBUTE or TEXT, number) for the other nodes.
        root: The lxml tree that features see. It lacks the `label` and `hidden` attributes, and default namespaces.

    Args:
        data: The document, as bytes or text.
        label: The attribute that holds the labels.
        hidden: Other attributes that features must not see.
        encoding: Overrides the one that the document declares.
        html: Whether to parse as HTML. By default `name` and the document's start decide.
        name: What messages call the document.
    """

    def __init__(
        self,
        data: bytes | str,
        label: str = "label",
        hidden: Iterable[str] = (),
        *,
        encoding: str | None = None,
        html: bool | None = None,
        name: str = "<page>",
    ) -> None:
        from gmcrf.io.markup.parsing import parse

        if not re.fullmatch(r"[^\W\d][\w.-]*", label):
            raise DataError(f"{label!r} cannot be the name of the label attribute")
        self._markup, self.root = parse(data, name, encoding, html)
        self._fold_case = str.lower if self._markup.is_html else str  # HTML's names have no case
        self._label = self._fold_case(label)
        hidden = [self._fold_case(key) for key in ([hidden] if isinstance(hidden, str) else hidden)]
        self._hidden_values = self._hide({self._label, *hidden})
        self._protect(self._hidden_values)
        parents, *columns, objects = self._nodes()
        self.tree = Tree(
            parents, dict(zip(_COLUMNS, columns)), objects=_Objects(objects, self._markup, label, hidden), place=name
        )

    def _protect(self, attributes: Mapping[Any, Container[str]]) -> None:
        """Refuse to read or write these attributes of each element, if one is HTML's own."""
        if self._label != "label":
            return
        for element in self.root.iter(*(f"{{*}}{name}" for name in _HTML_LABEL_TAGS)):
            is_html = self._markup.is_html or self.root.tag == "html" or _XHTML in element.nsmap.values()
            if is_html and "label" in attributes.get(element, ()):
                raise DataError(
                    f"{self._markup.name}, line {element.sourceline}: in HTML, the attribute 'label' of "
                    f"<{element.tag.rpartition('}')[2]}> is part of the page; "
                    "keep the labels in another attribute, and train with --label to name it"
                )

    def _hide(self, names: set[str]) -> dict[Any, dict[str, str]]:
        """Take these attributes and their families out of the tree, and return each element's."""
        hidden = names | {self._fold_case(f"{name}L") for name in names}
        families = tuple(name + ending for name in names for ending in ("_", CONFIDENCE))
        keys = dict[Any, list[str]]()
        for element in self.root.iter("*"):
            for key in element.keys():  # noqa: SIM118 (an element iterates over its children)
                if key in hidden or key.startswith(families):
                    keys.setdefault(element, []).append(key)
        if not self._markup.is_html and max(map(len, keys.values()), default=0) > MANY_ATTRIBUTES:
            return self._parse_without(keys)
        return {element: {key: element.attrib.pop(key) for key in names} for element, names in keys.items()}

    def _parse_without(self, keys: dict[Any, list[str]]) -> dict[Any, dict[str, str]]:
        """Do the rest of `_hide` in linear time, by cutting the attributes out of the text."""
        from gmcrf.io.markup.parsing import root_of
        from gmcrf.io.markup.writing import with_attributes

        elements = list(self.root.iter("*"))
        text = with_attributes(self._markup, [dict.fromkeys(keys.get(element, ())) for element in elements])
        self.root = root_of(self._markup._replace(text=text.encode()))
        held = {}
        for old, new in zip(elements, self.root.iter("*"), strict=True):
            if old in keys:
                attributes = attributes_of(old)
                held[new] = {key: attributes[key] for key in keys[old]}
        return held

    def _nodes(self) -> list[list[Any]]:
        """The nodes' parents, each of their columns, and their objects."""
        from lxml import etree

        from gmcrf.io.markup.parsing import DEEPEST, too_deep

        cells: list[Any] = []  # node after node; a tuple for each would keep the garbage collector busy
        width = len(_COLUMNS) + 2
        is_xml = not self._markup.is_html
        parent, owner, texts = -1, None, 0  # the open element: its node, itself, and its texts so far
        outer: list[tuple[int, Any, int]] = []
        element: Any
        for event, element in etree.iterwalk(self.root, ("start", "end", "comment", "pi")):
            if event == "start":
                if len(outer) == DEEPEST:
                    raise too_deep(self._markup, element.sourceline)
                outer.append((parent, owner, texts))
                name, attributes = element.tag, attributes_of(element)
                if is_xml and name[0] == "{":
                    name = _element_name(element)
                cells += parent, name, None, attributes.get("class"), attributes.get("id"), element
                parent, owner, texts, text = len(cells) // width - 1, element, 0, element.text
                for number, (key, value) in enumerate(attributes.items()):
                    name = _attribute_name(key, element) if is_xml and key[0] == "{" else key
                    cells += parent, "@" + name, value[:LONGEST_WORD], None, None, (owner, ATTRIBUTE, number)
            else:
                if event == "end":
                    parent, owner, texts = outer.pop()
                text = element.tail
            if text and owner is not None and (text := text.strip(_BLANK)):
                cells += parent, "#text", text[:LONGEST_WORD], None, None, (owner, TEXT, texts)
                texts += 1
        return [cells[start::width] for start in range(width)]

    def _holders(self, label: str) -> Iterator[tuple[Any, str, int | None]]:
        """Where each node's label is: (element, attribute, a text's number)."""
        for node, name in zip(self.tree.objects or (), self.tree.columns["name"]):
            if type(node) is not tuple:
                yield node, label, None
            elif node[1] == TEXT:
                yield node[0], self._fold_case(f"{label}L"), node[2]
            else:
                yield node[0], f"{label}_" + _ODD.sub(lambda odd: f".{ord(odd[0]):x}.", name[1:]), None

    @cached_property
    def labels(self) -> list[str]:
        """Each node's label, or NO_LABEL."""
        labels, by_element = [], dict[Any, list[str]]()
        for element, key, number in self._holders(self._label):
            value = self._hidden_values.get(element, {}).get(key, "")
            if number is not None and value:
                text_labels = by_element.get(element) or by_element.setdefault(element, value.split())
                value = unquote(text_labels[number]) if number < len(text_labels) else ""
            labels.append(value or NO_LABEL)
        return labels

    def relabelled(self, labels: Sequence[Any], confidence: Sequence[float] | None = None) -> bytes:
        """Write the document with these labels, and otherwise as it was.

        Args:
            labels: One for each node of `tree`. None is no label.
            confidence: A probability for each node. Earlier confidences are dropped either way.

        Returns:
            The document, in the encoding that it came in.
        """
        from gmcrf.io.markup.writing import Changes, with_attributes

        if len(labels) != len(self.tree):
            raise DataError(f"{self.tree.place}: there are {len(self.tree)} nodes, but {len(labels)} labels")
        old = self._attributes(self._label, self.labels)
        new = self._attributes(self._label, [NO_LABEL if label is None else str(label) for label in labels])
        if confidence is not None:
            new |= self._attributes(self._label + CONFIDENCE, [f"{p:.4f}" for p in confidence])
        changes: dict[Any, Changes] = {element: {} for element in self.root.iter("*")}
        for element, held in self._hidden_values.items():
            changes[element] = {key: None for key in held if key.startswith(self._label + CONFIDENCE)}
        for (element, key), value in new.items():
            if value != old.get((element, key)):
                changes[element][key] = value
        self._protect(changes)
        return self._markup.encode(with_attributes(self._markup, list(changes.values())))

    def _attributes(self, label: str, values: Sequence[str]) -> dict[tuple[Any, str], str | None]:
        """What each (element, attribute) must hold, or None if its nodes have no labels."""
        by_holder: dict[tuple[Any, str], list[str]] = {}
        for (element, key, number), value in zip(self._holders(label), values):
            if number is None:
                by_holder[element, key] = [value]
            else:
                by_holder.setdefault((element, key), []).append(re.sub(r"[\s%]", lambda odd: quote(odd[0]), value))
        return {holder: None if set(labels) == {NO_LABEL} else " ".join(labels) for holder, labels in by_holder.items()}


class _Objects(list[Any]):
    """A page's nodes. lxml's cannot be pickled, so unpickling parses the text again."""

    def __init__(self, objects: list[Any], *origin: Any) -> None:
        super().__init__(objects)
        self._origin = origin

    def __reduce__(self) -> tuple[Any, ...]:
        return _objects_of, self._origin


def _objects_of(markup: Any, label: str, hidden: list[str]) -> Any:
    return Page(markup.text, label, hidden, encoding="utf-8", html=markup.is_html, name=markup.name).tree.objects


def _element_name(element: Any) -> str:
    """Spell a name as the document does, and take the element out of a default namespace so that XPaths find it."""
    name = element.tag.rpartition("}")[2]
    if element.prefix:
        return f"{element.prefix}:{name}"
    element.tag = name
    return name


def _attribute_name(key: str, element: Any) -> str:
    address, _, name = key[1:].rpartition("}")
    return next((prefix for prefix, known in element.nsmap.items() if prefix and known == address), "xml") + ":" + name


def files_below(folder: Path, suffixes: Container[str]) -> list[Path]:
    """List, in order, the files at any depth that have one of these suffixes, compressed or not, and are not hidden."""
    paths = (path for path in folder.rglob("*") if Path(plain_name(path)).suffix.lower() in suffixes and path.is_file())
    return sorted(path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts))


def read_pages(
    source: Source,
    label: str = "label",
    hidden: Sequence[str] = (),
    *,
    encoding: str | None = None,
    html: bool | None = None,
) -> Iterator[Page]:
    """Read XML and HTML documents as labelled trees.

    Args:
        source: A file, or a folder, of which each XML and HTML file at any depth is read.
        label: The attribute that holds the labels.
        hidden: Other attributes that features must not see.
        encoding: Overrides the one that a document declares.
        html: Whether to parse as HTML. By default a file's name and its start decide.

    Returns:
        A `Page` for each document.
    """
    if not isinstance(source, str | os.PathLike):
        yield Page(source.read(), label, hidden, encoding=encoding, html=html, name=name_of(source))
        return
    paths = files_below(Path(source), SUFFIXES) if os.path.isdir(source) else [Path(source)]
    if not paths:
        raise DataError(f"{name_of(source)}: the folder has no files that end in {', '.join(SUFFIXES)}")
    for path in paths:
        yield Page(read_bytes(path), label, hidden, encoding=encoding, html=html, name=str(path))
