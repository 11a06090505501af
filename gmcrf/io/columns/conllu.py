"""What is particular to CoNLL-U: its columns, how to recognise it, and the MISC column."""

import re
from collections.abc import Sequence

NAMES = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
WIDTH = len(NAMES)
FORM, UPOS, MISC = map(NAMES.index, ("FORM", "UPOS", "MISC"))
BLANK = "_"
PLUS = "# global.columns = "  # opens a file of CoNLL-U Plus, and is followed by the names of its columns

_PLUS = re.compile(r"# ?global\.columns ?=(.*\S)")
_COMMENT = re.compile(r"# ?(sent_id|text|newdoc id|newpar id) ?= ?\S")
_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){5}\t(\d+|_)(\t[^\t]+){3}\s*")


def declared_names(lines: Sequence[str]) -> tuple[str, ...]:
    """The columns that a file's opening lines list, in the comment of CoNLL-U Plus or in a header row."""
    for line in lines:
        if plus := _PLUS.match(line):
            return tuple(plus[1].split())
        if not line.startswith("#"):
            names = tuple(line.split())
            return names if names[:2] == NAMES[:2] and "UPOS" in names and "HEAD" in names else ()
    return ()


def recognises(suffixes: Sequence[str], lines: Sequence[str]) -> bool:
    """Whether a file whose name has these endings, and which opens with these lines, is CoNLL-U."""
    if ".conllu" in suffixes or declared_names(lines):
        return True
    rows = [line for line in lines if not line.startswith("#")][:2]
    if lines and _COMMENT.match(lines[0]):  # other column files have such comments too, but few columns
        return not rows or (rows[0][0].isdecimal() and len(rows[0].split()) >= WIDTH - 2)
    return bool(rows) and all(map(_ROW.fullmatch, rows))


def before_confidence(misc: str) -> str:
    """A MISC cell that lacks only the value of its confidence. An earlier confidence is dropped."""
    kept = [item for item in misc.split("|") if item != BLANK and not item.startswith("Confidence=")]
    return "|".join([*kept, "Confidence="])
