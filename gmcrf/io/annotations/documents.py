"""From a file's records to texts with checked spans. See docs/annotations.md."""

from collections import Counter
from collections.abc import Iterable, Set

from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError
from gmcrf.io.annotations.answers import merge_answers
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.record import Record
from gmcrf.io.annotations.repairs import GoldSpans, repair_spans
from gmcrf.io.annotations.unopened import find_unopened
from gmcrf.io.garbage import without_cycle_search
from gmcrf.labels.marks import Triple


@without_cycle_search()
def read_annotations(
    records: Iterable[Record],
    name: str,
    labels: str | Iterable[str] | None,
    known: Iterable[str] = (),
    reports_unread: bool = False,
) -> tuple[list[Text], list[list[Triple]]]:
    """Return the annotated texts and their spans, and warn of all that was skipped or repaired.

    Args:
        name: That of the file, for messages.
        labels: A list, or "a,b". Only these labels are kept, and each must occur or be `known`.
        reports_unread: Whether also to warn of annotations that are not spans.
    """
    notices = Notices()
    texts, golds, layout = _gather(records, name, notices, reports_unread)
    present = {mark.label for gold in golds for mark in gold.all_marks}
    if labels is not None:
        wanted = chosen_labels(labels, present.union(known), name)
    else:
        wanted = present - layout
        for tag in sorted(present - wanted):
            notices.add("tags that mark layout are not spans unless --labels names them", name, f"<{tag}>")
    if present - wanted:
        golds = [_with_labels(gold, wanted) for gold in golds]
    spans = repair_spans(texts, golds, notices)
    notices.warn()
    return texts, spans


def _gather(
    records: Iterable[Record], name: str, notices: Notices, reports_unread: bool
) -> tuple[list[Text], list[GoldSpans], Set[str]]:
    """The texts to learn from, their gold, and the labels that mark layout."""
    texts, golds, skipped, may_be_unopened = [], [], [], []
    for record in records:
        if isinstance(gold := record.gold(notices), GoldSpans):
            texts.append(record.text)
            golds.append(gold)
            may_be_unopened.append(record.may_be_unopened)
        else:
            skipped.append((record.text.place, gold))
        for kind in sorted(record.unread()) if reports_unread else ():
            notices.add(f"only spans are kept, so {kind} were left out", record.text.place)
    reasons = ", ".join(f"{count:,} {why}" for why, count in Counter(why for _, why in skipped).items())
    if not texts:
        raise DataError(f"{name}: there are no annotated records" + (f", only {reasons}" if skipped else ""))
    for place, why in skipped:
        notices.add(f"records were skipped, {reasons}", place, why)
    unopened = find_unopened(may_be_unopened) if any(may_be_unopened) else set()
    for i in sorted(unopened):
        kind = f"texts in a long run without spans were skipped as never opened; {record.unopened_advice}"
        notices.add(kind, texts[i].place)
    return *merge_answers(pair for i, pair in enumerate(zip(texts, golds)) if i not in unopened), record.layout


def _with_labels(gold: GoldSpans, labels: set[str]) -> GoldSpans:
    rejected = gold.rejected and [mark for mark in gold.rejected if mark.label in labels]
    return gold._replace(marks=[mark for mark in gold.marks if mark.label in labels], rejected=rejected)


def chosen_labels(labels: str | Iterable[str], present: set[str], name: str, lead: str = "the labels are") -> set[str]:
    """The labels of `--labels`, which must all be `present`. In the error, `lead` comes before those that are."""
    wanted = {label.strip() for label in labels.split(",")} if isinstance(labels, str) else set(map(str, labels))
    if missing := sorted(wanted - present):
        raise DataError(
            f"{name}: no span has the label {' or '.join(map(repr, missing))}; "
            f"{lead} {', '.join(sorted(present)) or 'none'}"
        )
    return wanted
