"""Writing tokens and labels as a new file, which is read back first to be sure that it holds them."""

import csv
import io
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.errors import DataError
from gmcrf.io.columns import conllu, header
from gmcrf.io.columns.corpus import read_corpus
from gmcrf.io.columns.layout import Layout, count_of, split_label
from gmcrf.io.columns.opening import MARKER
from gmcrf.io.columns.partial import EITHER, UNKNOWN
from gmcrf.io.csv_tables import as_text
from gmcrf.io.files import Output
from gmcrf.io.new_files import write_pieces


class Table(NamedTuple):
    """Tokens as text: a list for each input, and their labels."""

    batch: Sequences
    inputs: list[list[str]]
    labels: list[str]
    layout: Layout | None  # of the file that they are from

    def sentences(self) -> Iterator[tuple[bool, int, int]]:
        """For each sentence, whether it starts a document, and where its tokens lie."""
        starts = () if self.batch.documents is None else set(self.batch.offsets.tolist())
        for begin, end in pairwise(self.batch.sentences.tolist()):
            if begin < end:
                yield begin in starts, begin, end


def write_tokens(X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str, format: str) -> None:
    """Write a new file in one of `corpus.FORMATS`. Sequences without tokens are left out."""
    table = _table(X, y)
    _check_cells(table, format)
    text, layout = _WRITERS[format](table)
    _check_reading(table, text, layout, format)
    write_pieces([text], output, encoding)


def _table(X: Sequence[Any], y: Sequence[Any]) -> Table:
    batch = X if isinstance(X, Sequences) else TokenLists(X)
    if [len(labels) for labels in y] != [end - begin for begin, end in pairwise(batch.offsets.tolist())]:
        raise DataError("every sequence needs a label for each of its tokens")
    if not batch.size:
        raise DataError("there is no token to write")
    first = batch.first_token()
    width = len(first) if isinstance(first, tuple | list) else 1
    if not isinstance(first, str | tuple | list) or (width > 1 and len(set(map(len, batch.tokens))) > 1):
        raise DataError("only words, or rows with the same number of columns, are written as tokens")
    inputs = [list(map(str, batch.column(column).values())) for column in range(width)]
    labels = [label if type(label) is str else _label_text(label) for labels in y for label in labels]
    return Table(batch, inputs, labels, batch.layout or getattr(X[0], "layout", None))


def _label_text(label: Any) -> str:
    if isinstance(label, set | frozenset):
        return EITHER.join(sorted(map(str, label)))
    return UNKNOWN if label is None else str(label)


def _check_cells(table: Table, format: str) -> None:
    unfit = {"csv": "\r", "word-tag": " \t\r\n"}.get(format, "\t\r\n")
    for column in *table.inputs, table.labels:
        cells = set(column)
        if misfits := {cell for cell in cells if any(sign in cell for sign in unfit) or not (cell or format == "csv")}:
            raise _refusal(table, next(t for t, cell in enumerate(column) if cell in misfits), format)


def _check_reading(table: Table, text: str, layout: Layout, format: str) -> None:
    """Refuse a text that reads as other tokens, as one does with a token -DOCSTART- or a space at a token's end."""
    stream = io.BytesIO(text.encode(errors="replace"))
    options: dict[str, Any] = {"inputs": layout.inputs, "label": layout.label, "trust_columns": True}
    try:
        with warnings.catch_warnings(action="ignore"):
            corpus = read_corpus(stream, format=format, **options)
    except DataError as error:
        raise DataError(
            f"these tokens cannot be written as {format}, since they would not read back: {error}"
        ) from None
    labels = corpus.labels._replace(types=list(map(_label_text, corpus.labels.types)))
    for written, column in zip([*table.inputs, table.labels], [*corpus.inputs.columns, labels]):
        values = column.values()
        if values != written and (column is not labels or list(map(_members, values)) != list(map(_members, written))):
            differences = (t for t, (one, other) in enumerate(zip(values, written)) if one != other)
            raise _refusal(table, next(differences, min(len(values), len(written) - 1)), format)


def _members(label: str) -> set[str]:
    return set(label.split(EITHER))


