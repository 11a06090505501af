"""XML and HTML, from bytes to an lxml tree. Nothing is fetched, and no other file is read."""

import codecs
import io
import re
from html.entities import name2codepoint
from itertools import dropwhile
from typing import Any, NamedTuple

from lxml import etree

from gmcrf.errors import DataError
from gmcrf.io.compression import plain_name
from gmcrf.io.files import blocks

DEEPEST = 2000  # levels of elements; libxml2 stops at 2,048, and in HTML it does so silently

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_CHARSET = re.compile(
    rb"""<!--.*?(?:-->|\Z)|(?:<\?xml\s[^<>]*?encoding|<meta\s[^<>]*?charset)\s*=\s*["']?([\w.:-]+)""", re.I | re.S
)
_CHARSET_REACH = 1 << 16
_HTML_START = re.compile(rb"\s*(?:<!--.*?-->\s*)*+<(?:!doctype\s+html|html|head|body)\b", re.I | re.S)
_OF_HEAD = {"title", "meta", "link", "base", "script", "style", "noscript", "template"}
# Pages that declare one of these are written in its superset, which is how browsers read them.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950"}
_ENTITIES = "".join(f'<!ENTITY {name} "&#{code};">' for name, code in name2codepoint.items() if code > 127)


class Markup(NamedTuple):
    """A document's text, and how it was stored."""

    text: bytes  # UTF-8
    name: str
    encoding: str
    mark: bytes  # the byte-order mark, if there was one
    is_html: bool

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, "xmlcharrefreplace")


class _LocalEntities(etree.Resolver):
    """Answers for every DTD with XHTML's entities."""

    def resolve(self, *request: Any) -> Any:
        return self.resolve_string(_ENTITIES, request[-1], base_url=None)


def parse(data: bytes | str, name: str, encoding: str | None = None, html: bool | None = None) -> tuple[Markup, Any]:
    """Decode and parse a document, to its text and root element. Unless `html` decides, its name and start do."""
    if isinstance(data, str):  # it is already decoded, and a declaration says only how to write it
        decoded, root = parse(data.encode("utf-8", "surrogatepass"), name, "utf-8", html)
        return decoded if decoded.mark else decoded._replace(
            encoding=encoding or _declared_encoding(decoded.text)
        ), root
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS[mark] if mark else encoding or _declared_encoding(data)
    stream: Any = io.BytesIO(data)
    stream.name = name
    text = b"".join(block.text for block in blocks(stream, encoding, lambda text, seen: 0))
    filename = plain_name(name).lower()
    named_html = filename.endswith((".html", ".htm"))
    if html is None and named_html and text.startswith(b"<?xml"):
        try:
            return parse(data, name, encoding, html=False)
        except DataError:  # many pages that claim to be XHTML are not
            html = True
    if html is None:
        html = named_html or (not filename.endswith((".xml", ".xhtml")) and bool(_HTML_START.match(text)))
    markup = Markup(text, name, encoding, mark, html)
    return markup, root_of(markup)


def _declared_encoding(data: bytes) -> str:
    """Find the encoding that a document declares, or else UTF-8.

    w3lib 2.6 is not used, because it loses text that this reads: it ignores the labels "latin-1" and "cp949" and a
    <meta> far into the body, gives codecs without the euro sign for Big5 and GB2312, and reads XML's Latin-1 as cp1252.
    """
    for match in _CHARSET.finditer(data, 0, _CHARSET_REACH):
        try:
            charset = (match[1] or b"").decode()
            if "<".encode(charset) != b"<":  # the declaration was just read as ASCII
                continue
        except (LookupError, UnicodeError):
            continue
        if match[0][1:2] == b"?":  # XML means what it says
            return charset
        codec = codecs.lookup(charset).name
        if codec in ("iso8859-1", "ascii") and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", data):
            return "cp1252"
        return _SUPERSETS.get(codec, charset)
    return "utf-8"


def root_of(markup: Markup) -> Any:
    """Parse the text into a new lxml tree."""
    parser: Any
    if markup.is_html:
        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, default_doctype=False)  # type: ignore[call-arg]
    else:
        options: dict[str, Any] = {"load_dtd": True, "resolve_entities": "internal", "collect_ids": False}
        parser = etree.XMLParser(encoding="utf-8", huge_tree=True, no_network=True, **options)
        parser.resolvers.add(_LocalEntities())
    try:
        root = etree.fromstring(markup.text, parser) if markup.text.strip() else None
    except etree.XMLSyntaxError as error:
        cause = re.sub(r", line \d+, column \d+$", "", error.msg).strip()
        if "depth" in cause and "Excessive" in cause:
            raise too_deep(markup, error.lineno) from None
        raise DataError(f"{markup.name}, line {error.lineno}: malformed XML: {cause}") from None
    if root is None:
        raise DataError(f"{markup.name}: the document is empty")
    if strays := list(root.itersiblings("*")):  # what follows </html> gets a root of its own
        root.extend(strays)
        etree.strip_tags(root, "html")
    if markup.is_html and (head := root.find("head")) is not None:
        _close_head(head)
    return root


def _close_head(head: Any) -> None:
    """Begin the body at the first element that a head cannot hold. libxml2 does so only for HTML 4's elements."""
    if content := list(dropwhile(lambda child: child.tag in _OF_HEAD or not isinstance(child.tag, str), head)):
        if (body := head.getparent().find("body")) is None:
            head.addnext(body := head.makeelement("body"))
        content[-1].tail, body.text = (content[-1].tail or "") + (body.text or "") or None, None
        body[:0] = content


def too_deep(markup: Markup, line: int | None) -> DataError:
    return DataError(f"{markup.name}, line {line}: elements are nested more than {DEEPEST:,} deep")
