"""The places in a doc that a model's labels can go to, each with spaCy's own score for it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from spacy.parts_of_speech import IDS  # type: ignore[import-not-found]
from spacy.scorer import Scorer, get_ner_prf
from spacy.tokens import Doc, Span, SpanGroup
from spacy.training import Example

from gmcrf.errors import DataError

OF_SPANS, OF_TOKENS = ("ents", "spans"), ("tag", "pos")
PROBABILITY = "crf_probability"
WHITESPACE = {"tag": "_SP", "pos": "SPACE"}  # as in spaCy's trained pipelines
BEGIN = 3  # as `Token.ent_iob`; without a type, it bars a token from entities

if not Span.has_extension(PROBABILITY):
    Span.set_extension(PROBABILITY, default=None)


class Prediction(NamedTuple):
    """A span of a doc's tokens."""

    start: int
    end: int
    label: str
    probability: float


def set_entities(doc: Doc, predictions: list[Prediction], overwrite: bool) -> None:
    """Add entities as spaCy's entity ruler does: where two overlap, the earlier one stays unless `overwrite`."""
    earlier, blocked = list(doc.ents), []
    if doc.has_annotation("ENT_IOB"):
        blocked = [doc[token.i : token.i + 1] for token in doc if token.ent_iob == BEGIN and not token.ent_type]
    if overwrite:
        taken = _tokens_of(predictions)
        earlier, blocked = _apart_from(taken, earlier), _apart_from(taken, blocked)
    else:
        predictions = _apart_from(_tokens_of(earlier + blocked), predictions)
    entities = [Span(doc, start, end, label) for start, end, label, _ in predictions]
    doc.set_ents(earlier + entities, blocked=blocked, default="outside")
    for entity, prediction in zip(entities, predictions):
        entity._.set(PROBABILITY, prediction.probability)


def _tokens_of(spans: Iterable[Span | Prediction]) -> set[int]:
    return {token for span in spans for token in range(span.start, span.end)}


def _apart_from(tokens: set[int], spans: list[Any]) -> list[Any]:
    return [span for span in spans if tokens.isdisjoint(range(span.start, span.end))]


def set_group(doc: Doc, predictions: list[Prediction], key: str) -> None:
    """Fill a span group as spaCy's span categoriser does."""
    spans = [Span(doc, start, end, label) for start, end, label, _ in predictions]
    scores = [prediction.probability for prediction in predictions]
    doc.spans[key] = SpanGroup(doc, name=key, spans=spans, attrs={"scores": scores})


def set_tags(doc: Doc, tags: Iterable[str], target: str, overwrite: bool) -> None:
    """Set an attribute of every token, from the tags of those that are not whitespace."""
    remaining = iter(tags)
    for token in doc:
        tag = WHITESPACE[target] if token.is_space else next(remaining)
        if overwrite or not getattr(token, target):
            setattr(token, f"{target}_", tag)


def check_universal(labels: Iterable[str]) -> None:
    if others := [label for label in labels if label not in IDS]:
        raise DataError(f'the target "pos" takes only universal tags, not {others[:5]}; the target "tag" takes any')


def score(examples: Iterable[Example], target: str, spans_key: str) -> dict[str, Any]:
    if target == "ents":
        return get_ner_prf(examples)
    if target in OF_TOKENS:
        return Scorer.score_token_attr(examples, target)
    return Scorer.score_spans(
        examples,
        f"spans_{spans_key}",
        getter=lambda doc, _: doc.spans.get(spans_key, []),
        has_annotation=lambda doc: spans_key in doc.spans,
        allow_overlap=True,
    )
