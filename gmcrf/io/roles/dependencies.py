"""CoNLL-U as dependency trees: a node for each word."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import offsets_from
from gmcrf.data.sequences import Column
from gmcrf.data.trees import Trees, WholeTrees
from gmcrf.errors import DataError
from gmcrf.io.columns.conllu import BLANK, NAMES, WIDTH
from gmcrf.io.files import Source, name_of, read_text
from gmcrf.io.roles.ragged import Paragraph, Sheet

COLUMNS = {"word": "FORM", "lemma": "LEMMA", "tag": "UPOS", "xpos": "XPOS", "feats": "FEATS", "relation": "DEPREL"}
HEAD = NAMES.index("HEAD")

_NO_WORD = re.compile(r"\d+[-.]\d+")  # a range or an empty node


class Dependencies:
    """A CoNLL-U file, read as dependency trees.

    Attributes:
        trees: A tree for each sentence, with the columns word, lemma, tag (UPOS), xpos, feats and relation.
    """

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.sentences = [words for words in map(_words, sheet.paragraphs("#")) if words.rows]
        self.tables = [sheet.columns(sentence, WIDTH) for sentence in self.sentences]
        offsets = offsets_from(len(sentence.rows) for sentence in self.sentences)
        heads = np.fromiter(chain.from_iterable(map(self._heads, self.sentences)), np.int32)
        parents = np.where(heads == 0, -1, heads - 1 + np.repeat(offsets[:-1], np.diff(offsets))).astype(np.int32)
        columns = {name: Column(*packing.field(self._cells(field), 0, str)) for name, field in COLUMNS.items()}
        places = [sheet.place(sentence.lines[0]) for sentence in self.sentences]
        self.trees = Trees(WholeTrees(offsets, parents, columns, places=places.__getitem__))
        if len(cyclic := np.flatnonzero(self.trees.nodes.depths < 0)):
            raise sheet.fault(self._lines()[cyclic[0]], "the heads from this word on form a cycle")

    def _heads(self, sentence: Paragraph) -> Iterator[int]:
        has_root = False
        for number, (line, row) in enumerate(zip(sentence.lines, sentence.rows), 1):
            if row[0] != str(number):
                raise self.sheet.fault(line, f"the ID is {row[0]!r:.40}, but this is word {number} of its sentence")
            if not row[HEAD].isdecimal() or len(row[HEAD]) > 9 or (head := int(row[HEAD])) > len(sentence.rows):
                raise self.sheet.fault(line, f"the head {row[HEAD]!r:.40} is neither 0 nor a word of its sentence")
            if has_root and not head:
                raise self.sheet.fault(line, "the sentence has several roots")
            has_root |= not head
            yield head

    def _lines(self) -> list[int]:
        return [line for sentence in self.sentences for line in sentence.lines]

    def _cells(self, field: str) -> list[str]:
        column = _number(field)
        return [cell for table in self.tables for cell in table[column]]

    def labels(self, field: str) -> list[list[str]]:
        """List each sentence's values of a field.

        Args:
            field: A CoNLL-U field's name, such as "DEPREL".

        Returns:
            A list for each sentence, with a string for each word.
        """
        return [list(table[_number(field)]) for table in self.tables]

    def labelled(self, field: str, labels: Iterable[Iterable[Any]]) -> str:
        """Write the file with other values in one field.

        Args:
            field: A CoNLL-U field's name, such as "UPOS".
            labels: A list for each sentence, with a label for each word. None is written as `_`.

        Returns:
            The file's text, with all else as it was.
        """
        column = _number(field)
        flat, offsets = packing.flatten(labels, 0)
        if not np.array_equal(offsets, self.trees.offsets):
            raise DataError(f"{self.sheet.name}: each sentence needs a list with a label for each of its words")
        rows = (row for sentence in self.sentences for row in sentence.rows)
        return self.sheet.with_rows(
            (line, [*row[:column], BLANK if label is None else str(label), *row[column + 1 :]])
            for line, row, label in zip(self._lines(), rows, flat)
        )


def _words(paragraph: Paragraph) -> Paragraph:
    kept = [i for i, row in enumerate(paragraph.rows) if row[0].isdecimal() or not _NO_WORD.fullmatch(row[0])]
    return Paragraph([paragraph.lines[i] for i in kept], [paragraph.rows[i] for i in kept], paragraph.comments)


def _number(field: str) -> int:
    if field not in NAMES:
        raise ValueError(f"a CoNLL-U field is one of {', '.join(NAMES)}, not {field!r}")
    return NAMES.index(field)


def read_dependencies(source: Source, encoding: str = "utf-8") -> Dependencies:
    """Read a CoNLL-U file as dependency trees.

    Args:
        source: A path or a binary file.
        encoding: That of the text.

    Returns:
        The `trees`, with `labels(field)` to learn from and `labelled(field, labels)` to write back.
    """
    return Dependencies(Sheet(read_text(source, encoding), name_of(source)))
