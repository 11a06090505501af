"""Pseudolikelihood: each variable is predicted from the gold states g of all the others.

    score[v, j] = node[v, j] + sum over v's factors f of table_f[g, with j in v's place]
    loss        = sum over v of log sum_j exp(score[v, j]) - score[v, g[v]]

The derivative by score[v] is softmax(score[v]) minus one at g[v], and every cell that was added into that row
takes it. The first pass turns each node row into its derivative. The factors' scores are then used up, so the
second pass can overwrite them.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles
from gmcrf._kernels.conditionals cimport check_gold, entries_of, float_row, read_slice, slice_of, write_slice
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.simd cimport (
    Vec, exponentiate, flush_denormals, lanes_of, load, restore_mode, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table
from gmcrf._kernels.topology cimport Topology

import numpy as np

cnp.import_array()


cdef double predict(
    Topology graph, void** tables, Table nodes, Py_ssize_t v, const int32_t* gold, float weight
) noexcept nogil:
    """Returns one variable's loss, and leaves weight * its derivative in the node row."""
    cdef float* row = float_row(nodes, graph.row[v])
    cdef Py_ssize_t i, j, f, lanes = lanes_of(row)
    cdef Vec[float] terms = splat(<float>0)
    cdef double score, top
    cdef float total
    cdef void* table
    for j in range(nodes.states, nodes.width):
        row[j] = -INFINITY
    for i in range(graph.first_incident[v], graph.first_incident[v + 1]):
        f = graph.factor[graph.incident[i]]
        table = tables[graph.group[f]]
        read_slice(<Table>table, slice_of(graph, <Table>table, f, graph.incident[i], gold), <float>1, row)
    score = row[gold[v]]
    top = exponentiate(row, nodes.width)
    for j in range(nodes.width // lanes):
        terms = terms + load(row + j * lanes)
    total = max(sum_of(terms), <float>1)  # zero if no state is possible
    for j in range(nodes.width // lanes):
        store(row + j * lanes, load(row + j * lanes) * splat(weight / total))
    row[gold[v]] -= weight
    return INFINITY if score == -INFINITY else top - score + log(total)


cdef void collect(Topology graph, void** tables, Table table, Py_ssize_t f, const int32_t* gold) noexcept nogil:
    """Replace a factor's scores by the derivatives of its members' rows."""
    cdef Py_ssize_t e, v, c = graph.clique[f]
    cdef float* dense = float_row(table, c)
    cdef float* values = NULL
    if dense:
        memset(dense, 0, table.size * sizeof(float))
    if table.values_data:
        values = <float*>table.values_data + table.starts_data[c]
        memset(values, 0, entries_of(table, c) * sizeof(float))
    for e in range(graph.first_edge[f], graph.first_edge[f + 1]):
        v = graph.variable[e]
        write_slice(
            table, slice_of(graph, table, f, e, gold), float_row(<Table>tables[graph.layer[v]], graph.row[v]),
            dense, values,
        )


def residuals(Topology graph not None, list tables not None, gold, weights):
    """Each instance's loss. The tables are left holding its derivatives, times the instance's weight."""
    cdef vector[void*] pointers
    cdef const int32_t* labelling = check_gold(graph, tables, pointers, gold)
    cdef const double* amounts = doubles(weights, graph.instance_count)
    losses = np.zeros(graph.instance_count)
    cdef double* out = doubles(losses, 0)
    cdef Py_ssize_t v, f, i
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            for v in range(graph.variable_count):
                poll(graph.states[v] * (1 + graph.first_incident[v + 1] - graph.first_incident[v]))
                i = graph.instance[v]
                out[i] += predict(graph, pointers.data(), <Table>pointers[graph.layer[v]], v, labelling, amounts[i])
            for f in range(graph.factor_count):
                poll(graph.states[graph.variable[graph.first_edge[f]]])
                collect(graph, pointers.data(), <Table>pointers[graph.group[f]], f, labelling)
    finally:
        restore_mode(mode)
    return losses
