"""JSON records in batches, and which of their fields hold the tokens and the tags."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from gmcrf.data.frames import UNLABELLED
from gmcrf.errors import DataError
from gmcrf.io.annotations.recognition import OF_TOKENS
from gmcrf.io.columns.header import columns_meaning
from gmcrf.io.columns.layout import count_of
from gmcrf.io.files import Source, name_of
from gmcrf.io.formats.base import ReadOptions
from gmcrf.io.formats.tag_names import names_beside, names_from_option
from gmcrf.io.json_shapes import check_shape
from gmcrf.io.json_values import read_values
from gmcrf.labels.spelling import are_mostly_span_tags, are_numbers

PREDICTED = "predicted_tags"
OF_TAGS = ("label", "tag", "syntax")  # what the name of a list of tags may mean, the best first
BATCH_RECORDS = 2000
COLUMN = "column_{}"  # a further input, as `write` names it


class Batch(NamedTuple):
    """Records, each with its line, or in an array with its number."""

    records: list[dict[str, Any]]
    numbers: list[int]
    source: str
    in_array: bool

    def place(self, index: int) -> str:
        return f"{self.source}, {'record' if self.in_array else 'line'} {self.numbers[index]}"

    def lists(self, field: str, lengths: list[int] | None = None) -> list[list[Any]]:
        """Each record's list under this field, which must have these lengths."""
        lists = [record.get(field) for record in self.records]
        for index, values in enumerate(lists):
            if type(values) is not list:
                raise DataError(f'{self.place(index)}: expected a list under "{field}", not {values!r:.40}')
            if lengths is not None and len(values) != lengths[index]:
                counts = f'{count_of(lengths[index], "token")}, but {len(values)} under "{field}"'
                raise DataError(f"{self.place(index)}: there are {counts}")
        return lists  # type: ignore[return-value]


def read_batches(source: Source, encoding: str) -> Iterator[Batch]:
    name = name_of(source)
    batch = Batch([], [], name, False)
    for line, value in read_values(source, encoding):
        in_array = isinstance(value, list)
        for number, record in enumerate(value, 1) if in_array else [(line, value)]:
            if not batch.records:
                batch = Batch([], [], name, in_array)
            batch.records.append(record)
            batch.numbers.append(number)
            if not isinstance(record, dict):
                raise DataError(
                    f'{batch.place(-1)}: expected an object such as {{"tokens": [...]}}, not {record!r:.40}'
                )
            if len(batch.records) == BATCH_RECORDS:
                yield batch
                batch = Batch([], [], name, in_array)
    if batch.records:
        yield batch


