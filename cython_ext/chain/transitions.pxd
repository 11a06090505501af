cimport cython
from cython cimport floating
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

cdef enum:
    BRANCHES = 4  # of a node of the tree

# Line j has the entries starts[j] up to starts[j + 1]. Numbers are held in the table's own precision.
cdef cppclass Lines:
    vector[int64_t] starts
    vector[int32_t] others
    vector[float] singles
    vector[double] doubles

# The table as columns or as rows. Lines run to its padded width.
cdef cppclass Side:
    Lines listed  # cells with a finite score
    Lines barred  # cells of -inf, without numbers
    Lines terms  # indices into (a row, then the tree's nodes, root last), and coefficients
    Lines spelt  # the longer lines once more, with a number for every state and no indices
    vector[int32_t] children  # BRANCHES for each node; -1 for none


@cython.final
cdef class Transitions:
    cdef readonly Py_ssize_t states, width
    cdef readonly bint is_double, for_max
    cdef double top  # what sums divide the table by, as a logarithm
    cdef double background  # the value of an unlisted cell
    cdef Side columns, rows
    cdef vector[double] lows, highs  # per row, its extreme scores

    cdef int spell_out(self, Side* side) except -1 nogil
    cdef int add_terms(self, Side* side, const Side* across) except -1 nogil


cdef inline const floating* numbers_of(const Lines* lines, const floating* _precision) noexcept nogil:
    if floating is float:
        return lines.singles.data()
    else:
        return lines.doubles.data()


cdef inline Py_ssize_t length_of(const Lines* lines, Py_ssize_t j) noexcept nogil:
    return lines.starts[j + 1] - lines.starts[j]


cdef inline void put_cells(
    const Side* side, Py_ssize_t j, const floating* numbers, floating nothing, floating* line
) noexcept nogil:
    """Write the listed and barred cells of line j over its background."""
    cdef const int32_t* others = side.listed.others.data()
    cdef Py_ssize_t k
    for k in range(side.listed.starts[j], side.listed.starts[j + 1]):
        line[others[k]] = numbers[k]
    others = side.barred.others.data()
    for k in range(side.barred.starts[j], side.barred.starts[j + 1]):
        line[others[k]] = nothing
