cimport cython
from libc.stdint cimport int32_t
from libcpp.vector cimport vector


@cython.final
cdef class Topology:
    cdef readonly Py_ssize_t variable_count, factor_count, part_count, instance_count
    cdef list shapes, counts  # of each group's table
    cdef readonly Py_ssize_t layer_count
    # Per variable.
    cdef vector[int32_t] states, layer, row, instance, part_of
    # Factor f is clique clique[f] of group group[f]. Its members, in order, are the variables of its edges,
    # first_edge[f] up to first_edge[f + 1].
    cdef vector[int32_t] group, clique, first_edge
    # Per edge.
    cdef vector[int32_t] variable, factor
    # Variable v has the edges incident[first_incident[v]:first_incident[v + 1]].
    cdef vector[int32_t] first_incident, incident
    # Part p has variables[first_variable[p]:first_variable[p + 1]], in breadth-first order, and likewise factors.
    cdef vector[int32_t] first_variable, variables, first_factor, factors

    cdef int check(self, list tables, vector[void*]& pointers, bint for_marginals) except -1
    cdef void connect(self) noexcept nogil
    cdef void find_parts(self) noexcept nogil


cdef inline Py_ssize_t arity_of(Topology graph, Py_ssize_t f) noexcept nogil:
    return graph.first_edge[f + 1] - graph.first_edge[f]


cdef inline Py_ssize_t instance_of(Topology graph, Py_ssize_t part) noexcept nogil:
    return graph.instance[graph.variables[graph.first_variable[part]]]
