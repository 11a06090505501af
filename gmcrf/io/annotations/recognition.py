"""Telling annotated text from a file of tokens by its start."""

import re
from collections import Counter

from gmcrf.data.tokenizers import tokenize

UNCHECKED = "gmcrf_unchecked"  # marks predictions, which are no gold until the record has an answer
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"[^"\r\n]*" *: *["{\[\w-]')
_ROW_ENDING = re.compile(r'\s*[^\r\n]*[ \t][^\s"{}\[\],]+[ \t]*[\r\n]')  # no line of JSON ends in a bare cell


def is_json(head: str, filename: str) -> bool:
    if filename.lower().endswith((".json", ".jsonl")):
        return True
    return bool(_JSON_OPENING.match(head)) and not _ROW_ENDING.match(head)


def has_inline_tags(head: str) -> bool:
    return "</" in head and _has_tags(head) and not _is_table(head)


def _has_tags(text: str) -> bool:
    """Whether a name is opened and closed, other than by tags that could each be the token of a row."""
    from gmcrf.io.annotations import inline

    names = {name for name in inline.closed_names(text) if f"<{name}>" in text}
    return bool(names) and any(
        text[tag.start() - 1 : tag.start()].strip("\r\n") or text[tag.end() : tag.end() + 1].strip()
        for tag in inline.tags_in(text, names)
    )


def _is_table(text: str) -> bool:
    """Whether nearly all lines have as many cells. Doubt goes to the table."""
    from gmcrf.io.annotations import inline

    lines = [line.strip(" \t") for line in re.split(r"[\r\n]", text)]
    if "</" not in lines[-1]:  # it may have been cut short
        lines.pop()
    lines = [line for line in lines if line and not line.startswith(("# ", "-DOCSTART-"))]
    if not lines:
        return True
    rows = [re.split("[ \t]*\t[ \t]*" if "\t" in line else " +", line) for line in lines]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if count < 0.9 * len(rows):
        return False
    if width == 1:  # bare tokens, or a script without spaces
        untagged = re.sub("<[^<>]*>", " ", "\n".join(lines))
        return len(tokenize(untagged)) < 3 * len(rows)
    return len(rows) > 1 or "\t" in lines[0] or (width <= 3 and not inline.closed_names(" ".join(rows[0][1:])))
