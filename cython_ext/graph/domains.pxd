cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.topology cimport Topology


@cython.final
cdef class Domains:
    cdef readonly Topology graph
    # Variable v has sizes[v] states. If those are not all that it has, they are listed[first[v]:first[v] + sizes[v]].
    cdef vector[int32_t] sizes, listed
    cdef vector[int64_t] first


cdef inline bint is_whole(Domains domains, Py_ssize_t v) noexcept nogil:
    return domains.first.empty() or domains.first[v] < 0


cdef inline int32_t state_of(Domains domains, Py_ssize_t v, Py_ssize_t number) noexcept nogil:
    """The state that has this number within the variable's domain."""
    return number if is_whole(domains, v) else domains.listed[domains.first[v] + number]
