"""Setting attributes in XML and HTML, and leaving the rest of the text as it was."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lxml import etree

from gmcrf.errors import DataError
from gmcrf.io.markup.attributes import attributes_of
from gmcrf.io.markup.parsing import Markup, root_of

Changes = dict[str, str | None]  # one element's new attribute values; None removes one

_QUOTED = r""""[^"]*"|'[^']*'"""
_ATTRIBUTE = re.compile(rf"\s*(?P<key>[^\s/>][^\s/>=]*+)(?:\s*=\s*(?:{_QUOTED}|[^\s>]*+))?", re.ASCII)
_START_TAG = rf"<(?P<name>[^\s/<>!?][^\s/>]*+)(?P<attributes>(?:[\s/]*+{_ATTRIBUTE.pattern})*+)"
_XML = re.compile(
    rf"<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|<!(?:{_QUOTED}|[^<>\"'])*+|{_START_TAG}", re.ASCII | re.DOTALL
)
_HTML = re.compile(rf"<!--.*?(?:--!?>|\Z)|<[!?][^>]*+|(?=<[a-zA-Z]){_START_TAG}", re.ASCII | re.DOTALL)
_RAW_TEXT = {"script", "style", "title", "textarea", "xmp", "iframe", "noembed", "noframes"}
_OPTIONAL = {"html", "head", "body"}  # the parser supplies these when missing, and drops them when repeated


def with_attributes(markup: Markup, changes: Sequence[Changes]) -> str:
    """Write the document with each element's changes, which come in document order.

    Start tags are edited in place. If that does not give the right tree, as when the parser has supplied an element
    that needs a label, lxml writes the tree out instead.
    """
    root = root_of(markup)
    text = "".join(_splice(markup, list(root.iter("*")), changes))
    return text if _is_right(markup, root, text, changes) else _rewrite(markup, changes)


def _is_right(markup: Markup, root: Any, text: str, changes: Sequence[Changes]) -> bool:
    """Whether `text` gives the tree `root` with these changes. It spoils that tree.

    The changes are compared and not made, since lxml takes quadratic time to set many attributes.
    """
    values = "".join(filter(None, (value for element_changes in changes for value in element_changes.values())))
    try:
        root.makeelement("values").text = values  # lxml refuses control characters, which its HTML parser may not
        edited = root_of(markup._replace(text=text.encode()))
    except ValueError:
        return False
    for before, after, element_changes in zip(root.iter("*"), edited.iter("*"), changes):
        if element_changes:
            wanted = attributes_of(before) | element_changes
            if attributes_of(after) != {key: value for key, value in wanted.items() if value is not None}:
                return False
            before.attrib.clear()
            after.attrib.clear()
    return _serialise(edited, markup) == _serialise(root, markup)


def _rewrite(markup: Markup, changes: Sequence[Changes]) -> str:
    """Make the changes in the tree, and let lxml write it."""
    root = root_of(markup)
    for element, element_changes in zip(root.iter("*"), changes, strict=True):
        for key, value in element_changes.items():
            try:
                if value is None:
                    element.attrib.pop(key, None)
                else:
                    element.set(key, value)
            except ValueError:
                raise DataError(f"{markup.name}, line {element.sourceline}: cannot write {key}={value!r}") from None
    declaration = re.match(rb"<\?xml\s[^>]*>\s*", b"" if markup.is_html else markup.text)
    return (declaration[0].decode() if declaration else "") + _serialise(root, markup)


def _serialise(root: Any, markup: Markup) -> str:
    return etree.tostring(root.getroottree(), encoding="unicode", method="html" if markup.is_html else "xml")


def _splice(markup: Markup, elements: list[Any], changes: Sequence[Changes]) -> Iterator[str]:
    """Yield the pieces of the text, with the changes made in its start tags."""
    text, copied, number = markup.text.decode(), 0, 0
    for tag in _start_tags(text, markup.is_html):
        name = tag["name"].lower()
        while markup.is_html and number < len(elements) and name != elements[number].tag in _OPTIONAL:
            number += 1
        if number == len(elements) or (markup.is_html and name != elements[number].tag):
            continue
        if changes[number]:
            yield text[copied : tag.start("attributes")]
            yield _edit_attributes(tag["attributes"], dict(changes[number]), markup.is_html)
            copied = tag.end()
        number += 1
    yield text[copied:]


def _start_tags(text: str, is_html: bool) -> Iterator[re.Match[str]]:
    pattern, start = _HTML if is_html else _XML, 0
    while match := pattern.search(text, start):
        start = match.end()
        if match["name"]:
            yield match
            if is_html and match["name"].lower() in _RAW_TEXT and not text.startswith(("/>", " />"), start):
                end = re.compile(f"</{match['name']}", re.IGNORECASE).search(text, start)
                start = end.end() if end else len(text)


def _edit_attributes(attributes: str, changes: Changes, is_html: bool) -> str:
    def edit(match: re.Match[str]) -> str:
        key = match["key"].lower() if is_html else match["key"]
        if key not in changes:
            return match[0]
        value = changes.pop(key)
        return "" if value is None else f"{match.string[match.start() : match.end('key')]}={_quote(value)}"

    kept = _ATTRIBUTE.sub(edit, attributes)
    return kept + "".join(f" {key}={_quote(value)}" for key, value in changes.items() if value is not None)


def _quote(value: str) -> str:
    return '"' + html.escape(value).translate({9: "&#9;", 10: "&#10;", 13: "&#13;"}) + '"'
