"""Inference without learning, on a graph whose scores the user gives."""

import heapq
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gmcrf import _kernels
from gmcrf.data.arrays import Array, first_true
from gmcrf.engines.inference import DEFAULT, Inference
from gmcrf.errors import DataError
from gmcrf.io import uai
from gmcrf.io.files import FilePath, Source
from gmcrf.structures.factor_graph import networks
from gmcrf.structures.factor_graph.factors import FactorBlock, checked_block, listed_block, scope_ids
from gmcrf.structures.factor_graph.packed_factors import PackedFactors
from gmcrf.structures.factor_graph.posterior import GraphPosterior
from gmcrf.structures.factor_graph.variables import Variables
from gmcrf.structures.given_scores import as_numbers


class FactorGraph:
    """Discrete variables, and factors that score them. A labelling's probability is exp(its score) / Z.

    Variables and factors have ids from 0, in the order in which they were added. Tables hold log potentials, in
    which -inf forbids. The graph copies what it is given, and a call that fails leaves it as it was.
    """

    def __init__(self) -> None:
        self._variables = Variables()
        self._blocks: list[FactorBlock] = []  # in the order of their last ids
        self._packed: PackedFactors | None = None

    def add_variables(self, n: Any, states: Any = 2) -> Array:
        """Returns their ids. `n` is a count, a shape such as (32, 32), or a list of names.

        `states` is a count or a list of names, or a list with one of those for each variable.
        """
        self._packed = None
        return self._variables.add(n, states)

    def add_factors(self, scopes: Any, tables: Any, *, scales: Any = None) -> Array:
        """Add factors of one shape, and return their ids.

        Args:
            scopes: (..., arity) ids, or rows of names.
            tables: One table, with an axis for each member of a scope, which the factors share; or one for each.
            scales: A finite number for each factor, by which it multiplies the one table. A -inf cell forbids
                whatever the scale. The table is stored once: `add_factors(pairs, np.eye(21), scales=contrast)`.
        """
        first = self.n_factors
        ids = scope_ids(self._variables, first, scopes)
        if 0 in ids.shape[:-1]:
            return np.empty(ids.shape[:-1], np.int64)
        self._blocks.append(checked_block(self._variables, first, ids, tables, scales))
        self._packed = None
        return self._blocks[-1].ids().reshape(ids.shape[:-1])

    def add_factor(self, scope: Any, table: Any) -> int:
        """Returns its id. `scope` is a list of variables, or one alone."""
        alone = isinstance(scope, str | int | np.integer)
        return int(self.add_factors([[scope] if alone else scope], table)[0])

    @property
    def n_variables(self) -> int:
        """How many variables there are."""
        return self._variables.count

    @property
    def n_factors(self) -> int:
        """How many factors there are."""
        return self._blocks[-1].end if self._blocks else 0

    @property
    def states(self) -> Array:
        """Each variable's number of states."""
        return self._variables.states.astype(np.int64)

    def factors(self) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Each factor's scope, as ids, and its read-only table."""
        by_block = [zip(block.ids().tolist(), block.each()) for block in self._blocks]
        return (factor for _, factor in heapq.merge(*by_block))

    def score(self, labelling: Any) -> float:
        """The sum of the factors' scores. A labelling is a state for each variable, in order or as a dict."""
        states = self._variables.labelling(labelling)
        return sum((block.score(states) for block in self._blocks), 0.0)

    def infer(self, evidence: Any = None, **options: Any) -> GraphPosterior:
        """The distribution, given a dict of a state or a set of states for some variables.

        The options are the fields of `Inference`. Plans are kept until the graph changes.
        """
        inference = Inference(**options) if options else DEFAULT
        allowed = {} if evidence is None else self._variables.allowed(evidence)
        packed = self._packed
        if packed is None or packed.level != _kernels.level:
            packed = self._packed = PackedFactors(self._variables, self._blocks)
        return GraphPosterior(packed, packed.plan(inference), allowed)

    def snapshot(self) -> tuple[Variables, list[FactorBlock]]:
        """The variables and factors, which later additions do not change."""
        return self._variables.copy(), list(self._blocks)

    @classmethod
    def from_hmm(cls, start: Any, transitions: Any, emissions: Any, observations: Any) -> Self:
        """The hidden states behind some observed symbols. Z is the probability of those symbols.

        The tables hold probabilities: start[state], transitions[previous, current] and emissions[state, symbol].
        """
        start, transitions, emissions = hmm_logs(start, transitions, emissions)
        symbols = np.asarray(observations)
        if symbols.ndim != 1 or not symbols.size or symbols.dtype.kind not in "iu":
            raise DataError("observations must be a list of one or more integers")
        if (t := first_true((symbols < 0) | (symbols >= emissions.shape[1]))) is not None:
            raise DataError(f"observation {t} is {symbols[t]}, but symbols run from 0 to {emissions.shape[1] - 1}")
        graph = cls()
        hidden = graph.add_variables(len(symbols), len(start))
        graph.add_factor(0, start)
        graph.add_factors(hidden[:, None], emissions.T[symbols])
        graph.add_factors(np.stack([hidden[:-1], hidden[1:]], axis=1), transitions)
        return graph

    @classmethod
    def read_uai(cls, source: Source, encoding: str = "utf-8") -> Self:
        """A MARKOV or BAYES model, which may be a .gz, .bz2 or .xz file. Ids keep the file's order."""
        states, stacks = uai.read_stacks(source, encoding)
        graph = cls()
        graph.add_variables(len(states), states)
        graph._blocks = sorted((listed_block(*stack) for stack in stacks), key=lambda block: block.end)
        return graph

    def write_uai(self, path: FilePath) -> None:
        """As a MARKOV model. The format has no names and no shared tables."""
        uai.write_model(path, self.states.tolist(), list(self.factors()))

    @classmethod
    def from_networkx(cls, network: Any, *, states: Any = None, table: Any = None) -> Self:
        """From what `to_networkx` gives, or from a plain graph whose nodes and edges have a `table`.

        `states` and `table` stand in for nodes and edges that have none of their own.
        """
        graph = cls()
        variables, runs = networks.parts_of(network, states, table)
        graph.add_variables(list(variables), list(variables.values()))
        for scopes, tables in runs:
            graph.add_factors(scopes, tables)
        return graph

    def to_networkx(self) -> Any:
        """A bipartite graph. Variables have `states`, and the nodes ("factor", id) have a `scope` and a `table`."""
        return networks.bipartite(self._variables, self.factors())

    def __getstate__(self) -> dict[str, Any]:
        return {"_variables": self._variables.copy(), "_blocks": list(self._blocks), "_packed": None}

    def __repr__(self) -> str:
        return f"FactorGraph({self.n_variables} variables, {self.n_factors} factors)"


def hmm_logs(start: Any, transitions: Any, emissions: Any) -> tuple[Array, Array, Array]:
    """The logs of an HMM's checked tables."""
    start = _log_rows("start", start, "states")
    states = len(start)
    return (
        start,
        _log_rows("transitions", transitions, states, states),
        _log_rows("emissions", emissions, states, "symbols"),
    )


def _log_rows(name: str, probabilities: Any, *shape: int | str) -> Array:
    """The logarithms of distributions along the last axis. A word in the shape allows any length."""
    rows = as_numbers(name, probabilities)
    if rows.ndim != len(shape) or any(isinstance(n, int) and n != length for n, length in zip(shape, rows.shape)):
        raise DataError(f"{name} must have the shape ({', '.join(map(str, shape))}), not {rows.shape}")
    if not (rows >= 0).all() or not np.allclose(rows.sum(axis=-1), 1, atol=0.02):  # printed tables are rounded
        raise DataError(f"{name} must hold probabilities that sum to 1{' in each row' * (rows.ndim > 1)}")
    with np.errstate(divide="ignore"):
        return np.log(rows)
