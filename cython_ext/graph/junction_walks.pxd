from libc.stdint cimport int32_t, int64_t
from libcpp.map cimport multimap
from libcpp.vector cimport vector

from gmcrf._kernels.junction_plan cimport Part, Plan, Step

cdef enum Arithmetic:
    PROBABILITIES
    LOGARITHMS
    MAXIMA


cdef struct Detour:  # follow labelling `parent` until `step`, take `state` there, and then the best states
    int64_t parent, step
    int32_t state


cdef struct Ranked:  # labellings of one part, best first
    vector[int32_t] variables  # in the order of a walk
    vector[int32_t] states  # (labellings, variables)
    vector[double] scores


cdef class Walks:
    cdef Plan plan
    cdef Arithmetic arithmetic  # of the tables now
    cdef const double* operands[2]
    cdef vector[int64_t] cells  # per step and walk: the cell of its result that the walk has reached
    cdef int64_t offsets[2]
    cdef vector[double] options
    cdef multimap[double, Detour] detours  # by the score that they lose

    cdef double collect(self, const Part* part, Arithmetic arithmetic) except? -1 nogil
    cdef double fetch(self, const Step* steps, Py_ssize_t i) noexcept nogil
    cdef int enter(self, const Step* step, int64_t cell) except -1 nogil
    cdef void leave(self, const Step* step, int32_t state, int64_t* cells, Py_ssize_t walks) noexcept nogil
    cdef int32_t best_option(self) noexcept nogil
    cdef int32_t draw(self, double uniform) noexcept nogil
    cdef int keep(self, double loss, Detour detour, size_t room) except -1 nogil
    cdef int follow(self, const Part* part, Detour detour, double loss, size_t room, Ranked* ranked) except -1 nogil
    cdef int rank(self, const Part* part, size_t n, Ranked* ranked) except -1 nogil
