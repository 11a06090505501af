"""A factor graph in the form that engines take."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.graph import Graph, Group, Labelling
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, blank_tables, cells, padded_table
from gmcrf.errors import DataError
from gmcrf.structures.factor_graph.factors import Block
from gmcrf.structures.factor_graph.variables import Variables

LARGEST_FLOAT32_SCORE = 1e30  # which leaves room for sums of scores


class PackedFactors:
    """A snapshot of a graph, with its plans and tables, which are made once and never written to.

    There is a layer for each state count. One-variable factors are added into the node tables. The others form
    a group for each distinct shared table, and one for each shape of separate tables. With `apart`, equal shared
    tables keep a group each, so that each can be given scores of its own.
    """

    def __init__(self, variables: Variables, blocks: list[Block], apart: bool = False) -> None:
        if not variables.count:
            raise DataError("the graph has no variables")
        self.variables, self.blocks, self.level = variables.copy(), list(blocks), _kernels.level
        sizes = np.unique(variables.states)
        self.layer_of = np.searchsorted(sizes, variables.states)
        self.members = [np.flatnonzero(variables.states == size) for size in sizes]
        self.row_of = np.empty(variables.count, np.int32)
        for members in self.members:
            self.row_of[members] = np.arange(len(members))
        self.constant = sum(block.score(self.row_of) for block in blocks if not block.shape)
        self._unary: dict[int, list[Block]] = defaultdict(list)
        alike: dict[Any, list[Block]] = defaultdict(list)
        for block in blocks:
            if len(block.shape) == 1:
                self._unary[block.shape[0]].append(block)
            elif block.shape:
                alike[block.shape, block.is_shared and (id(block) if apart else block.tables.tobytes())].append(block)
        self.grouped = list(alike.values())  # the blocks of each group after the nodes
        scopes = [members[:, None] for members in self.members]
        scopes += [np.concatenate([block.scopes for block in group]) for group in self.grouped]
        self.graph = Graph(tuple(sizes.tolist()), [self._group(rows) for rows in scopes])
        self._plans: list[tuple[Inference, Plan]] = []
        self._tables: dict[bool, Tables] = {}

    def plan(self, inference: Inference) -> Plan:
        """The plan for these engines. The last few are kept."""
        plan = next((plan for earlier, plan in self._plans if earlier == inference), None)
        if plan is None:
            plan = plan_for(self.graph, inference)
            self._plans = [(inference, plan), *self._plans[:3]]
        return plan

    def _group(self, scopes: Array) -> Group:
        return Group(tuple(self.layer_of[scopes[0]].tolist()), self.row_of[scopes], offsets_from([len(scopes)]))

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

    def tables(self, is_double: bool) -> Tables:
        if is_double not in self._tables:
            tables = blank_tables(self.graph, is_double)
            for nodes in tables[: len(self.members)]:
                self._fill_nodes(nodes)
            for table, blocks in zip(tables[len(self.members) :], self.grouped):
                _fill(table, blocks)
            self._tables[is_double] = tables
        return self._tables[is_double]

    def _fill_nodes(self, nodes: Table) -> None:
        sums = np.zeros((nodes.count, nodes.states))
        with np.errstate(over="ignore", invalid="ignore"):  # inference reports it
            for block in self._unary[nodes.states]:
                np.add.at(sums, self.row_of[block.scopes[:, 0]], _in_range(block, nodes.is_double))
            cells(nodes)[:] = sums

    def masks(self, allowed: dict[int, set[int]]) -> list[Array]:
        """Each layer's (variables, states) mask."""
        masks = [np.ones((len(members), size), bool) for members, size in zip(self.members, self.graph.states)]
        for variable, states in allowed.items():
            row = masks[self.layer_of[variable]][self.row_of[variable]]
            row[:] = False
            row[list(states)] = True
        return masks

    def by_id(self, labelling: Labelling) -> Array:
        """One array, with variables along its last axis, from one for each layer."""
        states = np.empty((*labelling[0].shape[:-1], self.variables.count), np.int64)
        for members, layer in zip(self.members, labelling):
            states[..., members] = layer
        return states


def _fill(table: Table, blocks: list[Block]) -> None:
    if blocks[0].is_shared:
        table.set_shared(padded_table(table, _in_range(blocks[0], table.is_double)))
    else:
        np.concatenate([_in_range(block, table.is_double) for block in blocks], out=cells(table))


def _in_range(block: Block, is_double: bool) -> Array:
    """In float32, a huge penalty is made smaller, so that it stays finite, and a huge reward is refused."""
    scores = block.tables
    if is_double:
        return scores
    if scores.max() > LARGEST_FLOAT32_SCORE:
        raise DataError(
            f"factor {block.first + scores.argmax() // scores[0].size}: approximate engines take scores up to "
            f"{LARGEST_FLOAT32_SCORE:g}, not {scores.max():g}"
        )
    return np.maximum(scores, -LARGEST_FLOAT32_SCORE, out=scores.copy(), where=scores > -np.inf)
