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
    vector[int32_t] children  # BRANCHES for each node; -1 for none


@cython.final
cdef class Transitions:
    cdef readonly Py_ssize_t states, width
    cdef readonly bint is_double, for_max
    cdef double top  # what sums divide the table by, as a logarithm
    cdef double background  # the value of an unlisted cell
    cdef Side columns, rows
    cdef vector[double] lows, highs  # per row, its extreme scores

    cdef int add_terms(self, Side* side, const Side* across) except -1 nogil


cdef inline const floating* numbers_of(const Lines* lines, const floating* _precision) noexcept nogil:
    if floating is float:
        return lines.singles.data()
    else:
        return lines.doubles.data()


cdef inline Py_ssize_t length_of(const Lines* lines, Py_ssize_t j) noexcept nogil:
    return lines.starts[j + 1] - lines.starts[j]
