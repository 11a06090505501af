"""The columns of CoNLL-2005, CoNLL-2012 and PropBank's releases: a tree in pieces, and each predicate's roles.

Ada   NNP  (S(NP*)  *  -   -    (A0*)
ran   VBD  (VP*))   *  01  run  (V*)
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gmcrf.io.brackets import bracket_file
from gmcrf.io.roles.propositions import UNKNOWN_SENSE, VERB, Arguments, Propositions, Syntax, missing_columns
from gmcrf.io.roles.ragged import Paragraph, Sheet

BLANK = "-"
COMMENTS = ("#begin ", "#end ")

_PIECE = re.compile(r"((?:\([^()* ]+)*)\*(\)*)")
_ESCAPES = str.maketrans({"(": "-LRB-", ")": "-RRB-", " ": "_"})


class ColumnPositions(NamedTuple):
    """Which columns hold what. The tag and the piece of the tree follow the word."""

    word: int
    lemma: int
    sense: int | None
    marker: int  # not blank at a predicate
    roles: int  # the first role column
    after: int  # how many follow the last


CONLL_2012 = ColumnPositions(word=3, lemma=6, sense=7, marker=7, roles=11, after=1)
RELEASE = ColumnPositions(word=3, lemma=6, sense=7, marker=7, roles=8, after=0)  # its senses are whole rolesets
CONLL_2005 = ColumnPositions(word=0, lemma=5, sense=4, marker=5, roles=6, after=0)
WITHOUT_SENSES = ColumnPositions(
    word=0, lemma=4, sense=None, marker=4, roles=5, after=0
)  # as CoNLL-2005's test sets are


def places_of(row: Sequence[str]) -> ColumnPositions | None:
    """Tell the layout of a file from its first row, or give None if it is not in these formats."""
    if len(row) > 5 and row[2].isdecimal() and _PIECE.fullmatch(row[5]):
        return RELEASE if len(row) == 8 or "*" in "".join(row[8:9]) else CONLL_2012
    if len(row) > 2 and row[2].startswith("(") and _PIECE.fullmatch(row[2]):
        return CONLL_2005 if len(row) > 5 and "*" not in row[5] else WITHOUT_SENSES
    return None


class PropBank:
    """A file of these columns. Unless `gold`, a sentence may lack all its role columns."""

    def __init__(self, sheet: Sheet, places: ColumnPositions, gold: bool) -> None:
        self._sheet, self._places = sheet, places
        self._sentences = list(sheet.paragraphs(COMMENTS))
        penn = [""] * len(sheet.lines)  # line for line, so that its faults are placed rightly
        predicates: list[int] = []
        lemmas, arguments, first = [], [], 0
        for sentence in self._sentences:
            table = sheet.columns(sentence, places.roles + places.after)
            self._check_tree(sentence, table[places.word + 2])
            for line, word, tag, piece in zip(sentence.lines, *table[places.word : places.word + 3]):
                penn[line - 1] = piece.replace("*", f" ({_escape(tag)} {_escape(word)})")
            words = [word for word, marker in enumerate(table[places.marker]) if marker != BLANK]
            columns = table[places.roles : len(table) - places.after]
            if len(columns) != len(words) and (gold or columns):
                raise sheet.fault(sentence.lines[0], missing_columns(len(words), len(columns)))
            for predicate, column in enumerate(columns, len(predicates)):
                for start, end, role in self._spans(sentence, column):
                    if role != VERB:
                        arguments.append((predicate, first + start, first + end, bracket_file.without_confidence(role)))
            predicates += [first + word for word in words]
            lemmas += [table[places.lemma][word] for word in words]
            first += len(sentence.rows)
        syntax = Syntax(bracket_file.parse("\n".join(penn), sheet.name).syntax()[0])
        for sentence, size in zip(self._sentences, [*np.diff(syntax.offsets).tolist(), 0]):
            if size != len(sentence.rows):
                raise sheet.fault(sentence.lines[0], "the sentence has an empty element; remove its -NONE- rows")
        self.propositions = Propositions(syntax, np.array(predicates, np.int64), lemmas, Arguments.of(arguments))

    def _check_tree(self, sentence: Paragraph, pieces: Sequence[str]) -> None:
        depths = accumulate(piece.count("(") - piece.count(")") for piece in pieces)
        for line, piece, depth in zip(sentence.lines, pieces, depths):
            if piece != "*" and not _PIECE.fullmatch(piece):
                raise self._sheet.fault(line, f"{piece!r} is not a piece of a tree, such as (NP* or *)")
            if line == sentence.lines[-1] and depth > 0:
                raise self._sheet.fault(line, f"unbalanced brackets: the sentence ends with {depth} still open")
            if depth < 0:
                raise self._sheet.fault(line, "unbalanced brackets: more are closed than were opened")
            if line != sentence.lines[-1] and not depth:
                raise self._sheet.fault(
                    line, "unbalanced brackets, or several roots: the tree ends before its sentence"
                )

    def _spans(self, sentence: Paragraph, column: Sequence[str]) -> Iterator[tuple[int, int, str]]:
        opened: list[tuple[int, str]] = []
        for word, cell in enumerate(column):
            if cell == "*":
                continue
            if not (piece := _PIECE.fullmatch(cell)):
                raise self._sheet.fault(sentence.lines[word], f"{cell!r} is not a role, such as (ARG0* or *)")
            opened += [(word, role) for role in piece[1].split("(")[1:]]
            for _ in piece[2]:
                if not opened:
                    raise self._sheet.fault(sentence.lines[word], "unbalanced brackets: no argument is open here")
                start, role = opened.pop()
                yield start, word + 1, role
        if opened:
            start, role = opened[0]
            raise self._sheet.fault(sentence.lines[start], f"unbalanced brackets: the argument {role} is never closed")

    def labelled(self, predicted: Propositions) -> str:
        return self._sheet.with_rows(self._rows(predicted))

    def _rows(self, predicted: Propositions) -> Iterator[tuple[int, list[str]]]:
        places = self._places
        for sentence, propositions in zip(self._sentences, predicted.by_sentence()):
            blanks = ["*"] * len(propositions)
            rows = [[*row[: places.roles], *blanks, *row[len(row) - places.after :]] for row in sentence.rows]
            for column, (word, lemma, arguments) in enumerate(propositions, places.roles):
                if rows[word][places.marker] == BLANK:
                    rows[word][places.lemma] = lemma if lemma != BLANK else UNKNOWN_SENSE
                    if places.sense is not None:
                        rows[word][places.sense] = f"{lemma}." * (places == RELEASE) + UNKNOWN_SENSE
                for start, end, role in [*arguments, (word, word + 1, VERB)]:
                    rows[start][column] = f"({role}{rows[start][column]}"
                    rows[end - 1][column] += ")"
            yield from zip(sentence.lines, rows)


def _escape(text: str) -> str:
    return text if text.isalnum() else text.translate(_ESCAPES)


class Penn:
    """Penn brackets. They have no place for roles, so they are written back as CoNLL-2005 columns."""

    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self.propositions = Propositions.none(Syntax(bracket_file.parse(text, name).syntax()[0]))

    def labelled(self, predicted: Propositions) -> str:
        syntax = predicted.syntax
        words, tags = (syntax.nodes.column(name).values() for name in ("word", "tag"))
        pieces = ["*"] * len(syntax.words)
        for node in np.setdiff1d(np.arange(syntax.nodes.size), syntax.words)[::-1].tolist():
            start, end = syntax.spans[node]
            pieces[start] = f"({tags[node]}{pieces[start]}"
            pieces[end - 1] += ")"
        for word in np.flatnonzero(syntax.nodes.parents[syntax.words] < 0):
            pieces[word] = "(TOP*)"
        lines = [f"{words[node]}\t{tags[node]}\t{piece}\t*\t-\t-\n" for node, piece in zip(syntax.words, pieces)]
        for end in syntax.offsets[1:]:
            lines[end - 1] += "\n"
        columns = PropBank(Sheet("".join(lines), self._name), CONLL_2005, gold=False)
        return columns.labelled(replace(predicted, syntax=columns.propositions.syntax))  # a tree of traces has no rows
