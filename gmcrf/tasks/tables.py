"""Labelling the cells of tables, such as headers, data and notes."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from gmcrf.data.networks import Network
from gmcrf.model.crf import CRF
from gmcrf.templates import Edges, Nodes, bias, edge_attributes, given

__all__ = ["label", "network", "train"]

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
    X, y = [], []
    for table, answers in zip(tables, labels, strict=True):
        graph, places = network(table)
        X.append(graph)
        y.append([answers[row][column] or None for row, column in places])
    edges = Edges(edge_attributes, directed=True, bias=False) if edges is None else edges
    return CRF([Nodes(given, bias), edges], **params).fit(X, y)


def label(model: CRF, table: Table) -> list[list[Any]]:
    """Give each cell's label, in rows of the table's shape, with None for an empty cell."""
    graph, places = network(table)
    labels: list[list[Any]] = [[None] * len(row) for row in table]
    for (row, column), answer in zip(places, model.predict_single(graph)):
        labels[row][column] = answer
    return labels


def network(table: Table) -> tuple[Network, list[Place]]:
    """Make a graph of the cells that are not empty, and give the (row, column) of each."""
    texts = {(r, c): text for r, row in enumerate(table) for c, cell in enumerate(row) if (text := _text(cell))}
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
            for first, second in zip(line, line[1:]):
                gap = _bucket(places[second][1 - axis] - places[first][1 - axis] - 1)
                edges.append((first, second))
                edge_features.append(
                    [direction, f"{direction} {kinds[first]} {kinds[second]}", f"{direction} gap={gap}"]
                )
    return Network(features, edges, edge_features), places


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
