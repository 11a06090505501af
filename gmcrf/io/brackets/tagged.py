"""Tagged sentences to parse, read as they arrive: Penn brackets, lines of word/TAG, columns or CoNLL-U."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import numpy as np

from gmcrf._kernels import token_lines
from gmcrf.data.sequences import Row
from gmcrf.errors import DataError
from gmcrf.io.brackets.bracket_file import BracketFile
from gmcrf.io.brackets.constituents import escape_token, to_treebank
from gmcrf.io.columns import conllu
from gmcrf.io.columns.opening import Opening
from gmcrf.io.columns.token_file import TokenFile, cells, open_token_file
from gmcrf.io.files import Source, TextBlock, blocks, name_of
from gmcrf.io.streams import stream_of

JOINERS = "/_|"
WORDS_IN_DOUBT = 1000  # so many may wait for their tags to turn out to be the parser's

_BRACKETS = re.compile(rb"\s*\(\s*(?:[^\s()]*\s*\(|[^\s()]+[ \t]+[^\s()]+\s*\))")
_BRACKET_ROW = re.compile(rb"\s*\((?:[ \t]+(?:\(|[^\s()]+))+[ \t]*[\r\n]+(?:[^\s(]|\(\s)")  # the word is a "("
_NEEDS = "the parser needs tagged words"


class TaggedSentences(NamedTuple):
    sentences: list[list[Row]]  # of (word, tag), spelt as in a treebank
    places: Callable[[int], str]
    wrapper: str | bool | None = False  # of the trees, as `BracketFile.wrapper`; False if the text had no trees


def read_tagged(source: Source, tags: Collection[str], encoding: str = "utf-8") -> Iterator[TaggedSentences]:
    """Read a file in pieces. Its opening settles the format, and these `tags` show which text is a tag."""
    name, unread = name_of(source), blocks(source, encoding, _last_line_end)
    opening: list[TextBlock] = []
    text = b""
    for block in unread:
        opening.append(block)
        text = (text + block.text).lstrip()
        if text and not (text.startswith(b"(") and b")" not in text and len(text) < 1000):
            break
    if not text:
        return iter(())
    pieces = chain(opening, unread)
    if joiner := _joiner_of(text.splitlines()[0].split(), tags):
        batches: Iterable[TaggedSentences] = (_from_lines(block, name, joiner) for block in pieces)
    elif _BRACKETS.match(text) and not _BRACKET_ROW.match(text):
        batches = _from_brackets(pieces, name)
    else:
        batches = _from_columns(
            open_token_file(Opening(stream_of((block.text for block in pieces), name), "utf-8", eager=True)), tags
        )
    return _require_known_tags(batches, tags, name)


def _last_line_end(text: bytearray, seen: int) -> int:
    """Find the end of the last whole line. A CR at the very end may be half of a break."""
    return max(text.rfind(b"\n", seen), text.rstrip(b"\r").rfind(b"\r", max(seen - 2, 0))) + 1


def _joiner_of(line: Sequence[bytes], tags: Collection[str]) -> str | None:
    """What joins words to tags in this line, if most of its tokens have that."""
    tokens = [token.decode() for token in line]

    def evidence(joiner: str) -> tuple[int, int]:
        endings = [escape_token(tag) for word, _, tag in (token.rpartition(joiner) for token in tokens) if word and tag]
        return sum(tag in tags for tag in endings), len(endings)

    known, with_joiner = evidence(joiner := max(JOINERS, key=evidence))
    return joiner if tokens[-1] not in tags and (2 * known > len(tokens) or with_joiner == len(tokens)) else None


def _require_known_tags(
    pieces: Iterable[TaggedSentences], tags: Collection[str], name: str
) -> Iterator[TaggedSentences]:
    """Pass the pieces on while at least half of the tags so far are among `tags`, and otherwise raise."""
    waiting: list[TaggedSentences] = []
    unknown: Counter[str] = Counter()
    words = 0
    for piece in pieces:
        waiting.append(piece)
        unknown.update(tag for sentence in piece.sentences for _, tag in sentence if tag not in tags)
        words += sum(map(len, piece.sentences))
        if 2 * unknown.total() <= words:
            yield from waiting
            waiting.clear()
        elif words > WORDS_IN_DOUBT:
            break
    if waiting:
        raise DataError(
            f"{name}: {_NEEDS}, but most tags here, such as {unknown.most_common(1)[0][0]!r}, are not among its "
            f"own, such as {', '.join(sorted(tags, key=lambda tag: (not tag.isalpha(), tag))[:5])}"
        )


def _from_brackets(pieces: Iterable[TextBlock], name: str) -> Iterator[TaggedSentences]:
    wrappers: list[str | bool | None] = []  # the first counts
    for text, line in _cut_between_trees(pieces):
        brackets = BracketFile(text, name, line)
        if is_pair := brackets.is_word[brackets.nodes.offsets[:-1]].tolist():
            wrappers = wrappers or [False if is_pair[0] and brackets.wrapper is None else brackets.wrapper]
            yield TaggedSentences(
                *_join_pairs(to_treebank(brackets).sentences, is_pair, brackets.nodes.places), wrappers[0]
            )


def _join_pairs(
    sentences: list[list[Row]], is_pair: list[bool], places: Callable[[int], str]
) -> tuple[list[list[Row]], Callable[[int], str]]:
    """Make one sentence of the bare (TAG word) pairs of each line."""
    runs = [list(run) for _, run in groupby(range(len(sentences)), lambda s: places(s) if is_pair[s] else s)]
    return [[row for s in run for row in sentences[s]] for run in runs], lambda s: places(runs[s][0])


def _cut_between_trees(pieces: Iterable[TextBlock]) -> Iterator[TextBlock]:
    """Yield the same lines, cut only where no bracket is open."""
    pending, line, depth = bytearray(), 1, 0
    for text, _ in pieces:
        data = np.frombuffer(text, np.uint8)
        depths = depth + np.cumsum((data == ord("(")).astype(np.int8) - (data == ord(")")))
        ends, depth = np.flatnonzero((depths <= 0) & ((data == ord("\n")) | (data == ord("\r")))), depths[-1]
        pending += text
        if len(ends):
            whole = bytes(pending[: len(pending) - len(text) + ends[-1] + 1])
            del pending[: len(whole)]
            yield TextBlock(whole, line)
            line += token_lines.line_count(whole)
    yield TextBlock(bytes(pending), line)


def _from_lines(block: TextBlock, name: str, joiner: str) -> TaggedSentences:
    sentences, numbers = [], []
    for number, (line, _) in enumerate(token_lines.each_line(block.text), block.line):
        pairs = [token.decode().rpartition(joiner) for token in line.split()]
        if untagged := ["".join(pair) for pair in pairs if not all(pair)]:
            raise DataError(f"{name}, line {number}: {untagged[0]!r} has no tag; write word{joiner}TAG")
        if pairs:
            sentences.append([Row((escape_token(word), escape_token(tag))) for word, _, tag in pairs])
            numbers.append(number)
    return TaggedSentences(sentences, _places(name, numbers))


def _places(name: str, lines: Sequence[int]) -> Callable[[int], str]:
    return lambda s: f"{name}, line {lines[s]}"


def _from_columns(file: TokenFile, tags: Collection[str]) -> Iterator[TaggedSentences]:
    """Read a column file. The tags are in the column that has so far had most of the parser's."""
    wanted = (conllu.FORM, conllu.UPOS, conllu.UPOS + 1) if file.format == "conllu" else range(file.width)
    advice = f"{_NEEDS}: brackets, word/TAG, or a column of words and one of tags"
    if len(wanted) < 2:
        raise DataError(f"{file.name}: {advice}")
    known = dict.fromkeys(range(1, len(wanted)), 0)
    try:
        for block, rows in file.scan(tuple(wanted)):
            columns = [cells(block.text, spans) for spans in rows.spans]
            texts = [list(map(list(map(escape_token, types)).__getitem__, codes.tolist())) for types, codes in columns]
            sentences = []
            for begin, end in pairwise(rows.offsets.tolist()):
                sentence = [column[begin:end] for column in texts]
                if end == begin + 1 and not any(known.values()) and _is_a_sentence([cell for [cell] in sentence], tags):
                    raise DataError(f"{file.place()}: several tagged words are in one row")
                for column in known:
                    known[column] += sum(tag in tags for tag in sentence[column])
                best = max(known, key=known.__getitem__)
                sentences.append(list(map(Row, zip(_words_among(sentence[:best]), sentence[best]))))
            yield TaggedSentences(sentences, _places(file.name, rows.lines[rows.offsets[:-1]].tolist()))
    except DataError as error:
        if any(known.values()):
            raise
        raise DataError(f"{error}; {advice}") from None


def _is_a_sentence(row: list[str], tags: Collection[str]) -> bool:
    """Whether a row is like `She PRP left VBD`, of which columns would keep only the first word."""
    tag_columns = [column for column, cell in enumerate(row) if column and cell in tags]
    return any(right > left + 1 and row[left] != row[right] for left, right in pairwise(tag_columns))


def _words_among(columns: list[list[str]]) -> list[str]:
    """The column after one that numbers the tokens, or else the first."""
    numbers = list(map(str, range(len(columns[0]) + 1)))
    after = (words for before, words in pairwise(columns) if before in (numbers[:-1], numbers[1:]))
    return [columns[0], *after][-1]
