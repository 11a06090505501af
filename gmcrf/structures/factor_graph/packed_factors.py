"""A factor graph in the form that engines take."""

import math
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.factor_blocks import add_scores, restrict_masks
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Group, Labelling, Shape
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, blank_tables, cells, padded_table
from gmcrf.errors import DataError
from gmcrf.structures.factor_graph.factors import FactorBlock, largest_size
from gmcrf.structures.factor_graph.variables import Allowed, Variables

LARGEST_FLOAT32_SCORE = 1e30  # which leaves room for sums of scores


class PackedFactors:
    """A snapshot of a graph, with its plans and tables, which are made once and never written to.

    There is a layer for each state count. One-variable factors are added into the node tables. The others form
    a group for each distinct shared table, scaled or not, and one for each shape of separate tables. With `apart`,
    equal shared tables keep a group each, so that each can be given scores of its own.
    """

    def __init__(self, variables: Variables, blocks: list[FactorBlock], apart: bool = False) -> None:
        if not variables.count:
            raise DataError("the graph has no variables")
        self.variables, self.blocks, self.level = variables.copy(), list(blocks), _kernels.level
        sizes, self.layer_of, self.row_of, self.members = _layers(variables.states)
        self.constant = sum(block.score(self.row_of) for block in blocks if not block.shape)
        self._unary: dict[int, list[FactorBlock]] = defaultdict(list)
        for block in blocks:
            if len(block.shape) == 1:
                self._unary[block.shape[0]].append(block)
        self.grouped = _groups(blocks, variables.count, apart)  # the blocks of each group after the nodes
        rows = self.row_of if len(sizes) == 1 else np.arange(variables.count, dtype=np.int32)
        groups = [_group((layer,), rows[: len(members), None]) for layer, members in enumerate(self.members)]
        layer_by_size = {size: layer for layer, size in enumerate(sizes)}
        for group in self.grouped:
            scopes = group[0].scopes if len(group) == 1 else np.concatenate([block.scopes for block in group])
            groups.append(_group(tuple(layer_by_size[size] for size in group[0].shape), self._rows(scopes)))
        self.graph = Graph(sizes, groups)
        self._plans: list[tuple[Inference, Plan]] = []
        self._tables: dict[tuple[bool, bool], Tables] = {}

    def plan(self, inference: Inference) -> Plan:
        """The plan for these engines. The last few are kept."""
        plan = next((plan for earlier, plan in self._plans if earlier == inference), None)
        if plan is None:
            plan = plan_for(self.graph, inference)
            self._plans = [(inference, plan), *self._plans[:3]]
        return plan

    def _rows(self, ids: Array) -> Array:
        """The rows of these variables in their layers."""
        return ids if len(self.members) == 1 else self.row_of.take(ids)

    @cached_property
    def homes(self) -> tuple[Array, Array]:
        """Each factor's group and its clique there. Factors over no variables have the group after the last."""
        count = sum(len(block.scopes) for block in self.blocks)
        group_of, clique_of = np.full(count, len(self.graph.groups)), np.zeros(count, np.int64)
        for block in self.blocks:
            if len(block.shape) == 1:
                ids, members = block.ids(), block.scopes[:, 0]
                group_of[ids], clique_of[ids] = self.layer_of[members], self.row_of[members]
        for number, blocks in enumerate(self.grouped, len(self.members)):
            ids = np.concatenate([block.ids() for block in blocks])
            group_of[ids], clique_of[ids] = number, np.arange(len(ids))
        return group_of, clique_of

    def scope_of(self, factor: int) -> list[int]:
        """The variables of the factor with this id."""
        return next(scope for block in self.blocks for scope in block.scopes[block.ids() == factor].tolist())

    def tables(self, is_double: bool, is_padded: bool = True) -> Tables:
        """The scores of each group. Only engines without vectorised kernels take tables that are not padded."""
        if (is_double, is_padded) not in self._tables:
            tables = blank_tables(self.graph, is_double, is_padded)
            for nodes in tables[: len(self.members)]:
                self._fill_nodes(nodes)
            for table, blocks in zip(tables[len(self.members) :], self.grouped):
                _fill(table, blocks)
            self._tables[is_double, is_padded] = tables
        return self._tables[is_double, is_padded]

    def _fill_nodes(self, nodes: Table) -> None:
        """Several scores of one variable are summed in float64."""
        blocks = self._unary[nodes.states]
        rows = [self._rows(block.scopes[:, 0]) for block in blocks]
        is_direct = nodes.is_double or (len(rows) == 1 and (rows[0][1:] > rows[0][:-1]).all())
        sums = nodes if is_direct else Table(nodes.count, nodes.shape, nodes.states, True)
        sums.own()
        for block, cliques in zip(blocks, rows):
            _add(sums, cliques, block, nodes.is_double)
        if not is_direct:
            with np.errstate(over="ignore"):  # inference reports it
                cells(nodes)[:] = cells(sums)

    def masks(self, allowed: Allowed) -> list[Array]:
        """Each layer's (variables, states) mask."""
        masks = [np.ones((len(members), size), bool) for members, size in zip(self.members, self.graph.states)]
        restrict_masks(masks, allowed, self.layer_of, self.row_of)
        return masks

    def by_id(self, labelling: Labelling) -> Array:
        """One array, with variables along its last axis, from one for each layer."""
        if len(labelling) == 1:
            return labelling[0].astype(np.int64)
        states = np.empty((*labelling[0].shape[:-1], self.variables.count), np.int64)
        for members, layer in zip(self.members, labelling):
            states[..., members] = layer
        return states