class Fields:
    """Which fields of a file are read. The options choose them, or else the values that the model knows do."""

    def __init__(self, batch: Batch, source: Source, options: ReadOptions) -> None:
        self._batch, self._source, self._options = batch, source, options
        first = max(batch.records, key=lambda record: any(isinstance(v, list) and v for v in record.values()))
        lists = {key: values for key, values in first.items() if isinstance(values, list)}
        self._keys = list(first)
        if options.inputs:
            self.inputs = [self._named(field, "--inputs") for field in options.inputs.split(",")]
        else:
            self.inputs = [self._words(lists)]
            while options.layout is None and COLUMN.format(len(self.inputs)) in lists:
                self.inputs.append(COLUMN.format(len(self.inputs)))
        width = len(lists.get(self.inputs[0], ()))
        self.others = [
            key
            for key, values in lists.items()
            if key not in self.inputs and len(values) == width and {*map(type, values)} <= {str, int, type(None)}
        ]
        self.others.sort(key=lambda key: key not in _called(lists, *OF_TAGS))
        layout = options.layout
        for number in range(len(self.inputs), len(layout.inputs) if layout else 0):
            known = layout.common_values[number] if layout and layout.common_values else ()
            self.inputs.append(self._take(known, f"the model's input {number}"))

    def _named(self, field: str, option: str) -> str:
        if field.strip() not in self._keys:
            raise DataError(f"{self._batch.place(0)}: {option} names {field!r}, but the fields are {self._listed()}")
        return field.strip()

    def _listed(self) -> str:
        return f"{', '.join(self._keys):.300}"

    def _words(self, lists: dict[str, list[Any]]) -> str:
        """The field with a usual name, or else the list of strings that varies most."""
        candidates = _called(lists, *OF_TOKENS)
        candidates = candidates or sorted(lists, key=lambda key: -len({v for v in self._values(key) if type(v) is str}))
        if not candidates:
            check_shape(self._batch.records[0], self._batch.source)
            raise DataError(f"{self._batch.place(0)}: no field is a list of tokens; the fields are {self._listed()}")
        return candidates[0]

    def _values(self, field: str) -> set[str | int]:
        lists = (record[field] for record in self._batch.records if isinstance(record.get(field), list))
        return {value for values in lists for value in values if isinstance(value, str | int)}

    def _overlap(self, field: str, known: Iterable[str]) -> int:
        values = self._values(field)
        names = names_beside(self._source, field) if are_numbers(values) else None
        return len(set(known).intersection(map(str, names or values)))

    def _take(self, known: Sequence[str], role: str) -> str:
        """Take the field that has the most of these values."""
        field = max(self.others, key=lambda field: self._overlap(field, known), default=None)
        if field is None or not self._overlap(field, known):
            raise DataError(
                f"{self._batch.source}: no field holds {role}, with values such as {list(known[:3])}, or has names "
                f"for its numbers in a dataset_info.json beside the file; the fields are {self._listed()}"
            )
        self.others.remove(field)
        return field

    def choose_label(self) -> str:
        """Take the field of the gold tags out of the `others`."""
        options, name = self._options, self._batch.source
        if options.label is not None:
            field = self._named(str(options.label), "--label")
            if field in self.inputs:
                raise DataError(f"{name}: {field} is both an input and the label; change --inputs or --label")
            self.others = [other for other in self.others if other != field]
            return field
        self.others = [field for field in self.others if field != PREDICTED] or self.others
        if not self.others:
            check_shape(self._batch.records[0], name)
            raise DataError(
                f"{self._batch.place(0)}: no field has a tag for each token; the fields are {self._listed()}"
            )
        known = options.layout.common_values[-1] if options.layout and options.layout.common_values else options.classes
        if len(self.others) == 1:
            return self.others.pop()
        if options.tag_names and (field := self._named_by(names_from_option(options.tag_names))):
            return field
        if known:
            return self._take(known, "the model's labels")
        fields = _called(self.others, *OF_TAGS) or self.others
        if len(fields) > 1:
            raise DataError(f"{name}: {', '.join(fields)} could each be the tags; choose one with --label")
        return self.others.pop(self.others.index(fields[0]))

    @cached_property
    def for_answers(self) -> str:
        """The field for predictions that are to be corrected and trained on: that of the model's labels, if any."""
        classes = self._options.classes
        known = set(classes) - {"O"}
        if fields := [field for field in self.others if field != PREDICTED and self._overlap(field, known)]:
            return max(fields, key=lambda field: self._overlap(field, known))
        usual = "ner_tags" if are_mostly_span_tags(list(classes)) else "tags"
        blank = [
            field
            for field in [*_called(self._keys, "label", "tag"), usual]
            if field not in self.inputs and self._values(field) <= {*UNLABELLED, 0, "", "O", "?"}
            if field not in self._keys or isinstance(self._batch.records[0].get(field), list | None)
        ]
        has_numbers = usual in self.others and are_numbers(self._values(usual))
        return usual if has_numbers else next(iter(blank), "corrected_tags")

    def _named_by(self, names: list[str]) -> str:
        """Take the field of numbers that uses the most of these names, and needs no others."""
        numbers = {field: {value for value in self._values(field) if type(value) is int} for field in self.others}
        fitting = [field for field in self.others if numbers[field] and max(numbers[field]) < len(names)]
        field = max(fitting, key=lambda field: max(numbers[field]), default="")
        self.others = [other for other in self.others if other != field]
        return field


def _called(fields: Iterable[str], *meanings: str) -> list[str]:
    """The fields that have the first of these meanings that any has."""
    names = list(fields)
    return [names[number] for number in columns_meaning(names, *meanings)]
