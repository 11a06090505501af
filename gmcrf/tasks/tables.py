"""Labelling the cells of tables, such as headers, data and notes."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

from gmcrf.data.networks import Network
from gmcrf.errors import DataError
from gmcrf.io.csv_tables import read_csv, write_csv
from gmcrf.io.files import FilePath, Source
from gmcrf.io.writing import check_not_input
from gmcrf.model.crf import CRF
from gmcrf.templates import Edges, Nodes, bias, edge_attributes, given

__all__ = ["label", "label_csv", "network", "read_csv", "train"]

Table: TypeAlias = Sequence[Sequence[Any]]  # rows of cells, which may differ in length
Place: TypeAlias = tuple[int, int]

_KINDS = {
    "year": r"(18|19|20)\d\d(\.0)?",
    "number": r"[-+(]?[$€£]?\d*[\d,. ]*\d(e[-+]?\d+)?[%)]?",
    "mark": r"\(\w{1,2}\)|n/?a|\W+",
}


def train(tables: Iterable[Table], labels: Iterable[Table], *, edges: Any = None, **params: Any) -> CRF:
    """Train a labeller of cells.

    Args:
        tables: Each is a list of rows of cells. Empty cells get no label.
        labels: For each table, rows of the same shape. None or "" leaves a cell's label unknown.
        edges: Templates in place of those that join each cell to the next across and the next down; `[]` is none.
        params: Those of `gmcrf.CRF`.
    """
    tables, labels = list(tables), list(labels)
    if len(tables) != len(labels):
        raise DataError(f"there are {len(tables)} tables but {len(labels)} tables of labels")
    X, y = [], []
    for number, (table, answers) in enumerate(zip(tables, map(_rows, labels))):
        graph, places = network(table)
        if missing := [(r, c) for r, c in places if r >= len(answers) or c >= len(answers[r])]:
            raise DataError(f"table {number}: its labels have no cell at (row, column) {missing[0]}")
        X.append(graph)
        y.append([answers[row][column] if _text(answers[row][column]) else None for row, column in places])
    edges = Edges(edge_attributes, directed=True, bias=False) if edges is None else edges
    return CRF([Nodes(given, bias), edges], **params).fit(X, y)


def label(model: CRF, table: Table) -> list[list[Any]]:
    """Give each cell's label, in rows of the table's shape, with None for an empty cell."""
    graph, places = network(table := _rows(table))
    labels: list[list[Any]] = [[None] * len(row) for row in table]
    for (row, column), answer in zip(places, model.predict_single(graph)):
        labels[row][column] = answer
    return labels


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
    """Make a graph of the cells that are not empty, and give the (row, column) of each."""
    texts = {(r, c): text for r, row in enumerate(_rows(table)) for c, cell in enumerate(row) if (text := _text(cell))}
    places, kinds = list(texts), [_kind(text) for text in texts.values()]
    features = [list(_text_features(text)) for text in texts.values()]
    edges, edge_features = [], []
    for direction, axis in (("across", 0), ("down", 1)):
        lines: dict[int, list[int]] = {}
        for cell, place in enumerate(places):
            lines.setdefault(place[axis], []).append(cell)
        for rank, (_, line) in enumerate(sorted(lines.items())):
            numbers = round(4 * sum(kinds[cell] == "number" for cell in line) / len(line))
            about = [f"rank={_bucket(rank)}", f"last={_bucket(len(lines) - 1 - rank)}"]
            about += [f"cells={_bucket(len(line))}", f"numbers={numbers}"]
            around = ["none", *(kinds[cell] for cell in line), "none"]
            for i, cell in enumerate(line):
                context = [*about, f"before={around[i]}", f"after={around[i + 2]}"]
                features[cell] += [f"{direction} {kinds[cell]} {fact}" for fact in context]
            for first, second in pairwise(line):
                gap = _bucket(places[second][1 - axis] - places[first][1 - axis] - 1)
                edges.append((first, second))
                edge_features.append(
                    [direction, f"{direction} {kinds[first]} {kinds[second]}", f"{direction} gap={gap}"]
                )
    return Network(features, edges, edge_features), places


def _rows(table: Any) -> list[Any]:
    rows = list(table) if isinstance(table, Iterable) and not isinstance(table, str) else [table]
    if any(isinstance(row, str) or not isinstance(row, Iterable) for row in rows):
        raise DataError(f"a table is a list of rows of cells, as read_csv gives it, not {table!r:.40}")
    return list(map(list, rows))


def _text(cell: Any) -> str:
    return "" if cell is None or cell != cell else str(cell).strip()


def _bucket(count: int) -> int:
    return min(count, count.bit_length() + 1, 7)


@lru_cache(1 << 12)
def _kind(text: str) -> str:
    matches = (kind for kind, pattern in _KINDS.items() if len(text) < 40 and re.fullmatch(pattern, text, re.I))
    return next(matches, "capitals" if text.isupper() else "text")


@lru_cache(1 << 12)
def _text_features(text: str) -> tuple[str, ...]:
    kind = _kind(text)
    if kind == "number":
        return (kind, f"digits={len(text.partition('.')[0])}", f"whole={text.endswith('.0') or '.' not in text}")
    words = re.findall(r"\w+|\S", re.sub(r"\d", "0", text.lower()))
    ends = (f"first={words[0]}", f"last={words[-1]}", f"lower={text[0].islower()}")
    return (kind, f"words={_bucket(len(words))}", *ends, *(f"word={word}" for word in dict.fromkeys(words[:12])))
