"""Taking large constants out of tables, so that float32 messages and relative tolerances do not lose the rest."""

import numpy as np

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.engines.tables import Tables, cells, in_dense_form, is_shared, padded_table

LARGE_SCORE = 1e3


def centre(tables: Tables) -> Tables:
    """Tables in which no clique's best score is large. The score of every labelling moves by the same amount."""
    return list(map(_centre, tables))


def _centre(table: Table) -> Table:
    if _largest_magnitude(table) <= LARGE_SCORE:
        return table
    centred = Table(table.count, table.shape, table.width, table.is_double)
    is_scaled = table.shared is None and table.dense is None and table.values is None
    if is_shared(table):
        centred.set_shared(_less_its_best(table, table.shared))
    elif is_scaled and table.scales.min() >= 0:
        centred.set_scaled(_less_its_best(table, table.pattern), table.scales)
    elif is_scaled and table.scales.max() <= 0:
        centred.set_scaled(_less_its_best(table, -table.pattern), -table.scales)
    else:
        scores = cells(in_dense_form(table))
        cells(centred)[:] = scores - _best_of_each(scores)
    return centred


def _largest_magnitude(table: Table) -> float:
    """Of the finite scores in any one form."""
    forms = [form for form in (table.shared, table.dense, table.values) if form is not None]
    if table.scales is not None:
        forms.append(np.abs(table.scales).max(initial=0) * table.pattern)
    return max((max(form.max(initial=0), -form.min(initial=0, where=form > -np.inf)) for form in forms), default=0)


def _less_its_best(table: Table, padded: Array) -> Array:
    scores = padded.reshape(1, table.rows, table.width)[..., : table.states]
    return padded_table(table, scores - _best_of_each(scores))


def _best_of_each(cliques: Array) -> Array:
    """Each clique's highest score, or 0 if it allows nothing."""
    highest = cliques.max(axis=tuple(range(1, cliques.ndim)), keepdims=True)
    return np.where(np.isfinite(highest), highest, 0)
