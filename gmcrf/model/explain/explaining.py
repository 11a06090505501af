"""Why this label here?

The best labelling with the label is set against the best one without it. Their log-odds is the difference of their
scores, to which only cliques where they differ add anything. A linear potential's share is Σ w·(f(y) - f(rival)),
and its own gradient gives that bracket when its residuals are 1 at y's cell and -1 at the rival's.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from gmcrf.checks import check_count
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Labelling
from gmcrf.data.sequences import Sequences
from gmcrf.display.tables import Cell, Html, element, html_table, notebook_html, printable, signed, text_table, tint
from gmcrf.errors import DataError
from gmcrf.labels.layer import layer_number
from gmcrf.metrics.confusion import NONE
from gmcrf.model.explain.showing import token_names
from gmcrf.model.explain.weight_groups import LINEAR, WeightGroup, state_names, weight_groups
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.attribution import Attribution
from gmcrf.potentials.base import Block
from gmcrf.potentials.dense import DenseWeights
from gmcrf.structures.base import Structure
from gmcrf.structures.distribution import decode
from gmcrf.structures.packed import PackedDistribution

SHOWN = 15  # contributions
CONTEXT = 12  # tokens shown on each side


class Contribution(NamedTuple):
    """How much more one feature of one clique scores `labels` than `instead_of`.

    For a span, `positions` are its first and last token, and a labelling without the span has no labels.
    """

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

    Where no other label is possible, `instead_of` and `rival` are None, nothing contributes, and `difference` is inf.
    """

    position: Any  # of a token, or a parser's (start, end)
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
    other_tokens: dict[str, list[str]] = field(default_factory=dict)  # of the layers whose tokens are not `tokens`

    def heading(self) -> str:
        if self.rival is None:
            return f"{self._subject()} is {printable(self.label)}: {_constraints_forbid(self.exact)} every other label"
        label, other = (
            f"{printable(one)} ({p:.1%})" for one, p in zip((self.label, self.instead_of), self.probabilities)
        )
        return f"{self._subject()} is {label} rather than {other} by {self.difference:+.3f}"

    def _extent(self) -> range:
        return range(*self.position) if isinstance(self.position, tuple) else range(self.position, self.position + 1)

    def _subject(self) -> str:
        if not isinstance(self.position, tuple):
            return self._token(self.position)
        return "{} [{}:{}]".format(printable(" ".join(self.tokens[slice(*self.position)]), 60), *self.position)

    def _token(self, position: int, layer: str = "") -> str:
        name = printable(self.other_tokens.get(layer, self.tokens)[position], 24)
        return name if name == f"[{position}]" else f"{name} [{position}]"

    def rows(self, top: int = SHOWN) -> list[tuple[float, str, str]]:
        """(value, feature, where) of the largest contributions, and one row for all the rest."""
        check_count(top, 0)
        shown = self.contributions[: top + (len(self.contributions) == top + 1)]
        rows = [(one.value, one.feature, self._where(one)) for one in shown]
        if rest := self.contributions[len(rows) :]:
            rows.append((math.fsum(one.value for one in rest), f"the other {len(rest):,}", ""))
        return rows

    def _where(self, one: Contribution) -> str:
        """The clique and its labels, unless it is the token itself."""
        if (one.template, one.positions, one.layers) == ("nodes", (self.position,), (self.layer,)):
            return ""
        labels = " vs ".join(" → ".join(map(str, labels)) or NONE for labels in (one.labels, one.instead_of))
        members = map(self._token, one.positions, chain(one.layers, repeat("")))  # a span has two positions
        return f"{one.template} at {', '.join(dict.fromkeys(members))}: {labels}"

    def _table(self) -> list[list[Any]]:
        if self.rival is None:
            return []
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
        extent = self._extent()
        first, end = max(extent.start - CONTEXT, 0), extent.stop + CONTEXT
        words = [
            element("span", printable(word, 40), style=tint(0.7) * (position in extent) + "padding:2px")
            for position, word in enumerate(self.tokens[first:end], first)
        ]
        spaced = (piece for word in words for piece in (word, " "))
        return element("p", "… " * bool(first), *spaced, "…" * (end < len(self.tokens)))

    def _repr_html_(self) -> str:
        return notebook_html(self._context(), element("p", element("b", self.heading())), html_table(self._table()))


