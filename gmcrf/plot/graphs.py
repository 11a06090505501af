"""Factor graphs and labelled trees."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gmcrf.data.arrays import Array
from gmcrf.data.scopes import Adjacent, GraphEdges
from gmcrf.data.sequences import Sequences
from gmcrf.data.trees import Tree, Trees
from gmcrf.display.tables import printable
from gmcrf.labels.layer import require_input_tokens
from gmcrf.model.crf import CRF
from gmcrf.model.explain.explainable import one_input
from gmcrf.model.explain.showing import (
    BLANKS,
    UNMARKED,
    colour_numbers,
    is_parser,
    marked_tree,
    prediction,
    token_names,
)
from gmcrf.plot import layouts
from gmcrf.plot.canvas import BLUE, GREY, INK, ORANGE, POINTS, axes, set_title, text_style, width_in_inches
from gmcrf.plot.heatmaps import window_of
from gmcrf.structures.factor_graph.graph import FactorGraph

MOST_IN_A_ROW = 24  # tokens
MOST_BOXES = 200
WIDEST = 20  # inches of a tree, past which it is drawn as an outline
LINE = 0.15  # inches
LEGEND_KEY = 0.55  # inches of a square and the gaps round it
FACTOR_COLOURS = (INK, ORANGE, BLUE, "#2e9e5b", "#9558b2", "#c9a100")

Factors = dict[str, list[tuple[int, ...]]]  # scopes, by template


class Box(NamedTuple):
    name: str  # of one or two lines
    label: Any = None
    is_flat: bool = False

    @property
    def text(self) -> str:
        is_blank = self.label is None or (self.name and str(self.label) in BLANKS)
        label = "" if is_blank else printable(self.label)
        if self.is_flat:
            return " → ".join(filter(None, [self.name.replace("\n", " "), label]))
        return "\n".join(filter(None, [self.name, re.sub(r"[|+]", "\n", label) if len(label) > 16 else label]))


def graph(model: CRF | FactorGraph, x: Any = None, *, start: int = 0, ax: Axes | None = None) -> Axes:
    """Draw variables as boxes, and the factors that join them as squares.

    Args:
        model: A factor graph, or a CRF. A parser's picture is the predicted tree.
        x: For a CRF, the input whose graph is drawn, with the predicted labels.
        start: The first to show of 24 tokens of a sequence, or of 200 variables of any other graph.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if isinstance(model, FactorGraph):
        window = window_of(start, MOST_BOXES, model.n_variables)
        boxes = [Box(printable(model._variables.name(v), 24)) for v in range(window.start, window.stop)]
        inside = (scope for scope, _ in model.factors() if start <= min(scope) and max(scope) < window.stop)
        scopes = [tuple(v - start for v in scope) for scope in inside]
        places = layouts.by_distance(_sizes(boxes), scopes)
        title = f"{model.n_variables:,} variables, {model.n_factors:,} factors" + _part(window, model.n_variables)
        return _draw(ax, boxes, places, title, factors={"": scopes})

    if is_parser(model.fitted_):
        return tree(*_predicted_tree(model, x), ax=ax)
    structure, batch = model.fitted_.structure, one_input(model, x)
    require_input_tokens(structure.layers, "a picture of the graph")
    predicted, layers = prediction(model.fitted_, batch), len(structure.layers)
    kinds = [template.scopes for template in structure.templates]
    is_row = not isinstance(batch, Trees) and not any(isinstance(kind, Adjacent | GraphEdges) for kind in kinds)
    window = window_of(start, MOST_IN_A_ROW if is_row else MOST_BOXES // layers, batch.size)
    names = _node_names(batch[0].columns, batch.kept) if isinstance(batch, Trees) else _token_names(batch, x)
    names = names[window]
    boxes = [
        Box(name * (not n), label)
        for n, labels in enumerate(predicted.labels)
        for name, label in zip(names, labels[window])
    ]
    factors: Factors = {}
    for template, group in zip(structure.templates, predicted.distribution.graph.groups):
        if len(group.layers) > 1:
            inside = group.scopes[((start <= group.scopes) & (group.scopes < window.stop)).all(axis=1)]
            numbered = inside - start + len(names) * np.array(group.layers)
            factors.setdefault(template.name, []).extend(map(tuple, numbered.tolist()))

    sizes, (layer_of, tokens) = _sizes(boxes), np.divmod(np.arange(len(boxes)), len(names))
    step = sizes[:, 1].max() + 0.4
    if is_row:
        places = layouts.in_rows(sizes[:, 0], layer_of, tokens, 0.34, step)
    elif layers == 1 and isinstance(batch, Trees):
        parents = batch.parents[window] - start
        parents[(parents < 0) | (parents >= len(names))] = -1
        places = layouts.as_tree(sizes[:, 0], parents.tolist(), 0.34, step + 0.15)
    elif layers == 1 and (grid := next((kind for kind in kinds if isinstance(kind, Adjacent)), None)):
        bounds = batch.sentences if grid.width is None else np.arange(0, batch.size + 1, grid.width)
        rows = bounds.searchsorted(tokens + start, side="right") - 1
        places = layouts.in_rows(sizes[:, 0], rows, tokens + start - bounds[rows], 0.34, step - 0.06)
    else:
        places = layouts.by_distance(sizes, [scope for scopes in factors.values() for scope in scopes])
    return _draw(
        ax, boxes, places, f"Engine: {predicted.distribution.engine}{_part(window, batch.size)}", factors=factors
    )


def _predicted_tree(model: CRF, x: Any) -> tuple[Tree, list[Any]]:
    nodes: list[list[Any]] = []  # [parent, word, label], each after its children

    def add(word: str | None, label: Any, children: list[int]) -> int:
        for child in children:
            nodes[child][0] = len(nodes)
        nodes.append([-1, word, label])
        return len(nodes) - 1

    parsed = marked_tree(model.fitted_, one_input(model, x))
    window_of(0, 1, len(parsed.tokens))
    parsed.fold(lambda word: add(word, None, []), lambda bracket, children: add(None, bracket[2], children))
    parents, words, labels = zip(*nodes)
    return Tree(parents, {"word": words}), list(labels)


def _token_names(batch: Sequences, x: Any) -> list[str]:
    return [printable(name, 20) for name in (x if hasattr(x, "adj") else token_names(batch))]


def _part(window: slice, count: int) -> str:
    return f"; showing {window.start} to {window.stop - 1} of {count:,}" * (window.stop - window.start < count)


def tree(x: Tree, labels: Sequence[Any] | None = None, *, root: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw a tree with its labels; a wide one as an outline. Of more than 200 nodes, labelled ones come first.

    Args:
        x: The tree.
        labels: One for each of its labelled nodes, gold or predicted.
        root: The node below which to draw; by default the tree's root.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if not isinstance(x, Tree):
        raise TypeError(f"x must be one gmcrf.Tree, not {x!r:.40}")
    if labels is not None and len(labels) != len(x):
        raise ValueError(f"the tree has {len(x)} labelled nodes, but there are {len(labels)} labels")
    batch, parents = Trees.of([x]), x.parents.tolist()
    if not 0 <= (root or 0) < len(parents):
        raise ValueError(f"there is no node {root or 0} in a tree of {len(parents)}")
    below, _ = layouts.breadth_first(parents, [parents.index(-1) if root is None else root])
    label_of = dict(zip(batch.kept.tolist(), () if labels is None else labels))
    nodes = _nodes_to_show(below, parents, label_of)
    number = {node: n for n, node in enumerate(nodes)}
    boxes = [Box(name, label_of.get(node)) for node, name in zip(nodes, _node_names(x.columns, nodes))]
    boxes = [box if box.text else Box(f"[{node}]") for node, box in zip(nodes, boxes)]
    sizes, above = _sizes(boxes), [number.get(parents[node], -1) for node in nodes]
    step = sizes[:, 1].max() + 0.2
    places = layouts.as_tree(sizes[:, 0], above, layouts.GAP / 2, step)
    if is_outline := np.ptp(places[:, 0]) > WIDEST:
        boxes = [box._replace(is_flat=True) for box in boxes]
        sizes = _sizes(boxes)
        places = layouts.as_outline(sizes[:, 0], above, 0.25)

    def edge(node: int, parent: int) -> Array:
        (x, y), (parent_x, parent_y) = places[node], places[parent]
        stem, bar = parent_x - sizes[parent, 0] / 2 + 0.12, y + step / 2
        if is_outline:
            return np.array([(x, y), (stem, y), (stem, parent_y)])
        return np.array([(x, y), (x, bar), (parent_x, bar), (parent_x, parent_y)])

    title = f"{len(nodes)} of {len(below):,} nodes" * (len(nodes) < len(below))
    return _draw(ax, boxes, places, title, edges=[edge(n, up) for n, up in enumerate(above) if up >= 0])


def _nodes_to_show(below: list[int], parents: list[int], label_of: dict[int, Any]) -> list[int]:
    """As many of these nodes as fit, each with its ancestors: first those with a label, then the highest."""
    chosen = {below[0]}
    for node in [*sorted(node for node in below if str(label_of.get(node, "")) not in UNMARKED), *below]:
        path: list[int] = []
        while node not in chosen and len(chosen) + len(path) < MOST_BOXES:
            path.append(node)
            node = parents[node]
        if node in chosen:
            chosen.update(path)
    return sorted(chosen)


def _node_names(columns: dict[str, Sequence[Any]], nodes: Any) -> list[str]:
    shown = [columns[name] for name in ("name", "tag", "word") if name in columns][-2:]
    texts = ([" ".join(str(column[node]).split()) for column in shown if column[node] is not None] for node in nodes)
    return ["\n".join(printable(text, 18) for text in lines if text) for lines in texts]


def _sizes(boxes: list[Box]) -> Array:
    return np.array([(width_in_inches([box.text]) + 0.12, LINE * (box.text.count("\n") + 1) + 0.08) for box in boxes])


def _colours(boxes: list[Box]) -> list[Any]:
    palette = [*colormaps["Pastel1"](range(8)), *colormaps["Set3"]([0, 2, 3, 4, 5, 6, 9, 11])]
    numbers = colour_numbers(box.label for box in boxes)
    return [palette[numbers[box.label] % len(palette)] if box.label in numbers else "white" for box in boxes]


def _place_factor(places: Array, sizes: Array, scope: tuple[int, ...], taken: set[Any]) -> tuple[Array, list[Array]]:
    """Place a factor's square and lines. It moves aside for boxes and other squares, and its lines then curve."""
    ends = places[list(scope)]
    if len(scope) == 1:
        outward = np.where(ends[0] < places.mean(axis=0) - 0.1, -1, 1)
        middle, aside = ends[0] + outward * (sizes[scope[0]] / 2 + 0.08), outward * (0.12, 0)
    else:
        middle, along = ends.mean(axis=0), ends[-1] - ends[0]
        if len(scope) == 2:  # midway between the boxes' edges
            within = (sizes[list(scope)] / 2 / np.maximum(np.abs(along), 1e-9)).min(axis=1).clip(max=1)
            middle += along * (within[0] - within[1]) / 2
        aside = np.array([-along[1], along[0]]) * np.copysign(1, along[0] + 1e-9) / (np.hypot(*along) or 1) * 0.16
    straight, others = middle, np.delete(np.arange(len(places)), scope)
    if len(scope) == 2 and _crosses(ends, places[others], sizes[others]):
        middle = middle + aside / 0.16 * (sizes[:, 1].max() / 2 + 0.2 + 0.07 * np.hypot(*along))
    for _ in range(8):
        if tuple(middle.round(1)) not in taken and not (np.abs(places - middle) < sizes / 2 + 0.04).all(axis=1).any():
            break
        middle = middle + aside
    taken.add(tuple(middle.round(1)))
    t = np.linspace(0, 1, 16)[:, None]
    bend = middle - straight if len(scope) == 2 else 0
    return middle, [end + (middle - bend - end) * t + bend * np.sqrt(t * (2 - t)) for end in ends]


def _crosses(ends: Array, places: Array, sizes: Array) -> bool:
    """Whether the straight line between two points runs through one of these boxes."""
    points = np.linspace(ends[0], ends[1], 40)[:, None]
    return bool((np.abs(points - places) < sizes / 2).all(axis=2).any())


def _draw(
    ax: Axes | None,
    boxes: list[Box],
    places: Array,
    title: str,
    edges: Sequence[Array] = (),
    factors: Factors | None = None,
) -> Axes:
    sizes, style = _sizes(boxes), text_style()
    taken: set[Any] = set()
    laid = {
        name: [_place_factor(places, sizes, s, taken) for s in members]
        for name, members in (factors or {}).items()
        if members
    }
    points = np.vstack(
        [places - sizes / 2, places + sizes / 2, *(at for members in laid.values() for at, _ in members)]
    )
    low, high = points.min(axis=0) - 0.12, points.max(axis=0) + 0.12
    legend_width = sum(width_in_inches([printable(name)]) + LEGEND_KEY for name in laid) * any(laid)
    spare = max(max(width_in_inches([title]) * 1.3, legend_width) - (high - low)[0], 0) / 2
    width, height = high - low + (2 * spare + 0.1, 0.1 + 0.28 * bool(title) + 0.3 * any(laid))
    ax = axes(ax, width, height)
    ax.set(xlim=(low[0] - spare, high[0] + spare), ylim=(low[1], high[1]))
    ax.set_axis_off()
    ax.add_collection(LineCollection(edges, colors="#888888", linewidths=0.9))
    squares = []
    for number, members in enumerate(laid.values()):
        colour = FACTOR_COLOURS[number % len(FACTOR_COLOURS)]
        lines = [line for _, lines in members for line in lines]
        ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.9, alpha=0.6))
        xs, ys = np.transpose([at for at, _ in members])
        squares.append(ax.scatter(xs, ys, marker="s", s=26, color=colour, zorder=2.5))
    for box, (x, y), size, colour in zip(boxes, places, sizes, _colours(boxes)):
        x, align = (x - size[0] / 2 + 0.05, "left") if box.is_flat else (x, "center")
        frame = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": GREY, "linewidth": 0.8}
        ax.text(x, y, box.text, ha=align, va="center", color=INK, bbox=frame, in_layout=False, **style)
    if any(laid):
        where: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, 0), "borderaxespad": 0, "ncols": len(laid)}
        legend = ax.legend(squares, [""] * len(laid), frameon=False, fontsize=POINTS, handletextpad=0, **where)
        for text, name in zip(legend.get_texts(), laid):
            text.set(text=printable(name), **style)
    set_title(ax, title)
    return ax
