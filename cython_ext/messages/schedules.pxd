cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.topology cimport Topology

cdef struct Node:
    int64_t at  # of its belief
    int32_t variable, layer, row, states, width, part, degree

cdef struct Factor:
    int32_t group, clique, arity, part, level
    int32_t first  # its messages are first + member
    int32_t last  # the member that comes last in the order of nodes

cdef struct Message:  # from a factor to one of its members
    int64_t at
    int32_t node, factor


@cython.final
cdef class Schedule:
    cdef readonly Topology graph
    cdef readonly int64_t belief_size, message_size
    cdef readonly bint is_binary
    cdef list widths
    cdef Py_ssize_t widest, most_members
    cdef vector[Node] nodes
    cdef vector[Factor] factors
    cdef vector[Message] messages
    cdef vector[int32_t] instances, first_node  # per part
    cdef vector[int32_t] cycles  # per part: how many of its edges a spanning tree leaves out
    cdef vector[int32_t] message_of  # per edge of the graph

    cdef int bind(self, list tables, vector[void*]& pointers, bint for_marginals) except -1
    cdef int list_nodes(
        self, const int32_t* parts, Py_ssize_t count, vector[int32_t]& widths, vector[int32_t]& node_of
    ) except -1 nogil
    cdef int list_factors(self, vector[int32_t]& node_of) except -1 nogil
