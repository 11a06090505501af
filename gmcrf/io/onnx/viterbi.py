"""Viterbi in ONNX's standard operators, written once for every way of building a graph.

    best[t, j] = nodes[t, j] + max_i (best[t-1, i] + transitions[i, j])

One Scan goes forward and keeps each maximum's source, and a second walks back along those. Both pass over masked
positions. As in the kernels, the start and the end join their tokens' scores, each row of `best` is shifted so that its
largest entry is 0, and ties go to the lowest label. So the paths are the same.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from gmcrf._kernels.padding import SKIP

LEAST_OPSET = 13  # the operators below have kept their form since
INT64 = 7  # ONNX's number for the type

Value: TypeAlias = Any  # a tensor of the graph, as its builder knows it
Step: TypeAlias = Callable[..., tuple[Value, Value]]


class Builder(Protocol):
    """Adds nodes to a graph."""

    def __call__(self, operator: str, *inputs: Value | int | list[int], **attributes: Any) -> Value:
        """Add an operator of one output. An integer, or a list of them, stands for an int64 constant."""

    def score(self, number: float) -> Value:
        """A constant in the precision of the scores."""

    def scan(
        self, step: Step, state: Value, sequences: Sequence[Value], fixed: Sequence[Value], reverse: bool
    ) -> tuple[Value, Value]:
        """Loop over the first axis of `sequences`, and return the last state and the stacked outputs.

        `step(builder, state, *items, *fixed)` returns the next state and an int64 output.
        """


def check_opset(opset: int) -> None:
    if opset < LEAST_OPSET:
        raise ValueError(f"a CRF's decoder needs ONNX opset {LEAST_OPSET} or later, not {opset}")


def viterbi(op: Builder, emissions: Value, mask: Value, transitions: Value, start: Value, end: Value) -> Value:
    """Add the decoder to a graph.

    Args:
        op: The graph's builder.
        emissions: (batch, length, labels) scores.
        mask: (batch, length) booleans, true where there is a token.
        transitions: [previous, current] scores. Here and in the others, -inf forbids.
        start: Each label's score at a row's first token.
        end: The same at its last.

    Returns:
        (batch, length) int64 labels, with SKIP at masked positions. A graph cannot raise an error, so a row that has
        no possible path, or a score of NaN or +inf, is SKIP throughout.
    """
    # Time comes first from here on. A masked step in front gives the loops a step even at a length of 0.
    nodes = op("Pad", op("Transpose", emissions, perm=[1, 0, 2]), [1, 0, 0, 0, 0, 0])
    tokens = op("Unsqueeze", op("Transpose", op("Cast", mask, to=INT64), perm=[1, 0]), [2])
    tokens = op("Pad", tokens, [1, 0, 0, 0, 0, 0])  # (steps, batch, 1)
    is_token, counts = op("Equal", tokens, 1), op("CumSum", tokens, 0)
    is_first, is_last = op("Equal", counts, 1), op("Equal", counts, op("ReduceSum", tokens, [0]))
    zeros = op("Gather", nodes, 0)

    nodes = op("Add", nodes, op("Where", is_first, start, op.score(0)))
    nodes = op("Add", nodes, op("Where", is_last, end, op.score(0)))
    faults = op("Add", _count_faults(op, nodes, [2]), _count_faults(op, transitions, [0, 1]))
    nodes = op("Where", op("Equal", faults, 0), nodes, op.score(-np.inf))

    into = op("Transpose", transitions, perm=[1, 0])  # a maximum is fastest along the last axis
    best, sources = op.scan(_step_forward, zeros, [nodes, is_token, is_first], [into], reverse=False)
    top, last = _maximum(op, best, axis=1)
    _, labels = op.scan(_step_back, last, [sources, is_token], [], reverse=True)

    has_path = op("Equal", top, op.score(0))  # after a token with no possible label, `best` is NaN
    labels = op("Squeeze", op("Where", op("And", is_token, has_path), labels, SKIP), [2])
    return op("Transpose", op("Slice", labels, [1], [np.iinfo(np.int64).max], [0]), perm=[1, 0])


def _count_faults(op: Builder, scores: Value, axes: list[int]) -> Value:
    """How many scores are NaN or +inf."""
    return op("ReduceSum", op("Cast", op("Not", op("Less", scores, op.score(np.inf))), to=INT64), axes)


def _maximum(op: Builder, scores: Value, axis: int) -> tuple[Value, Value]:
    """The largest scores and their places. The axis stays, with a size of 1."""
    places = op("ArgMax", scores, axis=axis)
    return op("GatherElements", scores, places, axis=axis), places


def _step_forward(
    op: Builder, best: Value, nodes: Value, is_token: Value, is_first: Value, into: Value
) -> tuple[Value, Value]:
    """The next (batch, labels) row of `best`, and the label before each."""
    incoming, sources = _maximum(op, op("Add", op("Unsqueeze", best, [1]), into), axis=2)
    scores = op("Add", op("Where", is_first, op.score(0), op("Squeeze", incoming, [2])), nodes)
    scores = op("Sub", scores, _maximum(op, scores, axis=1)[0])
    return op("Where", is_token, scores, best), op("Squeeze", sources, [2])


def _step_back(op: Builder, label: Value, sources: Value, is_token: Value) -> tuple[Value, Value]:
    """The (batch, 1) label of the token before, and that of this one."""
    return op("Where", is_token, op("GatherElements", sources, label, axis=1), label), op("Identity", label)
