"""Tables of numbers as colours: transitions, marginals and confusions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from gmcrf.data.arrays import Array
from gmcrf.data.scopes import Family, Runs
from gmcrf.display.tables import printable
from gmcrf.labels.layer import layer_number
from gmcrf.metrics.confusion import Confusion
from gmcrf.model.crf import CRF
from gmcrf.model.explain.explainable import one_input
from gmcrf.model.explain.showing import is_parser, marked_tree, prediction, token_names
from gmcrf.model.explain.weight_groups import only_template, shared_scores, templates_named
from gmcrf.plot.canvas import INK, POINTS, SIGNED, axes, set_title, short_names, text_style, width_in_inches
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.factor_graph.graph import FactorGraph

MOST = 30  # rows or columns of labels
MOST_TOKENS = 60
LONGEST_NAME = 100
CELL = (0.36, 0.26)  # inches


def transitions(
    model: CRF,
    template: str | None = None,
    *,
    layer: str | tuple[str, ...] | None = None,
    labels: Sequence[Any] | None = None,
    most: int = MOST,
    ax: Axes | None = None,
) -> Axes:
    """Draw the weights that a template gives each tuple of labels, whatever the input. Forbidden tuples are grey.

    Of three or more members, the last has the columns.

    Args:
        model: A fitted model.
        template: The template's name; by default the first that joins labels.
        layer: The template's layer or layers, where its name is not enough.
        labels: The labels to show; by default those with the largest weights.
        most: How many labels to show by default.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    structure = model.fitted_.structure
    joining = [t for t in templates_named(structure, template, layer) if len(structure.shapes[t]) > 1]
    number = only_template(structure, joining[: 1 if template is None else None], "template that joins labels")
    members, scores = structure.axes[number], shared_scores(model.fitted_, number)
    for label in labels or ():
        if not any(member.states_of(label) for member in members):
            raise ValueError(f"the model has no label {label!r}")
    states = [
        sorted(
            {state for label in labels or () for state in member.states_of(label)} or range(len(member.by_state)),
            key=lambda state: _by_type(member.state_names[state]),
        )
        for member in members
    ]
    table = scores[np.ix_(*states)].reshape(-1, len(states[-1]))
    strengths = np.square(np.where(np.isfinite(table), table, 0))
    by_row, by_column = strengths.sum(axis=1), strengths.sum(axis=0)
    if len(members) == 2 and members[0] is members[1]:
        by_row = by_column = by_row + by_column
    count = most if labels is None else max(most, len(by_column))
    rows, columns = _largest(by_row, count), _largest(by_column, count)

    def names(member: int, places: Array) -> list[str]:
        return short_names(members[member].state_names[states[member][place]] for place in places)

    leading = np.unravel_index(rows, list(map(len, states[:-1])))
    row_names = [" → ".join(parts) for parts in zip(*(names(member, at) for member, at in enumerate(leading)))]
    shown = table[np.ix_(rows, columns)]
    limit = np.abs(shown[np.isfinite(shown)]).max(initial=0) or 1
    ax = _heatmap(ax, shown / limit, row_names, names(-1, columns), lambda i, j: _tenths(shown[i, j]))
    title = f"Weights of {printable(structure.templates[number].name)}"
    title += f": the strongest {len(rows)} of {len(table):,} rows" * (len(rows) < len(table))
    title += ": all are 0" * (not strengths.any())
    _describe(ax, title + "; grey is forbidden" * bool(np.isinf(shown).any()), *_roles(structure.templates[number]))
    return ax


def _by_type(name: Any) -> tuple[Any, ...]:
    """An order that keeps the tags of one span type together."""
    if not isinstance(name, str):
        return (0, name) if isinstance(name, int | float) else (1, str(name))
    return (2, name[2:].partition(" (")[0], name) if name[1:2] == "-" else (1, name)


def _roles(template: Cliques) -> tuple[str, str]:
    if len(set(template.layers)) > 1:
        return " → ".join(template.layers[:-1]), template.layers[-1]
    known: dict[Any, tuple[str, str]] = {
        Runs(template.scopes.arity): ("previous", "current"),
        Family(True, False): ("parent", "child"),
        Family(False, True): ("child", "next child"),
        Family(True, True): ("parent → child", "next child"),
    }
    return known.get(template.scopes, ("first", "last"))


