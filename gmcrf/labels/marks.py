"""Spans as users and tools spell them, brought to one form. Their offsets are not yet checked."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gmcrf.errors import DataError

Triple: TypeAlias = tuple[int, int, str]

# Each field's names, best first: spaCy's `start` counts tokens, and its `label` and old doccano's are numbers.
_NAMES = (
    ("start_char", "start_offset", "start"),
    ("end_char", "end_offset", "end"),
    ("label_", "label_name", "label"),
    ("text",),
)
_BETTER_NAMES = frozenset(name for names in _NAMES for name in names[:-1])
_FORMS = "a span is (start, end, label), or a dict or object with start, end and label"


class Exact(tuple[int, int, str]):
    """A span whose offsets are known to count characters, so that no later check reads them another way."""

    __slots__ = ()


class PartialSpans(list[Triple]):
    """Some of a text's spans, and some that it is known not to have. The rest of the text is unknown."""

    def __init__(self, accepted: Iterable[Triple] = (), rejected: Iterable[Triple] = ()) -> None:
        super().__init__(accepted)
        self.rejected = list(rejected)

    def __repr__(self) -> str:
        return f"PartialSpans({list(self)}, rejected={self.rejected})"


class Mark(NamedTuple):
    start: int
    end: int
    label: str
    quote: str | None = None  # the text that was recorded with the span
    exact: bool = False


def marks_of(spans: Any, place: str) -> list[Mark]:
    """The spans of one text."""
    if type(spans) is list:
        return [_mark(span, place) for span in spans]
    if isinstance(spans, Mapping) and "entities" in spans:
        spans = spans["entities"]
    if isinstance(spans, str | bytes | Mapping) or not isinstance(spans, Iterable):
        raise DataError(f"{place}: expected a list of spans, not {spans!r:.60}; {_FORMS}")
    return [_mark(span, place) for span in spans]


def _mark(span: Any, place: str) -> Mark:
    if type(span) is Exact:
        return Mark(*span, exact=True)
    # Files give millions of spans in these two forms.
    start = end = label = quote = None
    if type(span) is list and len(span) == 3:
        start, end, label = span
    elif type(span) is dict and _BETTER_NAMES.isdisjoint(span):
        start, end, label, quote = span.get("start"), span.get("end"), span.get("label"), span.get("text")
    if type(start) is type(end) is int and type(label) is str:
        return Mark(start, end, label, quote if type(quote) is str else None)
    return _mark_of_any_form(span, place)


def _mark_of_any_form(span: Any, place: str) -> Mark:
    if isinstance(span, str):
        raise DataError(
            f"{place}: found the tag {span!r:.40} in place of a span; texts need (start, end, label) spans, "
            "and a tag for each token needs a list of tokens"
        )
    fields: Iterable[Any]
    if isinstance(span, tuple | list | np.ndarray) and not hasattr(span, "label"):
        fields = (*span, None) if len(span) == 3 else [None] * 4
    else:
        fields = (_field(span, names) for names in _NAMES)
    start, end, label, quote = fields
    if not (_is_whole(start) and _is_whole(end) and (label if isinstance(label, str) else _is_whole(label))):
        raise DataError(f"{place}: {span!r:.80} is not a span; {_FORMS}, where the offsets are whole numbers")
    return Mark(int(start), int(end), str(label), quote if isinstance(quote, str) else None)


def _field(span: Any, names: tuple[str, ...]) -> Any:
    for name in names:
        value = span.get(name) if isinstance(span, Mapping) else getattr(span, name, None)
        if value is not None:
            return value
    return None


def _is_whole(value: Any) -> bool:
    if isinstance(value, int | Integral):
        return not isinstance(value, bool)
    return isinstance(value, Real) and float(value).is_integer()
