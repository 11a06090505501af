cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.topology cimport Topology


cdef struct Node:
    int32_t variable, layer, row
    # Its links: from `last` on, to factors whose last member it is; from `middle`; and from `first` up to `end`.
    int32_t last, middle, first, end
    float share  # one over the number of chains through it, rounded down

cdef struct Link:  # of a node to one of its factors, whose member k it is
    int32_t at  # the member's row among the messages, in vectors
    int32_t factor, group, clique, k
    int32_t other  # the other variable of a pair

cdef struct Member:
    int32_t states, width
    int64_t offset  # of its row from the factor's first. The members of a pair have one row between them

cdef struct Part:
    int32_t start, end  # among the nodes
    int32_t number, instance
    bint is_tree
    int64_t states  # of all its variables


@cython.final
cdef class Chains:
    cdef Topology graph
    cdef readonly int64_t message_size
    cdef Py_ssize_t lanes
    cdef vector[Part] parts
    cdef vector[Node] nodes
    cdef vector[Link] links
    cdef vector[vector[Member]] members  # per group
    cdef vector[int32_t] position  # per variable: its place among the nodes
    cdef vector[int32_t] splits  # per factor: one over its weight in a sum

    cdef int order(self, const int32_t* parts, Py_ssize_t count) except -1 nogil
    cdef int link(self, Node* node, bint is_tree, vector[int32_t]& places) except -1 nogil
