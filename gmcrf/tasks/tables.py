"""Labelling the cells of tables, such as headers, data and notes."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, islice, pairwise, takewhile
from math import log2
from typing import Any, NamedTuple, TypeAlias

from gmcrf.data.networks import Network
from gmcrf.errors import DataError
from gmcrf.io.csv_tables import read_csv, write_csv
from gmcrf.io.files import FilePath, Source
from gmcrf.io.writing import check_not_input
from gmcrf.labels.values import is_missing
from gmcrf.model.crf import CRF
from gmcrf.templates import Edges, Nodes, bias, edge_attributes, given

__all__ = ["label", "label_csv", "network", "read_csv", "train"]

Table: TypeAlias = Sequence[Sequence[Any] | Mapping[Any, Any]]  # rows of cells, which may differ in length
Place: TypeAlias = tuple[int, int]

ROUNDING = 0.002  # the share by which a total may differ from the sum of its parts
MOST_WORDS = 12  # of a cell or a heading
_SIGNS = ("largest", "sum of next", "sum of previous")
_KINDS = {
    "year": re.compile(r"(18|19|20)\d\d(\.0)?"),
    "number": re.compile(r"[-+(]?[$€£]?(\d[\d, ]*(\.\d*)?|\.\d+)([eE][-+]?\d+)?[%)]?"),
    "mark": re.compile(r"\(\w{1,2}\)|n/?a|\W+", re.IGNORECASE),
}


class _Cell(NamedTuple):
    kind: str
    words: tuple[str, ...]  # the first few, if it is no number
    size: float  # its absolute value, or 0 if it is no number
    features: tuple[str, ...]


def train(tables: Iterable[Table], labels: Iterable[Table], *, edges: Any = None, **params: Any) -> CRF:
    """Train a labeller of cells.

    Args:
        tables: Each is a list of rows of cells, or of dicts from a column's name to its cell. Empty cells get no label.
        labels: For each table, rows of the same shape. A blank or missing value leaves a cell's label unknown.
        edges: Templates in place of those that join each cell to the next across and the next down; `[]` is none.
        params: Those of `gmcrf.CRF`.
    """
    tables, labels = list(tables), list(labels)
    if len(tables) != len(labels):
        raise DataError(f"there are {len(tables)} tables but {len(labels)} tables of labels")
    X, y = [], []
    for number, (table, answers) in enumerate(zip(map(_list_rows, tables), map(_list_rows, labels))):
        graph, places = network(table)
        answers = _cells(answers, _column_names(table) or _column_names(answers))
        if missing := [(r, c) for r, c in places if r >= len(answers) or c >= len(answers[r])]:
            raise DataError(f"table {number}: its labels have no cell at (row, column) {missing[0]}")
        X.append(graph)
        y.append([_clean_label(answers[row][column]) for row, column in places])
    edges = Edges(edge_attributes, directed=True, bias=False) if edges is None else edges
    return CRF([Nodes(given, bias), edges], **params).fit(X, y)


def label(model: CRF, table: Table) -> list[Any]:
    """Give each cell's label, in rows of the table's shape and kind, with None for an empty cell."""
    graph, places = network(rows := _list_rows(table))
    names = _column_names(rows)
    labels: list[list[Any]] = [[None] * len(row) for row in _cells(rows, names)]
    for (row, column), answer in zip(places, model.predict_single(graph)):
        labels[row][column] = answer
    return [
        {name: answer for name, answer in zip(names, answers) if name in row} if isinstance(row, Mapping) else answers
        for row, answers in zip(rows, labels)
    ]


def label_csv(model: CRF, source: Source, output: FilePath, encoding: str = "utf-8", delimiter: str = ",") -> None:
    """Label a CSV file, and write one with the row, column, text and label of each cell. Both count from 1."""
    check_not_input(output, source)
    table = read_csv(source, encoding, delimiter)
    cells = [
        (row + 1, column + 1, table[row][column], answer)
        for row, answers in enumerate(label(model, table))
        for column, answer in enumerate(answers)
        if answer is not None
    ]
    write_csv(output, [("row", "column", "text", "label"), *cells])


def network(table: Table) -> tuple[Network, list[Place]]:
    """Make a graph of the cells that are not empty, and give the (row, column) of each.

    Each cell is joined to the next in its row and in its column. An edge's features are its direction, with the number
    of empty cells that it crosses and how its ends compare.
    """
    rows = _cells(table := _list_rows(table), _column_names(table))
    texts = {(r, c): text for r, row in enumerate(rows) for c, cell in enumerate(row) if (text := _text(cell))}
    places, cells = list(texts), list(map(_describe, texts.values()))
    features = [list(cell.features) for cell in cells]
    edges, edge_features = [], []
    rows_and_columns = _lines(places, 0), _lines(places, 1)
    totals = [_totals(lines, cells) for lines in rows_and_columns]
    for axis, (direction, lines) in enumerate(zip(("across", "down"), rows_and_columns)):
        for rank, line in enumerate(lines):
            members = [cells[number] for number in line]
            about = [f"rank={_bucket(rank)}", f"last={_bucket(len(lines) - 1 - rank)}"]
            of_numbers = _summary(members, [totals[1 - axis][number] for number in line])
            for number, facts in zip(line, _context(members)):
                facts += about + totals[axis][number]
                features[number] += [f"{direction} {cells[number].kind} {fact}" for fact in facts]
                if cells[number].kind in ("number", "mark"):
                    features[number] += [f"{direction} {fact}" for fact in of_numbers]
            for first, second in pairwise(line):
                gap = _bucket(places[second][1 - axis] - places[first][1 - axis] - 1)
                facts = ["", f"gap={gap}", *_relation(cells[first], cells[second])]
                edges.append((first, second))
                edge_features.append([f"{direction} {fact}" for fact in facts])
    return Network(features, edges, edge_features), places


def _lines(places: list[Place], axis: int) -> list[list[int]]:
    """The numbers of the cells in each row, or in each column."""
    lines: dict[int, list[int]] = {}
    for number, place in enumerate(places):
        lines.setdefault(place[axis], []).append(number)
    return [line for _, line in sorted(lines.items())]


def _context(line: list[_Cell]) -> list[list[str]]:
    """What a row or a column says of each of its cells: its make-up, and the neighbours."""
    kinds = ["none", *(cell.kind for cell in line), "none"]
    about = [f"cells={_bucket(len(line))}", f"numbers={round(4 * kinds.count('number') / len(line))}"]
    return [[*about, f"before={before}", f"after={after}"] for before, after in zip(kinds, kinds[2:])]


def _totals(lines: list[list[int]], cells: list[_Cell]) -> list[list[str]]:
    """Each cell's signs of being a total: it is the largest in its line, or the sum of a run of numbers beside it."""
    signs: list[list[str]] = [[] for _ in cells]
    for line in lines:
        numbers = [number for number in line if cells[number].size]
        sizes = [cells[number].size for number in numbers]
        sums, largest = [0.0, *accumulate(sizes)], max(sizes, default=0)
        for i, (number, size) in enumerate(zip(numbers, sizes)):
            if size == largest:
                signs[number].append("largest")
            for name, start, goal in (("next", i + 1, sums[i + 1] + size), ("previous", i, sums[i] - size)):
                end = bisect_left(sums, goal - size * ROUNDING)
                if end < len(sums) and sums[end] <= goal + size * ROUNDING and abs(end - start) > 1:
                    signs[number].append(f"sum of {name}")
    return signs


