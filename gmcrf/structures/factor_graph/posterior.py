"""The result of inference on a factor graph."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Lengths
from gmcrf.engines.plan import Plan, Progress, Query
from gmcrf.engines.planner import UnsuitedCliqueError
from gmcrf.engines.tables import copies, restrict
from gmcrf.errors import DataError
from gmcrf.labels.layer import DEFAULT_LAYER, Labels, Loss
from gmcrf.structures.distribution import Seed
from gmcrf.structures.factor_graph.packed_factors import PackedFactors
from gmcrf.structures.factor_graph.variables import Allowed, is_integer
from gmcrf.structures.packed import PackedDistribution, Pass


class Marginals:
    """The probability tables of variables, or of factors, by id or name.

    An array of ids, a slice or `np.asarray` gives their tables as one array, if those have one shape.
    """

    def __init__(self, stacks: list[Array], stack_of: Array, row_of: Array, id_of: Callable[[Any], int]) -> None:
        self._stacks, self._stack_of, self._row_of, self._id_of = stacks, stack_of, row_of, id_of

    def __len__(self) -> int:
        return len(self._row_of)

    def __iter__(self) -> Iterator[Array]:
        return (self[item] for item in range(len(self)))

    def __getitem__(self, key: Any) -> Array:
        if not isinstance(key, slice | list | range | np.ndarray):
            item = self._id_of(key)
            return self._stacks[self._stack_of[item]][self._row_of[item]].astype(np.float64)
        ids = key if isinstance(key, slice) else self._ids(key)
        stack_of, row_of = self._stack_of[ids], self._row_of[ids]
        used = np.flatnonzero(np.bincount(stack_of.ravel()))
        shapes = sorted({self._stacks[stack].shape[1:] for stack in used}) or [()]
        if len(shapes) > 1:
            raise DataError(f"tables of the shapes {shapes[0]} and {shapes[1]} do not make one array")
        if len(used) == 1:
            return self._stacks[used[0]].take(row_of, axis=0).astype(np.float64, copy=False)
        tables = np.empty((*row_of.shape, *shapes[0]))
        for stack in used:
            tables[stack_of == stack] = self._stacks[stack][row_of[stack_of == stack]]
        return tables

    def _ids(self, keys: Any) -> Array:
        if not isinstance(keys, np.ndarray) or keys.dtype.kind not in "iu":
            return np.array([self._id_of(key) for key in keys], np.int64)
        if len(wrong := keys[(keys < 0) | (keys >= len(self))]):
            self._id_of(wrong[0])  # raises
        return keys

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        shown = [np.array2string(self[item], precision=4) for item in range(min(len(self), 6))]
        return f"Marginals({', '.join(shown)}{', ...' if len(self) > 6 else ''})"


class GraphPosterior:
    """The distribution over a factor graph's labellings. Each answer is computed when it is first asked for.

    A labelling is an array of states, by variable id; with `names=True` it is a dict, in the user's names.
    """

    def __init__(self, packed: PackedFactors, plan: Plan, evidence: Allowed) -> None:
        self._packed, self._evidence = packed, evidence
        self._masks = packed.masks(evidence) if evidence else None
        self._plan = plan if self._masks is None else plan.given(self._masks)
        self._blocks: dict[tuple[bool, bool], PackedDistribution] = {}  # by their tables' form; the last used is last
        if not plan.best_may_be_exact():
            self._block_in(is_double=False)  # which refuses scores that are too large

    def _block_in(self, is_double: bool, is_padded: bool = True) -> PackedDistribution:
        form = is_double, is_padded
        if form not in self._blocks:
            packed, tables = self._packed, self._packed.tables(*form)
            layers = [Labels(DEFAULT_LAYER, list(range(states))) for states in packed.graph.states]
            if self._masks is not None:
                tables = restrict(copies(tables[: len(layers)]), self._masks) + tables[len(layers) :]
            inputs = Lengths(np.array([0, packed.variables.count], np.int64))
            self._blocks[form] = PackedDistribution(self._plan, tables, layers, inputs, fault=self._fault)
        block = self._blocks[form] = self._blocks.pop(form)
        return block

    @property
    def _passes(self) -> list[Pass]:
        return [one for block in self._blocks.values() for one in block.passes]

    @property
    def engine(self) -> str:
        """The engines that gave the answers so far, joined by `+`. Before any, those that would sum."""
        names = [name for one in self._passes for name in one.engine.split("+")]
        return "+".join(dict.fromkeys(names)) or self._plan.name

    @property
    def exact(self) -> bool:
        """Whether the answers so far are exact. Before any, whether all would be."""
        return all(one.progress is None for one in self._passes) if self._passes else self._plan.exact

    @property
    def _block(self) -> PackedDistribution:
        return self._block_in(self._plan.exact)

    def _fault(self, instance: int, score: float) -> DataError:
        return DataError(self._why_impossible() if score == -np.inf else "the scores overflow")

    def _check(self, score: float) -> float:
        if not math.isfinite(score):
            raise self._fault(0, score)
        return score

    def _factor_name(self, factor: int) -> str:
        scope = list(map(self._packed.variables.name, self._packed.scope_of(factor)))
        return f"factor {factor} over {scope!r:.80}"

    def _why_impossible(self) -> str:
        subject = "the evidence is impossible" if self._evidence else "no labelling is possible"
        for block in self._packed.blocks:
            for factor in block.blocking_factors(self._evidence):
                return f"{subject}: {self._factor_name(factor)} forbids every choice that is left"
        if self.exact:
            return f"{subject}: the factors' constraints contradict {'it' if self._evidence else 'one another'}"
        return f"the {self.engine} engine found no labelling that obeys the constraints; it may be that {subject}"

    @property
    def log_partition(self) -> float:
        """log Z, over the labellings that obey the evidence."""
        self._block.marginals()  # in the same pass, since they are usually wanted too
        return self._check(float(self._block.log_partition()[0]) + self._packed.constant)

    @cached_property
    def marginals(self) -> Marginals:
        """For each variable, the probabilities of its states."""
        packed = self._packed
        self._check(packed.constant)
        stacks = [self._block.marginals(layer) for layer in range(len(packed.members))]
        return Marginals(stacks, packed.layer_of, packed.row_of, packed.variables.id)

    @cached_property
    def factor_marginals(self) -> Marginals:
        """For each factor, the joint probabilities of its variables, in the shape of its table."""
        packed = self._packed
        self._check(packed.constant)
        stacks = [*self._block.clique_marginals(), np.ones(1)]  # the last is for factors over no variables
        stack_of, row_of = packed.homes
        count = len(row_of)

        def factor_id(factor: Any) -> int:
            if not (is_integer(factor) and 0 <= factor < count):
                raise DataError(f"there is no factor {factor} in a graph of {count}")
            return int(factor)

        return Marginals(stacks, stack_of, row_of, factor_id)

    @cached_property
    def entropy(self) -> float:
        """In nats."""
        self._check(self._packed.constant)
        return float(self._block.entropy()[0])

    @cached_property
    def _form_for_best(self) -> tuple[bool, bool]:
        """Whether the tables for the best labelling are float64, and whether they are padded."""
        if not self._plan.best_may_be_exact():
            return False, True
        is_binary = self._packed.graph.states == (2,)
        return True, not is_binary or self._plan.best_needs_padding(self._packed.tables(True, is_padded=False))

    @cached_property
    def _best(self) -> Array:
        packed, form = self._packed, self._form_for_best
        if form[0]:  # a maximum can pass over a score that has overflowed, where a sum would show it
            self._check(max(nodes.dense.max(initial=0) for nodes in packed.tables(*form)[: len(packed.members)]))
        self._check(packed.constant)
        try:
            return packed.by_id(self._block_in(*form).best())
        except UnsuitedCliqueError as error:
            raise DataError(error.describe(self._factor_at(error.objection.group, error.objection.clique))) from None

    def _factor_at(self, group: int, clique: int) -> str:
        """Name the factor, or the variable, that is packed there."""
        packed = self._packed
        if group < len(packed.members):
            return f"variable {packed.variables.name(int(packed.members[group][clique]))!r}"
        group_of, clique_of = packed.homes
        return self._factor_name(int(np.flatnonzero((group_of == group) & (clique_of == clique))[0]))

    @cached_property
    def gap(self) -> float:
        """How far the score of `best()` can lie below the highest. It is 0 where that is exact."""
        self.best()
        return float(self._block_in(*self._form_for_best).gap(Query.MAX)[0])

    @cached_property
    def bound(self) -> float:
        """A score that no labelling exceeds: that of `best()` plus the `gap`."""
        return self._score(self._best) + self.gap * (1 + 1e-15)  # a vast gap rounds, and must not round down

    @cached_property
    def log_partition_bound(self) -> float:
        """A number that the true log Z does not exceed."""
        return self.log_partition + float(self._block.gap(Query.SUM)[0])

    def _shown(self, labelling: Array, names: bool) -> Any:
        return self._packed.variables.named(labelling) if names else labelling.copy()

    def best(self, loss: Loss | None = None, *, names: bool = False) -> Any:
        """The most probable labelling, or the one with the least expected `loss`, as in `Distribution.best`.

        An approximate engine may miss it, but breaks no constraint.
        """
        self._check(self._packed.constant)
        return self._shown(self._best if loss is None else self._packed.by_id(self._block.least_loss(loss)), names)

    def n_best(self, n: int, *, names: bool = False) -> list[tuple[Any, float]]:
        """The n most probable (labelling, probability), or all that are possible if those are fewer."""
        self._check(self._packed.constant)
        [(labellings, chances)] = self._block.n_best(n)
        return [(self._shown(row, names), p) for row, p in zip(self._packed.by_id(labellings), chances.tolist())]

    def sample(self, n: int = 1, seed: Seed = None, *, names: bool = False) -> Any:
        """An (n, variables) array of labellings. Those of exact engines are independent."""
        self._check(self._packed.constant)
        samples = self._packed.by_id(self._block.sample(n, np.random.default_rng(seed)))
        if not self._plan.exact:
            for labelling in samples:
                self._check(self._score(labelling))
        return [self._shown(labelling, names) for labelling in samples] if names else samples

    def _score(self, labelling: Array) -> float:
        if any(labelling[variable] not in states for variable, states in self._evidence.items()):
            return -math.inf
        return sum(block.score(labelling) for block in self._packed.blocks)

    def log_probability(self, labelling: Any) -> float:
        """Of a labelling, which may be partial in the ways that evidence is."""
        log_z, variables = self.log_partition, self._packed.variables
        allowed = variables.allowed(labelling)
        if sum(len(states) == 1 for states in allowed.values()) == variables.count:
            return min(0.0, self._score(variables.labelling(labelling)) - log_z)
        return float(self._block.log_probability(self._packed.masks(allowed))[0])

    def given(self, evidence: Any) -> "GraphPosterior":
        """The distribution under more evidence, which is spelt as for `FactorGraph.infer`."""
        more = self._packed.variables.allowed(evidence)
        both = self._evidence | {v: states & self._evidence.get(v, states) for v, states in more.items()}
        return GraphPosterior(self._packed, self._plan, both)

    def probability(self, labelling: Any) -> float:
        """The exponential of `log_probability`."""
        return math.exp(self.log_probability(labelling))

    def _latest(self) -> Progress:
        """How the latest approximate pass ended. If there has been none, the sum pass is made."""
        if not self._passes and not self._plan.exact and self._plan.can_sum:
            self._block.marginals()
        return next((one.progress for one in reversed(self._passes) if one.progress), None) or Progress(0, 0.0, True)

    @property
    def iterations(self) -> int:
        """Of the latest sum or max pass; 0 for an exact engine."""
        return self._latest().iterations

    @property
    def residual(self) -> float:
        """What that pass last compared with `tol`."""
        return self._latest().residual

    @property
    def converged(self) -> bool:
        """Whether that pass ended within `tol`."""
        return self._latest().converged

    def __repr__(self) -> str:
        return f"GraphPosterior(engine={self.engine!r}, exact={self.exact})"
