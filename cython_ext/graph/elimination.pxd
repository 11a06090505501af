cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from gmcrf._kernels.domains cimport Domains
from gmcrf._kernels.int_maps cimport PairMap
from gmcrf._kernels.topology cimport Topology


cdef struct Cost:
    double cells  # of all cliques
    double memory  # in bytes


cdef struct Neighbourhood:  # which variables of a part to leave free
    double cells  # of the largest message
    double region  # the variables for each centre
    int64_t seed


cdef struct Vertex:
    int32_t states, degree
    int32_t link  # the head of its list of neighbours, or -1
    bint is_gone, is_scored, is_touched
    int32_t own_bits  # log2 of its states, in fixed point so that sums are exact
    int64_t bits  # its neighbours' own_bits, summed
    double around  # its neighbours' states, summed
    double fill  # valid once it is scored
    double key  # under which it waits; other entries in the queue are stale


cdef struct Link:
    int32_t vertex, next


@cython.final
cdef class Greedy:
    cdef vector[Vertex] vertices
    cdef vector[Link] links
    cdef PairMap edges
    cdef vector[int32_t] simplicial, clique, near, touched, order
    cdef priority_queue[pair[double, int32_t]] queue
    cdef int64_t most_bits
    cdef Py_ssize_t attempt
    cdef double effort  # in units of one edge looked up
    cdef bint is_chordal  # no vertex had fill, so no order is better
    cdef Cost cost

    cdef int reset(self, const vector[int32_t]& states, const vector[pair[int32_t, int32_t]]& pairs) except -1 nogil
    cdef bint are_joined(self, int32_t a, int32_t b) noexcept nogil
    cdef int join(self, int32_t a, int32_t b) except -1 nogil
    cdef int list_neighbours(self, int32_t v, vector[int32_t]& out) except -1 nogil
    cdef int offer(self, int32_t v) except -1 nogil
    cdef int32_t take(self) noexcept nogil
    cdef int fill_in(self, int32_t a, int32_t b) except -1 nogil
    cdef int touch(self, int32_t v) except -1 nogil
    cdef int eliminate(self, int32_t v) except -1 nogil
    cdef bint run(self, Py_ssize_t attempt, Cost limit) except -1 nogil
    cdef int hold(self, int32_t v) except -1 nogil
    cdef int run_holding(self, const vector[int32_t]& dispensable, double cells, Py_ssize_t attempt) except -1 nogil


@cython.final
cdef class Search:
    cdef Topology graph
    cdef Domains domains
    cdef Greedy greedy
    cdef vector[int32_t] vertex_of  # per variable, or -1 if it is left out
    cdef vector[int32_t] states
    cdef vector[pair[int32_t, int32_t]] pairs
    cdef vector[int32_t] order  # of the variables of the last part
    cdef Cost cost  # of that order, or lower bounds; memory counts messages only

    cdef int select(self, Py_ssize_t part, Py_ssize_t count) except -1 nogil
    cdef int contract(self, Py_ssize_t part) except -1 nogil
    cdef int list_pairs(self, Py_ssize_t part) except -1 nogil
    cdef bint improve(self, Py_ssize_t part, Cost limit, bint is_trial) except -1 nogil
    cdef bint find(self, Py_ssize_t part, Cost limit) except -1 nogil
    cdef int list_by_distance(self, Py_ssize_t part, Neighbourhood shape, vector[int32_t]& out) except -1 nogil
    cdef int make_fit(self, Py_ssize_t part, Neighbourhood shape) except -1 nogil
