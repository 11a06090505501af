"""The result of inference on one input."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf._kernels.packing import first_not_finite
from gmcrf._kernels.scopes import runs
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.graph import ChartGroup, Group
from gmcrf.engines.base import Inference, Progress
from gmcrf.engines.inference import plan_for
from gmcrf.engines.limits import check_sample_size, checked_n_best, variable_count
from gmcrf.engines.plan import Plan, Tables
from gmcrf.errors import DataError
from gmcrf.labels.evidence import copies, restrict
from gmcrf.labels.layer import Labels, by_layer, layer_number, named


def check_possible(scores: Array, first: int = 0) -> None:
    """Refuse an instance whose log Z or best score is not finite."""
    i = first_not_finite(scores)
    if i >= 0:
        cause = "no labelling obeys the constraints" if scores[i] == -np.inf else "the scores overflow"
        raise DataError(f"sequence {first + i}: {cause}")


def check_count(n: int, least: int) -> None:
    if not isinstance(n, int | np.integer) or n < least:
        raise ValueError(f"n must be an integer of at least {least}, not {n!r}")


def ranked(engine: Plan, tables: Tables, layers: list[Labels], n: int, log_z: Array) -> list[Any]:
    """Per instance, the n best (labels, probability)."""
    check_count(n, 1)
    return [
        list(zip(named(layers, labellings), np.exp(np.minimum(scores - total, 0)).tolist()))
        for (labellings, scores), total in zip(engine.n_best(tables, checked_n_best(engine, tables, n)), log_z)
    ]


class Posterior:
    """The distribution over one input's labellings. Each answer is computed when it is first asked for.

    With several layers, labellings and marginals are dicts keyed by layer.

    Attributes:
        log_partition: log Z, over the labellings that are allowed.
        classes: The labels, in the order of the marginals' last axis.
        engine: The name of what ran.
        exact: Whether that is an exact engine. If not, `iterations`, `residual` and `converged` say how it ended.
    """

    def __init__(self, engine: Plan, tables: Tables, layers: list[Labels]) -> None:
        self._engine, self._tables, self._layers = engine, tables, layers
        self.engine = engine.name
        self.exact = engine.exact
        self.classes = by_layer(layers, [list(layer.classes) for layer in layers])
        self._solved = copies(tables)
        log_z = engine.marginals(self._solved)
        check_possible(log_z)
        self.log_partition = float(log_z[0])
        self.iterations, self.residual, self.converged = engine.progress or Progress(0, 0.0, True)

    @cached_property
    def marginals(self) -> Any:
        """(tokens, classes): the probability of each label at each token. Charts have an axis more."""
        found = [
            layer.probabilities(nodes.own(), offsets_from([layer.length_of(nodes.count)]), as_arrays=True)[0]
            for layer, nodes in zip(self._layers, self._solved)
        ]
        return by_layer(self._layers, found)

    @cached_property
    def pair_marginals(self) -> Any:
        """(tokens - 1, classes, classes): the probability of each pair of neighbouring labels."""
        graph = self._engine.graph
        if isinstance(graph.groups[0], ChartGroup):
            raise DataError("the labels of this model are on spans, which have no pair marginals")
        tables, groups = copies(self._tables), list(graph.groups)
        links = []
        for number, states in enumerate(graph.states):
            chain = Group((number, number), *runs(groups[number].offsets, 2))
            same = (
                n for n, g in enumerate(groups) if g.layers == chain.layers and np.array_equal(g.scopes, chain.scopes)
            )
            links.append(next(same, len(groups)))
            if links[-1] == len(groups):  # cliques that score nothing, to collect marginals
                groups.append(chain)
                tables.append(Table(len(chain.scopes), (states, states), tables[number].width, tables[0].is_double))
            tables[links[-1]].own()
        if len(groups) == len(graph.groups):
            self._engine.fresh().marginals(tables)
        else:
            options = Inference("auto" if self.exact else "loopy")
            plan_for(graph._replace(groups=groups), options).marginals(tables)
        found = [
            layer.merged(layer.merged(table.dense.reshape(table.count, table.rows, table.width)), axis=1)
            for layer, table in zip(self._layers, (tables[number] for number in links))
        ]
        return by_layer(self._layers, found)

    @cached_property
    def entropy(self) -> float:
        """In nats."""
        return max(0.0, float(self._engine.entropy(copies(self._tables))[0]))

    def best(self) -> Any:
        """The most probable labelling."""
        labelling, scores = self._engine.best(copies(self._tables))
        check_possible(scores)  # an approximate log Z may have missed that
        return named(self._layers, [states[None] for states in labelling])[0]

    def n_best(self, n: int) -> list[tuple[Any, float]]:
        """The n most probable (labelling, probability), or all that are possible if those are fewer."""
        return ranked(self._engine, copies(self._tables), self._layers, n, np.array([self.log_partition]))[0]

    def sample(self, n: int = 1, seed: Any = None) -> list[Any]:
        """n independent labellings."""
        check_count(n, 0)
        check_sample_size(n, variable_count(self._engine))
        return named(self._layers, self._engine.sample(copies(self._tables), n, np.random.default_rng(seed)))

    def log_probability(self, labels: Any) -> float:
        """Of a labelling, in which a token may also have a set of labels, or None for any."""
        tables = restrict(copies(self._tables), allowed_states(self._engine, self._layers, labels))
        return min(0.0, float(self._engine.log_partition(tables)[0]) - self.log_partition)

    def probability(self, labels: Any) -> float:
        """The exponential of `log_probability`."""
        return math.exp(self.log_probability(labels))

    def span_probability(self, start: int, labels: Iterable[Any], layer: str | None = None) -> float:
        """The probability that the tokens from `start` on have these labels, whatever the others have."""
        number = layer_number(self._layers, layer)
        if isinstance(labels, str):
            raise TypeError("labels must be a list, with one label for each token of the span")
        allowed = self._layers[number].allowed(list(labels), lambda t: f"token {start + t}")
        length = self._tables[number].count
        if not 0 <= start < start + len(allowed) <= length:
            raise DataError(f"a span of {len(allowed)} from token {start} is not within {length} tokens")
        starts, bounds = np.array([start], np.int64), offsets_from([len(allowed)])
        return min(1.0, float(self._engine.windows(copies(self._tables), number, starts, bounds, allowed)[0]))

    def __repr__(self) -> str:
        return f"Posterior(engine={self.engine!r}, exact={self.exact}, log_partition={self.log_partition:.6g})"


def allowed_states(engine: Plan, layers: list[Labels], labels: Any) -> list[Array]:
    """Each layer's mask, from one instance's labels."""
    length = layers[0].length_of(int(engine.graph.groups[0].offsets[-1]))
    return [mask[:length] for mask in layers[0].masks(layers, [labels], offsets_from([length]), "token {}".format)]
