"""Reading gold and predicted labels as standard span tags, whatever their spelling and despite odd ones among them."""

import warnings
from typing import Any

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.sequences import Column
from gmcrf.errors import DataWarning
from gmcrf.labels import schemes
from gmcrf.labels.spelling import WORD_PIECE, are_mostly_span_tags, is_tag, read_in_any_spelling, spelling_of


def word_pieces(gold: Column, every_label: list[Any]) -> Array | None:
    """Which tokens have BERT's X among span tags, or None if none has. As O, it would cut spans in two."""
    if WORD_PIECE not in gold.types or spelling_of(every_label).read(WORD_PIECE):
        return None
    is_piece = gold.codes == gold.types.index(WORD_PIECE)
    if not is_piece.any() or not are_mostly_span_tags(every_label):
        return None
    message = f"the gold label {WORD_PIECE!r} is no span tag; its tokens are taken for pieces of words, and not scored"
    warnings.warn(message, DataWarning, stacklevel=4)
    return is_piece


def as_span_tags(
    gold: Column, predicted: Column, offsets: Offsets, every_label: list[Any], scheme: str, model_scheme: str | None
) -> tuple[str, Column, Column]:
    """The gold's scheme, or "plain"; and both sides as standard tags, with O for any label that is no span tag."""
    gold_tags, predicted_tags = _standardise(gold, every_label), _standardise(predicted, every_label)
    if scheme != "auto":
        scheme = schemes.scheme_named(scheme)
        schemes.check_labels(gold_tags.types, scheme)
        return scheme, gold_tags, _only_tags(predicted_tags)

    odd = [gold.types[number] for number in schemes.strays(*gold_tags)]
    misspelt = []
    unread = [tag for tag in dict.fromkeys([*gold_tags.types, *predicted_tags.types]) if not is_tag(tag)]
    if odd or (unread and are_mostly_span_tags(every_label)):
        misspelt = [label for label in unread if read_in_any_spelling(label)]
        odd = [label for label in odd or unread if label in gold.types and label not in misspelt]
        gold_tags, predicted_tags = _only_tags(gold_tags), _only_tags(predicted_tags)
    sample = predicted_tags if set(gold_tags.types) <= {"O"} else gold_tags
    respelt = model_scheme is None and not set(sample.types) <= {"O", *every_label}
    unmarked = model_scheme if set(sample.types) <= {"O"} else None
    scheme = schemes.detect(*sample, offsets, model_scheme, respelt) or unmarked or "plain"
    if scheme != "plain" and odd:
        warnings.warn(f"the gold labels {odd[:5]} are no span tags, and count as O", DataWarning, stacklevel=4)
    if scheme != "plain" and misspelt:
        message = f"the labels {misspelt[:5]} are spelt unlike the others, but count as span tags"
        warnings.warn(message, DataWarning, stacklevel=4)
    return scheme, gold_tags, _only_tags(predicted_tags)


def _standardise(column: Column, every_label: list[Any]) -> Column:
    """Standard tags by the spelling of both sides together, which knows more, or else by the column's."""
    choices = (spelling_of(labels).standardise(column.types) for labels in (every_label, column.types))
    return Column(max(choices, key=lambda tags: sum(map(is_tag, tags))), column.codes)


def _only_tags(column: Column) -> Column:
    tags = [label if is_tag(label) else read_in_any_spelling(label) or "O" for label in column.types]
    return Column(tags, column.codes)