def _layers(states: Array) -> tuple[Shape, Array, Array, list[Array]]:
    """The distinct state counts, each variable's layer and its row there, and each layer's variables."""
    if states.min() == states.max():
        ids = np.arange(len(states), dtype=np.int32)
        return (int(states[0]),), np.zeros(len(states), np.int32), ids, [ids]
    sizes = np.unique(states)
    members = [np.flatnonzero(states == size) for size in sizes]
    row_of = np.empty(len(states), np.int32)
    for layer in members:
        row_of[layer] = np.arange(len(layer))
    return tuple(sizes.tolist()), sizes.searchsorted(states).astype(np.int32), row_of, members


def _group(layers: Shape, rows: Array) -> Group:
    return Group(layers, rows, np.array([0, len(rows)], np.int64))


def _groups(blocks: list[FactorBlock], variables: int, apart: bool) -> list[list[FactorBlock]]:
    """The blocks of two or more variables, by the group that they join.

    The engines for chains and trees want few groups. So tables that were given separately stay together, whatever
    was recognised in them, if they are few enough to form a tree.
    """
    joining = [block for block in blocks if len(block.shape) > 1]
    separate: Counter[Shape] = Counter()
    for block in joining:
        if block.was_separate or not block.is_shared:
            separate[block.shape] += len(block.scopes)
    groups: dict[Any, list[FactorBlock]] = defaultdict(list)
    for block in joining:
        if not block.is_shared or (block.was_separate and separate[block.shape] < variables):
            groups[block.shape].append(block)
        else:
            groups[id(block) if apart else _form(block)].append(block)
    return list(groups.values())


def _form(block: FactorBlock) -> tuple[Shape, bytes, bool]:
    """What blocks with a shared table must have in common to keep it in one group. Adding 0 turns -0 into 0."""
    return block.shape, (block.tables + 0.0).tobytes(), block.scales is None


def _fill(table: Table, blocks: list[FactorBlock]) -> None:
    """Give a group's table the cheapest form that holds these blocks."""
    first = blocks[0]
    if all(block.is_shared for block in blocks) and len(set(map(_form, blocks))) == 1:
        if first.scales is None:
            table.set_shared(_shared(table, first))
            return
        scales = np.concatenate([block.scales for block in blocks])
        if table.is_double or largest_size(scales) * largest_size(first.tables) <= LARGEST_FLOAT32_SCORE:
            _set_scaled(table, first.tables[0], scales)
            return
    start = 0
    for block in blocks:
        _add(table, np.arange(start, start + len(block.scopes), dtype=np.int32), block, table.is_double)
        start += len(block.scopes)


def _shared(table: Table, block: FactorBlock) -> Array:
    """The block's one table, in the layout of this table's shared form."""
    single = Table(1, table.shape, table.width, table.is_double)
    _add(single, np.zeros(1, np.int32), block, table.is_double)
    return single.dense[0]


def _set_scaled(table: Table, scores: Array, scales: Array) -> None:
    """The forbidden cells go in the shared form, where no scale reaches them."""
    is_finite = scores > -np.inf
    pattern = np.where(is_finite, scores, 0)
    if not table.is_double:
        if not 1e-6 < (size := largest_size(pattern)) < 1e6:  # so that both fit in float32, as their product does
            pattern, scales = pattern / (size or 1), scales * size
        scales = scales.astype(np.float32)
    table.set_scaled(padded_table(table, pattern), scales)
    if not is_finite.all():
        table.set_shared(padded_table(table, np.where(is_finite, 0, -np.inf)))


def _add(table: Table, cliques: Array, block: FactorBlock, is_double: bool) -> None:
    """Add a block's scores to these cliques.

    For float32, a huge penalty is made smaller, so that it stays finite, and a huge reward is refused.
    """
    scores = block.scores()
    if add_scores(table, cliques, scores, math.inf if is_double else LARGEST_FLOAT32_SCORE):
        raise DataError(
            f"factor {block.ids()[scores.argmax() // scores[0].size]}: approximate engines take scores up to "
            f"{LARGEST_FLOAT32_SCORE:g}, not {scores.max():g}"
        )
