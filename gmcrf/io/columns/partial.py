"""Unknown labels, and sets of allowed labels, as a file spells them."""

from typing import Any

from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.labels.spelling import is_tag, standard_tags

UNKNOWN, EITHER = "?", "|"


def with_partial_labels(labels: Column, unknown: str | None, either: str | None, source: str) -> Column:
    """The label `unknown` becomes None, and labels joined by `either` a set.

    Among plain tags `?` and `|` may be meant as they stand, so only among span tags are they taken unasked.
    """
    members = {member for label in labels.types for member in label.split(either or EITHER)} - {unknown or UNKNOWN}
    if all(tag == "O" or (is_tag(tag) and len(tag) > 2) for tag in standard_tags(sorted(members))):
        unknown, either = unknown or UNKNOWN, either or EITHER

    def meaning(label: str) -> Any:
        if label == unknown:
            return None
        if not either or either not in label or label == either:
            return label
        if {"", unknown} & (allowed := frozenset(label.split(either))):
            raise DataError(f"{source}: the set of labels {label!r} has an empty or unknown member")
        return allowed

    return Column(list(map(meaning, labels.types)), labels.codes)
