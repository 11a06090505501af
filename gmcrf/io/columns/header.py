"""Header rows: how to tell one from a token, and what its names mean."""

import re
from collections.abc import Collection, Sequence

from gmcrf.labels.spelling import are_mostly_span_tags, is_tag, read_in_any_spelling, spelling_of

PREDICTION, CONFIDENCE = "prediction", "confidence"  # the columns that tagging adds

_ID = "(id|idx|index|no|nr|num|number)"
_MEANINGS = {
    "word": "word|token|tok|form|wordform|char|character",
    "text": "text",
    "label": "label|class|gold|target|(ner?|entity|bio|iob2?)(tag|label)?|entitie",
    "tag": "tag",
    "syntax": "([ux]?pos|chunk)(tag)?",
    "lemma": "lemma",
    "sentence": f"(sentence|sent|sequence|seq|tweet|utterance){_ID}?|sid",
    "document": f"(document|doc|article|file){_ID}?|filename",
    "number": f"(word|token|tok){_ID}|position|unnamed0",
    "id": _ID,  # of sentences or of tokens, as its values show
    "offset": "(start|begin|end)(char|offset)?|offset",
    PREDICTION: PREDICTION,
    CONFIDENCE: CONFIDENCE,
}
_NAME = re.compile("|".join(f"(?P<{meaning}>(?:{names})s?)" for meaning, names in _MEANINGS.items()))


def meaning_of(name: str) -> str | None:
    """What a column of this name holds, if the name is a usual one."""
    match = _NAME.fullmatch(re.sub(r"[\s_#.:-]", "", name.lower()))
    return match.lastgroup if match else None


def columns_meaning(names: Sequence[str], *meanings: str) -> list[int]:
    """The columns that have the first of these meanings that any has."""
    known = list(map(meaning_of, names))
    by_meaning = ([column for column, has in enumerate(known) if has == meaning] for meaning in meanings)
    return next(filter(None, by_meaning), [])


def word_column(names: Sequence[str]) -> int | None:
    return min(columns_meaning(names, "word", "text"), default=None)


def label_column(names: Sequence[str]) -> int | None:
    return max(columns_meaning(names, "label", "tag"), default=None)


def prediction_names(count: int) -> list[str]:
    """The names of the columns of a predicted label."""
    return [PREDICTION] if count == 1 else [f"{PREDICTION}{number + 1}" for number in range(count)]


def has_usual_names(cells: Sequence[str]) -> bool:
    """Whether a row names two kinds of column. A word beside its lemma, as in `tokens token NNS`, names one."""
    return len(set(map(meaning_of, cells)) - {None}) > 1 and not any(map(read_in_any_spelling, cells))


def stands_out(cell: str, values: Collection[str]) -> bool:
    """Whether a cell cannot be one of a column of tags, which has these distinct values."""
    if cell in values or is_tag(cell) or read_in_any_spelling(cell) or not cell.strip("?") or "|" in cell:
        return False
    if "O" in values and are_mostly_span_tags(tags := sorted(values)[:50]):
        return spelling_of(tags).read(cell) is None and cell.lower() != "o" and cell != "0"
    text = "".join(values)
    return text.isupper() and cell != cell.upper()