def _summary(line: list[_Cell], signs: list[list[str]]) -> list[str]:
    """What a line says of all its numbers: the words that head it, and what share are totals in the other direction."""
    heading = list(takewhile(lambda cell: not cell.size, line))
    words = dict.fromkeys(word for cell in reversed(heading) for word in cell.words)
    counts, numbers = Counter(chain(*signs)), sum(bool(cell.size) for cell in line)
    if not numbers:
        return []
    shares = [f"{sign} share={round(3 * counts[sign] / numbers)}" for sign in _SIGNS]
    return [*shares, *(f"heading={word}" for word in islice(words, MOST_WORDS))]


def _relation(first: _Cell, second: _Cell) -> list[str]:
    """How a cell compares with the next: their kinds, and the words of the first or the ratio of their sizes."""
    facts = [f"{first.kind} {second.kind}"]
    if first.size and second.size:
        doublings = round(log2(second.size) - log2(first.size))
        return [*facts, f"ratio={max(-4, min(doublings, 4))}"]
    return [*facts, f"after={first.words[:1]}", *(f"word={word}" for word in first.words)]


def _list_rows(table: Any) -> list[Any]:
    """A table's rows, each as a list or a dict."""
    rows = list(table) if isinstance(table, Iterable) and not isinstance(table, str) else [table]
    if any(isinstance(row, str) or not isinstance(row, Iterable) for row in rows):
        raise DataError(f"a table is a list of rows of cells, as read_csv gives it, not {table!r:.40}")
    return [row if isinstance(row, Mapping) else list(row) for row in rows]


def _column_names(rows: list[Any]) -> list[Any]:
    """The keys of the rows that are dicts, in order of first appearance."""
    return list(dict.fromkeys(name for row in rows if isinstance(row, Mapping) for name in row))


def _cells(rows: list[Any], names: list[Any]) -> list[list[Any]]:
    """The rows as lists. A dict gives its values in the columns of these names."""
    return [list(map(row.get, names)) if isinstance(row, Mapping) else row for row in rows]


def _clean_label(value: Any) -> Any:
    """A label without the spaces around it, or None if it is blank."""
    return (value.strip() or None) if isinstance(value, str) else value


def _text(cell: Any) -> str:
    return "" if is_missing(cell) else str(cell).strip()


def _bucket(count: int) -> int:
    return min(count, count.bit_length() + 1, 7)


@lru_cache(1 << 12)
def _describe(text: str) -> _Cell:
    matches = (kind for kind, pattern in _KINDS.items() if len(text) < 40 and pattern.fullmatch(text))
    kind = next(matches, "capitals" if text.isupper() else "text")
    if kind == "number":
        size = float(re.sub(r"[^\d.]", "", text.lower().partition("e")[0]))
        return _Cell(
            kind, (), size, (kind, f"digits={len(str(int(size)))}", f"whole={size % 1 == 0}", f"100={size == 100}")
        )
    words = re.findall(r"\w+|\S", re.sub(r"\d", "0", text.lower()))
    ends = (f"first={words[0]}", f"last={words[-1]}", f"lower={text[0].islower()}")
    bag = tuple(dict.fromkeys(words[:MOST_WORDS]))
    return _Cell(kind, bag, 0.0, (kind, f"words={_bucket(len(words))}", *ends, *(f"word={word}" for word in bag)))
