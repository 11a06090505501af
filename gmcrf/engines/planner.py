"""Decides which engine takes each connected part of a graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Objection, Solver
from gmcrf.engines.plan import Query
from gmcrf.engines.tables import Tables
from gmcrf.errors import DataError

NEEDS = {
    Query.SUM: "probabilities, and training by likelihood, need an engine that sums",
    Query.MAX: "the best labelling needs an engine that maximises",
    Query.SAMPLE: 'samples need Gibbs or an exact engine, such as "junction_tree"',
    Query.N_BEST: 'the n best labellings need an exact engine, such as "junction_tree"',
    Query.ENTROPY: 'entropy needs an exact engine, such as "junction_tree"',
}


class Assignment(NamedTuple):
    """The parts that an engine has accepted, and its solver for them."""

    engine: Engine
    solver: Solver
    parts: Array


class Reply(NamedTuple):
    """What an engine made of the parts that it was offered."""

    offered: Array
    assignment: Assignment | None
    refused: Array


class UnsuitedCliqueError(DataError):
    """No engine takes a part, because of the scores of one of its cliques."""

    def __init__(self, engine: str, objection: Objection) -> None:
        self.engine, self.objection = engine, objection
        super().__init__(self.describe(f"clique {objection.clique} of group {objection.group}"))

    def describe(self, clique: str) -> str:
        """The message, with this name for the clique."""
        return f"the {self.engine} engine cannot take {clique}: {self.objection.reason}"

    def __reduce__(self) -> tuple[type[DataError], tuple[str]]:
        return DataError, (str(self),)


def offer(engine: Engine, graph: Graph, parts: Array) -> Reply:
    solver, refused = engine.plan(graph, parts)
    accepted = _without(parts, refused)
    return Reply(parts, None if solver is None else Assignment(engine, solver, accepted), refused)


def _without(parts: Array, others: Array) -> Array:
    if len(others) in (0, len(parts)):
        return parts[: len(parts) - len(others)]
    return parts[~np.isin(parts, others)]


class Planner:
    """Offers the parts to each engine in turn, when a question first needs it, and keeps each engine's last reply."""

    def __init__(self, graph: Graph, engines: Sequence[Engine]) -> None:
        self.graph, self.engines = graph, engines
        self._replies: dict[int, Reply] = {}
        self._replies_to_evidence: dict[int, Reply] = {}

    def given(self, masks: Sequence[Array]) -> "Planner":
        """A planner under evidence, which shares the replies of the engines that do not read it."""
        planner = Planner(self.graph.given(masks), self.engines)
        planner._replies = self._replies
        return planner

    def engines_for(self, query: Query) -> list[Engine]:
        return [engine for engine in self.engines if query in engine.queries]

    def assign(self, query: Query, tables: Tables | None = None) -> list[Assignment]:
        """Give every part to an engine that answers the query, or raise a DataError that says why none takes it.

        Without tables, it lists all the engines that may run: one that reads scores also passes its parts on.
        """
        engines = self.engines_for(query)
        if not engines:
            raise DataError(f"{NEEDS[query]}, not {self.engines[0].name}")
        assignments, objections = [], []
        left = np.arange(self.graph.topology.part_count, dtype=np.int32)
        for engine in engines:
            offered = left
            if tables is not None and engine.reads_scores and (objection := engine.objection(self.graph, left, tables)):
                objections.append((engine.name, objection))
                if not len(offered := _without(left, objection.parts)):
                    continue
            assignment = self._reply(engine, offered).assignment
            if assignment is not None:
                assignments.append(assignment)
                if tables is not None or not engine.reads_scores or engine is engines[-1]:
                    left = _without(left, assignment.parts)
                if not len(left):
                    return assignments
        if tables is None and any(assignment.engine.reads_scores for assignment in assignments):
            return assignments
        standing = [(name, objection) for name, objection in objections if np.isin(objection.parts, left).all()]
        if standing:
            raise UnsuitedCliqueError(*standing[-1])
        raise DataError("; ".join(engine.refusal(self.graph, left) for engine in engines))

    def _reply(self, engine: Engine, parts: Array) -> Reply:
        replies = self._replies_to_evidence if engine.reads_evidence else self._replies
        reply = replies.get(id(engine))
        if reply is None or not np.array_equal(reply.offered, parts):
            reply = replies[id(engine)] = offer(engine, self.graph, parts)
        return reply