def _refusal(table: Table, token: int, format: str) -> DataError:
    cells = [column[token] for column in [*table.inputs, table.labels]]
    suits_csv = format != "csv" and cells[-1].strip() and all(c.strip(" ") in (c, "") and "\r" not in c for c in cells)
    advice = "; CSV can hold it" if suits_csv else ""
    return DataError(f"{table.batch.place(token)}: {cells!r:.100} cannot be written as {format}{advice}")


def _plain_layout(table: Table, ids: int = 0) -> Layout:
    width = ids + len(table.inputs) + 1
    return Layout("columns", width, tuple(range(ids, width - 1)), (width - 1,))


def _columns(table: Table) -> tuple[str, Layout]:
    rows, marker = list(map("\t".join, zip(*table.inputs, table.labels))), MARKER + "\tO" * len(table.inputs) + "\n\n"
    parts = (marker * starts + "\n".join(rows[begin:end]) + "\n\n" for starts, begin, end in table.sentences())
    return "".join(parts), _plain_layout(table)


def _csv(table: Table) -> tuple[str, Layout]:
    ids = ["sentence"] if table.batch.documents is None else ["document", "sentence"]
    names = [f"input{column}" for column in range(1, len(table.inputs))]
    if table.layout and (known := table.layout.column_names()) and len(table.layout.inputs) == len(table.inputs):
        kept = [known[column] for column in table.layout.inputs[1:]]
        names = [old if header.meaning_of(old) in (None, "lemma", "syntax") else new for old, new in zip(kept, names)]
    text, document = io.StringIO(), 0
    writer = csv.writer(text)
    writer.writerow([*ids, "word", *map(as_text, names), "label"])
    rows = list(zip(*(map(cache(as_text), column) for column in [*table.inputs, table.labels])))
    for sentence, (starts, begin, end) in enumerate(table.sentences(), 1):
        document += starts
        numbers = (document, sentence)[-len(ids) :]
        writer.writerows(numbers + row for row in rows[begin:end])
    return text.getvalue(), _plain_layout(table, len(ids))


def _conllu(table: Table) -> tuple[str, Layout]:
    """Tokens from CoNLL-U go back to their columns. Any others are FORM, and their labels UPOS."""
    layout = table.layout
    if layout is None or layout.format != "conllu" or len(layout.inputs) != len(table.inputs):
        layout = Layout("conllu", conllu.WIDTH, (conllu.FORM,), (conllu.UPOS,))
    if len(table.inputs) > len(layout.inputs):
        count = count_of(len(table.inputs), "input")
        raise DataError(f"CoNLL-U has no place for the {count} of these tokens; read only their words, with --inputs")
    names = layout.column_names()
    blank = conllu.BLANK if [names[column] for column in layout.label] == ["UPOS"] else UNKNOWN
    parts = {label: split_label(blank if label == UNKNOWN else label, len(layout.label)) for label in set(table.labels)}
    columns = [[conllu.BLANK] * table.batch.size] * layout.width
    if "ID" in names:
        columns[names.index("ID")] = [str(n + 1) for _, begin, end in table.sentences() for n in range(end - begin)]
    for column, cells in zip(
        layout.inputs + layout.label, [*table.inputs, *zip(*map(parts.__getitem__, table.labels))]
    ):
        columns[column] = list(cells)
    rows = list(map("\t".join, zip(*columns)))
    sentences = [
        "# newdoc\n" * starts + f"# sent_id = {number}\n" + "\n".join(rows[begin:end]) + "\n\n"
        for number, (starts, begin, end) in enumerate(table.sentences(), 1)
    ]
    return (conllu.PLUS + " ".join(names) + "\n") * bool(layout.names) + "".join(sentences), layout


def _word_tag(table: Table) -> tuple[str, Layout]:
    tags = "".join({cell for column in [*table.inputs[1:], table.labels] for cell in column})
    joiner = next((joiner for joiner in "/|" if joiner not in tags), None)
    if joiner is None:
        raise DataError("these tags cannot be written as word-tag, since they hold both / and |; CSV can hold them")
    items, lines = list(map(joiner.join, zip(*table.inputs, table.labels))), []
    for starts, begin, end in table.sentences():
        # Lines of one token each would otherwise be one sequence.
        lines.append(f"{MARKER}\n" * starts + " ".join(items[begin:end]) + "\n" + "\n" * (end - begin == 1))
    return "".join(lines), _plain_layout(table)


_WRITERS = {"columns": _columns, "csv": _csv, "conllu": _conllu, "word-tag": _word_tag}
