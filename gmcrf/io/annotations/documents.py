"""Texts with spans, from annotation tools' exports or from inline tags. See docs/annotations.md."""

from collections import Counter
from collections.abc import Iterable, Iterator

from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError
from gmcrf.io.annotations import exports, inline
from gmcrf.io.annotations.answers import merge_answers
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.recognition import is_json
from gmcrf.io.annotations.record import Record
from gmcrf.io.annotations.repairs import GoldSpans, repair_spans
from gmcrf.io.annotations.unopened import find_unopened
from gmcrf.io.compression import plain_name
from gmcrf.io.files import Source, name_of
from gmcrf.io.streams import peek_text
from gmcrf.labels.marks import Triple

_UNOPENED = (
    "texts in a long run without spans were skipped as never opened; "
    'add "answer": "accept" to the records that truly have none'
)


def read_spans(
    source: Source,
    *,
    labels: str | Iterable[str] | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    known: Iterable[str] = (),
) -> tuple[list[Text], list[list[Triple]]]:
    """Read annotated text as `X, y` for `CRF.fit`: the texts, and each one's (start, end, label) spans.

    `source` is an export of doccano, Label Studio or Prodigy, or a file or folder of text with inline tags.
    `labels` (a list, or "a,b") keeps only those labels, which must occur or be `known`.
    `format`, "json" or "inline", is recognised if not given.
    Prodigy's yes-or-no answers about a text become one `PartialSpans`, a list that leaves the rest of it unknown.
    """
    name, notices = name_of(source), Notices()
    if format is None:
        head, source = peek_text(source, encoding)
        format = "json" if is_json(head, plain_name(name)) else "inline"
    texts, golds = _read_annotations(records(source, format, encoding), name, notices)
    present = {mark.label for gold in golds for mark in gold.all_marks}
    if format != "json" and not present:
        raise DataError(f"{name}: found neither JSON records nor tags such as <name>Ann</name>")

    if labels is not None:
        wanted = _chosen(labels, present.union(known), name)
    else:
        wanted = present if format == "json" else present - inline.LAYOUT
        for tag in sorted(present - wanted):
            notices.add("tags that mark layout are not spans unless --labels names them", name, f"<{tag}>")
    golds = [_with_labels(gold, wanted) for gold in golds]
    spans = repair_spans(texts, golds, notices)
    notices.warn()
    return texts, spans


def records(source: Source, format: str, encoding: str = "utf-8", tag_names: Iterable[str] = ()) -> Iterator[Record]:
    """Every record, annotated or not. Inline tags named in `tag_names` are removed even if none is closed."""
    if format == "json":
        return exports.records(source, encoding)
    if format == "inline":
        return inline.records(source, encoding, tag_names)
    raise ValueError(f"unknown format {format!r}: choose from json, inline")


def _read_annotations(records: Iterable[Record], name: str, notices: Notices) -> tuple[list[Text], list[GoldSpans]]:
    texts, golds, skipped, may_be_unopened = [], [], [], []
    for record in records:
        if isinstance(gold := record.gold(notices), GoldSpans):
            texts.append(record.text)
            golds.append(gold)
            may_be_unopened.append(record.may_be_unopened)
        else:
            skipped.append((record.text.place, gold))
    reasons = ", ".join(f"{count:,} {why}" for why, count in Counter(why for _, why in skipped).items())
    if not texts:
        raise DataError(f"{name}: there are no annotated records" + (f", only {reasons}" if skipped else ""))
    for place, why in skipped:
        notices.add(f"records were skipped, {reasons}", place, why)
    unopened = find_unopened(may_be_unopened)
    for i in sorted(unopened):
        notices.add(_UNOPENED, texts[i].place)
    return merge_answers(pair for i, pair in enumerate(zip(texts, golds)) if i not in unopened)


def _with_labels(gold: GoldSpans, labels: set[str]) -> GoldSpans:
    rejected = gold.rejected and [mark for mark in gold.rejected if mark.label in labels]
    return gold._replace(marks=[mark for mark in gold.marks if mark.label in labels], rejected=rejected)


def _chosen(labels: str | Iterable[str], present: set[str], name: str) -> set[str]:
    wanted = {label.strip() for label in labels.split(",")} if isinstance(labels, str) else set(map(str, labels))
    if missing := sorted(wanted - present):
        raise DataError(
            f"{name}: no span has the label {' or '.join(map(repr, missing))}; "
            f"the labels are {', '.join(sorted(present)) or 'none'}"
        )
    return wanted
