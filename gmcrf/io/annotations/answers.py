"""Yes-or-no answers about single spans, as partial labels for training and for scoring."""

import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from gmcrf._kernels import word_forms
from gmcrf.data.tokenizers import Text, Tokens
from gmcrf.io.annotations.record import PredictedSpan
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.labels.marks import Mark, PartialSpans, Triple

Predicted = TypeVar("Predicted", bound=PredictedSpan)

SELDOM = 0.25  # spans seldom have a shape if its tokens are in one at less than this share of the mean rate
SAMPLED = 0.15  # the share of other unanswered words that is learnt as O


def merge_answers(examples: Iterable[tuple[Text, GoldSpans]]) -> tuple[list[Text], list[GoldSpans]]:
    """The texts and their gold, with all the answers about one text as one example. The last about a span counts."""
    texts: list[Text] = []
    golds: list[GoldSpans] = []
    answers: dict[str, tuple[int, list[GoldSpans]]] = {}  # by text: its number, and its answers
    for text, gold in examples:
        if gold.rejected is not None:
            number, earlier = answers.setdefault(text, (len(texts), []))
            earlier.append(gold)
            if number < len(texts):
                continue
        texts.append(text)
        golds.append(gold)
    for number, group in answers.values():
        golds[number] = _merge(group)
    return texts, golds


def _merge(answers: list[GoldSpans]) -> GoldSpans:
    verdicts: dict[tuple[Any, ...], tuple[Mark, bool]] = {}
    for gold in answers:
        verdicts |= {mark[:3]: (mark, True) for mark in gold.marks}
        verdicts |= {mark[:3]: (mark, False) for mark in gold.rejected or ()}
    return answers[0]._replace(
        marks=[mark for mark, is_accepted in verdicts.values() if is_accepted],
        rejected=[mark for mark, is_accepted in verdicts.values() if not is_accepted],
        witnesses=[token for gold in answers for token in gold.witnesses],
    )


def mark_unknown(
    labels: list[Any], texts: Sequence[str], tokens: Tokens, spans: Sequence[Sequence[Triple]], for_training: bool
) -> None:
    """In the IOB2 `labels` of all tokens, replace each O of a partly annotated text with what its answers allow."""
    partial = [
        (given, range(*bounds))
        for given, bounds in zip(spans, pairwise(tokens.offsets.tolist()))
        if isinstance(given, PartialSpans)
    ]
    unanswered = {t for _, numbers in partial for t in numbers if labels[t] == "O"}
    if not for_training:
        for t in unanswered:
            labels[t] = None
        return
    kinds = {span[2] for given in spans for span in given}
    beginnings = frozenset({"O", *(f"B-{kind}" for kind in kinds)})
    anything = beginnings | {f"I-{kind}" for kind in kinds}
    unknown = unanswered - _presumed_outside(labels, texts, tokens, unanswered)
    for given, numbers in partial:
        for t in numbers:
            if t in unknown:  # an accepted span does not go on into the next token
                labels[t] = None if t - 1 in unknown and t > numbers.start else beginnings
        ends = tokens.ends[numbers.start : numbers.stop]
        starts = tokens.starts[numbers.start : numbers.stop]
        for start, end, kind in given.rejected:
            covered = numbers[ends.searchsorted(start, side="right") : starts.searchsorted(end)]
            if covered and unknown.issuperset(covered):  # otherwise it is ruled out already
                labels[covered[0]] = (labels[covered[0]] or anything) - {f"B-{kind}"}


def _presumed_outside(labels: list[Any], texts: Sequence[str], tokens: Tokens, unanswered: set[int]) -> set[int]:
    """The unanswered tokens to learn as O. Without any, a model that finds spans everywhere fits all the answers.

    Only words that are in no accepted span qualify: those of a shape that spans seldom have, and a sample of the
    rest (negative sampling).
    """
    words = [
        text[start:end]
        for text, (first, after) in zip(texts, pairwise(tokens.offsets.tolist()))
        for start, end in zip(tokens.starts[first:after].tolist(), tokens.ends[first:after].tolist())
    ]
    inside = [word for word, label in zip(words, labels) if label != "O"]
    shape_of = {word: word_forms.shape(1, word) for word in set(words)}
    overall, in_spans = (Counter(shape_of[word] for word in group) for group in (words, inside))
    seldom = {shape for shape in overall if in_spans[shape] / overall[shape] < SELDOM * len(inside) / len(words)}
    accepted_words = {word.lower() for word in inside}
    candidates = sorted(t for t in unanswered if words[t].lower() not in accepted_words)
    outside = {t for t in candidates if shape_of[words[t]] in seldom}
    rest = [t for t in candidates if t not in outside]
    return outside.union(random.Random(0).sample(rest, int(SAMPLED * len(rest))))


def answered_spans(gold: Sequence[Sequence[Triple]], predicted: list[list[Predicted]]) -> list[list[Predicted]]:
    """The predicted spans that can be scored: in a partly annotated text, those that an answer shows right or wrong."""
    return [
        _select_answered(given, spans) if isinstance(given, PartialSpans) else spans
        for given, spans in zip(gold, predicted)
    ]


def _select_answered(given: PartialSpans, predicted: list[Predicted]) -> list[Predicted]:
    accepted, rejected = sorted(given), set(given.rejected)
    reach = [0, *accumulate((end for _, end, _ in accepted), max)]  # the furthest end among the first so many
    return [
        span
        for span in predicted
        if reach[bisect_left(accepted, (span.end,))] > span.start or (span.start, span.end, str(span.label)) in rejected
    ]
