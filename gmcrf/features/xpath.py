"""XPath 1.0 expressions as features of the nodes of XML and HTML.

lxml evaluates an expression only at an element. To reach attributes and texts as well, the expression goes into a
predicate on them, where a function of ours takes down its value.
"""

import re
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, overload

from gmcrf._kernels import packing
from gmcrf.data.sequences import Column, Sequences
from gmcrf.data.trees import as_trees
from gmcrf.errors import DataError
from gmcrf.features.fields import Field

_ELEMENT = "self::*"
_NAME = r"[^\W\d][\w.-]*+"
_TOKEN = re.compile(rf""""[^"]*"|'[^']*'|\$|(?P<name>{_NAME})(?::(?P<local>{_NAME}|\*))?(?P<call>\s*\()?""")
_CALLABLE = re.compile(
    "last|position|count|id|(local-)?name|namespace-uri|string(-length)?|concat|starts-with|contains|"
    "substring(-before|-after)?|normalize-space|translate|boolean|not|true|false|lang|number|sum|floor|ceiling|round|"
    "node|text|comment|processing-instruction|and|or|div|mod"
)

_thread = threading.local()  # `values`: what the running evaluation has taken down


def _record_value(context: Any, value: Any, exists: bool = True) -> bool:
    whole = isinstance(value, float) and value.is_integer()
    _thread.values.append(str(int(value) if whole else value) if exists else None)
    return False


def _without_prefixes(token: re.Match[str]) -> str:
    """Rewrite a prefixed name to match as the document spells it, so that it needs no declaration."""
    if token[0] == "$":
        raise ValueError("there are no variables")
    if token["call"] and (token["local"] or not _CALLABLE.fullmatch(token["name"])):
        raise ValueError(f"XPath 1.0 has no function {token[0]})")
    if token["local"] == "*":
        return f"*[starts-with(name(), '{token['name']}:')]"
    return f"*[name() = '{token[0]}']" if token["local"] else token[0]


@lru_cache(maxsize=1024)
def _compile(expression: str, axis: str) -> Any:
    """Compile an XPath that evaluates the expression at each node on that axis of an element."""
    from lxml import etree

    extensions: Any = {(None, "take-down"): _record_value, (None, "is-list"): lambda _, value: isinstance(value, list)}
    try:
        plain = _TOKEN.sub(_without_prefixes, expression)
        etree.XPath(plain)  # it must be whole by itself
        gives_nodes = etree.XPath(f"self::*[is-list({plain})]", extensions=extensions)(etree.Element("any"))
    except (etree.XPathError, ValueError) as error:
        raise ValueError(f"the XPath {expression!r} is not valid: {error}") from None
    arguments = f"string({plain}), boolean({plain})" if gives_nodes else plain
    return etree.XPath(
        f"{axis}[self::node()[take-down({arguments})]]", extensions=extensions, regexp=False, smart_strings=False
    )


@dataclass(frozen=True)
class Expression:
    """An XPath's value at each node: the text of the first node that it selects, a string, a number or a truth."""

    text: str

    @property
    def name(self) -> str:
        return f"XPath({self.text!r})"

    def column(self, batch: Sequences) -> Column:
        from lxml import etree

        trees, values = as_trees(batch, self.name), list[str | None]()
        objects, by_element = trees.nodes.objects, dict[tuple[Any, str], list[str | None]]()
        for token, number in enumerate(trees.kept.tolist()):
            node = objects[number] if objects else None
            element, axis, index = node if type(node) is tuple and len(node) == 3 else (node, _ELEMENT, 0)
            if not etree.iselement(element):
                raise DataError(f"{trees.place(token)}: {self.name} needs trees that were read from XML or HTML")
            if (element, axis) not in by_element:
                by_element[element, axis] = _thread.values = []
                try:
                    _compile(self.text, axis)(element)
                except etree.XPathError as error:
                    raise DataError(f"{trees.place(token)}: {self.name} failed: {error}") from None
            values.append(by_element[element, axis][index])
        return Column(*packing.field(values, 0, trees.place))


@overload
def XPath(expression: str, /) -> Field: ...
@overload
def XPath(expression: str, another: str, /, *more: str) -> list[Field]: ...
def XPath(*expressions: str) -> Field | list[Field]:
    """Make fields that evaluate XPath 1.0 at each node of a page. One that selects nothing gives no feature.

    Args:
        *expressions: One or more XPaths, relative to the node.

    Returns:
        A field for one expression, or a list of fields for several.
    """
    for expression in expressions:
        if not isinstance(expression, str):
            raise TypeError(f"an XPath is a string, not {expression!r}")
        _compile(expression, _ELEMENT)
    fields = [Field(Expression(expression)) for expression in expressions]
    return fields[0] if len(fields) == 1 else fields
