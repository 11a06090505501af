"""Reading and writing JSON records of tokens and tags."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import offsets_from
from gmcrf.data.sequences import Column, Columns
from gmcrf.errors import DataError, DataWarning, warn
from gmcrf.io.annotations.recognition import TAG_FIELDS, TOKEN_FIELDS
from gmcrf.io.columns.layout import count_of, layout_for_inputs
from gmcrf.io.columns.misfits import common_values
from gmcrf.io.columns.partial import EITHER, with_partial_labels
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.formats.base import Chunk, Examples, Prediction, Ranking, ReadOptions
from gmcrf.io.formats.tag_names import check_order, name_tags, names_beside, names_from_option
from gmcrf.io.json_values import ARRAY, LINES, RecordWriter, encode, read_values, write_records
from gmcrf.labels.spelling import are_numbers

PREDICTED = "predicted_tags"
BATCH_RECORDS = 2000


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


def _batches(source: Source, encoding: str) -> Iterator[Batch]:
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
        width = len(lists.get(self.inputs[0], ()))
        self.others = [
            key
            for key, values in lists.items()
            if key not in self.inputs and len(values) == width and {*map(type, values)} <= {str, int, type(None)}
        ]
        self.others.sort(key=lambda key: (*TAG_FIELDS, key).index(key))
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
        candidates = [key for key in TOKEN_FIELDS if key in lists]
        candidates = candidates or sorted(lists, key=lambda key: -len({v for v in self._values(key) if type(v) is str}))
        if not candidates:
            raise DataError(f"{self._batch.place(0)}: no field is a list of tokens; the fields are {self._listed()}")
        return candidates[0]

    def _values(self, field: str) -> set[str | int]:
        lists = (record[field] for record in self._batch.records if isinstance(record.get(field), list))
        return {value for values in lists for value in values if isinstance(value, str | int)}

    def _take(self, known: Sequence[str], role: str) -> str:
        """Take the field that has the most of these values."""

        def overlap(field: str) -> int:
            values = self._values(field)
            names = names_beside(self._source, field) if are_numbers(values) else None
            return len(set(known).intersection(map(str, names or values)))

        field = max(self.others, key=overlap, default=None)
        if field is None or not overlap(field):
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
        if self.others[0] not in TAG_FIELDS:
            raise DataError(f"{name}: {', '.join(self.others)} could each be the tags; choose one with --label")
        return self.others.pop(0)

    def _named_by(self, names: list[str]) -> str:
        """Take the field of numbers that uses the most of these names, and needs no others."""
        numbers = {field: {value for value in self._values(field) if type(value) is int} for field in self.others}
        fitting = [field for field in self.others if numbers[field] and max(numbers[field]) < len(names)]
        field = max(fitting, key=lambda field: max(numbers[field]), default="")
        self.others = [other for other in self.others if other != field]
        return field


class _Table:
    """Gathers one field of the records as a column."""

    def __init__(self, field: str) -> None:
        self.field, self._codes = field, list[Any]()
        self._numbers: dict[Any, int] = defaultdict(count().__next__)

    def add(self, batch: Batch, lengths: list[int]) -> None:
        lists = batch.lists(self.field, lengths)
        try:
            codes = map(self._numbers.__getitem__, chain.from_iterable(lists))
            self._codes.append(np.fromiter(codes, np.int32, sum(lengths)))
        except TypeError:
            index = next(i for i, values in enumerate(lists) if {list, dict} & set(map(type, values)))
            raise DataError(f'{batch.place(index)}: "{self.field}" must list strings, not lists or objects') from None

    def column(self) -> Column:
        return Column(list(self._numbers), np.concatenate(self._codes))


def _pack(batches: Iterator[Batch], source: Source, inputs: list[str], more: Sequence[_Table] = ()) -> Columns:
    """The inputs of these records. `more` tables are filled on the way."""
    tables, lengths, numbers = list(map(_Table, inputs)), list[int](), list[int]()
    for batch in batches:
        of_batch = list(map(len, batch.lists(inputs[0])))
        for table in (*tables, *more):
            table.add(batch, of_batch)
        lengths += of_batch
        numbers += batch.numbers
    columns = [table.column() for table in tables]
    sequences = Columns(columns, offsets_from(lengths), name_of(source), np.repeat(numbers, lengths))
    for number, (field, (types, codes)) in enumerate(zip(inputs, columns)):
        if None in types:
            place = sequences.place(int(np.argmax(codes == types.index(None))))
            raise DataError(f'{place}: "{field}" has a null in place of a token')
        names = names_beside(source, field) if number and types and are_numbers(types) else None
        columns[number] = Column(
            name_tags(types, names, field, sequences.source) if names else [*map(str, types)], codes
        )
    return sequences


def read(source: Source, options: ReadOptions) -> Examples:
    batches, name = _batches(source, options.encoding), name_of(source)
    first = next(batches, None)
    if first is None:
        raise DataError(f"{name}: the file has no tokens")
    fields = Fields(first, source, options)
    table = _Table(fields.choose_label())
    X = _pack(chain([first], batches), source, fields.inputs, [table])
    if not X.size:
        raise DataError(f"{name}: the file has no tokens")
    if options.reports_unread and fields.others:
        warn(f"{name}: the fields {', '.join(fields.others)} were left out; --inputs keeps them", DataWarning)
    tags = _name_labels(table, source, options)
    X.layout = options.layout or replace(
        layout_for_inputs(len(fields.inputs)), common_values=tuple(map(common_values, [*X.columns, _known(tags)]))
    )
    labels = with_partial_labels(_known(tags), options.unknown, options.either, name)
    types = [None if tag is None else label for tag, label in zip(tags.types, labels.types)]
    return X, packing.take_nested(types, tags.codes, X.offsets)


def _known(tags: Column) -> Column:
    """The tags with O for each null, so that all are strings."""
    return Column(["O" if tag is None else tag for tag in tags.types], tags.codes)


def _name_labels(table: _Table, source: Source, options: ReadOptions) -> Column:
    """The tags as strings, or None where they are null. Numbers must have names, or spans could not be told."""
    (types, codes), name = table.column(), name_of(source)
    given = [tag for tag in types if tag is not None]
    if not given:
        raise DataError(f'{name}: the file has no gold labels: "{table.field}" is null throughout')
    if not are_numbers(given):
        return Column([tag if tag is None else str(tag) for tag in types], codes)
    names = names_from_option(options.tag_names) if options.tag_names else names_beside(source, table.field)
    if names is None:
        raise DataError(
            f'{name}: the tags under "{table.field}" are numbers; give their names in order, as in '
            "--tag-names O,B-PER,I-PER, or put the data set's dataset_info.json or README.md beside the file"
        )
    tags = Column(name_tags(types, names, table.field, name), codes)
    check_order(tags, names, name)
    return tags


def chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    """Stream a file to tag. Its records keep all their fields, and gain the predictions."""
    writer, fields = RecordWriter(), None
    for batch in _batches(source, options.encoding):
        fields = fields or Fields(batch, source, options)
        best, n_best = (partial(write, writer, batch) for write in (_write_best, _write_n_best))
        yield Chunk(_pack(iter([batch]), source, fields.inputs), best, write_n_best=n_best)
    yield Chunk([], writer.close, write_n_best=writer.close)


def _write_best(writer: RecordWriter, batch: Batch, prediction: Prediction) -> bytes:
    additions: list[dict[str, Any]] = [{PREDICTED: labels} for labels in prediction.labels]
    for addition, marginals in zip(additions, prediction.confidence or ()):
        addition["confidence"] = [round(marginal, 6) for marginal in marginals]
    return _write_back(writer, batch, additions)


def _write_n_best(writer: RecordWriter, batch: Batch, rankings: Sequence[Ranking]) -> bytes:
    rows = ([{"tags": list(tags), "probability": round(p, 6)} for tags, p in ranking] for ranking in rankings)
    return _write_back(writer, batch, [{"n_best": row} for row in rows])


def _write_back(writer: RecordWriter, batch: Batch, additions: list[dict[str, Any]]) -> bytes:
    frame = ARRAY if batch.in_array else LINES
    return writer.write((frame, encode(record | added)) for record, added in zip(batch.records, additions))


def write(X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str) -> None:
    """Write `tokens` and `tags`. Further columns of the tokens are `column_1` and so on."""
    write_records(map(_new_record, X, y), output, encoding)


def _new_record(tokens: Sequence[Any], labels: Sequence[Any]) -> str:
    columns = zip(*tokens) if len(tokens) and isinstance(tokens[0], tuple) else [list(tokens)]
    fields = {f"column_{number}" if number else "tokens": column for number, column in enumerate(columns)}
    tags = [EITHER.join(sorted(map(str, tag))) if isinstance(tag, set | frozenset) else tag for tag in labels]
    return encode(fields | {"tags": tags})
