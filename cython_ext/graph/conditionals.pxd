# One variable given all the others: what Gibbs sampling and the local objectives share.
#
# With its other members held, a clique's table is a slice of evenly spaced cells, one per state. Reading or
# writing a slice costs its length, plus the clique's sparse entries, however large the table.
# A labelling is one int32 state per variable of the Topology.

from cython cimport floating
from libc.stdint cimport int32_t, uint32_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport int32s
from gmcrf._kernels.simd cimport check_width
from gmcrf._kernels.tables cimport Table, stored
from gmcrf._kernels.topology cimport Topology

cdef struct Slice:
    Py_ssize_t clique
    Py_ssize_t first, stride, length  # the cells first + j * stride, for j below length


cdef inline Slice run_of(Py_ssize_t clique, Py_ssize_t first, Py_ssize_t length) noexcept nogil:
    """Neighbouring cells."""
    cdef Slice cells
    cells.clique, cells.first, cells.stride, cells.length = clique, first, 1, length
    return cells


cdef inline Slice slice_of(
    Topology graph, Table table, Py_ssize_t f, Py_ssize_t free, const int32_t* labelling
) noexcept nogil:
    """The cells of factor f as the member on edge `free` varies. If `free` is -1, the labelling's one cell."""
    cdef Slice cells = run_of(graph.clique[f], 0, 1)
    cdef Py_ssize_t e, v, stride = 1, last = graph.first_edge[f + 1] - 1
    for e in range(last, graph.first_edge[f] - 1, -1):
        v = graph.variable[e]
        if e == free:
            cells.stride, cells.length = stride, graph.states[v]
        else:
            cells.first += labelling[v] * stride
        stride *= table.width if e == last else graph.states[v]
    return cells


cdef inline Py_ssize_t place_in(Slice cells, Py_ssize_t cell) noexcept nogil:
    """Which of the slice's cells this is, or -1."""
    cdef uint32_t distance = cell - cells.first, stride = cells.stride
    if distance >= cells.length * cells.stride or distance % stride:
        return -1
    return distance // stride


cdef inline void read_form(const stored* form, Slice cells, floating scale, floating* row) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(cells.length):
        row[j] += scale * form[cells.first + j * cells.stride]


cdef inline void read_from(
    Table table, const stored* dense, Slice cells, floating scale, floating* row
) noexcept nogil:
    cdef Py_ssize_t i, j
    if table.shared_data:
        read_form(<const stored*>table.shared_data, cells, scale, row)
    if table.scales_data:
        read_form(
            <const stored*>table.pattern_data, cells,
            <floating>(scale * (<const stored*>table.scales_data)[cells.clique]), row,
        )
    if dense:
        read_form(dense + cells.clique * table.size, cells, scale, row)
    if table.values_data:
        for i in range(table.starts_data[cells.clique], table.starts_data[cells.clique + 1]):
            j = place_in(cells, table.cells_data[i])
            if j >= 0:
                row[j] += scale * (<const stored*>table.values_data)[i]


cdef inline void read_slice(Table table, Slice cells, floating scale, floating* row) noexcept nogil:
    """Add scale * the slice's scores, all forms summed, to `row`."""
    if table.is_double:
        read_from(table, <const double*>table.dense_data, cells, scale, row)
    else:
        read_from(table, <const float*>table.dense_data, cells, scale, row)


cdef inline void write_slice(
    Table table, Slice cells, const floating* row, floating* dense, floating* values
) noexcept nogil:
    """Add `row` to the slice in the totals, and in the given dense table and sparse values of that one clique."""
    cdef Py_ssize_t i, j, start
    cdef double* totals = table.totals_data
    if totals:
        for j in range(cells.length):
            totals[cells.first + j * cells.stride] += row[j]
    if table.dense_data:
        for j in range(cells.length):
            dense[cells.first + j * cells.stride] += row[j]
    if table.values_data:
        start = table.starts_data[cells.clique]
        for i in range(table.starts_data[cells.clique + 1] - start):
            j = place_in(cells, table.cells_data[start + i])
            if j >= 0:
                values[i] += row[j]


cdef inline Py_ssize_t entries_of(Table table, Py_ssize_t clique) noexcept nogil:
    """How many sparse values a clique has."""
    return table.starts_data[clique + 1] - table.starts_data[clique] if table.values_data else 0


cdef inline float* float_row(Table table, Py_ssize_t clique) noexcept nogil:
    """A clique's dense float32 table, or NULL."""
    return <float*>table.dense_data + clique * table.size if table.dense_data else <float*>NULL


cdef inline const int32_t* check_gold(Topology graph, list tables, vector[void*]& pointers, gold) except NULL:
    """What a local objective needs: float32 tables padded to whole vectors, and a state for every variable."""
    cdef const int32_t* labelling = int32s(gold, graph.variable_count)
    cdef Py_ssize_t v
    cdef Table table
    graph.check(tables, pointers, True)
    for table in tables:
        check_width(table.width)
        if table.is_double:
            raise ValueError("local objectives take float32 tables")
    for v in range(graph.variable_count):
        if not 0 <= labelling[v] < graph.states[v]:
            raise ValueError(f"variable {v} has no gold state")
    return labelling
