"""The distribution of one block of inputs, in states and packed arrays. It alone drives a plan in prediction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gmcrf._kernels.packing import first_not_finite
from gmcrf.checks import check_count
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph, Labelling
from gmcrf.data.sequences import Extents
from gmcrf.engines import limits
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.engines.plan import Plan, Progress, Query, check_possible
from gmcrf.engines.tables import Tables, cells, constraints_of, copies, restrict
from gmcrf.errors import ConvergenceWarning, warn
from gmcrf.labels.layer import Labels, Loss
from gmcrf.labels.spans import Found, SpanReader

if TYPE_CHECKING:
    from numpy.random import Generator

Fault = Callable[[int, float], Exception]  # says why an instance has this log Z or best score, which is not finite


class Pass(NamedTuple):
    """How a question was answered."""

    query: Query
    engine: str
    progress: Progress | None  # None if it was exact
    values: Array  # each instance's log Z or best score; empty for samples


class PackedDistribution:
    """A plan and its scores. Arrays of numbers have an entry per instance, and an impossible instance is an error.

    A plan uses up its tables, so each question gets a copy. A block for `one_question` saves that copy, and must
    then be dropped.
    """

    __slots__ = ("_fault", "_log_z", "_one_question", "_plan", "_sums", "_tables", "inputs", "layers", "passes")

    def __init__(
        self,
        plan: Plan,
        tables: Tables,
        layers: list[Labels],
        inputs: Extents,
        one_question: bool = False,
        fault: Fault | None = None,
    ) -> None:
        self._plan, self._tables, self.layers, self.inputs = plan, tables, layers, inputs
        self._one_question, self._fault = one_question, fault
        self._log_z: Array | None = None
        self._sums: tuple[Array, Tables] | None = None
        self.passes: list[Pass] = []

    @property
    def graph(self) -> Graph:
        return self._plan.graph

    @property
    def engine(self) -> str:
        return self._plan.name

    @property
    def exact(self) -> bool:
        return self._plan.exact

    @property
    def can_sum(self) -> bool:
        return self._plan.can_sum

    @property
    def progress(self) -> Progress | None:
        """Of the latest approximate pass."""
        return next((one.progress for one in reversed(self.passes) if one.progress is not None), None)

    def offsets(self, layer: int) -> Offsets:
        """Each instance's share of a layer's tokens."""
        return self.graph.groups[layer].offsets if self.layers[layer].source else self.inputs.offsets

    def _scores(self, is_last: bool = True) -> Tables:
        """Tables to use up. `is_last` says that the question needs no more of them."""
        if not (is_last and self._one_question):
            return copies(self._tables)
        tables = self._tables
        del self._tables
        return tables

    def _check(self, values: Array) -> Array:
        if (i := first_not_finite(values)) >= 0:
            if self._fault is not None:
                raise self._fault(i, float(values[i]))
            check_possible(values, self.inputs.first)
        return values

    def _note(self, query: Query, plan: Plan, values: Array) -> None:
        """Record a pass, and warn if its answers are in doubt. An impossible instance is an error instead."""
        if plan.progress is None and self._one_question:
            return
        latest = Pass(query, plan.ran or plan.name, plan.progress, values)
        self.passes = [*(one for one in self.passes if one.query is not query), latest]
        if plan.progress and not plan.progress.converged and first_not_finite(values) < 0:
            warn(_doubt(latest), ConvergenceWarning)

    def _with(self, plan: Plan, tables: Tables) -> "PackedDistribution":
        return PackedDistribution(plan, tables, self.layers, self.inputs, self._one_question, self._fault)

    def given(self, masks: Sequence[Array]) -> "PackedDistribution":
        """The distribution over the labellings that each layer's (variables, states) mask allows."""
        return self._with(self._plan.given(masks), restrict(self._scores(), list(masks)))

    def masks(self, y: Sequence[Any]) -> list[Array]:
        """Each layer's mask for users' labels, which may be partial."""
        return self.layers[0].masks(self.layers, y, self.inputs)

    def plus(self, scores: Array, layer: int = 0) -> "PackedDistribution":
        """The distribution with these (variables, states) scores added to a layer's nodes."""
        tables = self._scores()
        cells(tables[layer])[:] += scores
        return self._with(self._plan, tables)

    def node_scores(self, layer: int = 0) -> Array:
        """The (variables, states) scores of a layer's nodes."""
        return cells(self._tables[layer].copy())

    def try_best(self, is_last: bool = True) -> tuple[Labelling, Array]:
        """The best labelling and its score, which is -inf for an instance that has none."""
        plan = self._plan.fresh()
        labelling, scores = plan.best(self._tables if plan.best_keeps_tables else self._scores(is_last))
        self._note(Query.MAX, plan, scores)
        return labelling, scores

    def best_and_score(self, is_last: bool = True) -> tuple[Labelling, Array]:
        labelling, scores = self.try_best(is_last)
        return labelling, self._check(scores)

    def best(self, is_last: bool = True) -> Labelling:
        return self.best_and_score(is_last)[0]

    def _sum(self, is_last: bool = True) -> tuple[Array, Tables]:
        if self._sums is None:
            plan, tables = self._plan.fresh(), self._scores(is_last)
            log_z = plan.marginals(tables)
            self._note(Query.SUM, plan, log_z)
            self._sums = self._check(log_z), tables
        return self._sums

    def log_partition(self, is_last: bool = True) -> Array:
        if self._log_z is None:
            if self._sums is not None or not self.exact:  # an approximate sum is too dear to make twice
                self._log_z = self._sum(is_last)[0]
            else:
                self._log_z = self._check(self._plan.log_partition(self._scores(is_last)))
        return self._log_z

    def gap(self, query: Query) -> Array:
        """How far the true log Z, or the true best score, can at most lie above the answer.

        If the engines give no bound, tree-reweighted message passing does.
        """
        if self._one_question:
            return PackedDistribution(self._plan, self._scores(is_last=False), self.layers, self.inputs).gap(query)
        if not any(one.query is query for one in self.passes):
            self.best() if query is Query.MAX else self._sum()
        _, _, progress, answers = next(one for one in self.passes if one.query is query)
        if progress is None:
            return np.zeros(len(answers))
        if progress.gaps is not None and np.isfinite(progress.gaps).all():
            return progress.gaps
        if query is Query.SUM:
            return plan_for(self.graph, Inference("trw")).log_partition(copies(self._tables)) - answers
        from gmcrf.engines.reweighted import best_score_bounds

        return np.maximum(best_score_bounds(self.graph, copies(self._tables)) - answers, 0)

    def marginals(self, layer: int = 0, is_last: bool = True) -> Array:
        """The (variables, states) probabilities of a layer. They are kept, so they must not be changed."""
        return cells(self._sum(is_last)[1][layer])

    def clique_marginals(self) -> list[Array]:
        """Each group's (cliques, *shape) probabilities."""
        tables = self._sum(is_last=False)[1]
        if any(table.dense is None for table in tables):  # a shared table collects only the sum over its cliques
            tables = self._scores()
            for table in tables:
                table.own()
            self._plan.fresh().marginals(tables)
        return list(map(cells, tables))

    def pair_marginals(self) -> list[Array]:
        """For each layer, the (tokens - 1, states, states) probabilities of neighbours."""
        from gmcrf.engines.neighbours import neighbour_marginals

        return neighbour_marginals(self._plan, self._scores())

    def least_loss(self, loss: Loss) -> Labelling:
        """The possible labelling with the least expected loss."""
        if not (callable(loss) or loss == "hamming"):
            raise ValueError(f'loss must be "hamming" or a function of two labels, not {loss!r}')
        gains = [layer.gains(self.marginals(number, False), loss) for number, layer in enumerate(self.layers)]
        tables = [constraints_of(table, table.is_double) for table in self._tables]
        for nodes, scores in zip(tables, gains):
            cells(nodes)[:] += scores
        return PackedDistribution(self._plan.maximising(), tables, self.layers, self.inputs, True, self._fault).best()

    def confidence(self, labelling: Labelling, layer: int = 0, is_last: bool = True) -> Array:
        """The marginal probability of the label that each variable of a layer has in this labelling."""
        labels = self.layers[layer].label_of[labelling[layer]]
        return self.layers[layer].class_marginals(self.marginals(layer, is_last))[np.arange(len(labels)), labels]

    def entropy(self) -> Array:
        entropy = self._plan.fresh().entropy(self._scores(is_last=False))
        self.log_partition()
        return np.maximum(entropy, 0)

    def log_probability(self, masks: Sequence[Array]) -> Array:
        """The log of the total probability of the labellings that the masks allow."""
        masked = restrict(self._scores(is_last=False), list(masks))
        log_z = self.log_partition()
        return np.minimum(self._plan.fresh().log_partition(masked) - log_z, 0)

    def n_best(self, n: int, is_last: bool = True) -> list[tuple[Labelling, Array]]:
        """Per instance, up to n labellings, as a (labellings, variables) array per layer, and their probabilities."""
        check_count(n, 1)
        log_z, tables = self.log_partition(is_last=False), self._scores(is_last)
        ranked = self._plan.fresh().n_best(tables, limits.checked_n_best(self._plan, tables, n))
        return [(states, np.exp(np.minimum(scores - total, 0))) for (states, scores), total in zip(ranked, log_z)]

    def sample(self, n: int, random: "Generator", is_last: bool = True) -> Labelling:
        """An (n, variables) array per layer."""
        check_count(n, 0)
        limits.check_sample_size(n, self.graph.variables())
        if self.exact and self.can_sum:
            self.log_partition(is_last=False)
        plan = self._plan.fresh()
        samples = plan.sample(self._scores(is_last), n, random)
        self._note(Query.SAMPLE, plan, np.empty(0))
        return samples

    def windows(self, layer: int, starts: Array, bounds: Offsets, allowed: Array, is_last: bool = True) -> Array:
        """The probability that the tokens from starts[w] on obey rows bounds[w]:bounds[w + 1] of `allowed`."""
        return self._plan.fresh().windows(self._scores(is_last), layer, starts, bounds, allowed)

    def spans(self, reader: SpanReader, states: Array, layer: int = 0, is_last: bool = True) -> Found:
        """The spans that a layer's states spell, each with its probability."""
        return reader.along(states, self.inputs.sentences, partial(self.windows, layer, is_last=is_last))


def _doubt(latest: Pass) -> str:
    """What to warn of. It has no figures, so that Python shows it once for all the blocks of a call."""
    if latest.query is Query.MAX and latest.progress and latest.progress.gaps is not None:
        return (
            f"the labelling that {latest.engine} found may not be the best: the bound on the best score is not close "
            "to its score. A time limit searches for longer"
        )
    return f"{latest.engine} did not converge, so its answers may be poor; try more iterations or another engine"
