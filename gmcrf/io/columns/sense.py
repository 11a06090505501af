"""Which columns of a training file are the inputs and the label, and whether that makes sense.

Where the file leaves one plain reading, it is taken, with a warning if no header stated it. Otherwise the error
names options that settle it.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NoReturn

import numpy as np

from gmcrf.data.sequences import Column
from gmcrf.errors import DataError, DataWarning, warn
from gmcrf.io.columns import header
from gmcrf.io.columns.chunk import Reader
from gmcrf.io.columns.dialect.ids import counts_tokens
from gmcrf.io.columns.layout import count_of
from gmcrf.io.columns.matching import Places, require_disjoint
from gmcrf.io.columns.misfits import LEAST_TOKENS
from gmcrf.labels.spelling import are_mostly_span_tags, is_tag, spelling_of

FILLERS = ("", "-", "_", "*", "O")  # what a column holds where it has nothing to say
TAG_SET = 30  # the commonest values, by which a column is judged
INSIST = "--trust-columns"
MOST = 0.8  # the share of a column's tokens that decides what it holds
IN_CAPITALS = 0.6  # the share that a set of tags has in capitals; punctuation often has tags without letters
OUTER_TO_NESTED = 3  # at least so many times more tokens lie in the first layer of spans than in a second
SHARED_TAGS = 3  # from which two columns of plain tags may be of one set
MANY_WORDS = 20  # different ones; a smaller set, such as the bases of DNA, may well have more labels than words
TOKENS_COMPARED = 1000  # to tell lemmas from unrelated words
QUOTED = 3  # values or readings in a message


class Profile:
    """What a column holds."""

    def __init__(self, column: Column) -> None:
        self.column, self.size, self.distinct = column, len(column.codes), len(column.types)

    @cached_property
    def counts(self) -> dict[str, int]:
        """The commonest values with their counts, the commonest first."""
        counts = np.bincount(self.column.codes, minlength=self.distinct)
        order = np.argsort(-counts, kind="stable")[:TAG_SET].tolist()
        return {self.column.types[code]: int(counts[code]) for code in order}

    @cached_property
    def span_tags(self) -> dict[str, int]:
        """The counts under standard tags, if it holds span tags."""
        values = [value for value in self.counts if value != "?"]
        if sum(self.counts.values()) < self.size / 2 or not values:
            return {}
        are_letters = {"B", "I"} <= set(values) and all(len(value) == 1 and is_tag(value) for value in values)
        if not are_letters and not are_mostly_span_tags(values):
            return {}
        tags = dict(zip(map(spelling_of(values).read, values), map(self.counts.__getitem__, values)))
        known = {tag: count for tag, count in tags.items() if tag}
        return known if sum(known.values()) >= MOST * sum(map(self.counts.__getitem__, values)) else {}

    def opening_values(self) -> list[str]:
        return Column(self.column.types, self.column.codes[:TOKENS_COMPARED]).values()

    @property
    def span_types(self) -> set[str]:
        return {tag[2:] for tag in self.span_tags} - {""}

    @property
    def in_spans(self) -> int:
        """The number of tokens that lie in spans."""
        return sum(count for tag, count in self.span_tags.items() if tag != "O")

    @property
    def is_filler(self) -> bool:
        """Whether it says nothing about most tokens."""
        value, count = next(iter(self.counts.items()))
        return self.distinct == 1 or (value in FILLERS and count >= self.size / 2)

    @property
    def is_fractions(self) -> bool:
        return self.distinct > 2 and all(re.fullmatch(r"-?\d*\.\d{3,}", value) for value in self.counts)

    @property
    def is_tag_set(self) -> bool:
        """Whether it holds tags in capitals, such as NOUN, or PER and O. Single letters may be those of words."""
        capitals = sum(count for value, count in self.counts.items() if value.isupper())
        are_letters = all(len(value) == 1 for value in self.counts) and next(iter(self.counts)) != "O"
        return capitals >= IN_CAPITALS * self.size and not are_letters

    @property
    def is_lower_case(self) -> bool:
        return sum(value != value.upper() for value in self.column.types) > self.distinct / 2


class Survey:
    """The columns of a training file."""

    def __init__(self, file: Reader, columns: Sequence[Column]) -> None:
        self._file, self._profiles = file, list(map(Profile, columns))
        added = header.columns_meaning(file.names, header.CONFIDENCE)
        if len(file.names) - len(file.ids) - len(added) > 2 and header.label_column(file.names) is not None:
            added += header.columns_meaning(file.names, header.PREDICTION)
        self._content = [column for column in range(file.width) if column not in (*file.ids, *added)]

    def choose(self, inputs: tuple[int, ...], label: tuple[int, ...], trusted: bool) -> Places:
        """The user's inputs and label, with those that are () filled in."""
        named_label = header.label_column(self._file.names)
        if not label and named_label is not None and named_label not in inputs:
            label = (named_label,)
        stated = inputs, label
        if not trusted:
            self._require_token_rows()
        label = label or (self._last() if trusted else self._choose_label(inputs),)
        inputs = inputs or self._choose_inputs(label, trusted)
        if not inputs:
            raise DataError(
                f"{self._file.place()}: with {count_of(self._file.width, 'column')}, no input is left "
                "beside the label (columns are divided by spaces, tabs, commas or semicolons)"
            )
        require_disjoint(inputs, label, self._file)
        if trusted:
            return inputs, label
        if fault := self._fault(inputs, label):
            self._stop(fault, self._readings())
        if not stated[0]:
            self._check_leaks(inputs, label)
        if (inputs, label) != self._expected(*stated, label):
            warn(f"{self._file.name}: read as with {self._options(inputs, label)}, since {self._sketch()}", DataWarning)
        return inputs, label

    def _expected(self, inputs: tuple[int, ...], stated_label: tuple[int, ...], label: tuple[int, ...]) -> Places:
        """The reading that needs no remark: what the options or a header say, and otherwise the label last."""
        if self._file.names:
            return inputs or self._choose_inputs(label, trusted=True), stated_label or (self._last(),)
        others = tuple(column for column in range(self._file.width) if column not in label)
        return inputs or others, stated_label or (self._file.width - 1,)

    def _require_token_rows(self) -> None:
        """Refuse a table that has a sentence in one cell, and as many tags in another."""
        rows = self._file.rows[:TAG_SET]
        counts = [[len(cell.split()) for cell in column] for column in zip(*rows)][:TAG_SET]
        lists = [column for column, sizes in enumerate(counts) if sum(size > 2 for size in sizes) > len(rows) / 2]
        for one, other in combinations(lists, 2):
            agree = sum(a == b for a, b in zip(counts[one], counts[other])) >= MOST * len(rows)
            if agree and (len(set(counts[one])) > 1 or "O" in re.findall(r"[\w-]+", rows[0][other])):
                raise DataError(
                    f"{self._file.name}: {self._name(one)} and {self._name(other)} hold whole sentences and their "
                    "tags, but a row should be one token; in Python, split the cells into lists and save them "
                    f'with gmcrf.write(words, tags, "train.txt"); or to go on as it is, give {INSIST}'
                )

    def _last(self) -> int:
        return self._content[-1] if self._content else self._file.width - 1

    def _choose_label(self, inputs: tuple[int, ...]) -> int:
        """The last column, unless span tags or the words show that the label is another."""
        profiles = self._profiles
        free = [column for column in self._content if column not in inputs]
        spans = [column for column in free if profiles[column].span_tags]
        if len(self._content) < 2 or self._last() in inputs:
            return spans[0] if spans else self._last()
        first, last = self._content[0], free[-1]
        if last in spans:
            outer = next((column for column in spans[:-1] if self._are_twins(column, last)), last)
            return outer if profiles[outer].in_spans > OUTER_TO_NESTED * profiles[last].in_spans else last
        if spans == [first]:
            return first
        entities = [column for column in spans if "NP" not in profiles[column].span_types]  # chunks are often inputs
        if entities and all(profiles[column].is_filler for column in free if column > entities[0]):
            return entities[0]
        if entities or (spans and not profiles[last].is_filler):
            self._stop(
                f"{self._name(spans[0])} holds span tags, but the last holds {self._values(last)}",
                [(self._choose_inputs((column,), False), (column,)) for column in (*spans, last)],
            )
        is_label_first = len(self._content) == 2 and not inputs and self._are_swapped(first, last)
        return first if is_label_first else last

    def _choose_inputs(self, label: tuple[int, ...], trusted: bool) -> tuple[int, ...]:
        inputs = [column for column in self._content if column not in label]
        if not trusted and self._profiles[label[0]].span_tags:
            inputs = inputs[:1] + [column for column in inputs[1:] if not self._is_note(column, label[0])]
        word = header.word_column(self._file.names)
        return tuple(sorted(inputs, key=lambda column: column != word))

    def _is_note(self, column: int, label: int) -> bool:
        """Whether a column is a further layer of the label, or a note on it. Either would give it away."""
        return column > label and (self._profiles[column].is_filler or self._are_twins(column, label))

    def _fault(self, inputs: tuple[int, ...], label: tuple[int, ...]) -> str | None:
        """Why these columns would train nonsense, if they would."""
        word, gold = self._profiles[inputs[0]], self._profiles[label[0]]
        is_large = word.size >= LEAST_TOKENS
        if inputs[0] in self._file.ids or (is_large and counts_tokens([row[inputs[0]] for row in self._file.rows])):
            return f"the first input should be the words, but {self._name(inputs[0])} numbers the tokens or sentences"
        if word.span_tags and not gold.span_tags:
            return f"the first input should be the words, but {self._name(inputs[0])} holds span tags"
        if (
            is_large
            and word.distinct == 1
            and ("" in word.counts or any(self._profiles[c].distinct > 1 for c in inputs))
        ):
            return (
                f"the first input should be the words, but {self._name(inputs[0])} is always {self._values(inputs[0])}"
            )
        if label[0] in self._file.ids:
            return f"the label is {self._name(label[0])}, which numbers the tokens or sentences"
        if gold.is_fractions or self._are_swapped(inputs[0], label[0]) or self._is_open(inputs[0], label[0]):
            return (
                f"the label is {self._name(label[0])}, which has {gold.distinct:,} different values in {gold.size:,} "
                f"tokens, such as {self._values(label[0])}"
            )
        return None

    def _check_leaks(self, inputs: tuple[int, ...], label: tuple[int, ...]) -> None:
        """Refuse inputs that nobody has named, if one seems to be another version of the label."""
        if twins := [column for column in inputs[1:] if self._are_twins(column, label[0])]:
            rest = tuple(column for column in inputs if column not in twins)
            fault = f"{self._name(twins[0])} holds the same tags as the label, {self._name(label[0])}"
            self._stop(fault, [(rest, (twins[0],)), (rest, label), (inputs, label)], can_insist=False)

    def _are_twins(self, one: int, other: int) -> bool:
        """Whether two columns hold tags of one set, as nested spans do, or gold and predictions."""
        first, second = self._profiles[one], self._profiles[other]
        if first.span_types and second.span_types:
            shared = first.span_types & second.span_types
            return len(shared) >= min(len(first.span_types), len(second.span_types)) / 2
        shared = first.counts.keys() & second.counts.keys()
        if len(shared) < SHARED_TAGS or first.size != second.size or not second.is_tag_set:
            return False
        numbers = {value: code for code, value in enumerate(second.column.types)}
        codes = np.array([numbers.get(value, -1) for value in first.column.types])[first.column.codes]
        return first.size >= LEAST_TOKENS and bool(np.mean(codes == second.column.codes) > MOST)

    def _are_swapped(self, words: int, label: int) -> bool:
        """Whether the words are a set of tags, and the labels are words."""
        word, gold = self._profiles[words], self._profiles[label]
        return word.size >= LEAST_TOKENS and word.distinct < gold.distinct and word.is_tag_set and gold.is_lower_case

    def _is_open(self, words: int, label: int) -> bool:
        """Whether the labels are as varied as words, without being their lemmas."""
        word, gold = self._profiles[words], self._profiles[label]
        is_varied = gold.distinct > MOST * gold.size or gold.distinct / 2 > word.distinct > MANY_WORDS
        if gold.distinct <= TAG_SET or not is_varied or gold.span_tags:
            return False
        pairs = zip(word.opening_values(), gold.opening_values())
        same_initials = [one[:1].lower() == other[:1].lower() for one, other in pairs]
        return sum(same_initials) < len(same_initials) / 2

    def _readings(self) -> list[Places]:
        """Some choices of a word and a label that make sense, the likeliest first."""
        profiles, content = self._profiles, self._content[:TAG_SET]
        words = [column for column in content if not profiles[column].span_tags and not profiles[column].is_fractions]
        word = header.word_column(self._file.names)
        if word is None:
            word = max(words, key=lambda column: profiles[column].distinct, default=None)
        if word is None:
            return []
        labels = [column for column in content if column != word and profiles[column].distinct > 1]
        spans = [column for column in labels if profiles[column].span_tags]
        return [((word,), (label,)) for label in spans or labels]

    def _stop(self, fault: str, readings: list[Places], can_insist: bool = True) -> NoReturn:
        advice = [self._options(*reading) for reading in readings if reading[0] and not self._fault(*reading)]
        if not advice:
            raise DataError(f"{self._file.name}: {fault}; if that is meant, give {INSIST}")
        insist = f"; or to go on as it is, {INSIST}" * can_insist
        raise DataError(f"{self._file.name}: {fault}; give {' or '.join(advice[:QUOTED])}{insist}")

    def _options(self, inputs: tuple[int, ...], label: tuple[int, ...]) -> str:
        return f"--inputs {','.join(map(self._option, inputs))} --label {'+'.join(map(self._option, label))}"

    def _option(self, column: int) -> str:
        """A column's name, if a shell and the options take it as it stands, and otherwise its number."""
        name = self._file.names[column] if self._file.names else ""
        is_plain = re.fullmatch(r"[^\W\d][\w:.]*", name) and self._file.names.count(name) == 1
        return name if is_plain else str(column)

    def _name(self, column: int) -> str:
        return f"column {self._option(column)}"

    def _values(self, column: int) -> str:
        return ", ".join(f"{value!r:.30}" for value in list(self._profiles[column].counts)[:QUOTED])

    def _sketch(self) -> str:
        """The first row, which shows the reader what the numbers of the columns mean."""
        return f"its rows are like {self._file.rows[0] if self._file.rows else []!r:.120}"


def require_two_labels(y: Sequence[Sequence[object]], source: str) -> None:
    """Refuse training data in which every token has the same label."""
    first = next((label for labels in y for label in labels), None)
    if all(label == first for labels in y for label in labels) and first and sum(map(len, y)) >= LEAST_TOKENS:
        raise DataError(
            f"{source}: every token has the label {first!r}, so there is nothing to learn; "
            f"if the labels are in another column, name it with --label, or to go on as it is, give {INSIST}"
        )