def explain(
    fitted: FittedModel, batch: Sequences, at: Any, label: Any, instead_of: Any, layer: str | None
) -> Explanation:
    layers = fitted.structure.layers
    number = layer_number(layers, layer)
    explained = layers[number]
    tokens = token_names(explained.tokens_of(batch))
    question, block = fitted.structure.question(number, tokens, at), fitted.compile(batch)
    distribution = PackedDistribution(block.plan, fitted.scorer.tables(block, fitted._prepared), layers, batch)

    def best_within(mask: Array) -> Labelling | None:
        if explained.on_tokens and not mask.any(axis=1).all():
            return None
        masks = [np.ones((1, 1), bool)] * len(layers)
        masks[number] = mask
        labelling, totals = distribution.given(masks).try_best()
        return labelling if np.isfinite(totals).all() else None

    def forbidden(wanted: Any) -> DataError:
        what = "every label" if wanted is None else repr(wanted)
        return DataError(f"{question.place}: {_constraints_forbid(distribution.exact)} {what} here")

    marginals = distribution.marginals(number)
    if (chosen := best_within(question.having(label))) is None:
        raise forbidden(label)
    label = question.label_in(chosen[number]) if label is None else label
    if instead_of is not None and question.covers(label, instead_of):
        raise ValueError(f"{question.place} is {label!r}; instead_of must be another label")
    rival = best_within(question.lacking(label) & question.having(instead_of))
    if rival is None and instead_of is not None:
        raise forbidden(instead_of)

    contributions, difference, probabilities = [], math.inf, (1.0, 0.0)
    if rival is not None:
        instead_of = question.label_in(rival[number]) if instead_of is None else instead_of
        contributions = sorted(_contributions(fitted, block, chosen, rival), key=lambda one: -abs(one.value))
        difference = math.fsum(one.value for one in contributions)
        first, second = (question.probability(marginals, one) for one in (label, instead_of))
        probabilities = first, second
    labelling, rival_labels = (decode(distribution, states)[0] for states in (chosen, rival or chosen))
    return Explanation(
        question.position,
        explained.name,
        label,
        instead_of,
        probabilities,
        difference,
        contributions,
        labelling,
        None if rival is None else rival_labels,
        tokens,
        distribution.exact,
        {other.name: token_names(other.tokens_of(batch)) for other in layers if other.source != explained.source},
    )


def _constraints_forbid(exact: bool) -> str:
    return f"the model's constraints {'forbid' if exact else 'seem to forbid'}"


def _changes(graph: Graph, number: int, chosen: Labelling, rival: Labelling) -> dict[int, dict[int, int]]:
    """Per clique where they differ: its row-major cells, and how much oftener `chosen` uses each than `rival`."""
    size, keys = math.prod(graph.shapes[number]), []
    for labelling in (chosen, rival):
        cliques, cells = graph.active_cells(number, labelling, graph.shapes[number])
        keys.append(Counter((cliques.astype(np.int64) * size + cells).tolist()))
    keys[0].subtract(keys[1])  # a word may begin several spans of one label, so a cell can count more than once
    changes: dict[int, dict[int, int]] = defaultdict(dict)
    for key, count in keys[0].items():
        if count:
            changes[key // size][key % size] = count
    return changes


def _contributions(fitted: FittedModel, block: Block, chosen: Labelling, rival: Labelling) -> Iterator[Contribution]:
    structure, graph = fitted.structure, block.plan.graph
    changes = [_changes(graph, number, chosen, rival) for number in range(len(graph.groups))]
    scoring = zip(weight_groups(fitted), fitted.scorer.members, block.designs, fitted._prepared)
    for weight_group, (_, potential), design, prepared in scoring:
        weight_group = weight_group._replace(weights=weight_group.weights / fitted.temperature)
        template, group = structure.templates[weight_group.template], graph.groups[weight_group.template]
        shape = structure.shapes[weight_group.template]
        attribution = Attribution(potential, design, prepared, shape, len(group.scopes))
        for clique, counts in changes[weight_group.template].items():
            scope = tuple(group.scopes[clique].tolist())
            labels, others = (
                _names(structure, weight_group.template, [c for c in counts if counts[c] * s > 0]) for s in (1, -1)
            )
            for feature, value in _shares(structure, weight_group, attribution, clique, counts).items():
                if value:
                    yield Contribution(value, feature, template.name, scope, labels, others, template.layers)


def _names(structure: Structure, template: int, cells: list[int]) -> tuple[Any, ...]:
    """A chart's clique may use several cells, among them the last, which stands for every label."""
    if len(cells) > 1 and (last := math.prod(structure.shapes[template]) - 1) in cells:
        cells.remove(last)
    return tuple(name for cell in cells for name in state_names(structure, template, cell))


def _shares(
    structure: Structure, weight_group: WeightGroup, attribution: Attribution, clique: int, counts: dict[int, int]
) -> dict[str, float]:
    """What each feature adds to these cells of a clique. A potential that is not linear counts as a whole."""
    potential, features = weight_group.potential, structure.templates[weight_group.template].features
    if not isinstance(potential, LINEAR):
        number = getattr(potential, "number", None)
        return {
            type(potential).__name__ if number is None else repr(features[number]): attribution.score(clique, counts)
        }
    bracket = attribution.feature_values(clique, counts)
    places = np.flatnonzero(bracket)
    terms = (weight_group.weights[places].astype(np.float64) * bracket[places]).tolist()
    if isinstance(potential, DenseWeights) and isinstance(potential.name, int):
        # One dimension of a word's vector means nothing.
        return {repr(features[potential.name]): math.fsum(terms)}
    values: dict[str, float] = defaultdict(float)
    for name, term in zip(weight_group.describe(structure, places)[0], terms):
        values[name] += term
    return values
