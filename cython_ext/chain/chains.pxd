# What the chain kernels share. They all take
#
#   nodes    a dense Table with one row per token, for all sequences end to end
#   links    a Table with one (previous, current) clique per pair of neighbours, in order
#   offsets  the sequences' boundaries

cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uintptr_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport new_array, offsets_of
from gmcrf._kernels.simd cimport check_width, lanes_less, lanes_of, load, lowest_bit, splat
from gmcrf._kernels.tables cimport Table, stored

cdef struct Chain:
    Py_ssize_t number  # of the sequence
    Py_ssize_t length
    Py_ssize_t node  # its first row in `nodes`
    Py_ssize_t link  # its first clique in `links`


cdef inline int list_chains(vector[Chain]& chains, Table nodes, Table links, offsets) except -1:
    """Check that the tables fit together, and list the sequences that are not empty."""
    cdef const int64_t* bounds = offsets_of(offsets, nodes.count)
    cdef Py_ssize_t i, link = 0
    check_width(nodes.width)
    for i in range(len(offsets) - 1):
        if bounds[i + 1] > bounds[i]:
            chains.push_back(Chain(i, bounds[i + 1] - bounds[i], bounds[i], link))
            link += bounds[i + 1] - bounds[i] - 1
    if (
        bounds[len(offsets) - 1] != nodes.count
        or nodes.rows != 1 or nodes.shared_data or nodes.scales_data or nodes.values_data
        or links.count != link or links.is_double != nodes.is_double
        or links.rows != nodes.states or links.states != nodes.states or links.width != nodes.width
    ):
        raise ValueError("the tables do not describe these chains")
    nodes.own()
    return 0


cdef inline void fill_padding(floating* row, Table nodes) noexcept nogil:
    """A row that, added to scores, turns their padding into -inf."""
    cdef Py_ssize_t j
    for j in range(nodes.width):
        row[j] = 0 if j < nodes.states else -INFINITY


cdef inline bint is_longer(const Chain& a, const Chain& b) noexcept nogil:
    return a.length > b.length


cdef inline cnp.ndarray room_for(Py_ssize_t size, bint is_double):
    """Work space that starts on a cache line. Unlike a vector's it is not cleared first."""
    cdef cnp.ndarray memory = new_array(cnp.NPY_FLOAT64 if is_double else cnp.NPY_FLOAT32, size + 16)
    return memory[-<uintptr_t>cnp.PyArray_DATA(memory) % 64 // (8 if is_double else 4):]


cdef inline Py_ssize_t first_of(const floating* row, floating top, Py_ssize_t states) noexcept nogil:
    """The first state that is not below `top`, or else 0."""
    cdef Py_ssize_t v, j, lanes = lanes_of(row)
    cdef unsigned bits
    for v in range((states + lanes - 1) // lanes):
        bits = lanes_less(load(row + v * lanes), splat(top)) ^ ((1u << lanes) - 1)
        if bits:
            j = v * lanes + lowest_bit(bits)
            return j if j < states else 0
    return 0


cdef inline void line_from(
    Table links, const stored* dense, Py_ssize_t link, bint is_row, Py_ssize_t j, floating* out
) noexcept nogil:
    cdef const stored* shared = <const stored*>links.shared_data
    cdef int row, column, width = links.width
    cdef Py_ssize_t i, k, first = j * width if is_row else j, step = 1 if is_row else width
    for i in range(links.states):
        out[i] = shared[first + i * step] if shared else 0
    for i in range(links.states if links.scales_data else 0):
        out[i] += (<const stored*>links.scales_data)[link] * (<const stored*>links.pattern_data)[first + i * step]
    for i in range(links.states if dense else 0):
        out[i] += dense[link * links.size + first + i * step]
    if links.values_data:
        for k in range(links.starts_data[link], links.starts_data[link + 1]):
            row, column = links.cells_data[k] // width, links.cells_data[k] % width
            if (row if is_row else column) == j:
                out[column if is_row else row] += (<const stored*>links.values_data)[k]
    for i in range(links.states, width):
        out[i] = -INFINITY


# noinline
cdef inline void gather_line(Table links, Py_ssize_t link, bint is_row, Py_ssize_t j, floating* out) noexcept nogil:
    """The scores of one link out of state j (a row) or into it, all forms summed, with -inf in the padding."""
    if links.is_double:
        line_from(links, <const double*>links.dense_data, link, is_row, j, out)
    else:
        line_from(links, <const float*>links.dense_data, link, is_row, j, out)
