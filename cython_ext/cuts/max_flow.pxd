from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.topology cimport Topology

cdef enum:
    UNLOADED = -2147483647  # the level of a node whose excess and arcs are not known yet


cdef struct Node:
    double excess  # what the source can still send to it; if negative, what it can still send to the sink
    int32_t first, end  # of its arcs
    int32_t parent  # the arc to its parent; negative in a root, and ~arc in an orphan
    int32_t level  # positive in the source's forest, negative in the sink's, and 0 in neither


cdef struct Arc:
    double residual
    int32_t head, reverse


cdef class Network:
    cdef Topology graph
    cdef vector[void*] tables
    cdef vector[uint8_t] is_chosen  # per part
    cdef object memory
    cdef Node* nodes
    cdef Arc* arcs
    cdef vector[int32_t] loaded, orphans, scanning
    cdef vector[int32_t] source_front, sink_front
    cdef int32_t source_depth, sink_depth
    cdef int64_t work  # nodes scanned and adopted

    cdef void load(self, int32_t v) noexcept nogil
    cdef int solve(self) except -1 nogil
    cdef int seed(self, int32_t v) except -1 nogil
    cdef int solve_from_seeds(self) except -1 nogil
    cdef void unload(self) noexcept nogil


cdef inline int32_t join(Node* nodes, Arc* arcs, int32_t v, int32_t w, double forward, double back) noexcept nogil:
    """Add an arc from v to w and its reverse, and return the first."""
    cdef int32_t a = nodes[v].end, b = nodes[w].end
    nodes[v].end, nodes[w].end = a + 1, b + 1
    arcs[a].residual, arcs[a].head, arcs[a].reverse = forward, w, b
    arcs[b].residual, arcs[b].head, arcs[b].reverse = back, v, a
    return a
