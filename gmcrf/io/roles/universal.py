"""Universal Propositions: CoNLL-U, then a column of rolesets, then a role column for each predicate.

That is the English layout. The other languages have a flag Y and the roleset in place of DEPS and MISC, and no role V.
"""

import re
from collections.abc import Iterator

import numpy as np

from gmcrf.io.brackets.bracket_file import without_confidence
from gmcrf.io.columns.conllu import BLANK, NAMES, WIDTH
from gmcrf.io.roles.dependencies import Dependencies
from gmcrf.io.roles.propositions import UNKNOWN_SENSE, VERB, Arguments, Propositions, Syntax, missing_columns
from gmcrf.io.roles.ragged import Sheet

FLAG, FLAGS = "Y", NAMES.index("DEPS")

_UNLABELLED = re.compile(r"# ?propbank ?= ?(no-up|diff-number-tokens)")


class Universal:
    """A Universal Propositions file, or plain CoNLL-U. Unless `gold`, a sentence may lack all its role columns."""

    def __init__(self, sheet: Sheet, gold: bool) -> None:
        self._file = file = Dependencies(sheet)
        self._has_flags = any(FLAG in table[FLAGS] for table in file.tables)
        self._rolesets = FLAGS + 1 if self._has_flags else WIDTH
        predicates: list[int] = []
        lemmas, arguments, unlabelled = [], [], []
        for number, (sentence, table, first) in enumerate(
            zip(file.sentences, file.tables, file.trees.offsets.tolist())
        ):
            if any(map(_UNLABELLED.match, sentence.comments)):
                unlabelled.append(number)
            rolesets, *columns = table[self._rolesets :] or [()]
            words = [word for word, roleset in enumerate(rolesets) if roleset != BLANK]
            if not words and all(set(column) == {BLANK} for column in columns):
                continue
            if len(columns) != len(words) and (gold or columns):
                raise sheet.fault(sentence.lines[0], missing_columns(len(words), len(columns)))
            for predicate, column in enumerate(columns, len(predicates)):
                arguments += [
                    (predicate, word, word + 1, without_confidence(role))
                    for word, role in enumerate(column, first)
                    if role != BLANK and role != VERB
                ]
            predicates += [first + word for word in words]
            lemmas += [rolesets[word].rsplit(".", 1)[0] for word in words]
        self.propositions = Propositions(
            Syntax(file.trees.nodes), np.array(predicates, np.int64), lemmas, Arguments.of(arguments), unlabelled
        )

    def labelled(self, predicted: Propositions) -> str:
        return self._file.sheet.with_rows(self._rows(predicted))

    def _rows(self, predicted: Propositions) -> Iterator[tuple[int, list[str]]]:
        for sentence, propositions in zip(self._file.sentences, predicted.by_sentence()):
            rows = [[*row, BLANK][: self._rolesets + 1] + [BLANK] * len(propositions) for row in sentence.rows]
            for column, (word, lemma, arguments) in enumerate(propositions, self._rolesets + 1):
                if rows[word][self._rolesets] == BLANK:
                    rows[word][self._rolesets] = f"{lemma}.{UNKNOWN_SENSE}"
                if not self._has_flags:
                    rows[word][column] = VERB
                for start, _, role in arguments:
                    rows[start][column] = role
            if propositions or len(sentence.rows[0]) == WIDTH:
                yield from zip(sentence.lines, rows)
