"""Why this label here?

The best labelling with the label is set against the best one without it. Their log-odds is the difference of their
scores, to which only cliques where they differ add anything. A linear potential's share is Σ w·(f(y) - f(rival)),
and its own gradient gives that bracket when its residuals are 1 at y's cell and -1 at the rival's.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels.tables import aligned_zeros, pick, subtract
from gmcrf.errors import DataError
from gmcrf.formats.display import Cell, Html, element, html_table, notebook_html, printable, signed, text_table, tint
from gmcrf.graph.arrays import Array
from gmcrf.graph.packed import Labelling, cells_of
from gmcrf.graph.sequences import Sequences
from gmcrf.inference.evidence import copies, restrict
from gmcrf.inference.labels import layer_number, named
from gmcrf.inference.posterior import check_possible
from gmcrf.model.network import Network, Structure
from gmcrf.model.shelves import LINEAR, Shelf, blank_table, members_of, shelves
from gmcrf.model.showing import token_names
from gmcrf.potentials.base import Block, padded_shape
from gmcrf.potentials.dense import DenseWeights

SHOWN = 15  # contributions
CONTEXT = 12  # tokens shown on each side


class Contribution(NamedTuple):
    """How much more one feature of one clique scores `labels` than `instead_of`."""

    value: float
    feature: str
    template: str
    positions: tuple[int, ...]
    labels: tuple[Any, ...]
    instead_of: tuple[Any, ...]
    layers: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Explanation:
    """`difference` is log P(`labelling`) - log P(`rival`), and the sum of the `contributions`, largest first.

    `probabilities` are the marginals of `label` and `instead_of`. Unless `exact`, those and the choice of the two
    labellings come from an approximate engine; the sum holds all the same.
    """

    position: int
    layer: str
    label: Any
    instead_of: Any
    probabilities: tuple[float, float]
    difference: float
    contributions: list[Contribution]
    labelling: Any
    rival: Any
    tokens: list[str]
    exact: bool

    def heading(self) -> str:
        label, other = (
            f"{printable(one)} ({p:.1%})" for one, p in zip((self.label, self.instead_of), self.probabilities)
        )
        return f"{self.token(self.position)} is {label} rather than {other} by {self.difference:+.3f}"

    def token(self, position: int) -> str:
        name = printable(self.tokens[position], 24)
        return name if name == f"[{position}]" else f"{name} [{position}]"

    def rows(self, top: int = SHOWN) -> list[tuple[float, str, str]]:
        """(value, feature, where) of the largest contributions, and one row for all the rest."""
        shown = self.contributions[: top + (len(self.contributions) == top + 1)]
        rows = [(one.value, one.feature, self._where(one)) for one in shown]
        if rest := self.contributions[len(rows) :]:
            rows.append((math.fsum(one.value for one in rest), f"the other {len(rest):,}", ""))
        return rows

    def _where(self, one: Contribution) -> str:
        """The clique and its labels, unless it is the token itself."""
        if (one.template, one.positions, one.layers) == ("nodes", (self.position,), (self.layer,)):
            return ""
        labels = " vs ".join(" → ".join(map(str, labels)) for labels in (one.labels, one.instead_of))
        return f"{one.template} at {', '.join(map(self.token, dict.fromkeys(one.positions)))}: {labels}"

    def _table(self) -> list[list[Any]]:
        rows = self.rows()
        largest = max((abs(row[0]) for row in rows), default=0)
        body = [[signed(value, largest), *others] for value, *others in rows]
        return [
            ["score", "feature", "clique, if not the token itself"],
            *body,
            [Cell(f"{self.difference:+.3f}"), "in all", ""],
        ]

    def __repr__(self) -> str:
        return "\n".join([self.heading(), *text_table(self._table())])

    def _context(self) -> Html:
        first = max(self.position - CONTEXT, 0)
        words = [
            element("span", printable(word, 40), style=tint(0.7) * (position == self.position) + "padding:2px")
            for position, word in enumerate(self.tokens[first : self.position + CONTEXT + 1], first)
        ]
        cut = self.position + CONTEXT + 1 < len(self.tokens)
        return element("p", "… " * bool(first), *(piece for word in words for piece in (word, " ")), "…" * cut)

    def _repr_html_(self) -> str:
        return notebook_html(self._context(), element("p", element("b", self.heading())), html_table(self._table()))


def explain(
    network: Network, batch: Sequences, at: int | str, label: Any, instead_of: Any, layer: str | None
) -> Explanation:
    structure, tokens = network.structure, token_names(batch)
    position, number = _position(tokens, at), layer_number(structure.layers, layer)
    labels, block = structure.layers[number], network.compile(batch)
    tables = network.scorer.tables(block, network._prepared)

    def states(label: Any) -> Array:
        return labels.allowed([label], lambda _: f"token {position}")[0]

    def best_with(allowed: Array, wanted: str) -> Labelling:
        masks = [np.ones((table.count, table.states), bool) for table in tables[: len(structure.layers)]]
        masks[number][position] = allowed
        if allowed.any():
            labelling, scores = block.engine.fresh().best(restrict(copies(tables), masks))
            if np.isfinite(scores).all():
                return labelling
        verdict = "forbid" if block.engine.exact else "seem to forbid"
        raise DataError(f"token {position}: the model's constraints {verdict} {wanted} here")

    marginals = copies(tables)
    check_possible(block.engine.fresh().marginals(marginals))
    chosen = best_with(states(label), "every label" if label is None else repr(label))
    label = labels.by_state[chosen[number][position]]
    if instead_of is None:
        rival = best_with(~states(label), f"every label but {label!r}")
    elif instead_of == label:
        raise ValueError(f"token {position} is {label!r}; instead_of must be another label")
    else:
        rival = best_with(states(instead_of), repr(instead_of))

    found = sorted(_contributions(network, block, chosen, rival), key=lambda one: -abs(one.value))
    probabilities = labels.merged(marginals[number].own()[position])
    own, other = (labels.label_of[labelling[number][position]] for labelling in (chosen, rival))
    labelling, rival_labels = named(structure.layers, [np.stack(pair) for pair in zip(chosen, rival)])
    return Explanation(
        position,
        labels.name,
        label,
        labels.classes[other],
        (float(probabilities[own]), float(probabilities[other])),
        math.fsum(one.value for one in found),
        found,
        labelling,
        rival_labels,
        tokens,
        block.engine.exact,
    )


def _position(tokens: list[str], at: int | str) -> int:
    if isinstance(at, str):
        places = [position for position, token in enumerate(tokens) if token == at]
        if len(places) != 1:
            cause = f"tokens {places} are all {at!r}; give one position" if places else f"no token is {at!r}"
            raise ValueError(cause)
        return places[0]
    if not isinstance(at, int | np.integer) or not -len(tokens) <= at < len(tokens):
        raise ValueError(f"there is no position {at!r} among {len(tokens)} tokens")
    return int(at) % len(tokens)


def _contributions(network: Network, block: Block, chosen: Labelling, rival: Labelling) -> Iterator[Contribution]:
    structure = network.structure
    for shelf, design, prepared in zip(shelves(network), block.designs, network._prepared):
        template, group = structure.templates[shelf.template], block.engine.graph.groups[shelf.template]
        shape, members = padded_shape(structure.shapes[shelf.template]), members_of(structure, shelf.template)
        cells = [cells_of(group, labelling, shape) for labelling in (chosen, rival)]
        cliques = np.flatnonzero(cells[0] != cells[1]).tolist()
        if not cliques:
            continue
        table = blank_table(structure, shelf.template, len(group.scopes))
        shelf.potential.add_scores(design, prepared, table)
        if isinstance(shelf.potential, LINEAR):
            shares = (_by_feature(structure, shelf, design, table, cells, clique) for clique in cliques)
        else:
            name, differences = _whole_name(structure, shelf), _scores(table, cells[0]) - _scores(table, cells[1])
            shares = ({name: float(differences[clique])} for clique in cliques)
        for clique, values in zip(cliques, shares):
            scope = tuple(group.scopes[clique].tolist())
            labels, others = (
                tuple(own.state_names[states[layer][v]] for own, layer, v in zip(members, group.layers, scope))
                for states in (chosen, rival)
            )
            for feature, value in values.items():
                if value:
                    yield Contribution(value, feature, template.name, scope, labels, others, template.layers)


def _scores(table: Any, cells: Array) -> Array:
    scores = np.zeros(table.count)
    pick(table, cells, np.arange(table.count + 1), scores)
    return scores


def _by_feature(
    structure: Structure, shelf: Shelf, design: Any, table: Any, cells: list[Array], clique: int
) -> dict[str, float]:
    """`table` has the forms that the potential scores in, and is used up."""
    for form in (table.dense, table.values):
        if form is not None:
            form.fill(0)
    if table.shared is not None:
        table.set_totals(np.zeros(table.size))
    around = np.array([0, clique, clique + 1, table.count])
    for own, sign in zip(cells, (-1.0, 1.0)):
        subtract(table, own, around, np.array([0, sign, 0]))
    potential, bracket = shelf.potential, aligned_zeros(1, len(shelf.weights))[0]
    running = potential.start_gradient(bracket)
    potential.add_gradient(design, running, table)
    potential.finish_gradient(running, bracket)

    places = np.flatnonzero(bracket)
    terms = (shelf.weights[places].astype(np.float64) * bracket[places]).tolist()
    if isinstance(potential, DenseWeights) and isinstance(potential.name, int):
        # One dimension of a word's vector means nothing.
        return {repr(structure.templates[shelf.template].features[potential.name]): math.fsum(terms)}
    values: dict[str, float] = defaultdict(float)
    for name, term in zip(shelf.described(structure, places)[0], terms):
        values[name] += term
    return values


def _whole_name(structure: Structure, shelf: Shelf) -> str:
    number = getattr(shelf.potential, "number", None)
    features = structure.templates[shelf.template].features
    return type(shelf.potential).__name__ if number is None else repr(features[number])
