"""Hard constraints as large penalties, so that a search can tell which of two impossible labellings is nearer."""

import numpy as np

from gmcrf._kernels.tables import Table, aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.engines.tables import Tables

BAN = -1e12  # a lower score is taken for a hard constraint


def soften(tables: Tables, layers: int, penalty: float) -> Tables:
    """Replace each ban in a factor by minus `penalty` times the largest magnitude of the other scores.

    Node tables hold the evidence, and keep their bans.
    """
    banning = [any(form.min(initial=0) < BAN for form in _forms(table)) for table in tables[layers:]]
    if not any(banning):
        return tables
    largest = max(np.abs(form).max(initial=1, where=form >= BAN) for table in tables for form in _forms(table))
    floor = max(-penalty * float(largest), BAN)
    return tables[:layers] + [
        _raise_to(table, floor) if bans else table for table, bans in zip(tables[layers:], banning)
    ]


def _forms(table: Table) -> list[Array]:
    return [form for form in (table.shared, table.dense, table.values) if form is not None]


def _raise_to(table: Table, floor: float) -> Table:
    soft = table.copy()
    if soft.shared is not None:
        shared = aligned_zeros(1, table.size, table.is_double)[0]
        shared[:] = soft.shared
        soft.set_shared(shared)
    for form in _forms(soft):
        np.maximum(form, floor, out=form)
    return soft
