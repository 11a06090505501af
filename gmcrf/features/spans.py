"""Features of a whole span. They are fields, so they combine with each other and with those of its ends.

word.of(0), word[1]           the span's first word, and the word after it
span_length()                 its number of tokens
span_text(word.shape())       a field's values over all its tokens
span_count(word.matches(",")) how many of its tokens pass a test
span_in(names)                whether it is an entry of a gazetteer
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.graph import Group
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError
from gmcrf.features.emitters import Emitting
from gmcrf.features.extraction import CliqueFeatures, Extractor, Numbering
from gmcrf.features.fields import Conjunction, Feature, Field, Given, Numeric, Pattern, positive, word
from gmcrf.features.gazetteers import Gazetteer, gazetteer
from gmcrf.features.matrices import Dense, Similarity
from gmcrf.labels.layer import Labels

FIRST, WHOLE, LAST = range(3)  # what a field reads


class OfSpan(ABC):
    """The source of a field that has a value for each span."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def values(self, batch: Sequences, first: Array, lengths: Array) -> Column:
        """The spans are ordered by first token, and each token's have the lengths 1, 2, and so on."""

    def column(self, batch: Sequences) -> Column:
        raise DataError(f"{self.name} is a feature of Segments or Brackets")


@dataclass(frozen=True)
class Length(OfSpan):
    bounds: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"span_length({', '.join(map(str, self.bounds))})"

    def values(self, batch: Sequences, first: Array, lengths: Array) -> Column:
        if not self.bounds:
            return Column(list(map(str, range(lengths.max(initial=0) + 1))), lengths)
        names = [*(f"<={bound}" for bound in self.bounds), f">{self.bounds[-1]}"]
        return Column(names, np.searchsorted(self.bounds, lengths).astype(np.int32))


@dataclass(frozen=True)
class Joined(OfSpan):
    field: Field
    longest: int

    @property
    def name(self) -> str:
        return f"span_text({self.field!r}, {self.longest})"

    def values(self, batch: Sequences, first: Array, lengths: Array) -> Column:
        types, by_token = self.field.distinct(batch)
        texts: list[Any] = [None, *types]
        codes = np.where(lengths == 1, by_token[first] + 1, 0).astype(np.int32)
        for length in range(2, min(self.longest, lengths.max(initial=0)) + 1):
            rows = np.flatnonzero(lengths == length)  # the row before is the same span but for its last token
            keys = codes[rows - 1].astype(np.int64) * len(types) + by_token[first[rows] + length - 1]
            distinct, numbers = np.unique(keys, return_inverse=True)
            codes[rows] = numbers + len(texts)
            pairs = [
                (texts[head], types[tail]) for head, tail in zip(*(a.tolist() for a in np.divmod(distinct, len(types))))
            ]
            texts += [None if head is None or tail is None else f"{head} {tail}" for head, tail in pairs]
        return Column(texts, codes)


@dataclass(frozen=True)
class Count(OfSpan):
    field: Field
    most: int

    @property
    def name(self) -> str:
        return f"span_count({self.field!r}, {self.most})"

    def values(self, batch: Sequences, first: Array, lengths: Array) -> Column:
        types, codes = self.field.distinct(batch)
        before = offsets_from(np.array([text not in (None, "False") for text in types], bool)[codes])
        counts = np.minimum(before[first + lengths] - before[first], self.most)
        return Column(list(map(str, range(self.most + 1))), counts.astype(np.int32))


@dataclass(frozen=True)
class Entry(OfSpan):
    entries: Gazetteer

    @property
    def name(self) -> str:
        return f"span_in({self.entries.name})"

    def values(self, batch: Sequences, first: Array, lengths: Array) -> Column:
        entry_keys = np.array([start << 32 | end for start, end in self.entries.matches(batch)], np.int64)
        return Column(
            [None, "True"], np.isin(first.astype(np.int64) << 32 | (first + lengths), entry_keys).astype(np.int32)
        )


def span_length(*bounds: int) -> Field:
    """The number of tokens; or, given rising `bounds`, the first of them that it does not exceed."""
    return Field(Length(tuple(sorted({positive(bound, "a bound") for bound in bounds}))))


def span_text(field: Field = word, longest: int = 5) -> Field:
    """The field at every token of the span. A span of more than `longest` tokens has no value."""
    return Field(Joined(_at_token(field), positive(longest, "longest")))


