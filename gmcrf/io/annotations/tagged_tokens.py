"""Tokens with tags as texts with spans, and back. No span is moved on the way."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, groupby, pairwise
from typing import Any

import numpy as np

from gmcrf.data.arrays import offsets_from
from gmcrf.data.functions import Function
from gmcrf.data.tokenizers import Tokenizer, place_of
from gmcrf.errors import DataError, DataWarning, warn
from gmcrf.io.annotations.notices import Notices
from gmcrf.labels import schemes
from gmcrf.labels.marks import Exact, Triple
from gmcrf.labels.spelling import are_mostly_span_tags, are_numbers, background_of


def as_texts(X: Sequence[Any], y: Sequence[Any]) -> tuple[list[str], list[list[Triple]]]:
    """Join each sequence's words with spaces, and give the spans that its tags spell."""
    texts, spans = [], []
    if any(not isinstance(token, str) and len(token) > 1 for tokens in X for token in tokens[:1]):
        warn("a text has only words, so the tokens' other columns were left out", DataWarning)
    for tokens, extents in zip(X, _token_spans(y)):
        words = [token if isinstance(token, str) else str(token[0]) for token in tokens]
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        texts.append(" ".join(words))
        spans.append([Exact((starts[first], starts[after] - 1, label)) for first, after, label in extents])
    return texts, spans  # type: ignore[return-value]


def _token_spans(y: Sequence[Any]) -> list[list[Triple]]:
    """Each sequence's spans, with offsets that count tokens."""
    for number, tags in enumerate(y):
        if any(tag is None or isinstance(tag, set | frozenset) for tag in tags):
            raise DataError(f"sequence {number} has unknown labels, or sets of labels, which spans cannot express")
    numbers: dict[Any, int] = {}
    codes = np.array([numbers.setdefault(tag, len(numbers)) for tags in y for tag in tags], np.int32)
    classes, offsets = list(numbers), offsets_from(map(len, y))
    scheme = schemes.detect(classes, codes, offsets)
    if scheme is None:
        return _runs(y, classes)
    start, end, kind, kinds = schemes.spans(classes, codes, offsets, scheme)
    owner = offsets.searchsorted(start, side="right") - 1
    labels = [kinds[number] or "span" for number in kind.tolist()]  # bare letters have no type
    flat = list(zip((start - offsets[owner]).tolist(), (end - offsets[owner]).tolist(), labels))
    return [flat[first:after] for first, after in pairwise(start.searchsorted(offsets).tolist())]


def _runs(y: Sequence[Any], classes: list[Any]) -> list[list[Triple]]:
    """Plain tags spell a span with each run, as they do in `CRF.spans`."""
    if classes and (are_numbers(classes) or are_mostly_span_tags(classes)):
        raise DataError(f"the labels {classes!r:.120} are not all span tags of one spelling, such as B-PER and O")
    background = background_of(classes)
    if len(classes) > len(background):
        warn("the labels are not span tags such as B-PER, so each run of one label became a span", DataWarning)
    spans = []
    for tags in y:
        runs = [(tag, len(list(run))) for tag, run in groupby(tags)]
        ends = accumulate(length for _, length in runs)
        spans.append([(end - length, end, str(tag)) for (tag, length), end in zip(runs, ends) if tag not in background])
    return spans


def as_tokens(
    texts: Sequence[str], spans: Sequence[Sequence[Any]], tokenizer: Callable[[str], Iterable[Any]] | None = None
) -> tuple[list[list[str]], list[list[str]]]:
    """Split each text, and tag its words in IOB2. A word is divided where a span begins or ends within it."""
    tokens = Tokenizer(tokenizer and Function.of(tokenizer), for_corpus=True).split(list(texts))
    starts, ends = tokens.starts.tolist(), tokens.ends.tolist()
    X, y, notices = [], [], Notices()
    for number, (text, marks, (first, after)) in enumerate(zip(texts, spans, pairwise(tokens.offsets.tolist()))):
        check_disjoint(text, marks, place_of(text, number))
        words, tags = _tag_words(text, zip(starts[first:after], ends[first:after]), marks)
        if sum(tag[0] == "B" for tag in tags) < len(marks):
            raise DataError(f"{place_of(text, number)}: a span covers no token, so no tag can stand for it")
        if len(words) > after - first:
            notices.add("words were divided where a span begins or ends within them", place_of(text, number))
        X.append(words)
        y.append(tags)
    notices.warn()
    return X, y


def _tag_words(text: str, tokens: Iterable[tuple[int, int]], spans: Sequence[Any]) -> tuple[list[str], list[str]]:
    # The text is a row of stretches, each with its end, its first tag and its other tags.
    pairs = (((span[0], "O", "O"), (span[1], f"B-{span[2]}", f"I-{span[2]}")) for span in spans)
    stretches = chain(chain.from_iterable(pairs), [(len(text), "O", "O")])
    words, tags, (limit, tag, later) = [], [], next(stretches)
    for start, end in tokens:
        while start < end:
            while limit <= start:
                limit, tag, later = next(stretches)
            words.append(text[start : min(end, limit)])
            tags.append(tag)
            start, tag = min(end, limit), later
    return words, tags


def check_disjoint(text: str, spans: Sequence[Any], place: str) -> None:
    """Refuse sorted spans of which two overlap."""
    for before, after in pairwise(spans):
        if after[0] < before[1]:
            first, second = (f"{text[span[0] : span[1]]!r:.40} ({span[2]})" for span in (before, after))
            raise DataError(
                f"{place}: the spans {first} and {second} overlap, which this format cannot express; "
                "keep the longest with --longest, or choose labels with --labels"
            )


def keep_longest(spans: Sequence[Any]) -> list[Any]:
    """One text's spans in order, less each that overlaps a longer one that is kept."""
    taken, kept = bytearray(max((span[1] for span in spans), default=0)), []
    for span in sorted(spans, key=lambda span: span[0] - span[1]):
        if taken.find(1, span[0], span[1]) < 0:
            taken[span[0] : span[1]] = b"\1" * (span[1] - span[0])
            kept.append(span)
    return sorted(kept)
