cimport cython
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

ctypedef fused stored:
    float
    double


@cython.final
cdef class Table:
    cdef readonly tuple shape
    cdef readonly Py_ssize_t count, rows, states, width, size
    cdef readonly bint is_double
    cdef readonly object shared, totals, dense, starts, cells, values, pattern, scales
    # The same arrays as pointers, NULL where a form is absent.
    cdef void* shared_data
    cdef double* totals_data
    cdef void* dense_data
    cdef int64_t* starts_data
    cdef int32_t* cells_data
    cdef void* values_data
    cdef void* pattern_data
    cdef void* scales_data

    cdef void* numbers(self, object array, Py_ssize_t size) except NULL
    cpdef object own(self)
    cpdef set_sparse(self, starts, cells, values)
    cdef int open_totals(self) except -1


cdef inline bint is_shared(Table table) noexcept nogil:
    """Whether all cliques have the same scores."""
    return table.dense_data == NULL and table.values_data == NULL and table.scales_data == NULL


cdef inline bint is_scaled(Table table) noexcept nogil:
    """Whether the scaled form is the only one."""
    return table.scales_data and not (table.shared_data or table.dense_data or table.values_data)


cdef inline double number_at(Table table, const void* form, Py_ssize_t i) noexcept nogil:
    """Entry i of one of the table's arrays, in either precision."""
    return (<const double*>form)[i] if table.is_double else (<const float*>form)[i]


cdef inline double score_at(Table table, Py_ssize_t c, Py_ssize_t cell) noexcept nogil:
    """One score of clique c, all forms summed."""
    cdef double score = number_at(table, table.shared_data, cell) if table.shared_data else 0
    cdef Py_ssize_t j
    if table.scales_data:
        score += number_at(table, table.scales_data, c) * number_at(table, table.pattern_data, cell)
    if table.dense_data:
        score += number_at(table, table.dense_data, c * table.size + cell)
    if table.values_data:
        for j in range(table.starts_data[c], table.starts_data[c + 1]):
            if table.cells_data[j] == cell:
                score += number_at(table, table.values_data, j)
    return score


cdef inline void gather_from(Table table, const stored* dense, Py_ssize_t c, floating* out) noexcept nogil:
    cdef const stored* shared = <const stored*>table.shared_data
    cdef Py_ssize_t i, j, size = table.size
    for j in range(size):
        out[j] = shared[j] if shared else 0
    if table.scales_data:
        for j in range(size):
            out[j] += (<const stored*>table.scales_data)[c] * (<const stored*>table.pattern_data)[j]
    if dense:
        for j in range(size):
            out[j] += dense[c * size + j]
    if table.values_data:
        for j in range(table.starts_data[c], table.starts_data[c + 1]):
            out[table.cells_data[j]] += (<const stored*>table.values_data)[j]
    for i in range(table.rows):
        for j in range(i * table.width + table.states, (i + 1) * table.width):
            out[j] = -INFINITY


# noinline
cdef inline void gather(Table table, Py_ssize_t c, floating* out) noexcept nogil:
    """The scores of clique c, all forms summed, as (rows, width) with -inf in the padding."""
    if table.is_double:
        gather_from(table, <const double*>table.dense_data, c, out)
    else:
        gather_from(table, <const float*>table.dense_data, c, out)


cdef inline void scatter_to(
    Table table, stored* dense, Py_ssize_t c, const floating* marginal, floating weight
) noexcept nogil:
    cdef Py_ssize_t j, size = table.size
    cdef double* totals = table.totals_data
    if totals:
        for j in range(size):
            totals[j] += weight * marginal[j]
    if dense:
        for j in range(size):
            dense[c * size + j] = weight * marginal[j]
    if table.values_data:
        for j in range(table.starts_data[c], table.starts_data[c + 1]):
            (<stored*>table.values_data)[j] = weight * marginal[table.cells_data[j]]


# noinline
cdef inline void scatter(Table table, Py_ssize_t c, const floating* marginal, double weight) noexcept nogil:
    """Give weight * marginal back to clique c in each of the table's forms. Its padding holds zeros."""
    if table.is_double:
        scatter_to(table, <double*>table.dense_data, c, marginal, <floating>weight)
    else:
        scatter_to(table, <float*>table.dense_data, c, marginal, <floating>weight)
