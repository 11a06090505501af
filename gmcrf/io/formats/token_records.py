"""Reading and writing JSON records of tokens and tags."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import offsets_from
from gmcrf.data.sequences import Column, Columns
from gmcrf.errors import DataError, DataWarning, warn
from gmcrf.io.columns.layout import layout_for_inputs
from gmcrf.io.columns.misfits import common_values
from gmcrf.io.columns.partial import EITHER, with_partial_labels
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.formats.base import Chunk, Examples, Prediction, Ranking, ReadOptions
from gmcrf.io.formats.tag_names import check_order, name_tags, names_beside, names_from_option
from gmcrf.io.formats.token_fields import COLUMN, PREDICTED, Batch, Fields, read_batches
from gmcrf.io.json_values import ARRAY, LINES, RecordWriter, encode, write_records
from gmcrf.labels.spelling import are_numbers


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
    batches, name = read_batches(source, options.encoding), name_of(source)
    first = next(batches, None)
    if first is None:
        raise DataError(f"{name}: the file has no tokens")
    fields = Fields(first, source, options)
    table = _Table(fields.choose_label())
    X = _pack(chain([first], batches), source, fields.inputs, [table])
    if not X.size:
        raise DataError(f"{name}: the file has no tokens")
    if options.reports_unread and fields.others:
        warn(
            f"{name}: the fields {', '.join(fields.others)} were left out, being neither --inputs nor --label",
            DataWarning,
        )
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
    for batch in read_batches(source, options.encoding):
        fields = fields or Fields(batch, source, options)
        best, n_best = (partial(write, writer, batch) for write in (_write_best, _write_n_best))
        chosen = partial(_write_chosen, writer, batch, fields)
        yield Chunk(_pack(iter([batch]), source, fields.inputs), best, write_n_best=n_best, write_chosen=chosen)
    yield Chunk([], writer.close, write_n_best=writer.close, write_chosen=writer.close)


def _write_best(writer: RecordWriter, batch: Batch, prediction: Prediction) -> bytes:
    additions: list[dict[str, Any]] = [{PREDICTED: labels} for labels in prediction.labels]
    for addition, marginals in zip(additions, prediction.confidence or ()):
        addition["confidence"] = [round(marginal, 6) for marginal in marginals]
    return _write_back(writer, batch, additions)


def _write_n_best(writer: RecordWriter, batch: Batch, rankings: Sequence[Ranking]) -> bytes:
    rows = ([{"tags": list(tags), "probability": round(p, 6)} for tags, p in ranking] for ranking in rankings)
    return _write_back(writer, batch, [{"n_best": row} for row in rows])


def _write_chosen(writer: RecordWriter, batch: Batch, fields: Fields, answers: Mapping[int, Sequence[Any]]) -> bytes:
    chosen = batch._replace(records=[batch.records[place] for place in answers])
    return _write_back(writer, chosen, [{fields.for_answers: list(labels)} for labels in answers.values()])


def _write_back(writer: RecordWriter, batch: Batch, additions: list[dict[str, Any]]) -> bytes:
    frame = ARRAY if batch.in_array else LINES
    return writer.write((frame, encode(record | added)) for record, added in zip(batch.records, additions))


def write(X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str) -> None:
    """Write `tokens` and `tags`. Further columns of the tokens are `column_1` and so on."""
    write_records(map(_new_record, X, y), output, encoding)


def _new_record(tokens: Sequence[Any], labels: Sequence[Any]) -> str:
    columns = zip(*tokens) if len(tokens) and isinstance(tokens[0], tuple) else [list(tokens)]
    fields = {COLUMN.format(number) if number else "tokens": column for number, column in enumerate(columns)}
    tags = [EITHER.join(sorted(map(str, tag))) if isinstance(tag, set | frozenset) else tag for tag in labels]
    return encode(fields | {"tags": tags})