def _tenths(value: float) -> str:
    return f"{value:.1f}" if 0.05 <= abs(value) < 9.95 else f"{value:.0f}" if 1 < abs(value) < np.inf else ""


def marginals(
    model: CRF | FactorGraph,
    x: Any = None,
    *,
    layer: str | None = None,
    start: int = 0,
    most: int = MOST,
    ax: Axes | None = None,
) -> Axes:
    """Draw each token's probability of each label, in per cent, with a frame round the best labelling.

    Args:
        model: A fitted model or a factor graph. A parser has a row for each likely span.
        x: One input; for a factor graph the evidence, if there is any.
        layer: The layer to show, if the model has several.
        start: The first of the 60 tokens that are shown.
        most: How many labels to show, of those that reach 1% at any token.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if isinstance(model, FactorGraph):
        tokens, classes, table, best = _variable_marginals(model, x, start)
        count = model.n_variables
    elif is_parser(model.fitted_):
        tokens, classes, table, best, count = _span_marginals(model, x, start)
    else:
        layers, batch = model.fitted_.structure.layers, one_input(model, x)
        number, predicted = layer_number(layers, layer), prediction(model.fitted_, batch)
        batch = layers[number].tokens_of(batch)
        count = batch.size
        window, classes = window_of(start, MOST_TOKENS, count), layers[number].classes
        tokens, table = token_names(batch)[window], predicted.marginals[number][window]
        best = list(map(classes.index, predicted.labels[number][window]))
    peaks = table.max(axis=0)
    peaks[[column for column in best if column >= 0]] += 1
    columns = _largest(peaks, min(most, int((peaks >= 0.01).sum()))).tolist()
    if len(columns) > 12:  # as the best labelling meets them, which keeps it near the diagonal
        columns.sort(key=lambda column: best.index(column) if column in best else table[:, column].argmax())
    elif not isinstance(model, FactorGraph):
        columns.sort(key=lambda column: _by_type(classes[column]))
    shown = table[:, columns]
    names = short_names(classes[column] for column in columns)
    ax = _heatmap(ax, shown, tokens, names, lambda i, j: f"{100 * shown[i, j]:.0f}" * bool(shown[i, j] >= 0.005))
    for row, column in enumerate(best):
        if column in columns:
            corner = (columns.index(column) - 0.5, row - 0.5)
            ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=INK, linewidth=1.2, zorder=3, clip_on=False))
    title = "Marginals, %" + f": {start} to {start + len(tokens) - 1} of {count:,}" * (len(tokens) < count)
    _describe(ax, title, "", f"{len(columns)} of {len(classes):,} labels" * (len(columns) < len(classes)))
    return ax


def window_of(start: int, length: int, count: int) -> slice:
    if not 0 <= start < count:
        raise ValueError(f"start is {start}, but there are {count:,} positions" if count else "the input is empty")
    return slice(start, min(start + length, count))


def _span_marginals(model: CRF, x: Any, start: int) -> tuple[list[Any], list[Any], Array, list[int], int]:
    """(spans, labels, marginals, each span's best column or -1, the number of likely spans)."""
    tree, classes = marked_tree(model.fitted_, one_input(model, x)), model.classes_
    best = {bracket[:2]: classes.index(bracket[2]) for bracket in reversed(tree.brackets)}
    likely = {bracket[:2] for bracket, p in tree.probabilities.items() if p >= 0.01}.union(best)
    spans = sorted(likely, key=lambda span: (span[0], -span[1]))[window_of(start, MOST_TOKENS, len(likely))]
    table = np.array([[tree.probabilities.get((*span, label), 0) for label in classes] for span in spans])
    names = [f"{printable(' '.join(tree.tokens[begin:end]), 40)} [{begin}:{end}]" for begin, end in spans]
    return names, classes, table, [best.get(span, -1) for span in spans], len(likely)


def _variable_marginals(graph: FactorGraph, evidence: Any, start: int) -> tuple[list[Any], list[Any], Array, list[int]]:
    """(variables, states, marginals, each variable's best column). States of one name share a column."""
    ids, posterior = range(graph.n_variables)[window_of(start, MOST_TOKENS, graph.n_variables)], graph.infer(evidence)
    variables, best = graph._variables, posterior.best()
    states = [variables.state_names.get(v, range(variables.states[v])) for v in ids]
    column_of = {state: n for n, state in enumerate(dict.fromkeys(state for names in states for state in names))}
    table = np.zeros((len(ids), len(column_of)))
    for row, variable, names in zip(table, ids, states):
        row[[column_of[state] for state in names]] = posterior.marginals[variable]
    return (
        list(map(variables.name, ids)),
        list(column_of),
        table,
        [column_of[names[best[v]]] for v, names in zip(ids, states)],
    )


def confusion(scores: Mapping[str, Any], *, most: int = MOST, ax: Axes | None = None) -> Axes:
    """Draw a confusion table.

    Args:
        scores: What `evaluate` gave for one layer, or its "confusion".
        most: How many labels to show, the most confused first.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    counts = scores if isinstance(scores, Confusion) else scores.get("confusion")
    if not counts:
        raise ValueError("give what evaluate returns for one layer, with at least one label scored")
    table = Confusion.of(((gold, other), n) for gold, row in counts.items() for other, n in row.items())
    names = table.labels
    involved = dict.fromkeys(names, 0)
    for gold, other, count in table.mistakes():
        involved[gold] += count
        involved[other] += count
    shown = [names[n] for n in _largest(np.array(list(involved.values())), most)]
    cells = np.array([[table[gold][other] for other in shown] for gold in shown])
    right = np.eye(len(shown), dtype=bool)
    shades = np.where(right, 0.3 * (cells > 0), -np.sqrt(cells / cells[~right].max(initial=1)))
    ax = _heatmap(ax, shades, short_names(shown), short_names(shown), lambda i, j: _short_count(cells[i, j]))
    title = "Confusion" + f": the {len(shown)} most confused of {len(names):,} labels" * (len(shown) < len(names))
    _describe(ax, title, "gold", "predicted")
    return ax


def _short_count(count: int) -> str:
    if count < 1e4:
        return str(count or "")
    return f"{count / 1e3:.0f}k" if count < 1e6 else f"{count / 1e6:.0f}M"


def _largest(strengths: Array, most: int) -> Array:
    """Find the places of the `most` largest, in rising order."""
    if most < 1:
        raise ValueError(f"most must be at least 1, not {most}")
    return np.sort(np.argsort(-strengths, kind="stable")[:most])


def _heatmap(
    ax: Axes | None, shades: Array, rows: Sequence[Any], columns: Sequence[Any], text: Callable[[int, int], str]
) -> Axes:
    """Draw a grid whose `shades` run from -1 to 1, with `text(row, column)` in each cell."""
    row_names, column_names = ([printable(name, LONGEST_NAME) for name in names] for names in (rows, columns))
    is_upright = width_in_inches(column_names) < 1.6 * CELL[0]
    cell = max(CELL[0], (width_in_inches(column_names) + 0.08) * is_upright, 3.2 / max(len(columns), 4))
    width = max(len(columns) * cell + width_in_inches(row_names) + 0.6, 4)
    ax = axes(ax, width, len(rows) * CELL[1] + width_in_inches(column_names) * (not is_upright) + 0.9)
    ax.imshow(np.ma.masked_invalid(shades), cmap=SIGNED, vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    style = text_style()
    ax.set_xticks(range(len(columns)), column_names, rotation=0 if is_upright else 90, **style)
    ax.set_yticks(range(len(rows)), row_names, **style)
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_color("#dddddd")
    ax.hlines(np.arange(len(rows) - 1) + 0.5, -0.5, len(columns) - 0.5, color="#eeeeee", linewidth=0.6)
    ax.vlines(np.arange(len(columns) - 1) + 0.5, -0.5, len(rows) - 0.5, color="#eeeeee", linewidth=0.6)
    for i, j in np.ndindex(shades.shape):
        if written := text(i, j):
            colour = "white" if abs(shades[i, j]) > 0.7 else INK
            ax.text(
                j, i, written, ha="center", va="center_baseline", color=colour, fontsize=POINTS - 1.5, in_layout=False
            )
    return ax


def _describe(ax: Axes, title: str, rows: str, columns: str) -> None:
    set_title(ax, title)
    ax.set_ylabel(printable(rows), **text_style(POINTS + 1))
    ax.set_xlabel(printable(columns), **text_style(POINTS + 1))
