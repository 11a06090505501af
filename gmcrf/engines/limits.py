"""Limits on tables of labels, n-best lists and samples, checked before any work. docs/limits.md states them."""

import math
import sys
from collections.abc import Iterable

import numpy as np

from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, constraints_of
from gmcrf.errors import DataError

MOST_MEMBERS = 60  # of a clique; a numpy array has at most 64 axes
MOST_CELLS = 1 << 27  # of a clique's table
MOST_BEST = 1 << 20  # labellings in one input's n-best list
MOST_SAMPLES = 1 << 24  # in one call
MOST_LISTED_LABELS = 1 << 28  # labellings times variables, in either


def check_arity(name: str, arity: int) -> None:
    """Refuse cliques with more members than the limit."""
    if arity > MOST_MEMBERS:
        raise ValueError(f"{name}: cliques of {arity:,} members are past the limit of {MOST_MEMBERS}")


def check_table_size(name: str, shape: Iterable[int]) -> None:
    """Refuse a table with more tuples of labels than the limit. Call it before anything lists them."""
    if (cells := math.prod(shape)) > MOST_CELLS:
        raise DataError(f"{name}: a table of {cells:,} tuples of labels is past the limit of {MOST_CELLS:,}")


def check_sample_size(n: int, variables: int) -> None:
    """Refuse to draw more samples of so many variables than the limit."""
    limit = max(1, min(MOST_SAMPLES, MOST_LISTED_LABELS // max(variables, 1)))
    if n > limit:
        raise DataError(f"{n:,} samples are past the limit of {limit:,} for this input; draw them in several calls")


def check_n_best_size(n: int, variables: int) -> None:
    """Refuse a list of more labellings of so many variables than the limit."""
    if n > (limit := _n_best_limit(variables)):
        raise DataError(f"the {n:,} best labellings are past the limit of {limit:,} for this input; ask for fewer")


def checked_n_best(plan: Plan, tables: Tables, n: int) -> int:
    """The n to ask an engine for. An n past the limit is refused, unless each input has few enough labellings."""
    if n <= _n_best_limit(plan.graph.variables()):  # the quick test, for the whole batch
        return n
    sizes = np.sum([np.diff(group.offsets) for group in plan.graph.nodes], axis=0).tolist()
    if n <= _n_best_limit(max(sizes, default=0)):
        return n
    log_counts = plan.fresh().log_partition([constraints_of(table, True) for table in tables])
    for variables, log_count in zip(sizes, log_counts):
        if log_count > math.log(_n_best_limit(variables) + 0.5):
            check_n_best_size(n, variables)
    return min(n, sys.maxsize)


def _n_best_limit(variables: int) -> int:
    return max(1, min(MOST_BEST, MOST_LISTED_LABELS // max(variables, 1)))
