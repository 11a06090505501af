"""Spans as elements, in XML or in text with tags: <PER>Ann</PER>, or <ENAMEX TYPE="PER">Ann</ENAMEX>."""

import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from gmcrf.errors import DataError
from gmcrf.io.annotations.record import PredictedSpan

TYPE_ATTRIBUTES = ("type", "label", "category", "categ")  # in any case


class Spelling(NamedTuple):
    """The name of a span's element, and the attribute that holds its label if the name does not."""

    name: str
    attribute: str = ""


ENAMEX = Spelling("ENAMEX", "TYPE")


class Style:
    """How a corpus writes each label. One that it lacks is written as the others are."""

    def __init__(self, is_name: Callable[[str], object], typed: Spelling | None = None) -> None:
        self._is_name, self._spellings = is_name, dict[str, Spelling]()
        self.typed = typed  # the first spelling with an attribute

    def learn(self, label: str, spelling: Spelling) -> None:
        self._spellings.setdefault(label, spelling)
        if spelling.attribute and self.typed is None:
            self.typed = spelling

    def tags(self, label: str) -> tuple[str, str]:
        """The tags that open and close a span."""
        usual = self.typed or (Spelling(label) if self._is_name(label) else ENAMEX)
        name, attribute = self._spellings.get(label, usual)
        value = re.sub(r"[\t\r\n]", lambda space: f"&#{ord(space[0])};", escape(label)) if attribute else ""
        return f'<{name} {attribute}="{value}">' if attribute else f"<{name}>", f"</{name}>"

    def mark_up(self, text: str, spans: Sequence[PredictedSpan], protect: Callable[[str], str], place: str) -> str:
        """Put tags around the spans. `protect` escapes the text between the tags."""
        pieces, taken = list[str](), 0
        for offset, tag in self._in_order(spans, place):
            pieces += protect(text[taken:offset]), tag
            taken = offset
        return "".join([*pieces, protect(text[taken:])])

    def _in_order(self, spans: Sequence[PredictedSpan], place: str) -> Iterator[tuple[int, str]]:
        """Each tag with its offset, so that elements nest."""
        unclosed: list[tuple[int, str]] = []
        for span in sorted(spans, key=lambda span: (span.start, -span.end)):
            while unclosed and unclosed[-1][0] <= span.start:
                yield unclosed.pop()
            if unclosed and unclosed[-1][0] < span.end:
                raise DataError(
                    f"{place}: the span {span.text!r:.40} ({span.label}) crosses another, which tags cannot express; "
                    "keep the longest with --longest, or choose labels with --labels"
                )
            opening, closing = self.tags(str(span.label))
            yield span.start, opening
            unclosed.append((span.end, closing))
        yield from reversed(unclosed)
