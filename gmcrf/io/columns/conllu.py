"""What is particular to CoNLL-U: its columns, how to recognise it, and the MISC column."""

import re
from collections.abc import Sequence

from gmcrf.io.compression import plain_name

NAMES = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
WIDTH = len(NAMES)
FORM, UPOS, MISC = map(NAMES.index, ("FORM", "UPOS", "MISC"))
BLANK = "_"

_COMMENT = re.compile(rb"# ?(sent_id|text|newdoc id|newpar id) ?= ?\S")
_ROW = re.compile(rb"\d+([-.]\d+)?(\t[^\t]+){5}\t(\d+|_)(\t[^\t]+){3}\s*")


def recognises(name: str, lines: Sequence[bytes]) -> bool:
    """Whether a file of this name, which opens with these lines, is CoNLL-U."""
    if plain_name(name).lower().endswith(".conllu") or _COMMENT.match(lines[0]):
        return True
    rows = [line for line in lines if not line.startswith(b"#")][:2]
    return bool(rows) and all(map(_ROW.fullmatch, rows))


def before_confidence(misc: str) -> str:
    """A MISC cell that lacks only the value of its confidence. An earlier confidence is dropped."""
    kept = [item for item in misc.split("|") if item != BLANK and not item.startswith("Confidence=")]
    return "|".join([*kept, "Confidence="])
