"""Telling annotated text from a file of tokens by its start."""

import re
from collections import Counter

from gmcrf.data.tokenizers import tokenize
from gmcrf.io.columns.header import meaning_of

OF_TOKENS = ("word", "text", "sentence")  # what the name of a list of tokens may mean, the best first
UNCHECKED = "gmcrf_unchecked"  # marks predictions, which are no gold until the record has an answer
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"[^"\r\n]*" *: *["{\[\w-]')
_ROW_ENDING = re.compile(r'\s*[^\r\n]*[ \t][^\s"{}\[\],]+[ \t]*[\r\n]')  # no line of JSON ends in a bare cell


def is_json(head: str, filename: str) -> bool:
    if filename.lower().endswith((".json", ".jsonl")):
        return True
    is_pairs = head.lstrip().startswith("[") and re.match(r'\s*(\[\s*){1,2}"([^"\\]|\\.)*+",\s*\{\s*"', head)
    return bool(_JSON_OPENING.match(head) or is_pairs) and not _ROW_ENDING.match(head)


def has_token_lists(head: str) -> bool:
    """Whether JSON records have a list of tokens, and not a text with spans or for them."""
    lists = set(re.findall(r'"([^"\\]{1,50})"\s*:\s*\[\s*["\d-]', head))  # of strings or numbers
    if re.search(r'"(spans|labels?|entities|ents|annotations?)"\s*:\s*\[\s*[\[{]|"data"\s*:\s*\{', head):
        return False
    if re.search(r'"(text|data|content)"\s*:\s*"', head):
        return any(meaning_of(key) in OF_TOKENS for key in lists) and len(lists) > 1
    return bool(lists - {"classes"}) and not re.match(r"\s*\[\s*[\[\"]", head)


def has_inline_tags(head: str) -> bool:
    return "</" in head and _has_tags(head) and not _is_table(head)


def _has_tags(text: str) -> bool:
    """Whether a name is opened and closed, other than by tags that could each be the token of a row."""
    from gmcrf.io.annotations import inline

    corpus = inline.Corpus([text])
    names = {tag.name for tag in corpus.tags.values() if tag.label}
    return any(
        text[match.start() - 1 : match.start()].strip("\r\n") or text[match.end() : match.end() + 1].strip()
        for match in re.finditer("<[^<>]+>", text)
        if match[0] in corpus.tags and corpus.tags[match[0]].name in names
    )


def _is_table(text: str) -> bool:
    """Whether nearly all lines have as many cells. Doubt goes to the table."""
    from gmcrf.io.annotations import inline

    if re.search(r"<ENAMEX\s+TYPE=[^<>\t]*>[^\s<]", text, re.IGNORECASE):  # a cell would not hold its space
        return False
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
