"""Tagged sentences to parse: Penn brackets, lines of word/TAG, columns or CoNLL-U."""

import io
import re
from collections.abc import Callable, Collection
from itertools import groupby, pairwise
from typing import NamedTuple

from gmcrf.errors import DataError
from gmcrf.formats import conllu
from gmcrf.formats.brackets import parse
from gmcrf.formats.columns import TokenFile, cells
from gmcrf.formats.constituents import escaped, parsed
from gmcrf.formats.files import Source, name_of, read_text
from gmcrf.graph.sequences import Row

_BRACKETS = re.compile(r"\s*\(\s*(?:[^\s()]*\s*\(|[^\s()]+[ \t]+[^\s()]+\s*\))", re.ASCII)
_TOKEN = re.compile(r"\S+", re.ASCII)
# Columns whose first word is a bracket.
_BRACKET_ROW = re.compile(r"\s*\([ \t]+(?:\(|[^\s()]+)(?:[ \t]+[^\s()]+)*[ \t]*\n(?:[^\s(]|\(\s)", re.ASCII)


class Tagged(NamedTuple):
    sentences: list[list[Row]]  # of (word, tag), spelt as in a treebank
    places: Callable[[int], str]
    wrapper: str | bool | None  # of the trees, as `Brackets.wrapper`; False if the text had none


def read_tagged(source: Source, tags: Collection[str], encoding: str = "utf-8") -> Tagged:
    """Of several columns, that with the most of these `tags` is taken."""
    text, name = read_text(source, encoding), name_of(source)
    first = _TOKEN.findall(next((line for line in text.split("\n") if _TOKEN.search(line)), ""))
    if not first:
        return Tagged([], lambda _: name, False)
    joiner = next((joiner for joiner in "/_" if all(joiner in token[1:-1] for token in first)), None)
    if joiner and first[-1] not in tags and not first[-1].endswith(")"):
        found = _from_lines(text, name, joiner)
    elif _BRACKETS.match(text) and not _BRACKET_ROW.match(text):
        found = _from_brackets(text, name)
    else:
        found = _from_columns(text, name, tags)
    unknown = [tag for sentence in found.sentences for _, tag in sentence if tag not in tags]
    if len(unknown) > 0.5 * sum(map(len, found.sentences)):
        raise DataError(
            f"{name}: the parser needs tagged words, but most tags here, such as {unknown[0]!r}, are not among its "
            f"own, such as {', '.join(sorted(tags)[-3:])}"
        )
    return found


def _from_brackets(text: str, name: str) -> Tagged:
    brackets = parse(text, name)
    sentences, trees = parsed(brackets)
    places = brackets.nodes.places
    if any(trees) or brackets.wrapper is not None:
        return Tagged(sentences, places, brackets.wrapper)
    # Bare (TAG word) pairs, with a sentence on each line.
    lines = [list(own) for _, own in groupby(range(len(sentences)), places)]
    return Tagged([[row for n in own for row in sentences[n]] for own in lines], lambda s: places(lines[s][0]), False)


def _from_lines(text: str, name: str, joiner: str) -> Tagged:
    sentences, numbers = [], []
    for number, line in enumerate(text.split("\n"), 1):
        pairs = [token.rpartition(joiner) for token in _TOKEN.findall(line)]
        for token in ("".join(pair) for pair in pairs if not all(pair)):
            raise DataError(f"{name}, line {number}: {token!r} has no tag; write word{joiner}TAG")
        if pairs:
            sentences.append([Row((escaped(word), escaped(tag))) for word, _, tag in pairs])
            numbers.append(number)
    return Tagged(sentences, lambda s: f"{name}, line {numbers[s]}", False)


def _from_columns(text: str, name: str, tags: Collection[str]) -> Tagged:
    stream = io.BytesIO(text.encode())
    stream.name = name
    file = TokenFile(stream, "utf-8", None, eager=False)
    wanted = (conllu.FORM, conllu.UPOS, conllu.UPOS + 1) if file.format == "conllu" else range(file.width)
    if len(wanted) < 2:
        raise DataError(f"{name}: the parser needs tagged words: brackets, word/TAG, or a column of words and of tags")
    columns: list[list[str]] = [[] for _ in wanted]
    bounds, lines = [0], []
    for block, rows in file.scan(tuple(wanted)):
        bounds += (rows.offsets[1:] + len(columns[0])).tolist()
        lines += rows.lines[rows.offsets[:-1]].tolist()
        for column, spans in zip(columns, rows.spans):
            types, codes = cells(block.text, spans)
            column += map(list(map(escaped, types)).__getitem__, codes.tolist())
    tokens = list(map(Row, zip(columns[0], max(columns[1:], key=lambda column: sum(tag in tags for tag in column)))))
    return Tagged([tokens[begin:end] for begin, end in pairwise(bounds)], lambda s: f"{name}, line {lines[s]}", False)
