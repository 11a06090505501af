"""A compiled design beside the matrix that it stands for."""

import numpy as np
import pytest

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import offsets_from
from gmcrf.potentials.base import blank_table, padded_cells

CLIQUES, ATTRIBUTES = 9, 12


@pytest.fixture(params=[((5,), 1.0), ((3, 3), 1.0), ((7, 7), 0.0)], ids=["nodes", "dense pairs", "sparse pairs"])
def case(request):
    """(rows, design, a maker of tables, the matrix (cliques, padded cells, weights))"""
    shape, share_of_whole = request.param
    random, size, blank = np.random.default_rng(0), int(np.prod(shape)), blank_table(shape)
    lengths = [size if a % 3 == 1 and share_of_whole else random.integers(1, 4) for a in range(ATTRIBUTES)]
    cells = padded_cells(np.concatenate([np.sort(random.permutation(size)[:n]) for n in lengths]), shape)
    starts, counts = offsets_from(lengths), random.integers(0, 7, CLIQUES)
    ids = random.integers(-1, ATTRIBUTES, counts.sum()).astype(np.int32)
    values = random.normal(size=len(ids)).astype(np.float32)
    matrix = np.zeros((CLIQUES, blank.size, len(cells)))
    for clique, attribute, value in zip(np.repeat(range(CLIQUES), counts), ids, values):
        for k in range(starts[attribute], starts[attribute + 1]) if attribute >= 0 else ():
            matrix[clique, cells[k], k] += value
    rows = _kernels.sparse_rows.Rows(starts, cells, 4, blank)
    design = rows.design(offsets_from(counts), ids, values)
    assert design.is_sparse == (not share_of_whole)
    return rows, design, lambda: Table(CLIQUES, shape, blank.width), matrix


def scores_in(table):
    if table.values is None:
        return table.dense
    scores = np.zeros((table.count, table.size))
    np.add.at(scores, (np.repeat(range(table.count), np.diff(table.starts)), table.cells), table.values)
    return scores


def spread_out(rows, weights):
    vector = np.zeros(rows.spread_size, np.float32)
    vector[rows.spread()] = weights
    return vector


def test_a_moved_design_reads_the_new_arrays(case):
    rows, design, blank, matrix = case

    def keep(array):
        kept = array.copy()
        kept.flags.writeable = False
        array[:] = 0
        return kept

    design.move(keep)
    weights, table = np.arange(matrix.shape[2], dtype=np.float32), blank()
    design.add_scores(weights, rows.expand(weights), table)
    np.testing.assert_allclose(scores_in(table), matrix @ weights, atol=1e-4)


def test_a_spread_vector_gives_the_same_scores_and_gradient(case):
    rows, design, blank, matrix = case
    weights, table = np.arange(matrix.shape[2], dtype=np.float32), blank()
    design.add_scores(spread_out(rows, weights), None, table)
    np.testing.assert_allclose(scores_in(table), matrix @ weights, atol=1e-4)
    (table.dense if table.values is None else table.values)[:] = 1
    gradient = np.zeros(rows.spread_size, np.float32)
    design.add_gradient(gradient, None, table)
    np.testing.assert_allclose(gradient[rows.spread()], matrix.sum(axis=(0, 1)), atol=1e-5)
    assert set(np.flatnonzero(gradient) // 16) <= set(design.lines())


def test_firing_lists_the_matrix(case):
    rows, design, blank, matrix = case
    places, shape = rows.spread(), blank().shape
    cells = padded_cells(np.arange(np.prod(shape)), shape)
    cliques, cells = np.repeat(np.arange(CLIQUES, dtype=np.int32), len(cells)), np.tile(cells, CLIQUES)
    starts, fired, values = design.firing(cliques, cells)
    found = np.zeros((len(cells), rows.spread_size))
    np.add.at(found, (np.repeat(range(len(cells)), np.diff(starts)), fired), values)
    np.testing.assert_allclose(found[:, places], matrix[cliques, cells], atol=1e-6)