def span_count(field: Field, most: int = 1) -> Field:
    """At how many tokens of the span, up to `most`, the field has a value other than False."""
    return Field(Count(_at_token(field), positive(most, "most")))


def span_in(entries: Any, name: str = "gazetteer", **options: Any) -> Field:
    """True for a span that is exactly one of the entries. The arguments are those of `gazetteer`."""
    return Field(Entry(cast(Gazetteer, gazetteer(entries, name, **options).source)))


def _at_token(field: Field) -> Field:
    if not isinstance(field, Field) or field.offset or field.mention or isinstance(field.source, OfSpan):
        raise ValueError(f"a span's tokens are read by one field without an offset, not by {field!r}")
    return field


def parts_read(feature: Feature) -> set[int]:
    """Which of FIRST, WHOLE and LAST."""
    if isinstance(feature, Emitting):
        return {FIRST, LAST}
    if isinstance(feature, Dense) and not isinstance(feature, Similarity):
        return {LAST if feature.member % 2 else FIRST}
    if isinstance(feature, Given) and not feature.of_edges:
        return {LAST}
    if not isinstance(feature, Field | Conjunction | Pattern | Numeric):
        raise ValueError(f"{feature!r} is not a feature of spans or rules")
    fields = (feature.field,) if isinstance(feature, Numeric) else feature.reads
    for field in fields:
        if field.mention or (isinstance(field.source, OfSpan) and (field.offset or field.absolute)):
            raise ValueError(f"{field!r} is not a feature of spans or rules")
    return set(map(_part_read, fields))


def _part_read(field: Field) -> int:
    return WHOLE if isinstance(field.source, OfSpan) else LAST if field.member % 2 else FIRST


class _WithSpans(Sequences):
    """A block with one more sentence, whose tokens are the block's spans. So spans have columns, as tokens do."""

    def __init__(self, batch: Sequences, scopes: Array) -> None:
        self.batch, self.scopes = batch, scopes
        self.size, self.first = batch.size + len(scopes), batch.first
        self.offsets = self.sentences = np.append(batch.sentences, self.size)

    @cached_property
    def tokens(self) -> list[Any]:  # type: ignore[override]
        return self.batch.tokens

    def read(self, source: Any) -> Column:
        codes = np.zeros(self.size, np.int32)
        if isinstance(source, OfSpan):
            first, last = self.scopes.T
            types, codes[self.batch.size :] = source.values(self.batch, first, last - first + 1)
        else:
            types, codes[: self.batch.size] = Field(source).read(self.batch)
        return Column(types, codes)

    def column(self, key: int | str) -> Column:
        return self.read(key)

    def part(self, begin: int, end: int) -> Self:
        raise NotImplementedError

    def place(self, token: int) -> str:
        return self.batch.place(token if token < self.batch.size else self.scopes[token - self.batch.size, 0])


@dataclass(frozen=True)
class _Source:
    source: Any

    @property
    def name(self) -> str:
        return repr(Field(self.source))

    def column(self, batch: Sequences) -> Column:
        return cast(_WithSpans, batch).read(self.source)


def _reroute(feature: Feature) -> Feature:
    """The same feature, over cliques of (first token, span, last token)."""
    if isinstance(feature, Field):
        return replace(feature, source=_Source(feature.source), member=_part_read(feature))
    if isinstance(feature, Numeric):
        return replace(feature, field=cast(Field, _reroute(feature.field)))
    if isinstance(feature, Conjunction | Pattern):
        return replace(feature, fields=tuple(cast(Field, _reroute(field)) for field in feature.fields))
    return feature


class SpanExtractor(Extractor):
    """For cliques that are spans, given by their first and last tokens."""

    def __init__(
        self, features: Sequence[Feature], layer: Labels, on_nodes: bool, numbering: Numbering, grow: bool
    ) -> None:
        super().__init__(list(map(_reroute, features)), [layer] * 3, on_nodes, numbering, grow)

    def observe(self, batch: Sequences, group: Group, read: dict[Any, Column] | None = None) -> CliqueFeatures:
        whole = _WithSpans(batch, group.scopes)
        scopes = np.empty((len(group.scopes), 3), np.int32)
        scopes[:, ::2], scopes[:, WHOLE] = group.scopes, np.arange(batch.size, whole.size)
        return super().observe(whole, Group(group.layers * 3, scopes, group.offsets))

    def _as_given(self, batch: Sequences, scopes: Array) -> tuple[Sequences, Array]:
        whole = cast(_WithSpans, batch)
        return whole.batch, whole.scopes
