"""A text from an annotated file, with all that is needed to write it back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from typing import Any, NamedTuple, Protocol

from gmcrf.data.tokenizers import Text
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.io.json_values import LINES


class PredictedSpan(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def label(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def probability(self) -> float | None: ...


class WrittenSpan(NamedTuple):
    """A span for a new file. Gold has no probability."""

    start: int
    end: int
    label: str
    text: str
    probability: float | None


def written_spans(text: str, spans: Sequence[Any]) -> list[WrittenSpan]:
    """A text's spans, from triples or from `gmcrf.Span`s."""
    return [
        WrittenSpan(span[0], span[1], str(span[2]), text[span[0] : span[1]], getattr(span, "probability", None))
        for span in spans
    ]


class Record(ABC):
    text: Text
    frame = LINES  # what its file has around the records
    layout: Set[str] = frozenset()  # the labels that mark its corpus's layout, and so are spans only on request
    may_be_unopened: bool = False  # whether it has no spans, and its tool writes that for a text that nobody opened
    unopened_advice = 'add "answer": "accept" to the records that truly have none'

    @abstractmethod
    def gold(self, notices: Notices) -> GoldSpans | str:
        """Its spans, or in a word or two why it is no example to learn from."""

    @abstractmethod
    def with_spans(self, spans: Sequence[PredictedSpan]) -> str | None:
        """The record as its file would have it, with these spans in place of the gold.

        Of several texts that the file holds in one object, the last gives that object and the others give None.
        """

    def files_with_spans(self, spans: Sequence[PredictedSpan]) -> dict[str, str]:
        """The same by the path of each file, for a format that is kept in folders."""
        return {self.text.place: self.with_spans(spans) or ""}

    def unread(self) -> Iterable[str]:
        """The kinds of annotation that it has beside its spans, such as relations."""
        return ()

    def to_correct(self, spans: Sequence[PredictedSpan]) -> str | None:
        """`with_spans` for a record that is written without its neighbours, for somebody to correct."""
        return self.with_spans(spans)

    def is_labelled(self) -> bool:
        """Whether the record shows that somebody has annotated it, or has passed it over."""
        return False
